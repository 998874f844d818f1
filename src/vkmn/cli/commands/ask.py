"""`vkmn ask` and `vkmn kb ask`: answer questions about one image, or without an image."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vkmn.cli import options
from vkmn.cli.output.answer_text import format_answer, format_selection_hint, is_thing_unresolved
from vkmn.cli.output.formatting import FilenameLookup
from vkmn.cli.output.terminal import sanitize_text
from vkmn.cli.output_files import ForceOption, check_overwritable
from vkmn.cli.prompt import SELECT_THING_COMMAND, QuestionPrompt

if TYPE_CHECKING:
    from vkmn.pipeline.answer import Answer

EPILOG = 'Example: vkmn ask photo.jpg "What is this?" "Who made it?" --facts shop.csv'
KB_EPILOG = 'Example: vkmn kb ask shop.csv "Is it in stock?" --thing "Amber mug"'


@options.add_model_options()
def ask(
    photo: Annotated[Path, typer.Argument(metavar="PHOTO", help="The photo's file.")],
    questions: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[QUESTION]...", help="In English, each in quotes. With none, a prompt opens."
        ),
    ] = None,
    choices: options.ChoicesOption = "",
    thing: Annotated[
        str,
        typer.Option(
            metavar="NAME_OR_ID", help="What the photo shows, if you know.", show_default=False
        ),
    ] = "",
    as_json: options.JsonOption = False,
    explain: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also draw the explanation, as .png or .jpg."),
    ] = None,
    force: ForceOption = False,
    *,
    model_options: options.ModelOptions,
) -> None:
    """Answer questions about PHOTO, with the confidence and the facts used."""
    from vkmn.inputs.images import read_image

    # Validate the input before any model is loaded or downloaded.
    choice_list = options.split_choices(choices)
    _validate_questions(questions or ["Any question?"], choice_list)
    read_image(photo, min_side=1)
    image_bytes = photo.read_bytes()  # the file may move or change while a prompt is open
    if explain:
        from vkmn.cli.output import explanation
        from vkmn.datasets.results import check_output_path

        check_output_path(explain, [".png", ".jpg", ".jpeg"], [photo])
        check_overwritable(explain, model_options.facts or [], force, explanation.is_explanation)
    prompt = None if questions else QuestionPrompt()
    is_interactive = prompt is not None and prompt.is_interactive

    answerer = options.load_answerer(model_options)
    pending: Iterable[Answer]
    if prompt:
        pending = prompt.iter_answers(
            lambda question, name: answerer.ask(image_bytes, question, choice_list, thing=name),
            thing,
        )
    else:
        question_list = questions or []
        pending = answerer.ask_many(
            image_bytes, question_list, [choice_list] * len(question_list), thing=thing
        )
    instruction = f"type {SELECT_THING_COMMAND}" if is_interactive else "add --thing"
    hint = "" if thing else format_selection_hint(instruction, photo, answerer.knowledge.path)
    get_filename = answerer.knowledge_collection.get_image_filename
    answers = _print_answers(pending, hint, as_json, get_filename, is_interactive=is_interactive)
    if explain and answers:
        for warning in explanation.write_explanation(explain, image_bytes, answers):
            typer.echo(sanitize_text(f"vkmn: {warning}"), err=True)
    if prompt and prompt.error_count and not is_interactive:
        raise typer.Exit(1)


@options.add_model_options(exclude=[options.CaptionsOption])
def ask_knowledge_base(
    base: Annotated[Path, typer.Argument(metavar="BASE", help="A knowledge base or fact file.")],
    questions: Annotated[list[str], typer.Argument(metavar="QUESTION...", help="Each in quotes.")],
    choices: options.ChoicesOption = "",
    thing: Annotated[
        str,
        typer.Option(
            metavar="NAME_OR_ID",
            help="The thing to ask about, if the question does not name it.",
            show_default=False,
        ),
    ] = "",
    as_json: options.JsonOption = False,
    *,
    model_options: options.ModelOptions,
) -> None:
    """Answer questions from BASE with no photo, with the confidence and the facts used."""
    choice_list = options.split_choices(choices)
    _validate_questions(questions, choice_list)
    facts = [base, *(model_options.facts or [])]
    answerer = options.load_answerer(replace(model_options, facts=facts))
    answers = answerer.ask_many(None, questions, [choice_list] * len(questions), thing=thing)
    hint = "" if thing else format_selection_hint("add --thing", None, None)
    _print_answers(answers, hint, as_json, answerer.knowledge_collection.get_image_filename)


def _validate_questions(questions: Iterable[str], choices: list[str]) -> None:
    from vkmn.inputs.questions import Question

    for question in questions:
        Question.from_user_input(question, choices)


def _print_answers(
    pending: Iterable[Answer],
    hint: str,
    as_json: bool,
    get_filename: FilenameLookup,
    *,
    is_interactive: bool = False,
) -> list[Answer]:
    """Print and return the answers. With `as_json` and `is_interactive`, text goes to stderr."""
    is_json_only = as_json and not is_interactive
    if is_json_only:
        answers = list(pending)
    else:
        answers = _print_answers_as_text(pending, hint, is_interactive, as_json, get_filename)
    if as_json:
        typer.echo(json.dumps([answer.as_dict() for answer in answers], indent=2))
    return answers


def _print_answers_as_text(
    pending: Iterable[Answer],
    hint: str,
    is_interactive: bool,
    use_stderr: bool,
    get_filename: FilenameLookup,
) -> list[Answer]:
    """Print each answer as it arrives, and `hint` after the first with an unresolved thing."""
    answers: list[Answer] = []
    for answer in pending:
        if not is_interactive:  # the terminal has already echoed a typed question
            typer.echo("\n" * bool(answers) + sanitize_text(answer.question))
        typer.echo(format_answer(answer, get_filename), err=use_stderr)
        if hint and is_thing_unresolved(answer):
            typer.echo(hint, err=True)
            hint = ""
        answers.append(answer)
    return answers
