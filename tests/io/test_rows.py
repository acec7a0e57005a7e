import gzip
import json
import os
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tddi.io.layout import Columns
from tddi.io.rows import read_rows, stream_rows
from tddi.io.tables import read

TREEBANK = (
    "# newdoc\n# sent_id = 007\n# text = Vamos ao mar\n"
    "1\tVamos\tir\tVERB\t_\t_\t0\troot\t_\t_\n"
    "2-3\tao\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "2\ta\ta\tADP\t_\t_\t4\tcase\t_\t_\n"
    "3\to\to\tDET\t_\t_\t4\tdet\t_\t_\n"
    "3.1\tgrande\t_\tADJ\t_\t_\t_\t_\t_\t_\n"
    "4\tmar\tmar\tNOUN\t_\t_\t1\tobl\t_\t_\n\n\n"
    "1\t# 1\t#\tSYM\t_\t_\t0\troot\t_\t_"
)
SENSOR = "trial,t,x,y,domain,target\na,0,1,2,p,u\na,1,3,4,p,u\na,2,5,6,p,v\nb,3,7,8,p,v\nb,4,9,0,q,v\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content):
    if name.endswith(".parquet"):
        pq.write_table(pa.table(content), name, row_group_size=7)
    else:
        Path(name).write_bytes(gzip.compress(content.encode()) if name.endswith(".gz") else content.encode())
    return name


def plain(inputs):
    return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in inputs]


def test_default_columns_in_any_case_and_names_as_typed():
    rows = read_rows(save("a.csv", "\ufeffLog\r\nTEXT;Domain;Target;Time\r\n12;NA;007;x\r\n[1];1;1;y\r\n"))
    assert (rows.inputs, rows.domains, rows.targets) == (["12", "[1]"], ["NA", "1"], ["007", "1"])
    assert (rows.times, rows.ids, rows.place(0), rows.place(1)) == (None, None, "line 3", "line 4")
    assert vars(rows.select([1])) == vars(type(rows)(["[1]"], ["1"], ["1"], units=["line"], numbers=[4]))


def test_the_only_text_column_is_the_input_and_other_roles_can_be_turned_off():
    save("a.csv", "n,day,body,domain,label\n1,2024-01-02T10:00Z,hello,en,3\n")
    assert vars(read_rows("a.csv")) == vars(read_rows("a.csv", Columns(input="BODY")))
    assert read_rows("a.csv").targets is None
    assert read_rows("a.csv", Columns(input="body", domain="")).domains is None


def test_an_input_is_never_its_own_target_or_domain_by_default():
    save("a.csv", "domain,target\n1,2\n")
    assert read_rows("a.csv", Columns(input="target")).targets is None
    assert read_rows("a.csv", Columns(input="domain")).domains is None
    assert read_rows("a.csv", Columns(channels="target")).targets is None
    assert read_rows("a.csv", Columns(input="domain", domain="Target")).targets is None


@pytest.mark.parametrize(
    ("cells", "task", "targets"),
    [
        (["1,5", "2"], None, [1.5, 2]),
        (["1", "2"], "regression", [1, 2]),
        (["1.10", "1.1"], "classes", ["1.10", "1.1"]),
        (["['N', 'V']", "[]"], None, [["N", "V"], []]),
    ],
)
def test_targets_are_real_if_they_have_decimals_or_the_task_says_so(cells, task, targets):
    content = "text;target\n" + "".join(f"a;{cell}\n" for cell in cells)
    assert read_rows(save("a.csv", content), task=task).targets == targets


@pytest.mark.parametrize("name", ["a.conllu", "a.conllu.gz"])
def test_treebanks_hold_syntactic_words(name):
    rows = read_rows(save(name, TREEBANK), Columns(target="upos", id="sent_id"))
    assert rows.inputs == [["Vamos", "a", "o", "mar"], ["# 1"]]
    assert (rows.targets, rows.ids) == ([["VERB", "ADP", "DET", "NOUN"], ["SYM"]], ["007", None])
    assert read(name)["lemmas"][0] == ["ir", "a", "o", "mar"]


@pytest.mark.parametrize(
    ("options", "lengths", "times", "targets"),
    [
        ({}, [1] * 5, [0, 1, 2, 3, 4], list("uuvvv")),
        ({"id": "trial"}, [3, 1, 1], [0, 3, 4], [["u", "u", "v"], ["v"], ["v"]]),
        ({"run_length": 2}, [2, 2, 1], [0, 2, 4], ["u", "v", "v"]),
        ({"id": "trial", "run_length": 2}, [2, 1, 1, 1], [0, 2, 3, 4], ["u", "v", "v", "v"]),
    ],
)
def test_steps_become_runs_that_never_cross_an_id_or_a_domain(options, lengths, times, targets):
    rows = read_rows(save("a.csv", SENSOR), Columns(channels="Y, x", time="t", **options))
    assert ([len(run) for run in rows.inputs], rows.times, rows.targets) == (lengths, times, targets)
    assert np.concatenate(rows.inputs).tolist() == [[2, 1], [4, 3], [6, 5], [8, 7], [0, 9]]
    assert rows.inputs[0].dtype == np.float32


def test_a_trained_model_decides_whether_targets_are_per_step():
    save("a.csv", SENSOR)
    assert read_rows("a.csv", Columns(channels="x", run_length=2), per_step=True).targets[0] == ["u", "u"]
    with pytest.raises(ValueError, match="target changes within the sequence at line 2"):
        read_rows("a.csv", Columns(channels="x", id="trial"), per_step=False)


def test_alternating_ids_are_refused_or_sorted_out():
    save("a.csv", "id,x\na,1\nb,2\na,3\nb,4\na,5\n")
    with pytest.raises(ValueError, match=r"line 4: id 'a' comes back.*--mixed_ids"):
        read_rows("a.csv", Columns(channels="x", id="id"))
    rows = read_rows("a.csv", Columns(channels="x", id="id", run_length=2, mixed_ids=True))
    assert (plain(rows.inputs), rows.ids) == ([[[1], [3]], [[2], [4]], [[5]]], ["a", "b", "a"])


def test_a_models_channels_keep_their_order():
    usual = Columns(channels="x,y", id="trial")
    save("a.csv", "Y,trial,X,z\n2,a,1,0\n4,a,3,0\n")
    for given in (Columns(), Columns(channels="y,x")):
        assert plain(read_rows("a.csv", given, usual=usual).inputs) == [[[1, 2], [3, 4]]]
    with pytest.raises(ValueError, match="channels are 'x', 'y'"):
        read_rows("a.csv", Columns(channels="y,z"), usual=usual)
    with pytest.raises(ValueError, match="no column 'trial'"):
        read_rows(save("b.csv", "x,y\n1,2\n"), usual=usual)


@pytest.mark.parametrize(
    ("content", "decimal"),
    [
        ("x;y\n1,5;-2\n9,812;3e0\n", None),
        ("x;y\n1.5;\N{MINUS SIGN}2\n9.812;+3\n", None),
        ("x\ty\n1,5\t-2\n9,812\t3\n", ","),
        ("Run 4\n\nFront,,Back\n X , Y ,z\n1.5,-2,\n,,\n9.812,3,\n", None),
    ],
)
def test_sensor_files_as_people_save_them(content, decimal):
    rows = read_rows(save("a.csv", content), Columns(channels="x,y", run_length=9, decimal=decimal))
    np.testing.assert_allclose(rows.inputs, [[[1.5, -2], [9.812, 3]]], rtol=1e-6)


@pytest.mark.parametrize(
    ("cells", "given", "first"),
    [
        (["2024-02-01"], None, datetime(2024, 2, 1)),
        (["20240201"], None, datetime(2024, 2, 1)),
        (["20240201103005", "202402011031"], None, datetime(2024, 2, 1, 10, 30, 5)),
        (["01/02/2024", "13/02/2024"], None, datetime(2024, 2, 1)),
        (["01/02/2024 3:04 PM", "1/13/2024"], None, datetime(2024, 1, 2, 15, 4)),
        (["01.02.24"], "dmy", datetime(2024, 2, 1)),
        (["24/02/01"], "ymd", datetime(2024, 2, 1)),
        (["2024/02/01 10:11:12"], "dmy", datetime(2024, 2, 1, 10, 11, 12)),
        (["1 Feb 2024 09:00 GMT+2"], None, datetime(2024, 2, 1, 9, tzinfo=timezone(timedelta(hours=2)))),
        (["09:30 1 Feb 2024 UTC +02:00"], None, datetime(2024, 2, 1, 9, 30, tzinfo=timezone(timedelta(hours=2)))),
        (["2024-02-01 09:30 (GMT-5)"], None, datetime(2024, 2, 1, 9, 30, tzinfo=timezone(timedelta(hours=-5)))),
        (["081109"], "ymd", datetime(2008, 11, 9)),
        (["81109", "101109"], "dmy", datetime(2009, 11, 8)),
        (["081109 203615"], "ymd", datetime(2008, 11, 9, 20, 36, 15)),
        (["31012024"], "dmy", datetime(2024, 1, 31)),
        (["2024013109"], None, datetime(2024, 1, 31, 9)),
        (["202402"], "ymd", datetime(2024, 2, 1)),
        (["201102"], "%Y%m", datetime(2011, 2, 1)),
        (["1706693400"], None, 1706693400),
        (["100000", "100060"], None, 100000),
        (["45323.25"], "spreadsheet", datetime(2024, 2, 1, 6)),
        (["45323"], "seconds", 45323),
        (["1500"], "milliseconds", 1.5),
    ],
)
def test_times_as_people_spell_them(cells, given, first):
    save("a.csv", "text,at\n" + "".join(f"a,{cell}\n" for cell in cells))
    assert read_rows("a.csv", Columns(time="at", time_format=given)).times[0] == first


XY, AT = {"channels": "x,y"}, {"time": "at"}


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("a.csv", "x,y\n1,2\n\n3,about 4\n", XY, "line 4, column 'y': 'about 4' is not"),
        ("a.csv", "x,y\n1,1e99\n", XY, "line 2, column 'y': '1e99' is not"),
        ("a.csv", "x,y,domain\nm/s,1/s,\n1,2,a\n", XY, "line 2, column 'x'.*units"),
        ("a.csv", "n,x,y\na,1,2\nTotal,1,2\n", XY, "line 3 looks like a row of totals"),
        ("a.csv", "x;y\n1,5;2\n1.234;2\n", XY, "line 3, column 'x'.*--decimal"),
        ("a.csv", 'x,y\n"1,234",2\n', XY, "line 2, column 'x'.*--decimal ,"),
        ("a.csv", "x,z\n1,2\n", XY, "no column 'y'.*--channels"),
        ("a.csv", "at,x\n2024-01-02,2\n", {}, "cannot tell which column holds the input"),
        ("a.csv", "text\na\n", {"run_length": 2}, "need --channels"),
        ("a.csv", "text,domain\na,x\nb,\n", {}, "line 3, column 'domain': the value is missing"),
        ("a.csv", "text,target\na,1.5\nb,2\nc,n/a\n", {}, "line 4, column 'target': the value is missing"),
        ("a.csv", "tokens,n\n['a' 'b'],1\n", {}, "line 2, column 'tokens': expected a list"),
        ("a.csv", "text,at\na,01/02/2024\n", AT, "line 2.*ambiguous; give --time_format dmy or mdy$"),
        ("a.csv", "text,at\na,13/02/2024\nb,02/13/2024\n", AT, "line 3.*the column's order, dmy"),
        ("a.csv", 'text,target\na,"1,5"\nb,"1 234,5"\n', {}, "line 2, column 'target'.*--decimal ,"),
        ("a.csv", "text,at\na,081109\n", AT, "'081109' is ambiguous.*ymd"),
        ("a.csv", "text,at\na,202402\n", AT, "'202402' is ambiguous.*%Y%m"),
        ("a.csv", "text,at\na,31012024\n", AT, "ambiguous.*dmy"),
        ("a.csv", "text,target\n" + "".join(f"a,{n * n}\n" for n in range(40)), {}, "classes or counts.*--task"),
        ("a.csv", 'text,domain\n"a\n\nb",x\n\nc,\n', {}, "line 6, column 'domain'"),
        ("a.csv", "text,at\na,45323\n", AT, "ambiguous.*spreadsheet"),
        ("a.csv", "text,at\na,10:30\n", AT, "'10:30' is not a whole date"),
        ("a.csv", "text,at\na,1\nb,\n", AT, "line 3, column 'at'"),
        ("a.csv", "text,at\na,2024-01-02 10:30 XYZ\n", AT, "not a whole date"),
        ("a.jsonl", '{"text": "a"}\n\n{"body": "b"}', {}, "line 3, column 'text': the value is missing"),
        ("a.jsonl", '{"features": [[1], [2, 3]]}', {}, "line 1.*all of one length"),
        ("a.jsonl", '{"features": [0.5, 1]}', {}, "line 1.*is two steps"),
        ("a.parquet", {"features": [[[1.0, 2.0]], [[3.0], [4.0, 5.0, 6.0]]]}, {}, "row 2.*all of one length"),
        ("a.csv", "the cat sleeps\na dog runs\n", {}, "the header 'the cat sleeps' looks like data"),
        ("a.txt", "der Hund", {"domain": "de"}, "no column 'de'.*--domain_name"),
        ("a.jsonl", '{"text": "a", "domain": ["x"]}', {}, "line 1, column 'domain': expected a name"),
        ("a.jsonl", '{"text": "a", "target": {"x": 1}}', {}, "line 1, column 'target': expected a name"),
        ("a.jsonl", '{"text": "a", "target": "1.5"}', {}, "line 1.*stored as text; give --task"),
        ("a.conllu", "1\ta\n", {}, "sentence 1 on: each word needs 10 fields"),
        ("a.conllu", TREEBANK.replace("\n\n\n", "\n"), {}, "a blank line ends a sentence"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_bad_cells_are_named_with_the_cause(name, content, options, cause):
    with pytest.raises(ValueError, match=f"^{name}: .*{cause}"):
        read_rows(save(name, content), Columns(**options))


@pytest.mark.parametrize("size", [1, 30, 10**6])
def test_no_batch_size_changes_the_sequences(size):
    rng = np.random.default_rng(size)
    texts = ["7", "Total", "[1]", *(str(rng.choice(["12", "a b", "007"])) for _ in range(30))]
    runs = [rng.integers(-99, 99, (rng.integers(1, 9), 2)) / 4 for _ in range(20)]
    features = plain(runs)
    steps = [f"{number};{x:g};{y:g}\n".replace(".", ",") for number, run in enumerate(runs) for x, y in run]
    cases = [
        (save("a.csv.gz", "text,n\n" + "".join(f"{text},1\n" for text in texts)), Columns(), texts),
        (save("a.txt", "\n".join(texts)), Columns(), texts),
        (save("a.jsonl", "\n".join(json.dumps({"features": run}) for run in features)), Columns(), features),
        (save("a.tsv", "features\n" + "\n".join(map(json.dumps, features))), Columns(input="features"), features),
        (save("a.parquet", {"features": features}), Columns(), features),
        (save("b.csv", "id;x;y\n" + "".join(steps)), Columns(channels="x,y", id="id"), features),
    ]
    for name, columns, expected in cases:
        batches = list(stream_rows(name, columns, size=size))
        assert [cell for rows in batches for cell in plain(rows.inputs)] == expected, name
        assert plain(read_rows(name, columns).inputs) == expected, name
        assert len(batches) > 2 if size < 10**6 else len(batches) <= 3, name


@pytest.mark.parametrize(
    ("file_format", "first", "second"),
    [
        ("txt", "a\n\n", "b\n"),
        ("csv", "Title\ntext,n\na,1\n", "b,2\n"),
        ("jsonl", '{"text": "a"}\n{"te', 'xt": "b"}\n'),
    ],
)
def test_a_pipe_gives_each_row_as_it_arrives(file_format, first, second, monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "w", buffering=1) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        batches = stream_rows("-", file_format=file_format)
        for text, expected in ((first, "a"), (second, "b")):
            pipe.write(text)
            assert next(batches).inputs == [expected]
        pipe.close()
        assert list(batches) == []


def test_streaming_parquet_needs_neither_pandas_nor_datasets():
    moment = datetime(2024, 1, 2, tzinfo=timezone(timedelta(0)))
    save("a.parquet", {"features": [[[1.0]]], "at": pa.array([moment], pa.timestamp("ns", "UTC"))})
    script = (
        "import sys; from tddi.io.rows import Columns, stream_rows\n"
        "print(next(stream_rows('-', Columns(time='at'), file_format='parquet')).times[0])\n"
        "assert not {'datasets', 'pandas', 'torch'} & set(sys.modules)"
    )
    content, environment = Path("a.parquet").read_bytes(), os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    output = subprocess.check_output([sys.executable, "-c", script], input=content, env=environment)
    assert output.decode().strip() == "2024-01-02 00:00:00+00:00"
