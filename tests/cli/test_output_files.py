"""Output checks, which run before a model is loaded."""

import json
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from vkmn import VkmnError
from vkmn.cli import app
from vkmn.datasets.provenance import write_provenance


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (8, 8)).save("a.jpg")
    Path("q.csv").write_text("image,question,answer\na.jpg,Who?,Ann\n")
    Path("r.csv").write_text("answer\nAnn\n")


def run_command(command_line):
    return CliRunner().invoke(app, command_line.split())


@pytest.mark.parametrize(
    "command_line",
    [
        "predict q.csv --images . --out mine.csv",
        "predict q.csv --images . --out new.csv --scores mine.json",
        "evaluate q.csv --results r.csv --report mine.html",
        "ask a.jpg Who? --explain mine.png",
        "caption q.csv --images . --out mine.csv",
        "ensemble q.csv r.csv --out mine.csv",
        "analyse examples q.csv --images . --model a --baseline b --out mine.html",
        "kb embed q.csv --out mine.safetensors",
    ],
)
def test_user_file_is_not_replaced(command_line):
    path = Path(command_line.split()[-1])
    path.write_text("name,price\nurn,4\n")
    error = run_command(command_line).exception
    assert isinstance(error, VkmnError)
    assert "add --force" in str(error)
    assert path.read_text() == "name,price\nurn,4\n"


def test_output_of_another_command_is_not_replaced():
    Path("out.csv").write_text("answer\nBo\n")
    write_provenance(Path("out.csv"), "predict")
    assert "add --force" in str(run_command("ensemble q.csv r.csv --out out.csv").exception)


def test_report_is_replaced_until_it_is_edited():
    command_line = "evaluate q.csv --results r.csv --report page.html"
    assert [run_command(command_line).exit_code for _ in range(2)] == [0, 0]
    Path("page.html").write_bytes(b"My notes" + Path("page.html").read_bytes())
    assert "add --force" in str(run_command(command_line).exception)
    assert run_command(f"{command_line} --force").exit_code == 0


@pytest.mark.parametrize(("split", "is_incomplete"), [("test-dev2015", True), ("test2015", False)])
def test_predict_warns_that_test_dev_is_not_a_submission(split, is_incomplete):
    questions = [{"question_id": 1, "image_id": 1, "question": "Who?"}]
    Path("q.json").write_text(json.dumps({"data_subtype": split, "questions": questions}))
    result = run_command("predict q.json --images . --out a.json --model missing")
    assert ("predict the test2015 questions" in result.stderr) == is_incomplete
