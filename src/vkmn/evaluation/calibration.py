"""Confidence calibration: reliability bins and the expected calibration error."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

from vkmn.evaluation.scored_predictions import ScoredPrediction

BIN_COUNT = 10


@dataclass(frozen=True)
class CalibrationBin:
    """The answers with a confidence from `low` to `high`. All but `count` are percentages."""

    low: int
    high: int
    confidence: float
    accuracy: float
    count: int


@dataclass(frozen=True)
class CalibrationReport:
    expected_calibration_error: float  # Σ (count / total) |accuracy − confidence|
    bins: list[CalibrationBin]  # non-empty bins only

    def as_dict(self) -> dict[str, Any]:
        bins = [asdict(bin) for bin in self.bins]
        return {"expected_calibration_error": self.expected_calibration_error, "calibration": bins}


def evaluate_calibration(
    scored_predictions: Iterable[ScoredPrediction],
) -> CalibrationReport | None:
    """Return the calibration of the answers that are neither `unknown` nor empty.

    Return None if there are no such answers, or if one has no confidence.
    """
    pairs = []
    for scored in scored_predictions:
        if scored.prediction.answer and not scored.is_abstention:
            if (confidence := scored.prediction.confidence) is None:
                return None
            pairs.append((confidence, scored.score))
    return compute_calibration(pairs) if pairs else None


def compute_calibration(confidence_score_pairs: Iterable[tuple[float, float]]) -> CalibrationReport:
    """Bin (confidence, score) pairs, both in [0, 1], into `BIN_COUNT` equal-width bins."""
    pairs_by_bin = defaultdict(list)
    for confidence, score in confidence_score_pairs:
        pairs_by_bin[min(int(confidence * BIN_COUNT), BIN_COUNT - 1)].append((confidence, score))
    bins = []
    for bin_index, pairs in sorted(pairs_by_bin.items()):
        mean_confidence, accuracy = (
            round(100 * fmean(column), 2) for column in zip(*pairs, strict=True)
        )
        low, high = 100 * bin_index // BIN_COUNT, 100 * (bin_index + 1) // BIN_COUNT
        bins.append(CalibrationBin(low, high, mean_confidence, accuracy, len(pairs)))
    errors = [abs(bin.accuracy - bin.confidence) for bin in bins]
    return CalibrationReport(round(fmean(errors, [bin.count for bin in bins]), 2), bins)
