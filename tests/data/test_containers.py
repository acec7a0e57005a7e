"""Inputs in the containers and layouts of other libraries."""

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset

import tddi
from tddi import TDDI, DomainClassifier, DomainRouter, Training
from tddi.cli import main
from tddi.io.rows import read_rows
from tests.samples import bumps, gaits, requests

SERIES = np.concatenate([bumps(0, 10, seed=1), bumps(1, 10, seed=1)]).astype(np.float32)
TINY = Training(pretrain_steps=5, learn_steps=5)


class Feed(IterableDataset):
    def __iter__(self):
        return iter(SERIES)


@pytest.fixture(scope="module")
def router():
    return DomainRouter(width=8).learn(bumps(0, 30), domain="early").learn(bumps(1, 30), domain="late")


PAIRS = TensorDataset(torch.from_numpy(SERIES), torch.arange(20) // 10)
CONTAINERS = {
    "tables": lambda: [pd.DataFrame(own, columns=["x"]) for own in SERIES],
    "generator": lambda: (own for own in SERIES),
    "data set": lambda: PAIRS,
    "iterable": Feed,
    "loader": lambda: DataLoader(SERIES, batch_size=8, drop_last=True),
    "shuffled pairs": lambda: DataLoader(PAIRS, batch_size=5, shuffle=True),
    "batch sampler": lambda: DataLoader(PAIRS, batch_sampler=[range(10, 20), range(10)]),
    "iterable loader": lambda: DataLoader(Feed(), batch_size=10),
    "hub": lambda: datasets.Dataset.from_dict({"features": SERIES.tolist()}).to_iterable_dataset(),
    "arrow": lambda: pa.chunked_array([pa.FixedShapeTensorArray.from_numpy_ndarray(SERIES)]),
    "masked": lambda: np.ma.masked_invalid(SERIES),
}


@pytest.mark.parametrize("make", CONTAINERS.values(), ids=CONTAINERS)
def test_each_container_gives_the_answers_of_the_array(router, make):
    expected = router.route(SERIES, exact=True).discrepancy
    np.testing.assert_allclose(router.route(make(), exact=True).discrepancy, expected, rtol=1e-4)


def test_a_loader_keeps_to_its_sampler_and_pads_nothing(router):
    rows = [torch.from_numpy(own[: 20 + number]) for number, own in enumerate(SERIES)]
    loader = DataLoader(
        rows, 4, sampler=SubsetRandomSampler([12, 3, 7]), collate_fn=lambda own: pad_sequence(own, True, 99)
    )
    expected = router.route([rows[3], rows[7], rows[12]], exact=True).discrepancy
    np.testing.assert_allclose(router.route(loader, exact=True).discrepancy, expected)


def test_samples_bring_their_targets():
    labels = [0] * 10 + [1] * 10
    assert TDDI(8, training=TINY).learn(DataLoader(PAIRS, 4), domain="a").predict(PAIRS) == labels
    assert TDDI(8, training=TINY).observe(zip(SERIES, labels, strict=True)).flush().predict(SERIES) == labels


def test_a_masked_value_or_none_is_a_gap(router):
    hidden, gap = SERIES[:1].copy(), SERIES[:1].copy()
    hidden[0, 5], gap[0, 5] = 1e20, np.nan
    listed = [[[None] if step == 5 else own for step, own in enumerate(SERIES[0].tolist())]]
    for inputs in (np.ma.masked_greater(hidden, 1e9), listed):
        np.testing.assert_allclose(router.route(inputs).discrepancy, router.route(gap).discrepancy, rtol=1e-4)


def test_tables_line_up_by_their_columns():
    tables = [pd.DataFrame(own, columns=[*"xyz"]) for own in gaits(12)[0]]
    router = DomainRouter(width=8).learn(tables, domain="a")
    np.testing.assert_allclose(*router.route([tables[0], tables[0][[*"zxy"]]]).discrepancy, rtol=1e-5)
    with pytest.raises(TypeError, match=r"inputs\[0\] has the column 'x', which is not of numbers"):
        router.route([tables[0].assign(x="a")])
    numbered = [pd.DataFrame(own) for own in SERIES]
    assert DomainClassifier(8).fit(numbered, np.arange(20) // 10).score(SERIES, np.arange(20) // 10) == 1


def test_a_column_of_integer_tensors_keeps_its_shape(tmp_path):
    counts = np.arange(24).reshape(2, 4, 3)
    pq.write_table(pa.table({"features": pa.FixedShapeTensorArray.from_numpy_ndarray(counts)}), tmp_path / "a.parquet")
    np.testing.assert_array_equal(read_rows(tmp_path / "a.parquet").inputs, counts)


@pytest.mark.parametrize("series", [gaits(12)[0], np.sin(np.arange(60) / 5 + np.arange(12)[:, None])[..., None]])
def test_channels_first_is_asked_for_and_saved(series, tmp_path):
    turned = series.swapaxes(1, 2)
    with pytest.raises(ValueError, match="channels_first=True"):
        DomainRouter().learn(turned, domain="a")
    DomainRouter(8, channels_first=True).learn(turned, domain="a").save(tmp_path)
    expected = DomainRouter(8).learn(series, domain="a").route(series).discrepancy
    np.testing.assert_allclose(tddi.load(tmp_path).route(turned).discrepancy, expected, rtol=1e-4)
    assert (
        DomainRouter(8, channels_first=False).learn(turned, domain="a").describe()["inputs"]
        == f"vectors of {series.shape[1]}"
    )


def test_whole_readings_and_counts_are_asked_about():
    readings = np.rint(100 * bumps(0, 20)[..., 0]).astype(int)
    with pytest.raises(ValueError, match="kind='vectors' for readings"):
        DomainRouter().learn(readings, domain="a")
    assert DomainRouter(8, kind="vectors").learn(readings, domain="a").describe()["inputs"] == "vectors of 1"
    with pytest.raises(ValueError, match="classes or counts"):
        TDDI().learn(requests(0, 40), np.arange(40) ** 2, domain="a")
    assert (
        TDDI(8, training=TINY).learn(requests(0, 40), range(40), domain="a").describe()["targets"]
        == "classes per sequence"
    )


def test_commands_take_several_files_and_studies_take_tables(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for topic in range(2):
        (tmp_path / f"t{topic}.log").write_text("\n".join(requests(topic, 60)))
    main(["learn", "m", "t0.log", "t1.log"])
    main(["learn", "m", "t?.log", "--domain_name", "both"])
    assert tddi.load("m").contexts == ["t0", "t1", "both"]
    main(["forget", "m", "both"])
    main(["evaluate", "m", "t0.log", "t1.log", "--json"])
    assert '"error": 0.0' in capsys.readouterr().out
    table = tddi.read("*.log")
    assert tddi.monitor("m", table.to_pandas(), reference=table, window=60)["rows"]
    results = tddi.experiment(table, test=table.to_pandas(), shift="natural", rivals=False, controls=False)
    assert results["data"]["test_sequences"] == [60, 60]
