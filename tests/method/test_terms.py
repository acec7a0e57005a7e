"""Terms that are written outside the package, and the weights that a model keeps."""

import numpy as np
import pytest

from tddi import TDDI, DomainRouter, Term, load
from tddi.method.terms.top_down import TopDown
from tddi.method.tokens import Tokens


class Length(Term):
    """The squared distance to a context's mean length."""

    name = "length"

    def fit(self, sequences):
        return {"sums": np.array([len(sequences), sequences.lengths.sum()])}

    def merge(self, first, second):
        return {"sums": first["sums"] + second["sums"]}

    def score(self, statistics, sequences):
        counts, totals = np.transpose([own["sums"] for own in statistics])
        return (sequences.lengths[:, None] - totals / counts) ** 2


class Jump(Term):
    """How far a frame's change is from a context's mean change."""

    name, history = "bottom_up", 1

    def fit(self, sequences):
        return {"sums": np.array([sequences.size, self.changes(sequences).sum()])}

    merge = Length.merge

    def score(self, statistics, sequences):
        counts, totals = np.transpose([own["sums"] for own in statistics])
        return np.abs(self.changes(sequences)[:, None] - totals / counts)

    @staticmethod
    def changes(sequences):
        return np.concatenate([np.diff(frames[:, 0], prepend=frames[0, 0]) for frames in sequences])


def rows(kind, count, length, seed=0):
    rng = np.random.default_rng([seed, length])
    if kind == "vectors":
        return rng.normal(size=(count, length, 2))
    ids = rng.integers(10, size=(count, length))
    return np.char.mod("w%d", ids) if kind == "text" else ids


@pytest.mark.parametrize("kind", ["ids", "text", "vectors"])
def test_a_new_term_is_learned_saved_loaded_and_routed_on(kind, quick, tmp_path):
    router = DomainRouter(width=8, training=quick, terms=[Length()], weights={"length": 3})
    router.learn(rows(kind, 60, 4), domain="short").learn(rows(kind, 60, 70), domain="long")
    router.learn(rows(kind, 60, 8), domain="short").save(tmp_path)
    loaded, inputs = load(tmp_path, terms=[Length()]), [*rows(kind, 5, 7, seed=1), [], *rows(kind, 5, 68, seed=1)]
    (length,) = loaded.terms(inputs, names=["length"])
    np.testing.assert_allclose(length[[0, 5, 6]], 3 * np.square([[7 - 6, 7 - 70], [0, 0], [68 - 6, 68 - 70]]))
    assert loaded.route(inputs).domains == ["short"] * 6 + ["long"] * 5
    without = DomainRouter(width=8, training=quick, weights={"profile": 0}, terms=[Length()])
    without.learn(rows(kind, 60, 4), domain="short").learn(rows(kind, 60, 70), domain="long")
    *of_steps, of_sequences = without.terms(inputs[:1], names=["top_down", "bottom_up", "size", "length"])
    np.testing.assert_allclose(
        without.route(inputs[:1], exact=True).discrepancy, np.sum(of_steps, (0, 1)) + of_sequences, rtol=1e-4
    )
    assert loaded.describe()["terms"]["length"]["weight"] == 3
    with pytest.raises(ValueError, match="pass the same parts again"):
        load(tmp_path)
    with pytest.raises(ValueError, match=r"own terms \['length'\]"):
        load(tmp_path, terms=[Jump()])


def test_a_term_of_steps_replaces_a_default_one_in_routes_chunks_and_streams(monkeypatch):
    router, ramp = (
        DomainRouter(terms=[Jump()], weights={"top_down": 0, "size": 0, "profile": 0}),
        np.arange(5.0)[:, None],
    )
    router.learn([ramp], domain="up").learn([-2 * ramp], domain="down")
    expected = [[0.8 + 4 * 0.2, 1.6 + 4 * 2.6]]  # the mean changes are 0.8 and -1.6
    np.testing.assert_allclose(router.route([ramp]).discrepancy, expected, rtol=1e-5)
    monkeypatch.setattr(router._snapshot.discrepancy, "chunk_size", 2)
    np.testing.assert_allclose(router.route([ramp]).discrepancy, expected, rtol=1e-5)
    stream = router.stream(0)
    odds = [stream.step(frame) for frame in ramp][-1].probabilities
    assert np.log(odds[0] / odds[1]) == pytest.approx(12 - 1.6)


def test_a_saved_model_keeps_its_weights_when_the_defaults_change(model, language, tmp_path, monkeypatch):
    inputs = language.sample(20, "b", seed=1)[0]
    model.save(tmp_path)
    monkeypatch.setattr(Tokens, "_top_down", lambda self, weight: TopDown(7, 7))
    loaded = TDDI.load(tmp_path)
    assert np.array_equal(loaded.route(inputs).discrepancy, model.route(inputs).discrepancy)
    described = loaded.describe()
    assert (described["variant"], described["labels_fix_states"]) == ("cloze", True)
    assert {name: (term["weight"], term.get("memory")) for name, term in described["terms"].items()} == {
        "top_down": (1, 0.5),
        "bottom_up": (1, None),
    }


def test_weights_scale_their_terms(train_cloze, language):
    inputs = language.sample(20, "a", seed=1)[0]
    plain = train_cloze("a", weights={"top_down.memory": 0})
    scaled = train_cloze("a", weights={"top_down.memory": 0, "top_down": 2, "bottom_up": 0.5})
    assert plain._snapshot.shared.center.memory is None
    np.testing.assert_allclose(scaled.terms(inputs), np.multiply(plain.terms(inputs), [[[2]], [[0.5]]]), atol=1e-5)


class Wrong(Term):
    name = "wrong"

    def __init__(self, scores):
        self.scores = scores

    def score(self, statistics, sequences):
        return self.scores


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": [Length]}, "objects of subclasses"),
        ({"terms": [Length(), Length()]}, "`name` of its own"),
        ({"terms": [Wrong([1.0])]}, r"'wrong' must give \[sequences, contexts\]"),
        ({"terms": [Wrong([[np.nan]])]}, "'wrong' gave NaN"),
        ({"weights": {"topdown": 1}}, "terms are top_down, bottom_up"),
        ({"weights": {"top_down": -1}}, "at least 0"),
    ],
)
def test_bad_terms_and_weights_name_their_cause(options, message, quick):
    with pytest.raises((TypeError, ValueError), match=message):
        DomainRouter(width=4, training=quick, **options).learn([[1, 2]], domain="a").route([[1]])
