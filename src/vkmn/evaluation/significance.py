"""Bootstrap confidence intervals and the paired t-test, over questions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vkmn.utils.errors import VkmnError
from vkmn.utils.extras import format_install_hint

_RESAMPLE_COUNT = 10_000


@dataclass(frozen=True)
class Interval:
    """A mean with its 95% confidence interval, in the units of the scores."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class TTestResult:
    """Student's t, and its two-sided p-value."""

    t: float
    p: float


def mean_interval(scores: Sequence[float], seed: int = 0) -> Interval:
    """Return the mean of `scores` with its 95% percentile bootstrap interval."""
    if len(scores) == 0:
        raise VkmnError("There are no scores to resample. Score at least one question.")
    # Scores take few distinct values. Sampling their counts from a multinomial is equivalent to
    # resampling questions with replacement, and its cost is independent of the question count.
    values, counts = np.unique(scores, return_counts=True)
    resampled_counts = np.random.default_rng(seed).multinomial(
        len(scores), counts / len(scores), _RESAMPLE_COUNT
    )
    low, high = np.percentile(resampled_counts @ values / len(scores), [2.5, 97.5])
    return Interval(float(np.mean(scores)), float(low), float(high))


def difference_interval(first: Sequence[float], second: Sequence[float], seed: int = 0) -> Interval:
    """Return the mean of `first` minus `second`, paired by question, with its 95% interval."""
    return mean_interval(_compute_paired_differences(first, second), seed)


def run_paired_t_test(first: Sequence[float], second: Sequence[float]) -> TTestResult | None:
    """Test `first` minus `second` against 0. Identical scores give t = 0 and p = 1.

    Return None if t is undefined: for one question, or a constant nonzero difference.
    """
    try:
        from scipy import stats
    except ImportError as error:
        raise VkmnError(f"The t-test needs SciPy. {format_install_hint('paper')}") from error
    # Without rounding, 0.9 - 0.6 and 0.3 - 0 would have a tiny variance and a huge t.
    differences = np.round(_compute_paired_differences(first, second), 12)
    if len(differences) < 2:
        return None
    if np.ptp(differences) == 0:
        return None if differences[0] else TTestResult(0.0, 1.0)
    result = stats.ttest_1samp(differences, 0)
    return TTestResult(float(result.statistic), float(result.pvalue))


def _compute_paired_differences(first: Sequence[float], second: Sequence[float]) -> list[float]:
    if len(first) != len(second):
        raise VkmnError(
            f"Cannot pair {len(first):,} scores with {len(second):,}. "
            "Score both on the same questions."
        )
    return [a - b for a, b in zip(first, second, strict=True)]
