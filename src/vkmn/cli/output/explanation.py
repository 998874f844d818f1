"""`ask --explain`: renders a card for each answer, with the image beside the evidence."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageDraw, PngImagePlugin

from vkmn.cli.output import formatting
from vkmn.cli.output.card_layout import (
    BACKGROUND_COLOR,
    CARD_MARGIN,
    CARD_WIDTH,
    MUTED_COLOR,
    TEXT_COLOR,
    ColumnLayout,
    TextStyles,
    draw_legend,
)
from vkmn.evaluation.attention_maps import has_spatial_attention, render_heatmap
from vkmn.inputs.images import ImageInput, read_image
from vkmn.inputs.pixel_limit import allow_large_images
from vkmn.utils.files import write_atomically

if TYPE_CHECKING:
    from vkmn.pipeline.answer import Answer, UsedFact

_METADATA_MARKER = "vkmn explanation"
_IMAGE_SIDE_PIXELS = 520
_MAX_CARDS = 20  # at maximum card height, stays within JPEG's limit of 65,500 pixels
_MAX_FACTS = 12
_MAX_UNCITED_FACTS = 3
_MIN_FACT_WEIGHT = 0.005
_CARD_GAP_PIXELS = 24
_CANVAS_COLOR = "#e9e7e2"
_ACCENT_COLORS = {"facts": "#17795e", "photo": "#2563b0", "unknown": "#a85a08"}


def is_explanation(path: Path) -> bool:
    """Return whether `write_explanation` wrote the file `path`."""
    with (
        suppress(OSError, Image.DecompressionBombError),
        allow_large_images(),
        Image.open(path, formats=["PNG", "JPEG"]) as image,
    ):
        return image.info.get("comment") in (_METADATA_MARKER, _METADATA_MARKER.encode())
    return False


def write_explanation(
    output_path: Path, source: ImageInput, answers: Sequence[Answer]
) -> list[str]:
    """Write up to `_MAX_CARDS` vertically stacked cards, and return any warnings."""
    image, styles = read_image(source, min_side=_IMAGE_SIDE_PIXELS), TextStyles()
    scale = _IMAGE_SIDE_PIXELS / max(image.size)
    width, height = (max(1, round(side * scale)) for side in image.size)
    image = image.resize((width, height), Image.Resampling.LANCZOS)
    canvas = _stack_cards([_render_card(image, answer, styles) for answer in answers[:_MAX_CARDS]])
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("comment", _METADATA_MARKER)
    with write_atomically(output_path) as temporary_path:
        # Each format ignores the other's options.
        canvas.save(
            temporary_path, pnginfo=png_info, comment=_METADATA_MARKER, quality=92, subsampling=0
        )

    warnings = []
    if len(answers) > _MAX_CARDS:
        warnings.append(f"{output_path} shows the first {_MAX_CARDS} of {len(answers):,} answers.")
    if missing := styles.get_missing_glyphs():
        warnings.append(
            f"{output_path} shows boxes for characters in no installed font, "
            f"such as {missing[:5]}. Install the Noto fonts for that script."
        )
    return warnings


def _stack_cards(cards: Sequence[Image.Image]) -> Image.Image:
    height = sum(card.height + _CARD_GAP_PIXELS for card in cards) + _CARD_GAP_PIXELS
    canvas = Image.new("RGB", (CARD_WIDTH + 2 * _CARD_GAP_PIXELS, height), _CANVAS_COLOR)
    top = _CARD_GAP_PIXELS
    for card in cards:
        canvas.paste(card, (_CARD_GAP_PIXELS, top))
        top += card.height + _CARD_GAP_PIXELS
    return canvas


def _render_card(image: Image.Image, answer: Answer, styles: TextStyles) -> Image.Image:
    left = _IMAGE_SIDE_PIXELS + 2 * CARD_MARGIN
    column = ColumnLayout(left, CARD_WIDTH - left - CARD_MARGIN, styles)
    _lay_out_answer(column, answer)
    legend_top = CARD_MARGIN + image.height + 14
    height = max(column.bottom, legend_top + styles.small.line_height) + CARD_MARGIN
    card = Image.new("RGB", (CARD_WIDTH, height), BACKGROUND_COLOR)
    if has_spatial_attention(answer.attention):
        image = render_heatmap(image, answer.attention)
        draw_legend(card, CARD_MARGIN, legend_top, _IMAGE_SIDE_PIXELS, styles.small)
    card.paste(image, (CARD_MARGIN + (_IMAGE_SIDE_PIXELS - image.width) // 2, CARD_MARGIN))
    column.draw(ImageDraw.Draw(card))
    return card


def _lay_out_answer(column: ColumnLayout, answer: Answer) -> None:
    styles, accent_color = column.styles, _ACCENT_COLORS[answer.basis]
    column.add_text(answer.question, styles.question, TEXT_COLOR, max_lines=5)
    column.add_space(6)
    headline = formatting.format_headline(answer)
    basis_text = formatting.format_confidence_and_basis(answer)
    column.add_text(
        headline,
        styles.answer if len(headline) < 60 else styles.long_answer,
        accent_color,
        max_lines=5,
    )
    column.add_space(8)
    if not formatting.is_unknown(answer):
        column.add_bar(answer.confidence, accent_color)
    for line in filter(None, [basis_text, formatting.get_note(answer)]):
        column.add_text(line[0].upper() + line[1:], styles.body, MUTED_COLOR)
    for title, text in [
        ("Computed", answer.operation),
        ("Things", formatting.format_thing_set(answer)),
    ]:
        if text:
            column.add_heading(title)
            column.add_text(text, styles.body, TEXT_COLOR)

    record = formatting.get_record(answer)
    facts = record.facts if record else answer.facts
    if facts:
        column.add_heading("Its record" if record else "Rests on")
    for fact in facts[:_MAX_FACTS]:
        fact_text = f"{fact.relation}: {fact.object}" if record else _format_fact(fact)
        column.add_row(fact_text, fact.source, TEXT_COLOR)
    if len(facts) > _MAX_FACTS:
        column.add_text(f"and {len(facts) - _MAX_FACTS} more", styles.body, MUTED_COLOR)
    if candidates := answer.get_candidates():
        column.add_heading("Closest things")
        column.add_text(formatting.format_scored_things(candidates), styles.body, TEXT_COLOR)

    citations = set(map(formatting.format_citation, answer.facts))
    uncited_facts = [
        f
        for f in answer.considered
        if formatting.format_citation(f) not in citations and f.weight >= _MIN_FACT_WEIGHT
    ]
    if answer.alternatives or uncited_facts:
        column.add_heading("Also considered")
    for alternative in answer.alternatives:
        column.add_row(alternative.answer, f"{alternative.score:.0%}", TEXT_COLOR)
    for fact in uncited_facts[:_MAX_UNCITED_FACTS]:
        column.add_row(_format_fact(fact), f"{fact.source}, {fact.weight:.0%}", MUTED_COLOR)
    if answer.seen:
        column.add_heading("Seen in the photo")
        column.add_text(formatting.format_scored_things(answer.seen), styles.body, TEXT_COLOR)


def _format_fact(fact: UsedFact) -> str:
    return f"{formatting.format_name(fact.subject, fact.id)} · {fact.relation} · {fact.object}"
