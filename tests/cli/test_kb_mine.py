import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from vkmn.cli.commands.kb import app
from vkmn.knowledge.store import KnowledgeBase
from vkmn.utils.errors import VkmnError

PAIRS_CSV = """image,question,answer
COCO_train2014_000000000009.jpg,What is below the ladder?,buckets
yard.jpg,What is the goat eating?,hay
barn.jpg,What are the goats eating?,hay
barn.jpg,Is the goat hungry?,no
barn.jpg,What is the farmer eating?,soup
"""


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch, spacy_parser):
    monkeypatch.chdir(tmp_path)
    Path("pairs.csv").write_text(PAIRS_CSV)
    Path("genome.csv").write_text("subject,predicate,object,count\nhens,eating,corn,4\n")
    Path("aliases.txt").write_text("under,below\n")


def run_mine(command_line):
    result = CliRunner().invoke(app, ["mine", *shlex.split(command_line)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


def test_mined_facts_are_merged_with_visual_genome():
    assert run_mine("a.kb pairs.csv --genome genome.csv --aliases aliases.txt") == [
        "pairs.csv: 4 of 5 pairs gave a triple; 3 distinct triples kept",
        "genome.csv: 4 relationships; 1 distinct triples kept",
        "a.kb: 4 added, 0 changed, 0 removed, 4 in all.",
    ]
    with KnowledgeBase("a.kb") as knowledge_base:
        assert knowledge_base.facts() == [
            ("hen", "eat", "corn", "genome.csv:2", ""),
            ("goat", "eat", "hay", "pairs.csv:3", ""),
            ("bucket", "under", "ladder", "pairs.csv:2", ""),
            ("farmer", "eat", "soup", "pairs.csv:6", ""),
        ]
        assert knowledge_base.times_seen() == [4, 2, 1, 1]
        assert knowledge_base.only_photo() == {2: "9", 3: "barn.jpg"}


def test_mining_file_again_replaces_its_facts():
    run_mine("a.kb pairs.csv")
    Path("pairs.csv").write_text("image_id,question,answer\n7,What is below the ladder?,bucket\n")
    assert run_mine("a.kb pairs.csv")[-1] == "a.kb: 0 added, 0 changed, 2 removed, 1 in all."
    with KnowledgeBase("a.kb") as knowledge_base:
        assert knowledge_base.facts() == [("bucket", "below", "ladder", "pairs.csv:2", "")]
        assert knowledge_base.only_photo() == {0: "7"}


def test_failed_mining_leaves_knowledge_base_unchanged():
    run_mine("a.kb pairs.csv")
    before = Path("a.kb").read_bytes()
    Path("pairs.csv").write_text("question,answer\nWhat is on the roof?,hen\n")
    Path("bare.csv").write_text("question\nWhat is on the roof?\n")
    for path in ("a.kb", "new.kb"):
        with pytest.raises(VkmnError, match="no answers to mine"):
            run_mine(f"{path} pairs.csv bare.csv")
    assert Path("a.kb").read_bytes() == before
    assert not Path("new.kb").exists()
