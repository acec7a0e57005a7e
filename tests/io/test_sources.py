"""Encodings, workbooks, arrays, folders and tables in memory."""

import csv
import io
import json
import zipfile
from datetime import datetime
from pathlib import Path

import datasets
import numpy as np
import openpyxl
import pandas as pd
import pytest

from tddi import read
from tddi.io.batch import Batch
from tddi.io.layout import Columns
from tddi.io.rows import read_rows, stream_rows
from tddi.io.sources import batches_of

TEXTS, DOMAINS = ["the cat sleeps", "le café est chaud, très chaud"], ["en", "fr"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def pairs(source, **options):
    rows = read_rows(source, Columns(**options))
    return list(zip(rows.inputs, rows.domains or [None] * len(rows), strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("plain_rows", [0, 9000])
def test_the_encoding_is_found_however_late_the_first_accent_comes(encoding, plain_rows):
    content = "text;domain\r\n" + "plain words;en\r\n" * plain_rows + f"{TEXTS[1]};fr\r\n"
    assert pairs(save({"a.csv": content.encode(encoding)}))[-1] == (TEXTS[1], "fr")


def test_options_settle_the_encoding_and_the_delimiter():
    save({"a.csv": "text~domain\n привет, мир ~ru".encode("cp1251")})
    assert pairs("a.csv", encoding="cp1251", delimiter="~") == [("привет, мир", "ru")]
    for options, cause in (({"encoding": "hex"}, "text encoding"), ({"delimiter": "::"}, "one ASCII character")):
        with pytest.raises(ValueError, match=cause):
            Columns(**options)


@pytest.mark.parametrize("header", ["text", "headline"])
@pytest.mark.parametrize(
    "lines", [["A | CNN", "B | CNN", "C | CNN"], ["a,b", "c", "d;e"], ["Mix, stir.", "Bake, cool."]]
)
def test_a_lone_column_keeps_its_header_and_every_row(header, lines):
    assert read(save({"a.csv": "\n".join([header, *lines])})).to_dict() == {header: lines}


def test_a_cell_that_spells_a_usual_name_is_no_header():
    assert read(save({"a.csv": "body,kind\nhello,text\nbye,domain\n"}))["body"][:] == ["hello", "bye"]


def test_tsv_without_quoting_keeps_its_quotes():
    lines = ['"Mix" well', '"Stir', 'to 5"']
    assert read(save({"a.tsv": "text\tn\n" + "".join(f"{line}\t1\n" for line in lines)}))["text"][:] == lines


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_csv_module_writes_comes_back_with_its_line(seed):
    rng = np.random.default_rng(seed)
    delimiter, quoting = ",;|"[seed % 3], [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed % 2]
    cells = ["x" + "".join(rng.choice([*'ab ,;|"\n\té'], rng.integers(9))) + "y" for _ in range(80)]
    content, lines = io.StringIO(), []
    writer = csv.writer(content, delimiter=delimiter, quoting=quoting)
    for row in [["text", "domain"], *zip(cells[::2], cells[1::2], strict=True)]:
        lines.append(content.getvalue().count("\n") + 1)
        writer.writerow(row)
        content.write("\r\n" * int(rng.random() < 0.1))
    parts = list(stream_rows(save({"a.csv": content.getvalue()}), size=int(rng.integers(1, 300))))
    found = [row for own in parts for row in zip(own.inputs, own.domains, own.numbers, strict=True)]
    assert found == list(zip(cells[::2], cells[1::2], lines[1:], strict=True))


def test_a_workbook_reads_like_its_csv():
    book = openpyxl.Workbook()
    for row in (
        ["Tickets"],
        [],
        ["Text", "Domain", "At"],
        *zip(TEXTS, [7, "007"], [datetime(2024, 2, 1, 9)] * 2, strict=True),
    ):
        book.active.append(row)
    book.create_sheet("blank")
    book.create_sheet("notes", 0).append(["Exported today"])
    book.save("a.xlsx")
    rows = read_rows("a.xlsx", Columns(time="at"))
    assert (rows.inputs, rows.domains, rows.numbers) == (TEXTS, ["7", "007"], [4, 5])
    assert rows.times == [datetime(2024, 2, 1, 9)] * 2
    for row in (["text"], ["one, two"]):
        book["blank"].append(row)
    book.save("a.xlsx")
    with pytest.raises(ValueError, match="'Sheet', 'blank' with --sheet"):
        read("a.xlsx")
    assert read("a.xlsx", sheet="BLANK").to_dict() == {"text": ["one, two"]}


def test_arrays_are_columns_and_pickles_are_refused():
    series = np.arange(24, dtype=np.float32).reshape(2, 4, 3)
    np.save("a.npy", series)
    np.savez("a.npz", X=series, y=np.array(DOMAINS), rate=50)
    np.save("flat.npy", series[:, 0])
    np.save("objects.npy", np.array([{}], object))
    np.testing.assert_array_equal(read_rows("a.npy").inputs, series)
    np.testing.assert_array_equal(read_rows("flat.npy").inputs, series[:, :1])
    assert read("a.npz").to_dict() == {"X": series.tolist(), "y": DOMAINS}
    assert read_rows("a.npz", Columns(domain="y")).domains == DOMAINS
    with pytest.raises(ValueError, match="never loaded"):
        read("objects.npy")


def test_a_ts_file_gives_steps_first_and_its_classes_as_domains():
    header = (
        "@problemName a\n@timestamps false\n@univariate false\n@equalLength false\n@classLabel true up down\n@data\n"
    )
    rows = read_rows(save({"a.ts": header + "1,2,3:4,5,6:up\n7,8:9,0:down\n"}))
    assert [own.tolist() for own in rows.inputs] == [[[1, 4], [2, 5], [3, 6]], [[7, 9], [8, 0]]]
    assert rows.domains == ["up", "down"]


def test_gaps_in_channels_are_missing_values():
    (steps,) = read_rows(save({"a.csv": "x,y\n1,\nNaN,2\nn/a,3\n"}), Columns(channels="x,y", run_length=3)).inputs
    np.testing.assert_array_equal(steps, [[1, np.nan], [np.nan, 2], [np.nan, 3]])


LAYOUTS = {
    "documents": ({"en/1.txt": "a\nb", "en/2.txt": "c", "fr/3": "d"}, [("a\nb", "en"), ("c", "en"), ("d", "fr")]),
    "files": ({"en.txt": "a\nb", "fr.csv": "Text\nc"}, [("a", "en"), ("b", "en"), ("c", "fr")]),
    "one file each": ({"en/all.log": "a\nb", "fr/all.log": "c"}, [("a", "en"), ("b", "en"), ("c", "fr")]),
    "own column": ({"1.csv": "text,domain\na,en", "2.csv": "Domain,Text\nfr,b"}, [("a", "en"), ("b", "fr")]),
    "splits": ({"train/en/1.txt": "a", "train/fr/1.txt": "b", "test/en/1.txt": "c"}, [("a", "en"), ("b", "fr")]),
    "no splits": (
        {"book_train.txt": "a", "test_drive.txt": "b", "state.txt": "c", "license.txt": "d"},
        [("a", "book_train"), ("b", "test_drive"), ("c", "state"), ("d", "license")],
    ),
    "shards": ({"part-0.txt": "a", "part-1.txt": "b"}, [("a", None), ("b", None)]),
    "records": ({"x.json": '{"text": "a"}', "y.json": '{"text": "b"}', "z.txt": "c"}, [("a", None), ("b", None)]),
}


@pytest.mark.parametrize(("files", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_folder_or_its_zip_names_the_domains(files, expected):
    files = files | {"metadata.json": json.dumps({"description": "mine"}), "README.txt": "Hi", ".git/a.txt": "x"}
    save({f"corpus/{name}": content for name, content in files.items()})
    with zipfile.ZipFile("corpus.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(f"corpus/{name}", content)
    assert sorted(pairs("corpus")) == sorted(pairs("corpus.zip")) == expected


def test_a_folder_of_two_kinds_asks_and_an_error_names_its_file():
    save({"d/en.txt": "a", "d/info.json": "{}", "e/a.csv": "text,domain\na,x", "e/b.csv": "text,domain\na,x\nb,"})
    with pytest.raises(ValueError, match="--format"):
        read("d")
    assert read("d", format="txt")["text"][:] == ["a"]
    with pytest.raises(ValueError, match=r"^e: b\.csv, line 3, column 'domain'"):
        read_rows("e")


def test_patterns_and_lists_of_files():
    save({"d/en.txt": "a", "d/fr.txt": "b", "d/de.csv": "text\nc", "odd[1].txt": "d"})
    assert pairs("d/*.txt") == pairs(["d/en.txt", Path("d/fr.txt")]) == [("a", "en"), ("b", "fr")]
    assert pairs("odd[1].txt") == [("d", None)]


def test_a_run_of_steps_ends_with_its_file():
    save({"d/walk/1.csv": "x\n1\n2\n3", "d/walk/2.csv": "x\n4", "d/sit/1.csv": "x\n5"})
    for options in ({"run_length": 9}, {"id": "file"}):
        rows = read_rows("d", Columns(channels="x", **options))
        assert ([len(own) for own in rows.inputs], rows.domains) == ([1, 3, 1], ["sit", "walk", "walk"])


def test_a_folder_that_spark_wrote():
    pd.DataFrame({"text": TEXTS, "domain": ["en gb", "fr"]}).to_parquet("d", partition_cols=["domain"])
    save({"d/_SUCCESS": "", "d/.part-0.parquet.crc": "x"})
    assert pairs("d") == list(zip(TEXTS, ["en gb", "fr"], strict=True))


def test_class_labels_get_their_names_and_unlabelled_rows_are_left_out():
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=DOMAINS)}
    table = datasets.Dataset.from_dict(
        {"text": ["x", *TEXTS, "y"], "label": [1, 0, 1, -1]}, datasets.Features(features)
    )
    table = table.select([1, 2, 3])
    table.to_parquet("a.parquet")
    for source in (table, table.to_iterable_dataset(), "a.parquet"):
        assert pairs(source, domain="label") == list(zip(TEXTS, DOMAINS, strict=True))
    assert [len(own) for own in stream_rows(table, Columns(domain="label"), labelled=False)] == [3]


def test_a_data_frame_is_read_like_a_file():
    frame = pd.DataFrame({"Text": TEXTS, "domain": pd.Categorical(DOMAINS), "x": [1.5, None]}, index=[7, 3])
    assert pairs(frame) == list(zip(TEXTS, DOMAINS, strict=True))
    np.testing.assert_array_equal(read_rows(frame, Columns(channels="x")).inputs, [[[1.5]], [[np.nan]]])
    with pytest.raises(ValueError, match=r"^data: row 2, column 'x': the value is missing"):
        read_rows(frame, Columns(domain="x"))


@pytest.mark.parametrize("odd", [{}, {"n": "7 to 8"}, {"n": 2**70}, {"n": 1.5}, {"text": None}, {"other": 1}])
def test_long_json_lines_give_what_the_json_module_does(odd):
    records = [{"text": "2024-01-01", "n": number} for number in range(200)]
    records[150] |= odd
    parts = batches_of(save({"a.jsonl": "".join(json.dumps(own) + "\n" for own in records)}), Columns(), size=3000)
    batch = Batch.joined(list(parts))
    assert all(batch.cells(name) == [own.get(name) for own in records] for name in records[150])


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt"])
def test_a_broken_character_after_good_ones_is_an_error(name):
    good, bad = (
        ('{"text": "é"}\n'.encode(), b'{"text": "\xe9"}\n') if name == "a.jsonl" else ("é\n".encode(), b"\xe9\n")
    )
    with pytest.raises(ValueError, match="not utf-8 text"):
        read(save({name: good * 40_000 + bad}))
