import numpy as np
import pytest
from scipy import stats

from tddi.monitoring.novelty import all_stranger, normal_scores, some_foreign

USUAL = stats.norm.ppf((np.arange(100) + 0.5) / 100)


def test_normal_scores_are_finite_quantiles():
    assert normal_scores(np.array([0.5, 0.025, 0, 1])) == pytest.approx([0, 1.96, 4, -4], abs=1e-3)


def test_a_document_that_is_a_little_stranger_throughout_passes_both_tests():
    assert np.mean(stats.norm.isf(0.01) < USUAL + 1.2) == 0.13
    assert min(test(USUAL + 1.2).p_value for test in (all_stranger, some_foreign)) > 0.01
    assert all_stranger(USUAL + 3).p_value < 1e-4


def test_as_many_outliers_among_ordinary_sequences_are_foreign():
    scores = np.repeat([0, 4], [87, 13])
    expected = stats.binomtest(13, 100, 0.04, alternative="greater").pvalue
    assert some_foreign(scores).p_value == pytest.approx(expected, rel=0.15)
    assert some_foreign(scores.repeat(5), runs=5).p_value == pytest.approx(expected, rel=0.15)
    assert some_foreign(np.zeros(100)).p_value == 1
