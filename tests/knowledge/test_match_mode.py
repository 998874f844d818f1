import pytest
from PIL import Image

from vkmn import KnowledgeBase, VkmnError
from vkmn.knowledge.facts import MATCH_MODE_RELATION, MatchMode

IMAGE = Image.new("RGB", (8, 8), "red")


def get_match_modes(knowledge_base):
    return [
        (f.thing, f.object)
        for f in knowledge_base.facts()
        if f.relation.lower() == MATCH_MODE_RELATION
    ]


def test_match_mode_replaces_manual_value_and_is_exported(tmp_path):
    with KnowledgeBase() as knowledge_base, KnowledgeBase() as imported:
        knowledge_base.add("Tom", "Recognise As", "kind")
        knowledge_base.teach("cat", IMAGE, "kind")
        revision = knowledge_base.revision
        knowledge_base.teach("tom", IMAGE, MatchMode.OBJECT)
        assert knowledge_base.revision == revision + 1
        knowledge_base.teach("Tom", IMAGE)
        knowledge_base.export(tmp_path / "out.csv")
        imported.add_files([tmp_path / "out.csv"])
        expected = [("tom", "object"), ("cat", "kind")]
        assert get_match_modes(knowledge_base) == get_match_modes(imported) == expected


def test_match_mode_overrides_file_value_of_one_homonym(tmp_path):
    (path := tmp_path / "pets.csv").write_text("id,name,recognise as\nC-1,Cat,kind\nC-2,Cat,\n")
    with KnowledgeBase() as knowledge_base:
        knowledge_base.add_files([path])
        knowledge_base.teach("C-2", IMAGE, MatchMode.KIND)
        knowledge_base.teach("C-1", IMAGE, MatchMode.OBJECT)
        assert get_match_modes(knowledge_base) == [
            ("C-1", "object"),
            ("C-2", "kind"),
        ]


def test_invalid_match_mode_stores_nothing():
    with KnowledgeBase() as knowledge_base:
        with pytest.raises(VkmnError, match="match_mode is 'breed'"):
            knowledge_base.teach("Tom", IMAGE, "breed")
        assert knowledge_base.things() == []
