import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from vkmn.cli.commands.compare import EPILOG, compare
from vkmn.utils.errors import VkmnError


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = ["mug", "jug", "cup", "yes", ""]
    Path("q.csv").write_text("question,answer\n" + "".join(f"What?,{a}\n" for a in labels))
    write_results("a.json", "mug", "jug", "cup", "no", "x")
    write_results("b.json", "x", "x", "cup", "yes", "x")


def write_results(name, *answers):
    results = [{"question_id": n, "answer": answer} for n, answer in enumerate(answers)]
    Path(name).write_text(json.dumps(results))


def run_compare(command_line):
    app = typer.Typer()
    app.command(epilog=EPILOG)(compare)
    return CliRunner().invoke(app, command_line.split(), catch_exceptions=False).stdout


def test_json_includes_each_answer_type():
    comparison = json.loads(run_compare("q.csv a.json b.json --json"))
    assert comparison["metric"] == "exact_match"
    overall = [comparison["overall"][key] for key in ("count", "first", "second", "difference")]
    assert overall == [4, 75, 50, 25]
    assert comparison["by_answer_type"]["other"] == {
        "count": 3,
        "first": 100,
        "second": 33.33,
        "difference": 66.67,
        "interval": [0, 100],
        "t": pytest.approx(2),
        "p": pytest.approx(0.1835, abs=1e-4),
    }
    single_question = comparison["by_answer_type"]["yes/no"]
    assert [single_question[key] for key in ("difference", "interval", "t", "p")] == [
        -100,
        None,
        None,
        None,
    ]


def test_table_has_one_row_per_answer_type():
    lines = [" ".join(line.split()) for line in run_compare("q.csv a.json b.json").splitlines()]
    assert lines[-2:] == [
        "other 3 100.00 33.33 +66.67 +0.00 to +100.00 2.00 0.184",
        "yes/no 1 0.00 100.00 -100.00 - - -",
    ]


def test_identical_results_have_zero_difference():
    overall = json.loads(run_compare("q.csv a.json a.json --json"))["overall"]
    assert [overall[key] for key in ("difference", "interval", "t", "p")] == [0, [0, 0], 0, 1]


def test_control_characters_in_answer_type_are_escaped():
    row = {"question": "What?", "answer": "mug", "answer_type": "a\x1b[2jb"}
    Path("q.jsonl").write_text(json.dumps(row))
    write_results("a.json", "mug")
    assert r"a\x1b[2jb" in run_compare("q.jsonl a.json a.json")


def test_results_of_different_tasks_are_rejected():
    question = {"question_id": "0", "image_id": 1, "question": "Why?", "choices": ["tea", "ink"]}
    labels = {"correct_choice_idx": 0, "direct_answers": ["chai"]}
    Path("q.json").write_text(json.dumps([question | labels]))
    write_results("a.json", "tea")
    write_results("b.json", "chai")
    with pytest.raises(VkmnError, match="same task"):
        run_compare("q.json a.json b.json")
