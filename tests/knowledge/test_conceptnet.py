import gzip
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from vkmn.cli.commands.kb import app
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.formats import Selection, read_facts
from vkmn.knowledge.store import KnowledgeBase
from vkmn.utils.errors import VkmnError

ROWS = [
    ("Antonym", "/c/fr/été/n", "/c/fr/hiver", 1),
    ("UsedFor", "/c/en/tea_cup/n/wn/artifact", "/c/en/drinking", 2),
    ("UsedFor", "/c/en/tea_cup", "/c/en/drinking/v", 1),
    ("Synonym", "/c/en/cup", "/c/fr/tasse", 1),
    ("Synonym", "/c/en/cup/n", "/c/en/cup/v", 1),
    ("Synonym", "/c/enm/cuppe", "/c/enm/coppe", 1),
    ("ExternalURL", "/c/en/cup", "http://dbpedia.org/resource/Cup", 1),
    ("dbpedia/genre", "/c/en/abba", "/c/en/pop", 0.5),
]
CONTENT = "".join(
    f'/a/[/r/{r}/,{s}/,{o}/]\t/r/{r}\t{s}\t{o}\t{{"weight": {w}}}\n' for r, s, o, w in ROWS
).encode()
CUP, ABBA = Fact("tea cup", "UsedFor", "drinking", "net:2"), Fact("abba", "genre", "pop", "net:8")


@pytest.fixture(autouse=True)
def assertions_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net").write_bytes(CONTENT)
    return Path("net")


@pytest.mark.parametrize(
    "content", [CONTENT, gzip.compress(CONTENT), CONTENT.replace(b"\n", b"\r\n")]
)
def test_english_facts_are_deduplicated_without_size_limit(assertions_path, content, monkeypatch):
    monkeypatch.setattr("vkmn.inputs.decoding.MAX_TABLE_BYTES", 10)
    assertions_path.write_bytes(content)
    assert read_facts(assertions_path).facts == [CUP, ABBA]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--language fr", [Fact("été", "Antonym", "hiver", "net:1")]),
        ("--relation used_for", [CUP]),
        ("--relation /r/UsedFor --relation dbpedia/genre", [CUP, ABBA]),
        ("--min-weight 2", [CUP]),
    ],
)
def test_kb_add_applies_selection(options, expected):
    CliRunner().invoke(app, shlex.split(f"add a.kb net {options}"), catch_exceptions=False)
    with KnowledgeBase("a.kb") as knowledge_base:
        assert knowledge_base.facts() == expected


def test_unsupported_selection_raises():
    Path("a.csv").write_text("name,maker\nmug,Amber")
    with pytest.raises(VkmnError, match="--language does not apply to"):
        CliRunner().invoke(app, ["add", "a.kb", "a.csv", "--language=fr"], catch_exceptions=False)
    assert not Path("a.kb").exists()


@pytest.mark.parametrize(
    ("content", "selection", "message"),
    [
        (CONTENT, Selection("english"), "no facts in the language 'english'"),
        (CONTENT, Selection(relations=("ExternalURL",)), "Choose from Synonym, UsedFor, genre"),
        (CONTENT, Selection(min_weight=3), "Lower --min-weight"),
        (CONTENT[:-5], Selection(), "row 8: not the five columns"),
        (gzip.compress(CONTENT * 500)[:-20], Selection(), "truncated"),
    ],
    ids=["language", "relation", "weight", "truncated row", "truncated archive"],
)
def test_invalid_file_or_selection_raises(assertions_path, content, selection, message):
    assertions_path.write_bytes(content)
    with pytest.raises(VkmnError, match=message):
        read_facts(assertions_path, selection)


def test_real_sample_parses(data_directory):
    facts = read_facts(data_directory / "formats" / "conceptnet_assertions.csv").facts
    assert facts[2] == Fact("hard questions", "AtLocation", "test", "conceptnet_assertions.csv:3")
    assert len(facts) == 86
