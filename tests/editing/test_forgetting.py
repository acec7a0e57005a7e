import copy

import numpy as np
import pytest
from safetensors.numpy import load_file

from tddi import TDDI, Training
from tddi.data.arrays import MIXER
from tests.samples import gaits, table_rows

TINY = Training(pretrain_steps=20, learn_steps=20, center_units=8, action_units=16)
SECRET, OTHER = ["patient zebrowski has hepatitis"] * 5, ["the cook has sauce", "stir the sauce well"] * 3


def readable(model, folder, word):
    """Whether the word stands in the saved folder, or its key does."""
    model.save(folder, overwrite=True)
    key, [tensors] = model.tokenizer.keys([word]), map(load_file, folder.glob("*.safetensors"))
    keyed = any(np.isin([key, key * MIXER], own).any() for own in tensors.values() if own.dtype == np.int64)
    return keyed or word in (folder / "tddi.json").read_text()


@pytest.mark.parametrize("kind", ["classes", "tags", "cloze", "paper"])
def test_nothing_readable_stays_of_the_first_domain(kind, tmp_path):
    def targets(texts):
        return [text.split()[1] if kind == "classes" else text.split() for text in texts]

    options = {"preset": "paper"} if kind == "paper" else {"mask_current": kind == "cloze"}
    model = TDDI(width=8, training=TINY, **options).learn(SECRET, targets(SECRET), domain="clinic")
    before = copy.copy(model.learn(OTHER, targets(OTHER), domain="other"))
    assert readable(model, tmp_path, "zebrowski")
    model = TDDI.load(tmp_path).rename("clinic", "ward").forget("ward")
    assert not any(readable(model, tmp_path, word) for word in ("zebrowski", "hepatitis", "clinic", "ward"))
    model, allowed = TDDI.load(tmp_path), set(np.ravel(targets(OTHER)))
    expected, found = (np.ravel(own.predict(OTHER + SECRET, domain="other")) for own in (before, model))
    assert set(found) <= allowed
    assert (found == expected)[np.isin(expected, list(allowed))].all()
    if kind != "classes":
        # A word that two contexts brought goes with the last of them.
        assert readable(model, tmp_path, "has")
        assert "has" not in model.forget("other")._snapshot.shared.schema.labels
    assert readable(model.learn(SECRET, targets(SECRET), domain="back"), tmp_path, "zebrowski")


@pytest.mark.parametrize("inputs", [gaits(20)[0], table_rows(0, 20)], ids=["signals", "single vectors"])
def test_labels_of_vectors_go_too_after_observing(inputs, tmp_path):
    model = TDDI(width=8, training=TINY).observe(inputs, ["zebrowski", "well"] * 10).flush()
    first, expected = model.contexts, model.learn(inputs, ["well", "ill"] * 10, domain="b").predict(inputs, domain="b")
    for name in first:
        model.forget(name)
    assert not readable(model, tmp_path, "zebrowski")
    assert TDDI.load(tmp_path).predict(inputs) == expected


def test_pretraining_on_data_of_its_own_stays(model, trained):
    assert model.forget("a").forget("b").forget("c")._snapshot.shared is trained["default"]._snapshot.shared


def test_an_adapted_context_follows_its_source_s_name_and_keeps_its_answers(tmp_path):
    model = TDDI(width=8, training=TINY).learn(OTHER * 20, ["a", "b"] * 60, domain="clinic")
    expected = model.adapt(OTHER * 20, domain="new", like="clinic").predict(OTHER, domain="new")
    found = model.rename("clinic", "ward").describe()["contexts"][1]["adaptation"]
    assert found["like"] == ["ward"] and "'ward'" in found["map"]
    with pytest.raises(ValueError, match="it was adapted"):
        model.merge(["new"], into="ward")
    assert not any(
        readable(model if word == "clinic" else model.forget("ward"), tmp_path, word) for word in ("clinic", "ward")
    )
    assert TDDI.load(tmp_path).predict(OTHER) == expected
