import copy
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from tddi import TDDI, DomainRouter, Tokenizer
from tddi.persistence import folder as saved_folder
from tests.samples import requests


def test_a_loaded_model_answers_and_learns_on_exactly(each_preset, language, tmp_path):
    each_preset.save(tmp_path)
    loaded = TDDI.load(tmp_path)
    inputs, targets = language.sample(50, "b", seed=1)
    assert (loaded.contexts, loaded.settings) == (each_preset.contexts, each_preset.settings)
    for _ in range(2):
        assert np.array_equal(loaded.route(inputs).discrepancy, each_preset.route(inputs).discrepancy)
        assert loaded.predict(inputs) == each_preset.predict(inputs)
        for model in (loaded, each_preset):
            model.learn(inputs, targets, domain="b")


def test_the_tokenizer_labels_and_odd_names_are_kept(quick, tmp_path):
    model = TDDI(width=np.int64(4), tokenizer=Tokenizer(lowercase=False), training=quick)
    model.learn(["A", "a"], ["upper", "lower"], domain="../é/<b>").learn(["B", "b"], [1, "1"], domain="x.y")
    model.save(tmp_path)
    loaded = TDDI.load(tmp_path)
    assert loaded.contexts == ["../é/<b>", "x.y"]
    assert loaded.predict(["A", "a", "B", "b"]) == ["upper", "lower", 1, "1"]


@pytest.mark.parametrize("failing_rename", [0, 1])
def test_a_crash_while_saving_leaves_the_previous_model(model, tmp_path, monkeypatch, failing_rename):
    model.save(tmp_path)
    rename, calls = Path.replace, iter(range(2))

    def crash(source, target):
        if next(calls) == failing_rename:
            raise OSError(28, "No space left on device")
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=f"No space.*{tmp_path.name}"):
        patch.setattr(Path, "replace", crash)
        model.forget("a").save(tmp_path)
    assert TDDI.load(tmp_path).contexts == ["a", "b", "c"]


def test_saving_again_removes_old_tensors_and_nothing_else(model, tmp_path):
    (tmp_path / "mine.safetensors").write_text("keep")
    model.save(tmp_path)
    model.forget("a").save(tmp_path)
    assert TDDI.load(tmp_path).contexts == ["b", "c"]
    assert sorted(path.suffix for path in tmp_path.glob("[!.]*")) == [".json", ".safetensors", ".safetensors"]
    assert (tmp_path / "mine.safetensors").read_text() == "keep"


def test_a_second_writer_is_refused_rather_than_lose_the_first_ones_context(model, language, tmp_path):
    model.save(tmp_path)
    first, second = TDDI.load(tmp_path), TDDI.load(tmp_path)
    first.learn(*language.sample(5, "d"), domain="d").save(tmp_path)
    with pytest.raises(RuntimeError, match="saved by someone else"):
        second.forget("a").save(tmp_path)
    assert TDDI.load(tmp_path).contexts == ["a", "b", "c", "d"]
    second.save(tmp_path, overwrite=True)
    assert TDDI.load(tmp_path).contexts == ["b", "c"]


def test_a_model_that_never_read_the_folder_does_not_replace_the_one_in_it(tmp_path):
    old, new = (DomainRouter().learn(["the cat"], domain=name) for name in ("old", "new"))
    old.save(tmp_path)
    with pytest.raises(FileExistsError, match="holds another model"):
        new.save(tmp_path)
    assert DomainRouter.load(tmp_path).contexts == ["old"]
    new.save(tmp_path, overwrite=True)
    assert DomainRouter.load(tmp_path).contexts == ["new"]


def test_calls_from_several_threads_all_take_effect():
    router = DomainRouter().learn(requests(0, 50), domain="0")
    calls = [partial(router.learn, requests(topic, 50), domain=str(topic)) for topic in range(1, 4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda call: call(), [*calls, partial(router.forget, "0")]))
    assert sorted(router.contexts) == ["1", "2", "3"]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_stream_and_many_pending_sequences_can_be_copied(model, copied):
    router, stream = DomainRouter(), model.stream()
    for text in requests(0, 999):
        router.observe([text])
    assert copied(router).flush().describe() == router.flush().describe()
    stream.step(3)
    assert copied(stream).step(5).probabilities.tolist() == stream.step(5).probabilities.tolist()


def test_a_save_in_the_middle_of_a_load_gives_the_new_model(model, tmp_path, monkeypatch):
    model.save(tmp_path)
    saves = [lambda: model.forget("a").save(tmp_path)]
    monkeypatch.setattr(saved_folder, "_check_parts", lambda *_: saves and saves.pop()())
    assert TDDI.load(tmp_path).contexts == ["b", "c"]


def test_links_in_a_model_folder_are_never_written_through(model, tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "precious").write_text("keep")
    for name in ("tddi.json", f".tddi.json.{os.getpid()}.partial", ".tddi.lock"):
        (tmp_path / "model" / name).symlink_to(tmp_path / "precious")
    with pytest.raises(OSError):
        model.save(tmp_path / "model")
    (tmp_path / "model/.tddi.lock").unlink()
    model.save(tmp_path / "model", overwrite=True)
    assert (tmp_path / "precious").read_text() == "keep"


def edit_manifest(**changes):
    def edit(folder):
        path = folder / "tddi.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "tddi.json").unlink(), "not a saved model"),
        (lambda folder: (folder / "tddi.json").write_text("{"), "damaged"),
        (lambda folder: next(folder.glob("*.safetensors")).write_bytes(b"cut"), "truncated or altered"),
        (edit_manifest(format=99), "format 99.*upgrade"),
        (edit_manifest(tensors_sha256="../../elsewhere"), "damaged"),
        (edit_manifest(contexts=[]), "altered"),
        (edit_manifest(format=1), "altered"),
        (lambda folder: next(folder.glob("*.safetensors")).unlink(), "safetensors is missing"),
    ],
)
def test_a_damaged_model_is_refused_with_the_cause(model, tmp_path, damage, message):
    model.save(tmp_path)
    damage(tmp_path)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        TDDI.load(tmp_path)


@pytest.mark.parametrize(
    "name", ["format_1", "format_1/tagger", "format_2/text", "format_2/vectors", "format_3/vectors", "format_3/cloze"]
)
def test_a_model_saved_in_a_released_format_still_gives_its_answers_and_learns_on(name):
    folder = Path(__file__).parent / name
    expected, model = json.loads((folder / "expected.json").read_bytes()), TDDI.load(folder)
    routing, contexts = model.route(expected["inputs"], exact=True), model.contexts
    assert (routing.domains, routing.unknown.tolist()) == (expected["domains"], expected["unknown"])
    np.testing.assert_allclose(routing.discrepancy, expected["discrepancy"], atol=1e-3, rtol=1e-5)
    predictions = pytest.approx(expected["predictions"], abs=1e-3) if "vectors" in name else expected["predictions"]
    assert model.predict(expected["inputs"][:2]) == predictions
    assert model.pending == 3
    assert model.flush().contexts[:2] == contexts
    assert model.route(expected["inputs"][:2]).domains[1] == contexts[1]


def test_kills_and_full_disks_leave_the_old_or_the_new_model(tmp_path):
    found = json.loads(subprocess.check_output([sys.executable, Path(__file__).with_name("crashes.py"), tmp_path, "3"]))
    assert found["full disk"] == {"en en": 3}
    assert set(found["save"]) <= {"en en", "en fr"}
    assert set(found["learn"]) <= {"en en", "en fr language"}
    assert set(found["first learn"]) <= {"no model", "fr fr language"}
