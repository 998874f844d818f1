import sys

import pytest

from vkmn.knowledge.mining.parser import format_for_parser, load_parser
from vkmn.utils.errors import VkmnError


def test_format_for_parser_detokenizes():
    assert format_for_parser("what is n't on the hen 's roof ?") == "What isn't on the hen's roof?"


def test_missing_spacy_error_names_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    with pytest.raises(VkmnError, match=r'pip install .*"spacy>='):
        load_parser.__wrapped__()


def test_missing_model_error_names_download_command(spacy_parser, monkeypatch):
    monkeypatch.setattr("vkmn.knowledge.mining.parser._SPACY_MODEL", "absent")
    with pytest.raises(VkmnError, match="python -m spacy download absent"):
        load_parser.__wrapped__()
