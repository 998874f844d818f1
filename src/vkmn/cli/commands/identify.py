"""`vkmn identify`: list the things recognized in each image, with the evidence."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vkmn.cli import options
from vkmn.cli.image_inputs import SkippedImageReporter, list_image_files
from vkmn.cli.output import formatting
from vkmn.cli.output.terminal import sanitize_text
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.linking.matches import Identification

EPILOG = "Example: vkmn identify shelf.jpg --facts shop.kb"


@options.add_model_options(
    exclude=[options.FactsOnlyOption, options.MinConfidenceOption, options.CaptionsOption]
)
def identify(
    photos: Annotated[
        list[Path], typer.Argument(metavar="PHOTO...", help="Photos, or directories of them.")
    ],
    as_json: options.JsonOption = False,
    *,
    model_options: options.ModelOptions,
) -> None:
    """List the things that each PHOTO shows, and the evidence for each match.

    Unreadable photos are skipped, and the exit status is 1.
    """
    from vkmn.inputs.images import ImageReadError

    paths = _expand_directories(photos)
    _require_readable_image(paths)
    if not model_options.facts:
        raise VkmnError(
            "There is nothing to recognize. Give a knowledge base or table with --facts."
        )
    answerer = options.load_answerer(model_options)
    results: list[list[dict[str, Any]]] = []
    skip_reporter, has_match = SkippedImageReporter(), False
    for path in paths:
        try:
            matches = answerer.identify(path)
        except ImageReadError as error:
            skip_reporter(error)
            results.append([])
            continue
        if not as_json:
            text = _format_matches(matches, answerer.knowledge_collection.get_image_filename)
            typer.echo(
                "\n" * (len(results) > skip_reporter.count) + f"{sanitize_text(str(path))}\n{text}"
            )
        results.append([asdict(match) | {"image": str(path)} for match in matches])
        has_match = has_match or any(match.recognised for match in matches)
    if as_json:
        typer.echo(json.dumps(results, indent=2))
    if not has_match and not any(
        knowledge_base.find_things_with_images(1)
        for knowledge_base in answerer.knowledge_collection.knowledge_bases
    ):
        options.print_notice(_format_teaching_hint(answerer.knowledge.path))
    skip_reporter.exit_if_any()


def _expand_directories(arguments: Sequence[Path]) -> list[Path]:
    paths = []
    for path in arguments:
        paths += [path / name for name in list_image_files(path)] if path.is_dir() else [path]
    return paths


def _require_readable_image(paths: Sequence[Path]) -> None:
    """Raise the first read error if no path is readable. Call it before loading a model."""
    from vkmn.inputs.images import ImageReadError, read_image

    errors = []
    for path in paths:
        try:
            read_image(path, min_side=1)
        except ImageReadError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


def _format_matches(
    matches: Sequence[Identification], get_filename: formatting.FilenameLookup
) -> str:
    lines = [] if any(match.recognised for match in matches) else ["nothing recognised"]
    for match in matches:
        title = sanitize_text(
            f"{formatting.format_name(match.name, match.id)}  {match.probability:.0%}"
        )
        lines.append(typer.style(title, bold=True) if match.recognised else f"candidate: {title}")
        details = {
            "evidence": "; ".join(match.evidence),
            "example": get_filename(match.photo),
            "box": "left {:.0%}, top {:.0%}, right {:.0%}, bottom {:.0%}".format(*match.box)
            if match.box
            else "",
        }
        lines += [sanitize_text(f"  {label}: {text}") for label, text in details.items() if text]
    return "\n".join(f"  {line}" for line in lines)


def _format_teaching_hint(knowledge_base_path: Path | None) -> str:
    quoted_path = shlex.quote(str(knowledge_base_path or "things.kb"))
    return (
        "vkmn: no thing has example photos. Give your table a column of photos or barcodes, "
        f"or run vkmn kb teach {quoted_path} NAME_OR_ID PHOTO"
        + ("" if knowledge_base_path else f" and add --facts {quoted_path}")
    )
