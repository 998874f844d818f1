"""The learning curve, as SVG: the training loss and the validation accuracy after each epoch."""

import math
from collections.abc import Sequence
from pathlib import Path

from vkmn.training.checkpoint import EpochMetrics
from vkmn.utils.files import write_atomically

LEARNING_CURVE_FILE = "learning_curve.svg"
_PLOT_WIDTH, _PLOT_HEIGHT, _LEFT_MARGIN, _TOP_MARGIN, _PANEL_WIDTH = 300, 200, 56, 36, 390


def write_learning_curve(
    epochs: Sequence[EpochMetrics], selected_epoch: int, output_directory: Path
) -> None:
    """Plot `epochs`, marking the 1-based `selected_epoch`, whose weights are saved."""
    panels = {"Training loss": [epoch.loss for epoch in epochs]}
    if not math.isnan(epochs[0].accuracy):
        panels["Validation accuracy, %"] = [epoch.accuracy for epoch in epochs]
    elements = (
        f'<g transform="translate({_LEFT_MARGIN + index * _PANEL_WIDTH} {_TOP_MARGIN})">'
        f"{_render_panel(*panel, selected_epoch)}</g>"
        for index, panel in enumerate(panels.items())
    )
    size = f'width="{_PANEL_WIDTH * len(panels)}" height="{_PLOT_HEIGHT + 90}"'
    with write_atomically(output_directory / LEARNING_CURVE_FILE) as path:
        path.write_text(
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" '
            f'font-size="12"><rect {size} fill="white"/>{"".join(elements)}</svg>\n',
            encoding="utf-8",
        )


def _render_panel(title: str, values: list[float], selected_epoch: int) -> str:
    low, high = min(values), max(max(values), min(values) + 0.01)
    points = [
        (
            _PLOT_WIDTH * index / max(len(values) - 1, 1),
            _PLOT_HEIGHT * (high - value) / (high - low),
        )
        for index, value in enumerate(values)
    ]
    parts = [f'<text y="-16" font-weight="bold">{title}</text>']
    for tick in range(5):
        y, value = _PLOT_HEIGHT * tick / 4, high - (high - low) * tick / 4
        parts.append(f'<line x2="{_PLOT_WIDTH}" y1="{y}" y2="{y}" stroke="#ddd"/>')
        parts.append(f'<text x="-8" y="{y + 4}" text-anchor="end">{value:.3g}</text>')
    for index in range(0, len(values), math.ceil(len(values) / 10)):
        x = points[index][0]
        parts.append(
            f'<text x="{x:.1f}" y="{_PLOT_HEIGHT + 20}" text-anchor="middle">{index + 1}</text>'
        )
    line, (x, y) = " ".join(f"{x:.1f},{y:.1f}" for x, y in points), points[selected_epoch - 1]
    return "".join(parts) + (
        f'<polyline points="{line}" fill="none" stroke="#1f5fbf" stroke-width="2"/>'
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="5" fill="#1f5fbf"/>'
        f'<text x="{_PLOT_WIDTH / 2}" y="{_PLOT_HEIGHT + 42}" text-anchor="middle">'
        f"Epoch (the model is from epoch {selected_epoch})</text>"
    )
