import sys

import pytest

from vkmn.evaluation.significance import (
    Interval,
    TTestResult,
    difference_interval,
    mean_interval,
    run_paired_t_test,
)
from vkmn.utils.errors import VkmnError


def test_interval_matches_normal_approximation():
    interval = mean_interval([0.0, 1.0] * 1250)  # a standard error of 0.01
    assert interval.mean == 0.5
    assert (interval.low, interval.high) == pytest.approx((0.4804, 0.5196), abs=0.001)


def test_interval_is_determined_by_seed():
    scores = [n**2 / 400 for n in range(20)]
    assert mean_interval(scores) == mean_interval(scores) != mean_interval(scores, seed=1)


def test_paired_interval_detects_small_consistent_gain():
    before = [0.0] * 110 + [1.0] * 90
    after = [0.0] * 100 + [1.0] * 100
    assert mean_interval(after).low < mean_interval(before).high
    assert difference_interval(after, before).low > 0
    assert difference_interval(after, after) == Interval(0, 0, 0)


def test_empty_and_unpaired_scores_are_rejected():
    with pytest.raises(VkmnError, match="no scores"):
        mean_interval([])
    with pytest.raises(VkmnError, match="Cannot pair 1 scores with 2"):
        difference_interval([1], [1, 0])


def test_t_test_matches_worked_example():
    # Differences of 1, 1 and 0 have mean 2/3 and standard error 1/3. With two degrees of freedom, p
    # = 1 - t / sqrt(t² + 2).
    result = run_paired_t_test([1, 1, 1], [0, 0, 1])
    assert (result.t, result.p) == pytest.approx((2, 1 - 2 / 6**0.5))


def test_t_test_handles_zero_variance():
    assert run_paired_t_test([1, 0.3], [1, 0.3]) == TTestResult(0, 1)
    assert run_paired_t_test([0.9, 0.3], [0.6, 0]) is None
    assert run_paired_t_test([1], [0]) is None


def test_t_test_without_scipy_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(VkmnError, match=r'pip install .*"scipy>='):
        run_paired_t_test([1, 0], [0, 0])
