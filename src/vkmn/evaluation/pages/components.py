"""Components of a self-contained HTML page whose security policy forbids scripts."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from PIL import Image

from vkmn.inputs.images import read_image
from vkmn.utils.cache import compute_digest
from vkmn.utils.files import translate_read_errors, write_atomically

_THUMBNAIL_SIDE_PIXELS = 320

_STYLESHEET = """
:root { color-scheme: light dark; --paper: #f6f5f2; --card: #fff; --ink: #1d1f23; --muted: #5d626c;
  --rule: #dcdbd7; --accent: #2563b0; --good: #146c54; --bad: #b3321f; }
@media (prefers-color-scheme: dark) {
  :root { --paper: #15171a; --card: #1f2226; --ink: #e9e9e6; --muted: #a2a8b2; --rule: #383c43;
    --accent: #7db2f2; --good: #62cfa9; --bad: #f59686; }
}
* { box-sizing: border-box; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 72rem; margin: auto;
  padding: 2rem 1rem; overflow-wrap: anywhere; background: var(--paper); color: var(--ink); }
h1 { margin: 0; line-height: 1.2; }
h2 { margin: 2.5rem 0 0.25rem; }
h3 { margin: 1.5rem 0 0.25rem; font-size: 1.05rem; }
p { margin: 0.25rem 0 0.75rem; max-width: 48rem; color: var(--muted); }
article, .panel { background: var(--card); border: 1px solid var(--rule); border-radius: 0.5rem;
  padding: 1rem; min-width: 0; }
.panel { overflow-x: auto; }
.grid { display: grid; gap: 1rem; margin: 1rem 0;
  grid-template-columns: repeat(auto-fit, minmax(min(var(--least, 28rem), 100%), 1fr)); }
.figures { --least: 9rem; color: var(--muted); }
.figures b { display: block; font-size: 2rem; line-height: 1.2; color: var(--ink); }
article { display: flex; flex-wrap: wrap; align-items: start; gap: 1rem; margin: 1rem 0; }
article > div { flex: 1 1 16rem; min-width: 0; }
article :is(h3, h4) { margin: 0 0 0.5rem; font-size: 1.05rem; line-height: 1.3; }
article p { margin: 0.5rem 0 0; font-size: 0.85rem; }
img { max-width: 100%; border-radius: 0.25rem; }
.cases { grid-template-columns: repeat(auto-fill, minmax(min(28rem, 100%), 1fr)); }
.cases article { margin: 0; }
.cases img { width: 11rem; height: 9rem; object-fit: contain; background: var(--paper); }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1rem; margin: 0; }
dt, th, caption { color: var(--muted); }
dd { margin: 0; font-weight: 600; }
.good { color: var(--good); }
.bad { color: var(--bad); }
table { border-collapse: collapse; width: 100%; font-size: 0.9rem; overflow-wrap: normal; }
article table { margin-top: 0.75rem; }
caption, th, td { text-align: left; vertical-align: top; padding: 0.25rem 0.75rem 0.25rem 0; }
th { font-weight: 600; }
td { border-top: 1px solid var(--rule); }
td:not(.number) { overflow-wrap: anywhere; min-width: 5rem; }
.panel td:first-child { min-width: 7.5rem; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
.bar { display: inline-block; width: min(10rem, 20vw); height: 0.5rem; background: var(--rule); }
.bar span { display: block; height: 100%; background: var(--accent); }
svg { display: block; width: 100%; max-width: 28rem; margin: auto; font-size: 12px; }
svg text { fill: var(--muted); }
svg line { stroke: var(--rule); }
svg .ideal { stroke: var(--muted); stroke-dasharray: 4 4; }
svg polyline { fill: none; stroke: var(--accent); stroke-width: 1.5; }
svg circle { fill: var(--accent); stroke: var(--card); }
"""


class Html(str):
    """Markup that `render_table` does not escape."""


def render_page(title: str, body: str) -> str:
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(title)}</title>
<style>{_STYLESHEET}</style>
</head>
<body>
<h1>{escape(title)}</h1>
{body}</body>
</html>
"""


def write_page(path: Path, html: str) -> None:
    """Write `html`, followed by a comment with its checksum for `is_generated_page`."""
    content = html.encode("utf-8", "backslashreplace")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content + _format_checksum_comment(content))


def is_generated_page(path: Path) -> bool:
    """Return whether `write_page` wrote the file `path`, and its content is unchanged."""
    with translate_read_errors(path):
        content = path.read_bytes()
    comment_length = len(_format_checksum_comment(b""))
    return content.endswith(_format_checksum_comment(content[:-comment_length]))


def _format_checksum_comment(content: bytes) -> bytes:
    return f"<!-- vkmn {compute_digest(content).hex()} -->\n".encode()


def render_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], text_column_count: int = 1
) -> str:
    """Return a table whose columns after the first `text_column_count` are right-aligned."""

    def render_row(tag: str, cells: Sequence[str]) -> str:
        attributes = [""] * text_column_count + [' class="number"'] * (
            len(cells) - text_column_count
        )
        contents = (cell if isinstance(cell, Html) else escape(cell) for cell in cells)
        elements = (
            f"<{tag}{attribute}>{cell}</{tag}>"
            for attribute, cell in zip(attributes, contents, strict=True)
        )
        return f"<tr>{''.join(elements)}</tr>\n"

    body = "".join(render_row("td", row) for row in rows)
    return f"<table>{render_row('th', headings)}{body}</table>"


def load_thumbnail(path: Path) -> Image.Image:
    image = read_image(path, min_side=_THUMBNAIL_SIDE_PIXELS)
    scale = _THUMBNAIL_SIDE_PIXELS / max(image.size)
    return image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))


def render_image_tag(image: Image.Image, alt_text: str) -> str:
    buffer = io.BytesIO()
    # otherwise Pillow copies the source's comment
    image.save(buffer, "JPEG", quality=85, comment=b"")
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{escape(alt_text)}" src="data:image/jpeg;base64,{data}">'
