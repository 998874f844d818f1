import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from vkmn.cli.commands.ensemble import EPILOG, ensemble
from vkmn.utils.errors import VkmnError


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("q.csv").write_text("image,question\na.jpg,What?\nb.jpg,Who?\n")
    scores = [{"question_id": 0, "scores": {"mug": 0.9}}, {"question_id": 1, "scores": {}}]
    Path("a.json").write_text(json.dumps(scores))
    Path("b.csv").write_text("question,answer\nWhat?,jug\nWho?,Ann\n")


def run_ensemble(command_line):
    app = typer.Typer()
    app.command(epilog=EPILOG)(ensemble)
    return CliRunner().invoke(app, command_line.split(), catch_exceptions=False).exit_code


def test_ensemble_combines_scores_and_results_files():
    assert run_ensemble("q.csv a.json b.csv --weights 2,1 --out mix.csv") == 0
    rows = Path("mix.csv").read_text().splitlines()
    assert rows[1:] == ["a.jpg,What?,mug,0.600,,,,,", "b.jpg,Who?,Ann,1.000,,,,,"]


def test_question_skipped_by_all_models_has_empty_answer():
    assert run_ensemble("q.csv a.json --out mix.json") == 1
    assert json.loads(Path("mix.json").read_text())[1] == {"question_id": 1, "answer": ""}


def test_model_file_is_not_overwritten():
    Path("model.json").write_text("{}")
    with pytest.raises(VkmnError, match="part of a model"):
        run_ensemble("q.csv a.json --out model.json")
    assert Path("model.json").read_text() == "{}"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--out a.json", "is an input"),
        ("--out q.csv", "is an input"),
        ("--out mix.json --weights 2;1", "not a list of numbers"),
    ],
)
def test_invalid_options_write_no_files(options, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(VkmnError, match=cause):
        run_ensemble(f"q.csv a.json b.csv {options}")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_only_own_unchanged_output_is_replaced_without_force():
    command_line = "q.csv a.json b.csv --out mix.csv"
    assert run_ensemble(command_line) == run_ensemble(f"{command_line} --weights 2,1") == 0
    Path("mix.csv").write_text(edited := Path("mix.csv").read_text() + "my note\n")
    with pytest.raises(VkmnError, match="add --force"):
        run_ensemble(command_line)
    assert Path("mix.csv").read_text() == edited
    assert run_ensemble(f"{command_line} --force") == 0
    assert "my note" not in Path("mix.csv").read_text()
