"""Adapting through `observe`, the commands and the experiments."""

import copy
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tddi
from tddi import TDDI
from tddi.baselines.alignments import by_frequency, coral, standardising
from tddi.cli import main
from tddi.data.faults import random_fault
from tddi.data.sequences import Sequences
from tddi.data.synthetic import synthetic_recipes
from tests.samples import gaits


def accuracy(model, inputs, targets):
    return np.mean(np.array(model.predict(inputs)) == targets)


@pytest.fixture(scope="module")
def sensor():
    return TDDI().learn(*gaits(80), domain="first")


def test_windows_without_targets_are_adapted_or_else_only_routed(sensor, tmp_path):
    model, placements = copy.copy(sensor), []
    noise = np.random.default_rng(0).normal(5, 1, (120, 40, 3))
    for inputs in (gaits(80, 1)[0][..., ::-1], noise[:80], gaits(80, 2)[0], gaits(100, 3)[0][..., ::-1]):
        model.observe(inputs, None, window=80, on_placed=placements.append)
    model.save(tmp_path)
    model = tddi.load(tmp_path).flush()
    assert [(own.context, own.has_head) for own in placements] == [
        ("context-1", True),
        ("context-2", False),
        ("first", True),
        ("context-1", True),
    ]
    inputs, targets = gaits(50, 4)
    assert accuracy(model, inputs[..., ::-1], targets) > 0.95 > 0.8 > accuracy(sensor, inputs[..., ::-1], targets)
    assert model.route(noise[80:]).domains == ["context-2"] * 40
    assert model.predict(noise[80:82]) == [None, None]
    assert model.describe()["contexts"][0] == sensor.describe()["contexts"][0]


def test_a_small_context_keeps_its_windows_among_large_ones_of_the_same_tokens(train_cloze, language):
    model = train_cloze("abcd").learn(*language.sample(25, "e"), domain="e")
    assert model.observe(language.sample(100, "e", seed=1)[0], None, window=100).contexts == list("abcde")


def test_a_window_closes_when_targets_stop_coming():
    model = TDDI().observe(*gaits(80), window=1000).observe(gaits(80, 1)[0][..., ::-1], None)
    assert (model.contexts, model.pending) == (["context-1"], 80)
    assert model.observe(*gaits(5, 2)).describe()["contexts"][1]["adaptation"]["like"] == ["context-1"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, inputs: TDDI().adapt(inputs, domain="new"), "learned with targets; call learn"),
        (lambda model, inputs: TDDI().observe(inputs, None), "learned with targets; call learn"),
        (lambda model, inputs: model.adapt(inputs, domain="first"), "'first' has learned with targets"),
        (lambda model, inputs: model.adapt(inputs, domain="new", like="other"), "no context is named 'other'"),
        (lambda model, inputs: model.adapt(inputs, domain="new", like="new"), "like must name another"),
        (lambda model, inputs: model.adapt(inputs, domain=""), "domain must be a string"),
        (lambda model, inputs: model.adapt([], domain="new"), "nothing to adapt to"),
    ],
)
def test_mistakes_are_named_and_change_nothing(sensor, call, message):
    model = copy.copy(sensor)
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        call(model, gaits(20)[0])
    assert model.contexts == ["first"]


def log(path, inputs, targets=None, domains=None):
    table = pd.DataFrame(np.concatenate(inputs), columns=list("xyz")).assign(trial=np.arange(len(inputs)).repeat(40))
    extra = {name: np.repeat(own, 40) for name, own in (("gait", targets), ("domain", domains)) if own is not None}
    table.assign(**extra).to_csv(path, index=False)


def test_the_command_adapts_and_names_the_columns_that_are_swapped(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    inputs, targets = gaits(80, 1)
    log("old.csv", *gaits(80))
    log("new.csv", inputs[..., ::-1])
    with pytest.raises(SystemExit, match="--adapt needs a model that has learned with targets"):
        main(["learn", "m", "new.csv", "--adapt", "--domain_name", "new"])
    main(["learn", "m", "old.csv", "--channels", "x,y,z", "--id", "trial", "--target", "gait", "--domain_name", "old"])
    for command in ("learn m new.csv --adapt --domain_name new --like old", "inspect m"):
        main(command.split())
        assert "new: x and z are swapped" in capsys.readouterr().out
    main(["route", "m", "new.csv"])
    assert (
        np.mean([json.loads(line)["prediction"] for line in capsys.readouterr().out.splitlines()] == np.array(targets))
        > 0.95
    )


def test_the_experiment_spoils_a_users_signals_and_recovers_them(tmp_path, capsys):
    log(tmp_path / "gaits.csv", *gaits(300), np.repeat(["a", "<b>"], 150))
    options = "--channels x,y,z --id trial --target gait --shift natural --adapt --fault rewired --test_share 0.3"
    main(["experiment", "--data", str(tmp_path / "gaits.csv"), "--out", str(tmp_path), *options.split()])
    metrics, report = json.loads((tmp_path / "results.json").read_bytes())["metrics"], Path(tmp_path, "report.html")
    assert min(metrics["accuracy_routed"], metrics["accuracy_no_fault"], metrics["accuracy_with_targets"]) > 0.95
    assert metrics["accuracy_no_adaptation"] < 0.8
    assert "CORAL" in capsys.readouterr().out
    assert "<li>&lt;b&gt;: channel" in report.read_text()


def test_a_stream_of_recipes_without_targets_is_learned_nearly_as_well_as_with_them(tmp_path, quick):
    (tmp_path / "recipes.txt").write_text("\n".join(synthetic_recipes(2000)))
    options = {"width": 16, "domains": 2, "test_sentences": 100, "shift": "frequency-matched", "contexts": 6}
    metrics = tddi.experiment(tmp_path / "recipes.txt", adapt=True, training=quick, **options)["metrics"]
    assert metrics["contexts_left"] <= 3
    assert metrics["accuracy_routed"] > metrics["accuracy_with_targets"] - 0.08 > metrics["accuracy_by_frequency"]


def test_the_rivals_align_what_they_claim_to():
    rng = np.random.default_rng(0)
    old, new = (Sequences(rng.normal(3, 1, (500, 3)) @ rng.normal(size=(3, 3)), np.array([500])) for _ in range(2))
    np.testing.assert_allclose(standardising(new, old)(new).values.std(0), old.values.std(0))
    np.testing.assert_allclose(np.cov(coral(new, old)(new).values.T), np.cov(old.values.T), atol=0.1)
    old, new = (Sequences(np.repeat(ids, [5, 3, 1]), np.array([9])) for ids in ([7, 2, 4], [1, 9, 3]))
    assert by_frequency(new, old)(new).values.tolist() == old.values.tolist()


def test_faults_are_what_they_are_called():
    turned, rewired, mixed = (
        random_fault(fault, np.ones(6), np.random.default_rng(0))[0] for fault in ("turned", "rewired", "mixed")
    )
    np.testing.assert_allclose(turned @ turned.T, np.eye(6), atol=1e-9)
    assert np.array_equal(turned[:3, :3], turned[3:, 3:])
    assert (rewired != 0).sum(0).tolist() == (rewired != 0).sum(1).tolist() == [1] * 6
    assert mixed.all() and np.linalg.cond(mixed) < 4.1
