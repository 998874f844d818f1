"""Formats analysis results as text tables."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

from vkmn.cli.output.terminal import sanitize_text
from vkmn.evaluation.analyses.ablation import AblationCell, AblationTable
from vkmn.evaluation.analyses.answer_sources import AnswerSourceReport
from vkmn.evaluation.analyses.object_sizes import ObjectSizeReport
from vkmn.evaluation.comparison import AccuracyDifference, Comparison

if TYPE_CHECKING:
    from vkmn.evaluation.analyses.addressing import AddressingStats

_DIFFERENCE_HEADINGS = ("count", "first", "second", "difference", "95% interval")


def format_ablation_table(table: AblationTable) -> Iterator[str]:
    baseline = table.rows[0]
    yield f"metric: {table.metric}"
    yield sanitize_text(f"difference: over all questions, each row less {baseline.name}")
    yield ""
    counts = [f"{cell.count:,}" for cell in (baseline.overall, *baseline.by_answer_type.values())]
    rows = [("", "seeds", "all", *baseline.by_answer_type, "difference", "95% interval")]
    for row in table.rows:
        accuracies = map(_format_accuracy, (row.overall, *row.by_answer_type.values()))
        difference_cells = _format_difference_and_interval(
            row.overall.difference, row.overall.interval
        )
        rows.append((row.name, str(row.seeds), *accuracies, *difference_cells))
    yield from _align_columns([*rows, ("questions", "", *counts, "", "")], text_column_count=1)


def format_sources_table(report: AnswerSourceReport) -> Iterator[str]:
    rows = [["answers", "answer type", "count", "in caption", "in base", "in both", "in neither"]]
    for name, breakdown in (("right", report.right), ("predicted", report.predicted)):
        if breakdown is None:
            continue
        for group, counts in [("all", breakdown.overall), *breakdown.by_answer_type.items()]:
            count, *source_counts = astuple(counts)
            rows.append(
                [name, group, f"{count:,}", *(f"{n:,} {n / count:>6.1%}" for n in source_counts)]
            )
    yield from _align_columns(rows, text_column_count=2)


def format_addressing_table(stats_by_type: dict[str, AddressingStats]) -> Iterator[str]:
    rows = [["answer type", "count", "with facts", "in a slot", "found", "attention", "chance"]]
    for name, (count, *fractions) in (
        (name, astuple(stats)) for name, stats in stats_by_type.items()
    ):
        rows.append([name, f"{count:,}", *("-" if f is None else f"{f:.1%}" for f in fractions)])
    yield from _align_columns(rows, text_column_count=1)


def format_sizes_table(report: ObjectSizeReport) -> Iterator[str]:
    yield f"metric: {report.metric}"
    yield f"kept:   {report.kept:,} of {report.questions:,} questions"
    yield ""
    rows = [["share of photo", "answer type", *_DIFFERENCE_HEADINGS]]
    for group in report.groups:
        size_range = f"{group.smallest:.2f}% to {group.largest:.2f}%"
        for name, difference in [("all", group.overall), *group.by_answer_type.items()]:
            rows.append([size_range, name, *_format_difference_cells(difference)])
            size_range = ""
    yield from _align_columns(rows, text_column_count=2)


def format_comparison_table(comparison: Comparison) -> Iterator[str]:
    rows = [["answer type", *_DIFFERENCE_HEADINGS, "t", "p"]]
    for name, difference in [("all", comparison.overall), *comparison.by_answer_type.items()]:
        t, p = (
            ("-", "-") if difference.p is None else (f"{difference.t:.2f}", f"{difference.p:.3g}")
        )
        rows.append([name, *_format_difference_cells(difference), t, p])
    yield from _align_columns(rows, text_column_count=1)


def _format_difference_cells(result: AccuracyDifference) -> list[str]:
    cells = f"{result.count:,}", f"{result.first:.2f}", f"{result.second:.2f}"
    return [*cells, *_format_difference_and_interval(result.difference, result.interval)]


def _format_accuracy(cell: AblationCell) -> str:
    return f"{cell.mean:.2f}" + ("" if cell.deviation is None else f" ± {cell.deviation:.2f}")


def _format_difference_and_interval(
    difference: float | None, interval: tuple[float, float] | None
) -> tuple[str, str]:
    return (
        "-" if difference is None else f"{difference:+.2f}",
        "-" if interval is None else "{:+.2f} to {:+.2f}".format(*interval),
    )


def _align_columns(rows: Sequence[Sequence[str]], text_column_count: int) -> Iterator[str]:
    """Left-align the first `text_column_count` columns and right-align the rest."""
    sanitized_rows = [[sanitize_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*sanitized_rows, strict=True)]
    for row in sanitized_rows:
        texts = map(str.ljust, row[:text_column_count], widths[:text_column_count], strict=True)
        numbers = map(str.rjust, row[text_column_count:], widths[text_column_count:], strict=True)
        yield "  ".join([*texts, *numbers]).rstrip()
