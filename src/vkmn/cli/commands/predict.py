"""`vkmn predict`: answer the questions in a file, or ask each image of a directory."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vkmn.cli import options
from vkmn.cli.image_inputs import list_image_files
from vkmn.cli.output import formatting
from vkmn.cli.output_files import ForceOption, check_overwritable
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.datasets import Dataset, Prediction
    from vkmn.pipeline.answer import Answer
    from vkmn.pipeline.answerer import Answerer
    from vkmn.pipeline.batch_prediction import PredictionCheckpoint

EPILOG = (
    "Example: vkmn predict questions.csv --images photos --out answers.csv\n\n"
    'Or: vkmn predict photos --question "Who made this?" --facts shop.csv --out makers.csv'
)


@options.run_distributed
@options.add_model_options()
def predict(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="A table with image and question columns, a data set's own file, "
            "or a directory of photos to ask --question of.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help=".json for VQA's results format, or .csv or .tsv.")
    ],
    images: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The directory of the photos named in DATA and --facts."),
    ] = None,
    question: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Ask this of each photo in a directory. Repeatable."),
    ] = None,
    choices: options.ChoicesOption = "",
    scores: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the answers' probabilities, for ensembles."),
    ] = None,
    open_ended: options.OpenEndedOption = False,
    force: ForceOption = False,
    *,
    model_options: options.ModelOptions,
) -> None:
    """Answer every question in DATA. After an interruption, the same command resumes.

    A row with an empty image cell is asked with no photo.
    Unreadable photos are skipped, and the exit status is 1.
    """
    from vkmn.datasets import ImageDirectory, Prediction, check_results_path, write_results
    from vkmn.datasets.provenance import is_written_by, write_provenance
    from vkmn.datasets.scores import check_scores_path, write_scores
    from vkmn.utils.distributed import is_main_process

    dataset, directory = _load_questions(
        data, images, question or [], options.split_choices(choices)
    )
    dataset = dataset.without_choices() if open_ended else dataset
    image_directory = ImageDirectory(directory) if directory else None
    input_files = options.list_input_files(model_options)
    if is_main_process():
        check_results_path(dataset, out)
        if scores:
            check_scores_path(dataset, scores)
            if scores.resolve() == out.resolve():
                raise VkmnError(f"--out and --scores are both {out}. Give two different files.")
        inputs = [*input_files, *(model_options.facts or [])]
        check_overwritable(out, inputs, force, partial(is_written_by, "predict"))
        if scores:
            check_overwritable(scores, inputs, force, partial(is_written_by, "predict --scores"))
    warn_if_incomplete_submission(dataset)

    from vkmn.pipeline.batch_prediction import iterate_answers

    answerer = options.load_answerer(model_options)
    warn_if_images_unused(dataset, images)
    checkpoint = open_prediction_checkpoint(answerer, dataset, input_files)
    empty_prediction = Prediction("")
    predictions = [empty_prediction] * len(dataset.examples)
    probabilities: list[dict[str, float]] = [{}] * len(dataset.examples)
    for index, answer in iterate_answers(
        answerer, dataset, image_directory, report_skipped, checkpoint
    ):
        predictions[index] = convert_to_prediction(
            answer, answerer.knowledge_collection.get_image_filename
        )
        if scores and is_main_process():
            probabilities[index] = answer.scores
    if is_main_process():
        write_results(dataset, predictions, out)
        provenance = answerer.get_provenance()
        write_provenance(out, "predict", provenance)
        if scores:
            write_scores(dataset, probabilities, scores)
            write_provenance(scores, "predict --scores", provenance)
    options.print_notice(f"{out}: {len(predictions):,} answers written.")
    finish_prediction_run(checkpoint, predictions.count(empty_prediction))


def open_prediction_checkpoint(
    answerer: Answerer, dataset: Dataset, input_files: list[Path]
) -> PredictionCheckpoint:
    from vkmn.pipeline.batch_prediction import PredictionCheckpoint

    checkpoint = PredictionCheckpoint(answerer, dataset, input_files)
    if checkpoint.is_resumed:
        options.print_notice("vkmn: resuming an interrupted run.")
    return checkpoint


def warn_if_images_unused(dataset: Dataset, image_directory: Path | None) -> None:
    """Warn if `dataset` never uses `image_directory`, as with a misnamed image column."""
    if image_directory and not dataset.has_images:
        options.print_notice(
            f"vkmn: {dataset.path} names no photo in a column headed image or photo, "
            "so every question is asked without one."
        )


def warn_if_incomplete_submission(dataset: Dataset) -> None:
    """Warn if `dataset` is VQA's test-dev split, whose results alone the server rejects."""
    if dataset.split.startswith("test-dev"):
        options.print_notice(
            f"vkmn: {dataset.path} is the {dataset.split} split. VQA's evaluation server needs "
            "answers to the whole test set, even for a test-dev score: predict the "
            f"{dataset.split.replace('-dev', '')} questions for a submission."
        )


def report_skipped(error: Exception) -> None:
    options.print_notice(f"vkmn: skipped: {error}")


def finish_prediction_run(checkpoint: PredictionCheckpoint, skipped_count: int) -> None:
    """Discard `checkpoint`, or exit with 1 and keep it so that a rerun retries only the skips."""
    from vkmn.utils.distributed import barrier

    barrier()  # wait until the main process has written the results
    if skipped_count:
        options.print_notice(f"vkmn: skipped input left {skipped_count:,} of the answers empty.")
        raise typer.Exit(1)
    checkpoint.discard()


def convert_to_prediction(
    answer: Answer, get_filename: formatting.FilenameLookup | None = None
) -> Prediction:
    from vkmn.datasets import Prediction

    return Prediction(
        answer.answer,
        answer.confidence,
        "; ".join(map(formatting.format_citation, answer.facts)),
        tuple(thing.id or thing.name for thing in answer.things),
        answer.operation,
        str(answer.reason_code),
        "; ".join(formatting.format_candidates(answer, get_filename)),
    )


def _load_questions(
    data_path: Path, image_directory: Path | None, questions: Sequence[str], choices: Sequence[str]
) -> tuple[Dataset, Path | None]:
    """Return the data set and its image directory, which is optional if it names no images."""
    from vkmn.datasets import read_dataset
    from vkmn.datasets.readers.table import build_directory_dataset

    if data_path.is_dir():
        if not questions:
            raise VkmnError(
                f"{data_path} is a directory. Give the question for its photos with --question."
            )
        return build_directory_dataset(
            data_path, list_image_files(data_path), questions, choices
        ), data_path
    if questions or choices:
        raise VkmnError(
            f"--question and --choices are for a directory of photos, and {data_path} is not one. "
            "Give a directory, or make them columns of a table."
        )
    dataset = read_dataset(data_path)
    if image_directory is None and dataset.has_images:
        raise VkmnError(f"Give --images DIR: the directory of the photos that {data_path} names.")
    return dataset, image_directory
