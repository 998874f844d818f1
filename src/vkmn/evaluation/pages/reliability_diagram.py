"""The reliability diagram, as SVG: accuracy against confidence."""

from math import sqrt

from vkmn.evaluation.calibration import CalibrationReport

_PLOT_LEFT, _PLOT_TOP, _PLOT_SIZE = 52, 16, 300


def render_reliability_diagram(calibration_report: CalibrationReport) -> str:
    """Return an SVG with one point per bin, whose area grows with the bin's count."""
    parts = []
    for tick in range(0, 101, 20):
        x, y = _to_svg_coordinates(tick, tick)
        parts += [
            _render_line((tick, 0), (tick, 100)),
            _render_line((0, tick), (100, tick)),
            f'<text x="{x}" y="{_PLOT_TOP + _PLOT_SIZE + 20}" text-anchor="middle">{tick}</text>',
            f'<text x="{_PLOT_LEFT - 10}" y="{y + 4}" text-anchor="end">{tick}</text>',
        ]
    points = [_to_svg_coordinates(bin.confidence, bin.accuracy) for bin in calibration_report.bins]
    parts.append(_render_line((0, 0), (100, 100), "ideal"))
    parts.append(f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}"/>')
    max_count = max(bin.count for bin in calibration_report.bins)
    for (x, y), bin in zip(points, calibration_report.bins, strict=True):
        radius = max(3, 10 * sqrt(bin.count / max_count))
        parts.append(f'<circle cx="{x}" cy="{y}" r="{radius:.1f}"/>')
    x, y = _to_svg_coordinates(50, 50)
    return f"""<svg viewBox="0 0 370 362" role="img"
aria-label="Accuracy against confidence. The table has the same figures.">{"".join(parts)}
<text x="{x}" y="{_PLOT_TOP + _PLOT_SIZE + 40}" text-anchor="middle">Confidence, %</text>
<text transform="translate(12 {y}) rotate(-90)" text-anchor="middle">Accuracy, %</text></svg>"""


def _to_svg_coordinates(confidence: float, accuracy: float) -> tuple[float, float]:
    x = _PLOT_LEFT + _PLOT_SIZE * confidence / 100
    y = _PLOT_TOP + _PLOT_SIZE * (1 - accuracy / 100)
    return round(x, 1), round(y, 1)


def _render_line(start: tuple[int, int], end: tuple[int, int], css_class: str = "rule") -> str:
    (x1, y1), (x2, y2) = _to_svg_coordinates(*start), _to_svg_coordinates(*end)
    return f'<line class="{css_class}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'
