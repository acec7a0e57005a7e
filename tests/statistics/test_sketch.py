import numpy as np
import pytest

from tddi import Tokenizer
from tddi.data.inputs import pack_inputs
from tddi.statistics.discriminant import Discriminant
from tddi.statistics.hashed_features import COLUMNS, hashed
from tddi.statistics.kernel_features import kernel_features
from tddi.statistics.sketch import axes_of, merged, sketch_of, sketch_of_hashed
from tddi.statistics.subspace_distance import SubspaceDistance
from tddi.statistics.whitened_cosine import WhitenedCosine


def features_of(texts):
    return hashed(pack_inputs(texts, Tokenizer())[0])


def dense(features):
    return features.dense(np.arange(len(features)), np.arange(COLUMNS))


def texts(seed, count):
    words = np.random.default_rng(seed).choice(["pay", "card", "lost", "rain", "sunny", "today", "a"], (count, 3))
    return [" ".join(row) for row in words]


@pytest.mark.parametrize("standardised", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_sketches_of_any_parts_merge_into_the_moments_of_the_whole(seed, standardised):
    rng = np.random.default_rng(seed)
    units = 10.0 ** rng.integers(-60, 60, size=30) if standardised else 1
    rows = (rng.normal(size=(400, 5)) @ rng.normal(size=(5, 30)) + 100) * units
    parts = [sketch_of([part], 8, standardised) for part in np.split(rows, [1, 2, rng.integers(3, 399)])]
    whole = merged(merged(parts[0], parts[3], 8), merged(parts[1], parts[2], 8), 8)
    axes = axes_of(whole) / units
    assert whole["count"] == 400
    np.testing.assert_allclose(whole["mean"], rows.mean(0))
    np.testing.assert_allclose(axes.T @ axes / 399, np.cov((rows / units).T), atol=1e-3)


def test_a_sketch_of_hashed_features_has_their_mean_and_ignores_case_and_repeats():
    features = features_of(texts(0, 30))
    parts = (sketch_of_hashed(features_of(part), 16) for part in (texts(0, 30)[:1], texts(0, 30)[1:]))
    sketch = merged(*parts, 16)
    np.testing.assert_allclose(sketch["mean"], dense(features).mean(0)[sketch["columns"]], atol=1e-6)
    np.testing.assert_allclose(*dense(features_of(["Lost card - -", "lost CARD - - - - -"])), atol=1e-6)


def test_the_whitened_cosine_follows_its_formula():
    groups = [dense(features_of(texts(seed, count))) for seed, count in enumerate((3, 6, 1))]
    sketches = [sketch_of_hashed(features_of(texts(seed, len(rows))), 16) for seed, rows in enumerate(groups)]
    used, tests = np.flatnonzero(np.vstack(groups).any(0)), features_of(texts(9, 4))
    means = np.array([rows.mean(0)[used] for rows in groups])
    within = sum(np.cov(rows[:, used].T, bias=True) for rows in groups[:2])
    directions = np.linalg.solve(np.eye(len(used)) + within / 0.015, means.T)
    squares = np.diag(means @ directions)
    expected = -dense(tests)[:, used] @ directions * np.sqrt((1 + 3 / np.array([3, 6, 1])) / (squares * squares.mean()))
    np.testing.assert_allclose(WhitenedCosine(sketches)(tests), expected, atol=1e-3)


def test_a_subspace_distance_forgives_a_contexts_own_direction():
    along = np.linspace(-1, 1, 50, dtype=np.float32)[:, None]
    distances = SubspaceDistance([sketch_of([along * axis], 4) for axis in np.eye(3, dtype=np.float32)[:2]])
    (own, other), (_, far) = distances(np.array([[1, 0, 0], [0, 0, 1]], np.float32))
    assert other == pytest.approx(far)
    assert own == pytest.approx(0.025 * other, rel=0.1)


def test_the_discriminant_sees_through_a_shared_direction_of_noise_in_any_units():
    rng = np.random.default_rng(0)
    noise, units = rng.normal(size=40), 10.0 ** rng.integers(-9, 9, size=40)

    def rows(count, side):
        return (
            side * 0.2 * (np.arange(40) < 20)
            + 10 * rng.normal(size=(count, 1)) * noise
            + rng.normal(0, 0.1, (count, 40))
        ) * units

    scores = Discriminant([sketch_of([rows(200, side)], 8, True) for side in (0, 1)], floor=1e-4)
    assert np.mean(scores(np.vstack([rows(100, 0), rows(100, 1)])).argmin(1) == np.repeat([0, 1], 100)) > 0.95


def test_kernel_features_depend_on_their_own_sequence_alone():
    rng = np.random.default_rng(0)
    rows = [
        rng.normal(size=(length, 3)) * scale for length, scale in ((1, 1), (9, 1e80), (9, 1e-80), (20_000, 1), (2, 0))
    ]
    together = kernel_features(3)(pack_inputs(rows, Tokenizer())[0])
    assert np.isfinite(together).all()
    for row, expected in zip(rows, together, strict=True):
        (alone,) = kernel_features(3)(pack_inputs([row], Tokenizer())[0])
        np.testing.assert_allclose(alone, expected[: len(alone)], rtol=1e-3, atol=1e-3)
