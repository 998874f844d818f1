import shlex
from pathlib import Path

import model_fixtures
import pytest
import typer
from typer.testing import CliRunner

from vkmn.cli.commands.kb_embed import embed
from vkmn.knowledge import word_vectors
from vkmn.knowledge.embeddings.link_prediction import RankingMetrics
from vkmn.knowledge.entry_vectors import EntryVectors
from vkmn.knowledge.store import KnowledgeBase
from vkmn.runtime.hub import ModelSource
from vkmn.utils.errors import VkmnError

app = typer.Typer()
app.command()(embed)


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"mug {i},maker {i % 5},red\n" for i in range(50))
    Path("shop.csv").write_text(f"name,maker,color\n{rows}")
    Path("glove.txt").write_text("mug 1 2\nred 3 4\n")
    with KnowledgeBase("shop.kb", create=True) as knowledge_base:
        knowledge_base.add_files(["shop.csv"])


def run_embed(command_line):
    result = CliRunner().invoke(app, shlex.split(command_line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


def test_transe_output_is_identical_for_knowledge_base_and_file():
    lines = run_embed("shop.kb --out a --width 8 --epochs 3 --seed 4 --device cpu")
    record = EntryVectors.load(Path("a")).record
    metrics = RankingMetrics(**record["held_out"]["figures"])
    assert lines == [
        "a: entities 56, relations 2, width 8.",
        f"TransE on held-out facts (2), filtered: {metrics}.",
    ]
    assert (record["settings"]["epochs"], record["settings"]["seed"]) == (3, 4)
    run_embed("shop.csv --out b --width 8 --epochs 3 --seed 4 --device cpu")
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_zero_held_out_reports_no_metrics():
    assert "none was held out" in run_embed("shop.kb --out a --epochs 1 --held-out 0")[1]


def test_word_vectors_overwrite_output_with_force():
    Path("a").write_text("old")
    assert run_embed("shop.kb --out a --word-vectors glove.txt --force")[1] == (
        "Mean word vectors from glove.txt. Entries with no known word, left as zeros: 7."
    )
    assert EntryVectors.load(Path("a")).lookup(["Red"]).tolist() == [[3, 4]]


def test_words_method_without_file_reports_model_name(monkeypatch, tmp_path):
    model = ModelSource(**model_fixtures.write_encoders(tmp_path)["text"])
    monkeypatch.setattr(word_vectors, "MINILM", model)
    line = run_embed("shop.kb --out a --method words")[1]
    assert f"the word table of {model.name}, since no --word-vectors file was given" in line
    assert EntryVectors.load(Path("a")).record["settings"]["name"] == model.name


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shop.kb --out glove.txt", "add --force"),
        ("shop.csv --out shop.kb --force", "knowledge base"),
        ("shop.csv --out ./shop.csv --force", "is an input"),
        ("shop.kb --out absent/a", "directory that exists"),
        ("absent.csv --out a", "Cannot read"),
        ("shop.kb --out a --method words --width 8", "not trained"),
        ("shop.kb --out a --method transe --word-vectors glove.txt", "not trained"),
        ("shop.kb --out a --device abacus", "no device"),
    ],
)
def test_invalid_options_modify_no_files(line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(VkmnError, match=message):
        run_embed(line)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
