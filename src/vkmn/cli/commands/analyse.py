"""`vkmn analyse`: the paper's analyses, on any data set."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vkmn.cli import options
from vkmn.cli.image_inputs import ImageCountOption, SkippedImageReporter
from vkmn.cli.output.terminal import sanitize_text
from vkmn.cli.output_files import ForceOption, check_overwritable
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.datasets import Dataset
    from vkmn.pipeline.answer import Answer

_ABLATION_EXAMPLE = "Example: vkmn analyse ablation q.csv full=f0.json full=f1.json blind=b0.json"

app = typer.Typer(help="Run the paper's analyses.", epilog=_ABLATION_EXAMPLE, no_args_is_help=True)


@app.command(epilog=_ABLATION_EXAMPLE)
def ablation(
    data: options.DataArgument,
    runs: Annotated[
        list[str],
        typer.Argument(metavar="NAME=RESULTS...", help="Repeat a name for each of its seeds."),
    ],
    as_json: options.JsonOption = False,
) -> None:
    """Show each NAME's accuracy by answer type, and its paired difference from the first."""
    from vkmn.cli.output.analysis_tables import format_ablation_table
    from vkmn.datasets import read_results
    from vkmn.evaluation.analyses.ablation import compute_ablation_table

    dataset = _read_labeled_dataset(data)
    answers: dict[str, list[list[str]]] = {}
    for run in runs:
        name, _, path = run.partition("=")
        if not name or not path:
            raise VkmnError(f"{run!r} is not NAME=RESULTS. Write it as in full=results.json.")
        answers.setdefault(name, []).append(read_results(Path(path), dataset))
    table = compute_ablation_table(dataset, answers)
    _print_result(table, format_ablation_table(table), as_json)


@app.command(epilog="Example: vkmn analyse sources q.csv --images photos --facts mined.kb")
def sources(
    data: options.DataArgument,
    images: options.ImagesOption,
    facts: Annotated[
        list[Path], typer.Option(metavar="PATH", help="A knowledge base or fact file. Repeatable.")
    ],
    captions: Annotated[
        str, typer.Option(metavar="auto|FILE", help="Generate captions, or read them from FILE.")
    ] = "auto",
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Count these predicted answers too.")
    ] = None,
    photos: ImageCountOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Count the answers found in the photo's caption, the knowledge base, both and neither."""
    from vkmn.cli.output.analysis_tables import format_sources_table
    from vkmn.datasets import ImageDirectory, read_results
    from vkmn.encoders.captions import create_caption_source
    from vkmn.evaluation.analyses.answer_sources import count_answer_sources
    from vkmn.evaluation.sampling import index_by_example, map_images, sample_dataset_images
    from vkmn.retrieval.collection import load_facts

    dataset = _read_labeled_dataset(data)
    sample = sample_dataset_images(dataset, ImageDirectory(images), photos)
    predicted = read_results(results, dataset) if results else None
    loaded_facts = [fact for path in facts for fact in load_facts(path)]
    skip_reporter = SkippedImageReporter()
    captions_by_image = map_images(
        list(sample), create_caption_source(captions, device), "Captioning", skip_reporter
    )
    if not any(captions_by_image.values()):
        raise VkmnError(f"{captions} has no caption for these photos. Run vkmn caption first.")
    if missing_count := sum(not caption for caption in captions_by_image.values()):
        typer.echo(
            f"vkmn: no caption for {missing_count:,} of {len(captions_by_image):,} photos.",
            err=True,
        )
    report = count_answer_sources(
        dataset, index_by_example(sample, captions_by_image), loaded_facts, predicted
    )
    _print_result(report, format_sources_table(report), as_json)
    skip_reporter.exit_if_any()


@app.command(epilog="Example: vkmn analyse memory q.csv --images photos --model full")
def memory(
    data: options.DataArgument,
    images: options.ImagesOption,
    model: options.ModelOption = "default",
    photos: ImageCountOption = None,
    facts: options.FactsOption = None,
    captions: options.CaptionsOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Show how often a slot contains the correct answer, and how often addressing finds it."""
    import vkmn
    from vkmn.cli.output.analysis_tables import format_addressing_table
    from vkmn.datasets import ImageDirectory
    from vkmn.evaluation.analyses.addressing import (
        FilledSlots,
        compute_addressing_stats,
        get_filled_slots,
    )
    from vkmn.evaluation.sampling import map_images, sample_dataset_images

    dataset = _read_labeled_dataset(data)
    sample = sample_dataset_images(dataset, ImageDirectory(images), photos)
    answerer = vkmn.load(model, facts, device=device, captions=captions)

    def read_slots(image_path: Path) -> dict[int, FilledSlots]:
        indices = sample[image_path]
        pairs = answerer.run_memory_network(
            image_path, [dataset.examples[i].question for i in indices]
        )
        return {i: get_filled_slots(*pair) for i, pair in zip(indices, pairs, strict=True)}

    skip_reporter = SkippedImageReporter()
    slots_by_image = map_images(list(sample), read_slots, "Reading the memory", skip_reporter)
    stats = compute_addressing_stats(
        dataset, {i: slots for group in slots_by_image.values() for i, slots in group.items()}
    )
    _print_result(stats, format_addressing_table(stats), as_json)
    skip_reporter.exit_if_any()


@app.command(epilog="Example: vkmn analyse sizes q.csv --images photos full.json no-memory.json")
def sizes(
    data: options.DataArgument,
    images: options.ImagesOption,
    first: Annotated[Path, typer.Argument(metavar="FIRST", help="A results file for DATA.")],
    second: Annotated[Path, typer.Argument(metavar="SECOND", help="Another results file.")],
    photos: ImageCountOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
) -> None:
    """Compare FIRST with SECOND in five equal groups, by the size of the object asked about."""
    from vkmn.cli.output.analysis_tables import format_sizes_table
    from vkmn.datasets import ImageDirectory, read_results
    from vkmn.encoders.detr import ObjectDetector
    from vkmn.evaluation.analyses.object_sizes import compare_by_object_size
    from vkmn.evaluation.comparison import compare_answers
    from vkmn.evaluation.sampling import index_by_example, map_images, sample_dataset_images

    dataset = _read_labeled_dataset(data)
    sample = sample_dataset_images(dataset, ImageDirectory(images), photos)
    first_answers, second_answers = read_results(first, dataset), read_results(second, dataset)
    # Rejects incomparable results before object detection runs.
    compare_answers(dataset, first_answers, second_answers)
    skip_reporter = SkippedImageReporter()
    detections = map_images(list(sample), ObjectDetector(device), "Finding objects", skip_reporter)
    report = compare_by_object_size(
        dataset, index_by_example(sample, detections), first_answers, second_answers
    )
    _print_result(report, format_sizes_table(report), as_json)
    skip_reporter.exit_if_any()


@app.command(
    epilog="Example: vkmn analyse examples q.csv --images photos --model full "
    "--baseline no-memory --out examples.html"
)
def examples(
    data: options.DataArgument,
    images: options.ImagesOption,
    model: Annotated[str, typer.Option(metavar="NAME_OR_DIR", help="The model to show.")],
    baseline: Annotated[str, typer.Option(metavar="NAME_OR_DIR", help="The baseline model.")],
    out: Annotated[Path, typer.Option(metavar="PAGE", help="The .html file to write.")],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="Cases of each kind.")] = 10,
    photos: ImageCountOption = None,
    open_ended: options.OpenEndedOption = False,
    facts: options.FactsOption = None,
    captions: options.CaptionsOption = None,
    device: options.DeviceOption = "auto",
    force: ForceOption = False,
) -> None:
    """Write a page of cases where the model beats the baseline, and of cases where it fails."""
    import vkmn
    from vkmn.datasets import ImageDirectory
    from vkmn.datasets.results import check_output_path
    from vkmn.evaluation.analyses.cases import select_cases
    from vkmn.evaluation.pages.cases import render_cases_page
    from vkmn.evaluation.pages.components import is_generated_page, write_page
    from vkmn.evaluation.sampling import map_images, sample_dataset_images

    dataset = (
        _read_labeled_dataset(data).without_choices() if open_ended else _read_labeled_dataset(data)
    )
    sample = sample_dataset_images(dataset, ImageDirectory(images), photos)
    check_output_path(out, [".html", ".htm"], [data])
    check_overwritable(out, facts or [], force, is_generated_page)
    answerers = [
        vkmn.load(name, facts, device=device, captions=captions) for name in (model, baseline)
    ]

    def ask_both_models(image_path: Path) -> dict[int, tuple[Answer, Answer]]:
        image_examples = [dataset.examples[index] for index in sample[image_path]]
        questions = [e.question for e in image_examples]
        choices = [e.choices for e in image_examples]
        model_answers, baseline_answers = (
            answerer.ask_many(image_path, questions, choices) for answerer in answerers
        )
        return dict(
            zip(sample[image_path], zip(model_answers, baseline_answers, strict=True), strict=True)
        )

    skip_reporter = SkippedImageReporter()
    cases = select_cases(
        dataset, map_images(list(sample), ask_both_models, "Answering", skip_reporter), count
    )
    write_page(out, render_cases_page(cases, model, baseline))
    case_count = len(cases.wins) + len(cases.failures)
    typer.echo(sanitize_text(f"{out}: {case_count:,} cases written."), err=True)
    skip_reporter.exit_if_any()


def _read_labeled_dataset(path: Path) -> Dataset:
    from vkmn.datasets import read_dataset
    from vkmn.evaluation import check_labeled

    dataset = read_dataset(path)
    check_labeled(dataset)
    return dataset


def _print_result(result: Any, lines: Iterable[str], as_json: bool) -> None:
    typer.echo(json.dumps(result, default=asdict, indent=2) if as_json else "\n".join(lines))
