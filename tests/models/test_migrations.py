"""Trained models of format 1. Exports are tested in test_format_1_export.py and test_export.py."""

import json

import model_fixtures
import pytest

import vkmn
from vkmn.models.manifest import FORMAT_VERSION
from vkmn.models.migrations import migrate_manifest
from vkmn.models.torch_model import load_model
from vkmn.reasoning.labels import Scope

OPTIONS = {"bundled_facts": False, "precision": "float32", "device": "cpu"}


@pytest.fixture
def format_1_model(tiny_model, tiny_reader, tmp_path, monkeypatch):
    monkeypatch.setattr("vkmn.record_reader.reader.BUNDLED_DIRECTORY", tiny_reader.parent)
    return model_fixtures.copy_as_format_1(tiny_model, tmp_path / "old")


def test_migration_adds_default_reader_only_to_open_format_1():
    manifest = {"input": {"kind": "open"}}
    assert migrate_manifest(manifest, 1) == {"input": {"kind": "open", "reader": "default"}}
    assert manifest == {"input": {"kind": "open"}}
    assert migrate_manifest({"input": {"kind": "mlb"}}, 1) == {"input": {"kind": "mlb"}}
    current = {"input": {"kind": "open", "reader": "custom"}}
    assert migrate_manifest(current, 2) == current


def test_migration_preserves_image_only_answers(format_1_model, tiny_model, scripted_reader):
    scripted_reader.set_script(scope=Scope.VISIBLE)
    arguments = model_fixtures.create_image(3), ["What is this?", "Is it red?"], [[], ["yes", "no"]]
    expected = vkmn.load(tiny_model, **OPTIONS).ask_many(*arguments)
    model = vkmn.load(format_1_model, **OPTIONS)
    assert model.ask_many(*arguments) == expected
    model.knowledge.add("mug", "maker", "Holt")
    assert [answer.scores for answer in model.ask_many(*arguments)] == [
        answer.scores for answer in expected
    ]
    assert model.ask(model_fixtures.create_image(3), "Who made this?").answer == "Holt"


def test_load_modifies_no_file_and_save_writes_current_format(format_1_model, tmp_path):
    original = (format_1_model / "model.json").read_bytes()
    load_model(format_1_model).save(tmp_path / "new")
    assert (format_1_model / "model.json").read_bytes() == original
    manifest = json.loads((tmp_path / "new" / "model.json").read_bytes())
    assert (manifest["format"], manifest["input"]["reader"]) == (FORMAT_VERSION, "default")
