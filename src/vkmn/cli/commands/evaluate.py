"""`vkmn evaluate`: report accuracy on labeled questions."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from vkmn.cli import options
from vkmn.cli.commands.predict import (
    convert_to_prediction,
    finish_prediction_run,
    open_prediction_checkpoint,
    report_skipped,
    warn_if_images_unused,
)
from vkmn.cli.output.terminal import sanitize_text
from vkmn.cli.output_files import ForceOption, check_overwritable
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.evaluation import Report
    from vkmn.evaluation.calibration import CalibrationReport
    from vkmn.pipeline.answer import Answer

EPILOG = "Example: vkmn evaluate questions.csv --images photos --facts shop.csv --report page.html"


@options.run_distributed
@options.add_model_options()
def evaluate(
    data: options.DataArgument,
    images: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Answer now, from this directory of photos. Not needed if DATA names none.",
        ),
    ] = None,
    results: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Or score the answers in this file.")
    ] = None,
    as_json: options.JsonOption = False,
    page: Annotated[
        Path | None,
        typer.Option(
            "--report",
            metavar="PAGE",
            help="Also write an .html report. With --results, --images supplies its photos.",
        ),
    ] = None,
    open_ended: options.OpenEndedOption = False,
    force: ForceOption = False,
    *,
    model_options: options.ModelOptions,
) -> None:
    """Score answers to DATA with the data set's metric, overall and by answer type."""
    from vkmn import evaluation
    from vkmn.datasets import ImageDirectory, Prediction, read_dataset
    from vkmn.datasets.provenance import read_provenance
    from vkmn.datasets.results import check_output_path, read_predictions
    from vkmn.evaluation.calibration import evaluate_calibration
    from vkmn.evaluation.pages.components import is_generated_page, write_page
    from vkmn.evaluation.scored_predictions import score_predictions
    from vkmn.utils.distributed import is_main_process

    dataset = read_dataset(data).without_choices() if open_ended else read_dataset(data)
    if (dataset.has_images and not (images or results)) or (images and results and not page):
        raise VkmnError("Give either --images DIR, to answer now, or --results FILE.")
    evaluation.check_labeled(dataset)
    image_directory = ImageDirectory(images) if images else None
    input_files = options.list_input_files(model_options)
    if page and is_main_process():
        check_output_path(page, [".html", ".htm"], [data, *filter(None, [results])])
        inputs = [*input_files, *(model_options.facts or [])]
        check_overwritable(page, inputs, force, is_generated_page)

    answers: list[Answer | None] = []
    checkpoint = None
    if results:
        predictions, provenance = read_predictions(results, dataset), read_provenance(results)
    else:
        from vkmn.pipeline.batch_prediction import predict_answers

        answerer = options.load_answerer(model_options)
        warn_if_images_unused(dataset, images)
        checkpoint = open_prediction_checkpoint(answerer, dataset, input_files)
        provenance = answerer.get_provenance()
        answers = predict_answers(answerer, dataset, image_directory, report_skipped, checkpoint)
        predictions = [
            convert_to_prediction(answer) if answer else Prediction("") for answer in answers
        ]
    alternatives = [[other.answer for other in a.alternatives] if a else [] for a in answers]
    report = evaluation.evaluate(dataset, [p.answer for p in predictions], alternatives or None)
    scored_predictions = score_predictions(dataset, predictions, answers)
    if is_main_process():
        _print_report(report, evaluate_calibration(scored_predictions), provenance, as_json)
    if page and is_main_process():
        from vkmn.evaluation.pages.report import render_report_page

        origin = results.name if results else f"the model {Path(model_options.model).name}"
        write_page(
            page, render_report_page(report, scored_predictions, image_directory, data.name, origin)
        )
        typer.echo(sanitize_text(f"{page}: report written."), err=True)
    if checkpoint:
        finish_prediction_run(checkpoint, answers.count(None))


def _print_report(
    report: Report,
    calibration_report: CalibrationReport | None,
    provenance: dict[str, Any] | None,
    as_json: bool,
) -> None:
    if as_json:
        metrics = report.as_dict() | (calibration_report.as_dict() if calibration_report else {})
        typer.echo(json.dumps(metrics | {"made_by": provenance}, indent=2))
        return
    rows = [(sanitize_text(name), a.accuracy, a.count) for name, a in report.by_answer_type.items()]
    rows.append(("all", report.accuracy, report.count))
    for name, accuracy in [
        ("all, ignoring plurals", report.accuracy_ignoring_plurals),
        ("all, in the top three", report.top_3),
    ]:
        rows += [] if accuracy is None else [(name, accuracy, report.count)]
    width = max(len("answer type"), *(len(name) for name, _, _ in rows))
    typer.echo(f"{'answer type':<{width}}  accuracy      count")
    for name, accuracy, count in rows:
        typer.echo(f"{name:<{width}}  {accuracy:8.2f}  {count:9,}")
    typer.echo(f"\nmetric: {report.metric}")
    if report.metric_variant:
        typer.echo(f"variant: {report.metric_variant}")
    if calibration_report:
        typer.echo(
            f"expected calibration error: {calibration_report.expected_calibration_error:.2f}"
        )
    if report.left_out:
        typer.echo(f"left out, as unlabelled or by the metric: {report.left_out:,}")
