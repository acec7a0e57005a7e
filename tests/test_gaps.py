import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

import tddi
from tddi import TDDI, DomainRouter
from tddi.data.gaps import interpolated
from tddi.data.sequences import Sequences
from tddi.sklearn import DomainClassifier
from tddi.statistics.conditional import Conditional
from tddi.statistics.moments import Moments
from tddi.statistics.regimes import Regimes, covariances

RATES = {"slow": 0.25, "fast": 0.5}
KINDS = ["few cells", "many cells", "frames", "burst", "dead channel"]


def waves(name, count, seed=0):
    rng = np.random.default_rng(seed)
    angles = RATES.get(name, 1.5) * np.arange(32)[:, None] + rng.uniform(0, 7, (count, 1, 1)) + np.arange(3)
    return np.sin(angles) + rng.normal(0, 0.15, angles.shape)


def with_gaps(signals, kind):
    rng, missing = np.random.default_rng(1), np.zeros(signals.shape, bool)
    if kind.endswith("cells"):
        missing = rng.random(signals.shape) < (0.05 if kind == "few cells" else 0.3)
    elif kind == "frames":
        missing[rng.random(signals.shape[:2]) < 0.2] = True
    elif kind == "burst":
        missing[:, 10:23] = True
    else:
        missing[np.arange(len(signals)), :, rng.integers(3, size=len(signals))] = True
    return np.where(missing, np.nan, signals)


def trained(change):
    router = DomainRouter()
    for name in RATES:
        router.learn(change(waves(name, 50)), domain=name)
    return router


@pytest.fixture(scope="module")
def router():
    return trained(lambda signals: signals)


FRESH, DOMAINS = np.concatenate([waves(name, 15, 1) for name in RATES]), ["slow"] * 15 + ["fast"] * 15


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("exact", [False, True])
def test_a_gap_neither_decides_a_route_nor_raises_the_alarm(router, kind, exact):
    routing = router.route(with_gaps(FRESH, kind), exact=exact)
    assert routing.domains == DOMAINS
    assert routing.unknown.sum() <= 1


def test_an_unknown_signal_stays_unknown(router):
    assert router.route(with_gaps(waves("other", 10), "many cells")).unknown.all()


@pytest.mark.parametrize("kind", ["many cells", "burst"])
def test_signals_with_gaps_can_be_learned(kind):
    routing = trained(lambda signals: with_gaps(signals, kind)).route(FRESH)
    assert routing.domains == DOMAINS
    assert routing.unknown.sum() <= 2


def test_rows_do_not_depend_on_their_batch_and_are_not_changed(router):
    rows = [FRESH[0], *with_gaps(FRESH[:2], "burst"), FRESH[0, :0], [[1, np.nan, 0]], with_gaps(FRESH, "frames")[3, :7]]
    alone = [router.route([row], exact=True).discrepancy[0] for row in rows]
    np.testing.assert_allclose(router.route(rows, exact=True).discrepancy, alone, rtol=1e-3, atol=1e-3)
    assert np.isnan(rows[1]).sum() == 39


def test_a_stream_keeps_its_belief_through_blank_frames(router):
    stream = router.stream(0)
    assert stream.step([np.nan] * 3).probabilities.tolist() == [0.5, 0.5]
    last = [stream.step(frame) for frame in with_gaps(FRESH, "many cells")[-1]][-1]
    after = [stream.step(np.full(3, np.nan)) for _ in range(25)][-1]
    assert (after.domain, after.unknown) == ("fast", False)
    np.testing.assert_allclose(after.probabilities, last.probabilities)


def test_explaining_and_calibrating_read_gaps(router):
    signals = with_gaps(FRESH, "frames")
    (explanation,) = router.explain(signals[:1])
    assert (explanation.domain, np.isfinite(explanation.steps).sum()) == ("slow", 32)
    assert np.isfinite(router.terms(signals)).all()
    calibrated = DomainRouter().extend(router).calibrate(signals, DOMAINS, unknown=with_gaps(waves("x", 5), "frames"))
    assert calibrated.route(FRESH).unknown.sum() <= 2


def test_pending_rows_keep_their_gaps_in_a_saved_model(router, tmp_path):
    model = DomainRouter().extend(router).observe(with_gaps(waves("fast", 30, 2), "many cells"))
    model.save(tmp_path / "model")
    placed = []
    tddi.load(tmp_path / "model").flush(on_placed=placed.append)
    assert [(own.context, len(own.arrivals)) for own in placed] == [("fast", 30)]


def test_targets_stay_with_their_steps():
    signals = waves("slow", 40)
    model = TDDI(8, training=tddi.Training(pretrain_steps=5))
    model.learn(with_gaps(signals[:30], "few cells"), signals[:30, :, 0], domain="slow")
    answers = np.array(model.predict(with_gaps(signals[30:], "frames")))
    assert np.abs(answers - signals[30:, :, 0]).mean() < 0.25


def test_a_table_row_is_judged_by_the_features_that_it_has():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    table = rng.normal(size=(200, 4)) + labels[:, None] * [8, 8, 0, 0] + [0, 0, 1000, 0]
    table[np.arange(200), rng.integers(4, size=200)] = np.nan
    routing = DomainClassifier().fit(table[:140], labels[:140]).route(table[140:])
    assert routing.best.tolist() == labels[140:].tolist()
    assert routing.unknown.sum() <= 1


def test_a_correction_is_recognised_with_its_gaps(router):
    row = with_gaps(FRESH[:1], "few cells")
    assert DomainRouter().extend(router).learn(row, domain="fast").route(
        np.where(row == row, row, -np.nan)
    ).domains == ["fast"]


def test_infinity_beside_a_gap_is_refused(router):
    with pytest.raises(ValueError, match=r"inputs\[0\] holds -inf at step 0, feature 1"):
        router.route([[[np.nan, -np.inf, 0]]])


def test_one_regime_gives_the_marginal_and_the_conditional_of_its_gaussian():
    rng = np.random.default_rng(0)
    moments = Moments.of(torch.tensor(rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)) + 1))
    mean, covariance = moments.mean[0].numpy(), covariances(moments, moments, 2)[0].numpy()
    conditional, window = Conditional(Regimes.of(moments, 2), 3), np.array([[np.nan, 1, 2, np.nan, np.nan, -1]])
    seen = ~np.isnan(window[0])
    gaussian = multivariate_normal(mean[seen], covariance[seen][:, seen])
    expected = mean + covariance[:, seen] @ np.linalg.solve(gaussian.cov, window[0, seen] - mean[seen])
    np.testing.assert_allclose(conditional.surprises(window), -gaussian.logpdf(window[0, seen]), rtol=1e-4)
    np.testing.assert_allclose(conditional.expected(window)[0], expected, atol=1e-4)


def test_interpolation_stays_inside_each_sequence():
    values = np.array([np.nan, 1, np.nan, np.nan, 4, np.nan, np.nan, np.nan, 10])[:, None]
    assert interpolated(Sequences(values, np.array([6, 1, 2]))).values[:, 0].tolist() == [1, 1, 2, 3, 4, 4, 5, 10, 10]
