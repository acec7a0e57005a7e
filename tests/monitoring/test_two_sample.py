import numpy as np
import pytest
from scipy import signal, stats

from tddi.monitoring import distances, two_sample
from tddi.monitoring.blocks import block_length, blocks, clustering
from tddi.monitoring.two_sample import DistanceTest, RiseTest, both_ways

DISTANCES = [two_sample.KOLMOGOROV_SMIRNOV, two_sample.POPULATION_STABILITY]
DISTANCES += [two_sample.MAXIMUM_MEAN_DISCREPANCY, two_sample.LONG_TAILED_MMD, two_sample.CLASSIFIER]


def wandering(rows, seed=0, memory=0.8):
    """Standard normal columns in which neighbours are alike."""
    noise = np.random.default_rng(seed).normal(size=(rows, 2))
    return signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], noise, axis=0)


def test_kolmogorov_smirnov_of_a_worked_example():
    assert distances.kolmogorov_smirnov(np.c_[[1, 2, 3, 4], [1, 2, 3, 4]], np.c_[[3, 9], [0, 0]]).tolist() == [0.5, 1]


def test_kolmogorov_smirnov_agrees_with_scipy_among_ties():
    old, new = wandering(80).round(), wandering(30, seed=1).round()
    assert distances.kolmogorov_smirnov(old, new) == pytest.approx(stats.ks_2samp(old, new).statistic)


def test_population_stability_of_a_worked_example():
    window = np.repeat([5, 30, 50, 70, 95], [4000, 2000, 2000, 1000, 1000])[:, None]
    index = distances.population_stability(np.arange(100)[:, None], window)
    assert index == pytest.approx([0.2 * np.log(2) + 2 * 0.1 * np.log(2)], rel=0.01)


def test_population_stability_sees_a_column_of_two_values():
    rare, common = (np.repeat([0, 1], [100 - ones, ones])[:, None] for ones in (10, 60))
    assert distances.population_stability(rare, rare) == 0
    assert distances.population_stability(rare, common) > 1


def test_shifted_normals_have_the_mmd_and_the_auc_of_theory():
    old, new = wandering(900, 0, memory=0)[:, :1], wandering(900, 1, memory=0)[:, :1] + 1
    expected = 2 / 3**0.5 * (1 - np.exp(-1 / 6))
    assert distances.maximum_mean_discrepancy(old, new) == pytest.approx(expected, abs=0.04)
    assert distances.classifier_auc(old, new) == pytest.approx(stats.norm.cdf(0.5**0.5), abs=0.04)


def test_blocks_are_contiguous_and_apart_from_the_rest():
    for window, reference in np.random.default_rng(0).integers([10, 30], [500, 3000], (20, 2)).tolist():
        length = block_length(window, reference)
        assert 0.75 * min(window, reference // 6) <= length <= window
        for own, rest in blocks(reference, length):
            assert own.tolist() == list(range(own[0], own[0] + length))
            assert np.abs(rest[:, None] - own[[0, -1]]).min() > length // 2


def test_clustering_is_the_length_of_runs():
    assert clustering(wandering(4000, memory=0)) == pytest.approx(1, abs=0.2)
    assert clustering(wandering(2000, memory=0).repeat(2, axis=0)) == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("distance", [*DISTANCES, None])
def test_alike_neighbours_raise_no_alarm_and_a_shift_does(distance):
    view = both_ways if distance is None else np.asarray
    reference, windows = wandering(1000), wandering(3000, seed=1).reshape(30, 100, 2)
    test = RiseTest(view(reference), clustering(reference)) if distance is None else DistanceTest(reference, distance)
    assert sum(test(view(window)).p_value < 0.05 for window in windows) <= 3
    assert test(view(windows[0] + [0, -5])).p_value < 0.02


def test_the_textbook_test_fails_on_those_windows():
    reference, windows = wandering(1000)[:, 0], wandering(3000, seed=1)[:, 0].reshape(30, 100)
    assert sum(stats.ks_2samp(reference, window).pvalue < 0.05 for window in windows) > 8


def test_one_event_that_the_reference_lacks_is_no_alarm():
    test = RiseTest(np.zeros((300, 2)))
    once, often = (np.c_[np.zeros(50), np.arange(50) < count] for count in (1, 20))
    assert test(once).p_value > 0.1
    assert (test(often).column, test(often).statistic) == (1, 0.4)
    assert test(often).p_value < 1e-4
