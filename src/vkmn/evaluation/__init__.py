"""Accuracy metrics, significance tests and reports."""

from vkmn.evaluation.report import Accuracy, Report, evaluate
from vkmn.evaluation.scoring import check_labeled, compute_question_scores, counted_scores

__all__ = [
    "Accuracy",
    "Report",
    "check_labeled",
    "compute_question_scores",
    "counted_scores",
    "evaluate",
]
