import json
import sys

import pytest

from vkmn.knowledge.formats import Selection, read_facts
from vkmn.knowledge.mining.visual_genome import read_relation_aliases, read_visual_genome
from vkmn.utils.errors import VkmnError

pytestmark = pytest.mark.usefixtures("spacy_parser")


def test_frequency_filter_counts_entries_across_files(tmp_path):
    first_path, second_path = tmp_path / "one.csv", tmp_path / "two.csv"
    first_path.write_text(
        "subject,predicate,object,a_count,b_count\n"
        "goats,eating,hay,1,1\ngoat,eats,hay,1,0\ngoat,eats,hat,1,0\ngoat,under,hay,2,0\n"
        "hen,eats,hay,2,0\n"
    )
    second_path.write_text("subject,relation,object\nhens,eat,goat\n")
    first, second = read_visual_genome([first_path, second_path])
    assert {fact: stats.occurrence_count for fact, stats in first.occurrences.items()} == {
        ("goat", "eat", "hay", "one.csv:2", ""): 3,
        ("hen", "eat", "hay", "one.csv:6", ""): 2,
    }
    assert second.facts == [("hen", "eat", "goat", "two.csv:2", "")]


def test_json_nodes_accept_name_or_names(tmp_path):
    relationship = {"predicate": "ON", "subject": {"name": "hens"}, "object": {"names": ["roof"]}}
    path = tmp_path / "relationships.json"
    path.write_text(
        json.dumps([{"image_id": n, "relationships": [relationship]} for n in (7, 8, 8)])
    )
    assert read_visual_genome([path])[0].occurrences == {
        ("hen", "on", "roof", "relationships.json:1", ""): (3, {"7.jpg", "8.jpg"})
    }


def test_selection_filters_by_relation_and_count(tmp_path):
    relationships = [
        {"predicate": predicate, "subject": {"name": "hen"}, "object": {"name": target}}
        for predicate, target in [
            ("eats", "hay"),
            ("eating", "hay"),
            ("eats", "oats"),
            ("on", "hay"),
        ]
    ]
    path = tmp_path / "relationships.json"
    path.write_text(json.dumps([{"relationships": relationships}]))
    assert len(read_facts(path, Selection(relations=("eating",), min_weight=1)).facts) == 2
    assert [f[:3] for f in read_facts(path, Selection(min_weight=2)).facts] == [
        ("hen", "eat", "hay")
    ]
    with pytest.raises(VkmnError, match="Lower --min-weight"):
        read_facts(path, Selection(min_weight=3))


def test_real_sample_parses(data_directory):
    (file,) = read_visual_genome([data_directory / "formats" / "visual_genome_relationships.json"])
    assert ("man", "wear", "shirt") in {fact[:3] for fact in file.facts}


@pytest.mark.parametrize(
    ("filename", "text", "message"),
    [
        ("a.json", '[{"image_id": 1, "relationships": [', "truncated"),
        ("a.json", '[{"id": 1, "qas": []}]', "not Visual Genome's relationships"),
        ("a.json", "{}", "no relationships"),
        ("a.csv", "question,answer\nwhy,so\n", "not a table of relationships"),
        ("a.csv", "subject,predicate,object,count\nhen,on,roof,few\n", "row 2: a count"),
    ],
)
def test_invalid_file_raises(tmp_path, filename, text, message):
    (tmp_path / filename).write_text(text)
    with pytest.raises(VkmnError, match=message):
        read_visual_genome([tmp_path / filename])


def test_missing_ijson_error_names_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ijson", None)
    with pytest.raises(VkmnError, match=r'pip install .*"ijson>='):
        read_visual_genome([tmp_path / "relationships.json"])


def test_aliases_are_lemmatized(tmp_path):
    (tmp_path / "a.txt").write_text("under,below\n\nholding,is grasping a,\n")
    expected = {"under": "under", "below": "under", "hold": "hold", "grasp": "hold"}
    assert read_relation_aliases(tmp_path / "a.txt") == expected
