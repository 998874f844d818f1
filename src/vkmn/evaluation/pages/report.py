"""The page of `evaluate --report`: accuracy, calibration, the effect of facts, and errors."""

from collections.abc import Mapping, Sequence
from html import escape
from statistics import fmean

from vkmn.datasets import ImageDirectory
from vkmn.evaluation.calibration import CalibrationReport, evaluate_calibration
from vkmn.evaluation.pages.components import (
    Html,
    load_thumbnail,
    render_image_tag,
    render_page,
    render_table,
)
from vkmn.evaluation.pages.reliability_diagram import render_reliability_diagram
from vkmn.evaluation.report import Accuracy, Report, get_expected_answer
from vkmn.evaluation.scored_predictions import (
    ScoredPrediction,
    group_predictions,
    select_most_confident,
)
from vkmn.inputs.images import ImageReadError

_MAX_ERRORS, _MAX_CASES, _MAX_GROUPS = 12, 4, 15
_MAX_TEXT_LENGTH = 400
_NO_VALUE = "–"


def render_report_page(
    report: Report,
    scored_predictions: Sequence[ScoredPrediction],
    image_directory: ImageDirectory | None,
    dataset_name: str,
    origin: str,
) -> str:
    """Return the HTML report. `origin` names the model or results file that gave the answers."""
    calibration = evaluate_calibration(scored_predictions)
    notes = [f"Answers from {origin}, scored by {report.metric}."]
    if report.metric_variant:
        notes.append(f"Variant: {report.metric_variant}.")
    if report.left_out:
        notes.append(f"Left out, as unlabelled or by the metric: {report.left_out:,}.")
    if empty_count := sum(not scored.prediction.answer for scored in scored_predictions):
        notes.append(f"Skipped or empty answers, which count as wrong: {empty_count:,}.")
    sections = [
        _render_note(" ".join(notes)),
        _render_summary(report, scored_predictions, calibration),
        _render_accuracy_section(report),
        _render_calibration_section(calibration),
        _render_facts_section(scored_predictions, image_directory),
        _render_errors_section(scored_predictions, image_directory),
    ]
    return render_page(f"Report on {dataset_name}", "\n".join(sections))


def _render_summary(
    report: Report,
    scored_predictions: Sequence[ScoredPrediction],
    calibration: CalibrationReport | None,
) -> str:
    metrics = {"accuracy": f"{report.accuracy:.1f}%", "questions": f"{report.count:,}"}
    if report.accuracy_ignoring_plurals not in (None, report.accuracy):
        metrics["ignoring plurals"] = f"{report.accuracy_ignoring_plurals:.1f}%"
    if calibration:
        metrics["calibration error"] = f"{calibration.expected_calibration_error:.1f}"
    metrics["answered unknown"] = (
        f"{fmean(scored.is_abstention for scored in scored_predictions):.1%}"
    )
    return _render_panels(
        *(f"<b>{value}</b>{name}" for name, value in metrics.items()), css_class="figures"
    )


def _render_accuracy_section(report: Report) -> str:
    def render_group_table(heading: str, groups: Mapping[str, Accuracy]) -> str:
        largest = sorted(groups.items(), key=lambda group: -group[1].count)[:_MAX_GROUPS]
        rows = [
            (name, f"{a.count:,}", f"{a.accuracy:.1f}", _render_bar(a.accuracy))
            for name, a in largest
        ]
        table = render_table([heading, "Questions", "Accuracy", ""], rows)
        return table + _render_truncation_note(len(groups))

    breakdowns = {"Answer type": report.by_answer_type, "Question type": report.by_question_type}
    return "<h2>Accuracy by type</h2>" + _render_panels(
        *(render_group_table(*breakdown) for breakdown in breakdowns.items() if breakdown[1])
    )


def _render_calibration_section(calibration: CalibrationReport | None) -> str:
    if calibration is None:
        return "<h2>Calibration</h2>" + _render_note(
            "Not shown: it needs answers other than unknown, each with a confidence from 0 to 1. "
            "Results in JSON have none; those that predict writes as .csv do."
        )
    rows = [
        (f"{b.low}–{b.high}%", f"{b.count:,}", f"{b.confidence:.1f}", f"{b.accuracy:.1f}")
        for b in calibration.bins
    ]
    table = render_table(["Confidence", "Answers", "Mean confidence", "Accuracy"], rows)
    note = _render_note(
        f"Confidence and accuracy differ by {calibration.expected_calibration_error:.1f} points on "
        "average: the expected calibration error. Dots below the dashed line are too sure, and "
        "larger ones hold more answers. Unknown and empty answers are left out."
    )
    panels = _render_panels(render_reliability_diagram(calibration), table)
    return f"<h2>Calibration</h2>{note}{panels}"


def _render_facts_section(
    scored_predictions: Sequence[ScoredPrediction], image_directory: ImageDirectory | None
) -> str:
    title = "<h2>Where facts helped and hurt</h2>"
    cited = [scored for scored in scored_predictions if scored.prediction.fact]
    has_comparison = any(scored.image_only_score is not None for scored in scored_predictions)
    if not has_comparison:
        note = _render_note(
            "The comparison is not shown: it needs what the photo alone would have given, which "
            "results files, models of the paper preset and answers read from your records lack."
        )
        if not cited:
            return title + note
        table = _render_gains_table(
            "Answer", group_predictions(scored_predictions, _get_basis_label)
        )
        return title + note + _render_panels(table)
    note = _render_note(
        "Each answer beside what the model would have said from the photo alone. "
        "Helped counts those that score higher, and hurt those that score lower."
    )
    if uncompared_count := sum(
        s.image_only_score is None for s in scored_predictions if s.prediction.answer
    ):
        note += _render_note(
            f"Not compared, since the photo alone gave no answer: {uncompared_count:,}. The photo "
            "models do not run for an answer that is read from your records, or has no photo."
        )
    tables = [
        _render_gains_table(
            "Answer", group_predictions(scored_predictions, _get_basis_label), has_comparison
        )
    ]
    if cited:
        tables.append(
            _render_gains_table(
                "Relation cited", group_predictions(cited, _get_cited_relation), has_comparison
            )
        )
    parts = [title, note, *map(_render_panels, tables)]
    for heading, cases in [
        ("A fact helped", [scored for scored in cited if scored.gain_from_facts > 0]),
        ("A fact hurt", [scored for scored in cited if scored.gain_from_facts < 0]),
    ]:
        if cases:
            parts.append(
                f"<h3>{heading}</h3>{_render_cases(cases, _MAX_CASES, image_directory, 'h4')}"
            )
    return "".join(parts)


def _render_gains_table(
    heading: str, groups: Mapping[str, Sequence[ScoredPrediction]], has_comparison: bool = False
) -> str:
    headings = [heading, "Questions", "Accuracy"]
    if has_comparison:
        # "Photo alone" covers only the compared subset, so it needs that subset's accuracy.
        if any(s.image_only_score is None for group in groups.values() for s in group):
            headings += ["Compared", "Their accuracy"]
        headings += ["Photo alone", "Helped", "Hurt"]
    rows = []
    for name, group in list(groups.items())[:_MAX_GROUPS]:
        subset = [scored for scored in group if scored.image_only_score is not None]
        cells = {
            heading: name,
            "Questions": f"{len(group):,}",
            "Accuracy": _format_mean([s.score for s in group]),
            "Compared": f"{len(subset):,}",
            "Their accuracy": _format_mean([s.score for s in subset]),
            "Photo alone": _format_mean([s.score - s.gain_from_facts for s in subset]),
            "Helped": f"{sum(s.gain_from_facts > 0 for s in subset):,}" if subset else _NO_VALUE,
            "Hurt": f"{sum(s.gain_from_facts < 0 for s in subset):,}" if subset else _NO_VALUE,
        }
        rows.append([cells[column] for column in headings])
    return render_table(headings, rows) + _render_truncation_note(len(groups))


def _format_mean(scores: Sequence[float]) -> str:
    return f"{100 * fmean(scores):.1f}" if scores else _NO_VALUE


def _get_basis_label(scored: ScoredPrediction) -> str:
    if scored.is_abstention:
        return "unknown"
    if not scored.prediction.answer:
        return ""
    if scored.answer:  # a count of 0 comes from facts, and cites none
        is_from_facts = scored.answer.basis == "facts"
    else:
        is_from_facts = bool(scored.prediction.fact or scored.prediction.operation)
    return "from facts" if is_from_facts else "from the photo"


def _get_cited_relation(scored: ScoredPrediction) -> str:
    return scored.answer.facts[-1].relation if scored.answer else ""


def _render_errors_section(
    scored_predictions: Sequence[ScoredPrediction], image_directory: ImageDirectory | None
) -> str:
    errors = [
        scored for scored in scored_predictions if scored.is_wrong and scored.prediction.answer
    ]
    if not errors:
        return "<h2>The worst errors</h2>" + _render_note(
            "None: no answer that was given is plainly wrong."
        )
    is_missing_images = not image_directory and any(scored.example.has_image for scored in errors)
    hint = _render_note("To see the photos, add --images DIR.") if is_missing_images else ""
    cases = _render_cases(errors, _MAX_ERRORS, image_directory, "h3")
    return f"<h2>The worst errors</h2>{hint}{cases}"


def _render_cases(
    scored_predictions: Sequence[ScoredPrediction],
    count: int,
    image_directory: ImageDirectory | None,
    tag: str,
) -> str:
    selected = select_most_confident(scored_predictions, count)
    has_confidence = selected[0].prediction.confidence is not None
    order = (
        "the most confident first"
        if has_confidence
        else "in the order asked, for want of confidences"
    )
    total = len(scored_predictions)
    note = _render_note(f"Showing {len(selected):,} of {total:,}: {order}, and one a photo.")
    cases = "".join(_render_case(scored, image_directory, tag) for scored in selected)
    return f'{note}<div class="grid cases">{cases}</div>'


def _render_case(scored: ScoredPrediction, image_directory: ImageDirectory | None, tag: str) -> str:
    example, prediction, answer = scored.example, scored.prediction, scored.answer
    answer_class = "good" if scored.gain_from_facts > 0 else "bad"
    lines = [
        ("Answer", "; ".join(answer.values) if answer else prediction.answer, answer_class),
        ("Expected", get_expected_answer(example), ""),
    ]
    if answer and answer.from_sight and (prediction.fact or scored.is_abstention):
        lines.append(("Photo alone", answer.from_sight, ""))
    if prediction.operation:
        lines.append(("Computed", prediction.operation, ""))
    if prediction.confidence is not None and not scored.is_abstention:
        lines.append(("Confidence", f"{prediction.confidence:.0%}", ""))
    terms = "".join(
        f'<dt>{label}</dt><dd class="{css_class}">{_truncate_and_escape(text)}</dd>'
        for label, text, css_class in lines
    )
    name = example.image or f"question {example.id}"
    notes = [prediction.fact, answer.reason if answer else "", name]
    image_tag = ""
    if image_directory and example.has_image:
        try:
            image_tag = render_image_tag(load_thumbnail(image_directory.find_image(example)), name)
        except ImageReadError:
            notes[-1] += ": the photo cannot be read"
    notes_html = "".join(f"<p>{_truncate_and_escape(note)}</p>" for note in notes if note)
    question = f"<{tag}>{_truncate_and_escape(example.question)}</{tag}>"
    return f"<article>{image_tag}<div>{question}<dl>{terms}</dl>{notes_html}</div></article>\n"


def _truncate_and_escape(text: str) -> str:
    return escape(text if len(text) <= _MAX_TEXT_LENGTH else f"{text[:_MAX_TEXT_LENGTH]}…")


def _render_note(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _render_truncation_note(group_count: int) -> str:
    return (
        _render_note(f"The {_MAX_GROUPS} largest of {group_count:,}.")
        if group_count > _MAX_GROUPS
        else ""
    )


def _render_bar(percent: float) -> Html:
    return Html(f'<span class="bar"><span style="width: {percent:.0f}%"></span></span>')


def _render_panels(*contents: str, css_class: str = "") -> str:
    panels = "".join(f'<div class="panel">{content}</div>' for content in contents)
    return f'<div class="grid {css_class}">{panels}</div>'
