"""`kb ask`, `predict`, `evaluate` and `train` on questions with no image, with a stub answer."""

import csv
import json
import sys
from pathlib import Path

import model_fixtures
import pytest
from answer_fixtures import create_answer, create_used_fact

from vkmn.cli import main
from vkmn.pipeline.answer import ThingReference
from vkmn.pipeline.answerer import Answerer

ANSWER = create_answer(
    "yes",
    [create_used_fact("price", "13.50")],
    operation="price 13.50 < 20",
    things=[ThingReference(id="V-1", name="Vase"), ThingReference(id="V-2", name="Vase")],
)


@pytest.fixture
def calls(monkeypatch):
    """Stub `Answerer.ask_many`, and record the (image, questions, thing) of each call."""
    recorded = []

    def ask_many(_, image, questions, choices=None, *, thing=None):
        recorded.append((image, questions, thing))
        return [ANSWER] * len(questions)

    monkeypatch.setattr(Answerer, "ask_many", ask_many)
    return recorded


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path, tiny_model):
    monkeypatch.chdir(tmp_path)
    Path("shop.csv").write_text("id,name,price\nV-1,Vase,13.50\nV-2,Vase,18\n")
    Path("q.csv").write_text("image,question,thing,answer\n,Is it cheap?,V-1,yes\n,Is V-2?,,no\n")

    def run(*arguments):
        model = ["--model", str(tiny_model), "--no-bundled-facts"] * (arguments[0] != "train")
        monkeypatch.setattr(sys, "argv", ["vkmn", *arguments, *model])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run


def test_kb_ask_prints_text_or_json(run_command, calls):
    status, output, _ = run_command("kb", "ask", "shop.csv", "Cheap?", "Red?", "--thing", "V-1")
    assert (status, output.count("computed: price 13.50 < 20")) == (0, 2)
    assert calls == [(None, ["Cheap?", "Red?"], "V-1")]
    (answer,) = json.loads(run_command("kb", "ask", "shop.csv", "Cheap?", "--json")[1])
    assert answer["things"][0] == {"id": "V-1", "name": "Vase"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["missing.kb", "Who?"], "missing.kb"), (["shop.csv", " "], "question is empty")],
)
def test_kb_ask_rejects_invalid_input(run_command, arguments, cause):
    status, _, errors = run_command("kb", "ask", *arguments)
    assert (status, errors.count("\n"), cause in errors) == (2, 1, True)


def test_predict_and_evaluate_need_no_images_option(run_command, calls):
    assert run_command("predict", "q.csv", "--facts", "shop.csv", "--out", "a.csv")[0] == 0
    assert calls == [(None, ["Is it cheap?"], "V-1"), (None, ["Is V-2?"], "")]
    row = next(csv.DictReader(Path("a.csv").read_text("utf-8").splitlines()))
    assert list(row.values())[-4:-1] == ["V-1; V-2", ANSWER.operation, ANSWER.reason_code]
    output = run_command("evaluate", "q.csv", "--json", "--report", "report.html")[1]
    assert json.loads(output)["accuracy"] == 50
    assert "price 13.50 &lt; 20" in Path("report.html").read_text("utf-8")


def test_rows_with_and_without_images_are_batched(run_command, calls):
    model_fixtures.create_image(0).save("0.jpg")
    Path("q.csv").write_text("image,question\n" + ",Who?\n" * 40 + "0.jpg,What?\n")
    assert "Give --images" in run_command("predict", "q.csv", "--out", "a.csv")[2]
    assert run_command("predict", "q.csv", "--images", ".", "--out", "a.csv")[0] == 0
    sizes = [(image, len(questions)) for image, questions, _ in calls]
    assert sizes == [(Path("0.jpg"), 1), (None, 32), (None, 8)]


def test_misnamed_image_column_prints_warning(run_command, calls):
    Path("q.csv").write_text("filename,question\n0.jpg,What?\n")
    assert "names no photo" in run_command("predict", "q.csv", "--images", ".", "--out", "a.csv")[2]


def test_train_rejects_rows_without_image(run_command):
    status, _, errors = run_command("train", "q.csv", "--images", ".", "--out", "model")
    assert status == 2
    assert "q.csv: question 0 names no photo (2 in all)" in errors
    assert not Path("model").exists()
