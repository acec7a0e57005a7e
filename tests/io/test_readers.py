import csv
import gc
import gzip
import io
import json
import logging
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import datasets
import huggingface_hub.utils
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tddi.io.tables import read, read_documents

DOCUMENTS = ["Mix flour, sugar.\nBake.", "Warm the crème; stir."]
STEPS = [["Mix flour, sugar.", "Bake."], ["Warm the crème; stir."]]
BOX = {
    "z": {"title": "Cake", "instructions": DOCUMENTS[0]},
    "empty": {},
    "null": {"title": None, "instructions": None},
    "a": {"title": None, "instructions": DOCUMENTS[1]},
}
ROWS = [{"text": text} for text in DOCUMENTS]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


def documents(*arguments, **options):
    return list(read_documents(*arguments, **options))


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def parquet(columns):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content)
    return content.getvalue()


def encoded(content):
    return content.encode() if isinstance(content, str) else content


def short_id(value):
    return value[:30] if isinstance(value, str) else ""


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded(content))
    return name


BOX_ZIP = zipped(
    {
        "LICENSE": "Not a recipe.",
        "recipes_raw_nosource_ar.json": json.dumps({"z": BOX["z"], "empty": {}}),
        "recipes_raw_nosource_epi.json": "{}",
        "recipes_raw_nosource_fn.json": json.dumps({"a": BOX["a"]}),
        "__MACOSX/._recipes_raw_nosource_fn.json": b"\x00\x05\xff",
    }
)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """An empty working folder and cache, and no way to reach the Hub or the real Recipe Box."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TDDI_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TDDI_RECIPE_BOX_URL", (tmp_path / "absent.zip").as_uri())
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: pytest.fail("asked the Hub"))


FILES = [
    ("box.json", json.dumps(BOX)),
    ("box.zip", BOX_ZIP),
    ("array.json", json.dumps(ROWS, indent=2)),
    ("strings.json", json.dumps(DOCUMENTS)),
    ("wrapped.json", json.dumps({"version": 1, "recipes": ROWS})),
    ("mixed.json", json.dumps([{"directions": STEPS[0]}, {"directions": DOCUMENTS[1]}])),
    ("windows.json", "\ufeff" + json.dumps(["Mix flour, sugar.\r\nBake.", " Warm\xa0the crème; stir. "])),
    ("lines.json", LINES),
    ("pandas.json", json.dumps({"body": dict(enumerate(DOCUMENTS)), "n": {0: 5, 1: 6}})),
    ("indexed.json", json.dumps({"Text": dict(zip("ab", DOCUMENTS, strict=True))})),
    ("joined.jsonl", "".join(f"\ufeff{json.dumps(row)}\n" for row in ROWS)),
    ("LINES.JSONL", "\ufeff\n" + LINES.replace("\n", "\r\n\r\n")),
    ("steps.parquet", parquet({"title": ["a", "b"], "Directions": STEPS})),
    (
        "nlg.csv",
        ',title,directions\n0,a,"[""Mix flour, sugar."", ""Bake.""]"\n1,b,"[""Warm the crème; stir.""]"',
    ),
    ("pandas.csv", "directions\n\"['Mix flour, sugar.', 'Bake.']\"\n['Warm the crème; stir.']\n[]\n"),
    ("body.tsv", 'id\tbody\r\n1\t"Mix flour, sugar.\r\nBake."\r\n2\tWarm the crème; stir.\r\n'),
]


@pytest.mark.parametrize(("name", "content"), FILES, ids=short_id)
def test_each_format_gives_the_documents_plain_or_gzipped(name, content, capfd):
    assert documents(save(name, content)) == DOCUMENTS
    assert documents(Path(save(f"{name}.gz", gzip.compress(encoded(content))))) == DOCUMENTS
    assert sorted(path.name for path in Path().iterdir()) == [name, f"{name}.gz"]
    assert capfd.readouterr() == ("", "")


def test_plain_text_has_a_document_a_line():
    assert documents(save("a.txt", '\ufeffNA\r\n\r\n"Mix," 007\n[1]')) == ["NA", '"Mix," 007', "[1]"]


def test_a_folder_is_read_recursively_in_name_order():
    save("index/b/2.json", json.dumps({"directions": STEPS[1], "serves": "2 to 4"}))
    save("index/a/1.json", json.dumps({"directions": STEPS[0], "serves": 4}))
    save("index/README.md", "Not a recipe.")
    save("index/.checkpoints/1.json", "{")
    assert documents("index") == DOCUMENTS
    assert read("index")["serves"][:] == ["4", "2 to 4"]
    assert documents("index/a/1.json") == DOCUMENTS[:1]


def test_an_error_in_a_folder_names_the_file():
    save("index/a/1.json", '{"directions": [')
    with pytest.raises(ValueError, match=r"^index: a/1\.json: invalid or truncated JSON"):
        read("index")


def test_recipe_box_rows_keep_their_ids_and_nulls():
    dataset = read(save("box.json", json.dumps(BOX)))
    assert isinstance(dataset, datasets.Dataset)
    assert dataset.to_dict() == {
        "id": ["z", "null", "a"],
        "title": ["Cake", None, None],
        "instructions": [DOCUMENTS[0], None, DOCUMENTS[1]],
    }


def test_a_changed_file_is_read_afresh():
    assert documents(save("a.txt", "one")) == ["one"]
    assert documents(save("a.txt", "two")) == ["two"]
    assert read("a.txt").cache_files == []


@pytest.mark.parametrize(
    "content",
    [
        'text,domain,score\n"Mix, stir.",NA,1.5\nBake.,007,2\n',
        '\ufefftext,domain,score\r\n\r\n"Mix, stir.",NA,1.5\r\n,,\r\nBake.,007,2',
        "text;domain;score\nMix, stir.;NA;1,5\nBake.;007;2\n",
        "sep=;\ntext;domain;score;\nMix, stir.;NA;1.5;\nBake.;007;2;\n",
        "text\tdomain\tscore\nMix, stir.\tNA\t1.5\nBake.\t007\t2\n",
        'My recipes,,\n\n text , domain , score\n"Mix, stir.", NA, 1.5\nBake., 007, 2\n',
        '\ufefftext,domain,score\n"Mix, stir.",NA,1.5\n\ufeffText,Domain,Score\nBake.,007,2\n',
        "Recipes, May\ntext;domain;score\nMix, stir.;NA;1.5\ntext;domain;score\nBake.;007;2\n",
    ],
)
def test_tables_as_people_save_them(content):
    expected = {"text": ["Mix, stir.", "Bake."], "domain": ["NA", "007"], "score": [1.5, 2]}
    assert read(save("a.csv", content)).to_dict() == expected


@pytest.mark.parametrize("header", ["text", "Instructions", "My recipes\n\ntext"])
def test_one_column_keeps_its_unquoted_commas(header):
    assert documents(save("a.csv", f"{header}\nMix, stir.\nBake, cool.\n")) == [
        "Mix, stir.",
        "Bake, cool.",
    ]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["3", "", "-4"], [3, None, -4]),
        (["007", "8"], ["007", "8"]),
        (["1,234", "8"], [1.234, 8]),
        (["+44", "8"], ["+44", "8"]),
        (["1", "nan"], ["1", "nan"]),
        (["2.0", "-1e3"], [2.0, -1000.0]),
        (["1,234", "8,5"], [1.234, 8.5]),
        (["12345678901234567890"], ["12345678901234567890"]),
        (["[[0.5, 1]]", ""], [[[0.5, 1.0]], None]),
        (["['a' 'b']"], ["['a' 'b']"]),
    ],
)
def test_a_column_is_converted_only_when_nothing_is_lost(cells, values):
    assert read(save("a.csv", "text;value\n" + "".join(f"a;{cell}\n" for cell in cells)))["value"][:] == values


def test_a_cell_can_be_longer_than_the_csv_module_allows():
    cell = 'a"' * csv.field_size_limit()
    assert documents(save("a.csv", f"text\n{cell}")) == [cell]


def test_choosing_the_column():
    save("a.csv", "Title,TEXT,Instructions,n\nt,x,i,1\n")
    assert documents("a.csv") == ["i"]
    assert documents("a.csv", " title") == ["t"]
    with pytest.raises(ValueError, match=r"a\.csv: no column 'body'.*'Title', 'TEXT'.*--column"):
        documents("a.csv", "body")
    with pytest.raises(ValueError, match="'n' does not hold text"):
        documents("a.csv", "n")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", "", "the file is empty"),
        ("a.json", "{}", "no rows"),
        ("a.json", "3", "expected a JSON array or object"),
        ("a.json", "[1]", "item 1 is neither"),
        ("a.json", '{"text": ["a", "b"], "domain": ["x", "y"]}', "expected an array of records"),
        ("a.json", json.dumps(BOX)[:-9], "truncated JSON"),
        ("a.json", '[{"text": [1]}, {"text": ["b"]}]', "column 'text' mix types"),
        ("a.jsonl", LINES + '{"text": "Ba', "truncated JSON.*line 3"),
        ("a.jsonl", json.dumps(ROWS), r"needs the suffix \.json"),
        ("a.jsonl", '{"text": " "}\n{"text": null}', "'text' is empty in every row"),
        ("a.jsonl", '{"text": "a"}\n{"Text": "b"}\n', "'text', 'Text' could each be"),
        ("a.json.gz", gzip.compress(LINES.encode())[:-12], "truncated or damaged"),
        ("a.json.gz", LINES, "truncated or damaged"),
        ("a.zip", BOX_ZIP[:-40], "truncated or damaged"),
        ("a.zip", zipped({"a.png": "Mix."}), "no files of data"),
        ("a.parquet", parquet({"text": DOCUMENTS})[:-9], "not valid Parquet"),
        ("a.txt", "\n \n", "no rows"),
        ("a.txt", "Привет, как дела сегодня".encode("cp1251"), "not utf-8 text.*--encoding"),
        ("a.json", "[" * 10**5, "recursion"),
        ("a.csv", "text,domain\nMix.,a\ndomain,text\nb,Bake.\n", "line 3 repeats the header in another order"),
        ("a.csv", 'n,text\n1,"Mix\n2,"Stir" well\n', "line 2 has a stray or unclosed quote"),
        ("a.csv", "text,domain\n", "no rows"),
        ("a.csv", "\n", "no rows"),
        ("a.csv", "text,text\na,b\n", "two columns called 'text'"),
        ("a.csv", "title,body\na,b\n", "'title', 'body' with --column"),
        ("a.csv", "text,domain\nBake.,a\nMix, stir.,b\n", "line 3 has 3 cells but the header has 2"),
        ("a.csv", "text,domain\nBake.,a\nMix", "line 3 has 1 cells"),
        ("a.csv", 'domain,text\na,"Mix.\nb,Bake.\n', "line 2 has a stray or unclosed quote"),
        ("a.xlsx", "PK", "not a valid workbook"),
        ("a.docx", "PK", "unsupported file type"),
    ],
    ids=short_id,
)
def test_bad_files_give_one_line_with_the_file_and_the_cause(name, content, cause):
    with pytest.raises(ValueError, match=f"^{name}: .*{cause}") as caught:
        documents(save(name, content))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("source", ["", "recipes", "dta/a.json", "dta/a.jsn", "data/a", "./a/b", Path("a/b")])
def test_a_mistyped_path_never_goes_to_the_hub(source):
    Path("data").mkdir()
    with pytest.raises(FileNotFoundError, match="no such file"):
        read(source)


@pytest.mark.parametrize("enabled", [False, True])
def test_reading_leaves_the_garbage_collector_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    with pytest.raises(ValueError):
        read(save("a.json", "{"))
    assert gc.isenabled() == enabled
    gc.enable()


def test_files_have_no_splits():
    with pytest.raises(ValueError, match="split 'test'"):
        read(save("a.txt", "Mix."), split="test")


def test_importing_stays_light():
    heavy = "{'datasets', 'pandas', 'torch'}"
    script = f"import sys, tddi.io.tables; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def server(monkeypatch):
    """A loopback server that gives its `replies` in turn: status, body and announced length."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = httpd.replies.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.url = f"http://127.0.0.1:{httpd.server_port}/recipes_raw.zip"
        monkeypatch.setenv("TDDI_RECIPE_BOX_URL", httpd.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def test_recipe_box_is_downloaded_once_per_url(server, monkeypatch):
    other = zipped({"recipes_raw_nosource_ar.json": '{"a": {"instructions": "Stir."}}'})
    server.replies = [(200, BOX_ZIP, len(BOX_ZIP)), (200, other, len(other))]
    assert documents("recipe-box") == documents("recipe-box") == DOCUMENTS
    assert [path.read_bytes() for path in Path("cache").iterdir()] == [BOX_ZIP]
    monkeypatch.setenv("TDDI_RECIPE_BOX_URL", server.url + "?v2")
    assert documents("recipe-box") == ["Stir."]


@pytest.mark.parametrize("reply", [(404, b"", 0), (200, BOX_ZIP[:99], len(BOX_ZIP)), (200, b"<html>", 6)])
def test_a_broken_download_is_not_cached(server, reply):
    server.replies = [reply, (200, BOX_ZIP, len(BOX_ZIP))]
    with pytest.raises((OSError, ValueError), match=f"^recipe-box: cannot download {server.url}"):
        read("recipe-box")
    assert list(Path("cache").iterdir()) == []
    assert documents("recipe-box") == DOCUMENTS


def noise_settings():
    return (
        datasets.are_progress_bars_disabled(),
        huggingface_hub.utils.are_progress_bars_disabled(),
        logging.getLogger("datasets").level,
    )


def test_hub_data_sets_load_quietly_and_default_to_train(monkeypatch):
    splits = {name: datasets.Dataset.from_dict({"text": [name]}) for name in ("test", "train", "dev")}

    def load_dataset(name, config, split):
        assert (name, config) in (("hf://datasets/owner/name", None), ("hf://datasets/owner/wiki.en", "en"))
        assert noise_settings() == (True, True, logging.ERROR)
        return splits[split] if split else datasets.DatasetDict(splits)

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    before = noise_settings()
    assert documents("owner/name") == read("hf://datasets/owner/wiki.en", hub_config="en")["text"][:] == ["train"]
    assert read("owner/name", split="test")["text"][:] == ["test"]
    del splits["train"]
    with pytest.raises(ValueError, match="choose one of 'test', 'dev'"):
        read("owner/name")
    del splits["test"]
    assert documents("owner/name") == ["dev"]
    assert noise_settings() == before


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        (datasets.exceptions.DatasetNotFoundError("absent"), FileNotFoundError),
        (RuntimeError("a\nb"), OSError),
    ],
)
def test_hub_failures_give_one_line(monkeypatch, failure, expected):
    def load_dataset(name, config, split):
        raise failure

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    before = noise_settings()
    with pytest.raises(expected, match=r"^owner/name: no such file.*Hub.*\)$"):
        read("owner/name")
    assert noise_settings() == before
