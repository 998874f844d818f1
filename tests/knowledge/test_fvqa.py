import json

import pytest

from vkmn.knowledge.formats import read_facts
from vkmn.utils.errors import VkmnError

MUG = {"KB": "conceptnet", "e1_label": "a mug", "r": "/r/UsedFor", "e2_label": "tea"}


def test_fact_sources_contain_fvqa_ids(tmp_path):
    bus = {"e1_label": "bus", "r": "long#f", "e2_label": "car"}
    entries = {
        "c/1": MUG,
        "w/2": bus | {"surface": "[[bus]] are longer than [[car]]"},
        "d/3": MUG | {"e2_label": " "},
    }
    (tmp_path / "f.txt").write_text(json.dumps(entries, indent=1))
    file = read_facts(tmp_path / "f.txt")
    assert file.facts == [
        ("a mug", "UsedFor", "tea", "f.txt:c/1", ""),
        ("bus", "are longer than", "car", "f.txt:w/2", ""),
    ]
    assert file.description == "f.txt: 2 facts, FVQA's facts; left out for an empty part: 1"


def test_invalid_entry_error_names_its_id(tmp_path):
    (tmp_path / "f.json").write_text(json.dumps({"c/1": MUG, "c/2": {"e1_label": "jug"}}))
    with pytest.raises(VkmnError, match=r"not an FVQA facts file: at \['c/2'\]"):
        read_facts(tmp_path / "f.json")
