"""Renders the selected cases as a self-contained HTML page."""

from collections.abc import Sequence
from html import escape

from vkmn.evaluation.analyses.cases import Case, CaseSelection
from vkmn.evaluation.attention_maps import has_spatial_attention, render_attention_mask
from vkmn.evaluation.pages.components import load_thumbnail, render_image_tag, render_page
from vkmn.pipeline.answer import UsedFact


def render_cases_page(cases: CaseSelection, model: str, baseline: str) -> str:
    """Return the HTML page for `cases`. `model` and `baseline` are display names."""
    wins = "".join(_render_case(case, show_attention=False) for case in cases.wins)
    failures = "".join(_render_case(case, show_attention=True) for case in cases.failures)
    body = f"""<p>Model: <b>{escape(model)}</b>. Baseline: <b>{escape(baseline)}</b>.</p>
<h2>The model is right and the baseline wrong</h2>
<p>Showing {len(cases.wins):,} of {cases.win_count:,}, among {cases.question_count:,} questions.
The reverse happens in {cases.loss_count:,}.</p>
{wins}<h2>The model is wrong</h2>
<p>Showing {len(cases.failures):,} of {cases.failure_count:,}.
The second picture is bright where the model looked.</p>
{failures}"""
    return render_page("Example answers", body)


def _render_case(case: Case, show_attention: bool) -> str:
    thumbnail = load_thumbnail(case.image_path)
    image_tags = render_image_tag(thumbnail, case.image_path.name)
    if show_attention and has_spatial_attention(case.model_answer.attention):
        image_tags += render_image_tag(
            render_attention_mask(thumbnail, case.model_answer.attention), "Where the model looked"
        )
    return f"""<article>{image_tags}<div>
<h3>{escape(case.model_answer.question)}</h3>
<dl><dt>Right answer</dt><dd>{escape(case.expected_answer)}</dd>
<dt>Model</dt><dd>{escape(case.model_answer.answer)}</dd>
<dt>Baseline</dt><dd>{escape(case.baseline_answer.answer)}</dd></dl>
{_render_facts_table(case.model_answer.considered)}
</div></article>
"""


def _render_facts_table(facts: Sequence[UsedFact]) -> str:
    if not facts:
        return "<p>The model's memory held no fact.</p>"
    rows = "".join(
        f'<tr title="{escape(fact.source)}"><td>{fact.weight:.3f}</td>'
        + "".join(f"<td>{escape(part)}</td>" for part in (fact.subject, fact.relation, fact.object))
        + "</tr>"
        for fact in facts
    )
    return (
        "<table><caption>The facts with the most attention</caption>"
        f"<tr><th>Weight</th><th>Subject</th><th>Relation</th><th>Object</th></tr>{rows}</table>"
    )
