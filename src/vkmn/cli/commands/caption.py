"""`vkmn caption`: write a caption for each image of a data set."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from vkmn.cli import options
from vkmn.cli.image_inputs import ImageCountOption, SkippedImageReporter
from vkmn.cli.output.terminal import sanitize_text
from vkmn.cli.output_files import ForceOption, check_overwritable

EPILOG = "Example: vkmn caption questions.csv --images photos --out captions.csv --photos 500"


def caption(
    data: options.DataArgument,
    images: options.ImagesOption,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .csv or .tsv table to write.")],
    photos: ImageCountOption = None,
    device: options.DeviceOption = "auto",
    force: ForceOption = False,
) -> None:
    """Caption the photos of DATA. Unreadable photos are skipped, and the exit status is 1."""
    from vkmn.datasets import ImageDirectory, read_dataset
    from vkmn.datasets.provenance import is_written_by, write_provenance
    from vkmn.datasets.results import check_output_path
    from vkmn.encoders.captions import AUTO_CAPTIONS, create_caption_source
    from vkmn.evaluation.sampling import map_images, sample_dataset_images
    from vkmn.inputs.tables import write_table

    sample = sample_dataset_images(read_dataset(data), ImageDirectory(images), photos)
    check_output_path(out, [".csv", ".tsv"], [data])
    check_overwritable(out, [], force, partial(is_written_by, "caption"))
    skip_reporter = SkippedImageReporter()
    captions = map_images(
        sorted(sample), create_caption_source(AUTO_CAPTIONS, device), "Captioning", skip_reporter
    )
    rows = [(_get_relative_name(path, images), text) for path, text in captions.items()]
    write_table(out, ("image", "caption"), rows)
    write_provenance(out, "caption")
    typer.echo(sanitize_text(f"{out}: {len(rows):,} captions written."), err=True)
    skip_reporter.exit_if_any()


def _get_relative_name(image_path: Path, directory: Path) -> str:
    return (
        image_path.relative_to(directory) if image_path.is_relative_to(directory) else image_path
    ).as_posix()
