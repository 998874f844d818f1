"""Every later version must load these format 1 samples. Never regenerate them."""

import json
import shutil
from pathlib import Path

import model_fixtures
import numpy as np
import pytest
import safetensors.numpy

import vkmn
from vkmn.models.manifest import FORMAT_VERSION, load_manifest, serialize_manifest
from vkmn.models.torch_model import load_model
from vkmn.retrieval.collection import load_facts

MUG_FACT = ("mug", "maker", "Amber Pottery")


@pytest.fixture(params=["open", "paper"])
def sample_directory(request, tmp_path):
    directory = Path(__file__).parent / "samples" / f"format-1-{request.param}"
    return shutil.copytree(directory, tmp_path / request.param)


def contains_recursively(actual, expected):
    """Return whether `actual` contains `expected`. Later versions may add keys."""
    if isinstance(expected, dict):
        return all(
            key in actual and contains_recursively(actual[key], value)
            for key, value in expected.items()
        )
    return np.array_equal(actual, expected)


def test_load_and_save_preserve_all_data(sample_directory, tmp_path):
    model = load_model(sample_directory)
    facts = load_facts(*model.fact_paths[:1])
    assert [fact[:3] for fact in facts] == [MUG_FACT] * (sample_directory.name == "open")
    model.save(tmp_path / "saved", facts)
    for file in sample_directory.glob("*.safetensors"):
        assert contains_recursively(
            *map(safetensors.numpy.load_file, [tmp_path / "saved" / file.name, file])
        )
    for file in sample_directory.glob("*.json"):
        actual, expected = (
            json.loads(path.read_bytes()) for path in [tmp_path / "saved" / file.name, file]
        )
        assert contains_recursively(
            actual, {key: value for key, value in expected.items() if key != "format"}
        )


def test_model_answers_and_keeps_training_vocabulary(sample_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the sample refers to its encoders by relative paths
    (starter_path := tmp_path / "starter.csv").write_text(
        "subject,relation,object\ncow,eats,grass\n"
    )
    monkeypatch.setattr("vkmn.models.manifest.STARTER_FACTS", starter_path)
    if sample_directory.name == "open":
        model_fixtures.write_encoders(tmp_path)
    else:
        model_fixtures.write_resnet(tmp_path / "resnet")
    model = vkmn.load(sample_directory, precision="float32", device="cpu")
    if sample_directory.name == "paper":
        model.knowledge.add(*MUG_FACT)
    answer = model.ask(model_fixtures.create_image(0), "who is teh maker of the hosre mug?")
    assert answer.read_as == "who is the maker of the hosre mug?"
    assert "Amber Pottery" in [fact.object for fact in answer.considered]


@pytest.mark.parametrize("sample_directory", ["open"], indirect=True)
def test_model_answers_from_records_with_bundled_reader(
    sample_directory, tiny_reader, scripted_reader, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("vkmn.record_reader.reader.BUNDLED_DIRECTORY", tiny_reader.parent)
    model_fixtures.write_encoders(tmp_path)
    model = vkmn.load(sample_directory, bundled_facts=False, precision="float32", device="cpu")
    model.knowledge.add("vase", "maker", "Holt")
    answer = model.ask(None, "Who made the vase?")
    assert (answer.answer, answer.reason_code) == ("Holt", "cell_value")


def test_newer_format_error_names_both_versions(sample_directory):
    manifest = json.loads((sample_directory / "model.json").read_bytes())
    (sample_directory / "model.json").write_text(
        json.dumps(manifest | {"format": FORMAT_VERSION + 1, "new": True})
    )
    expected_message = (
        f"{sample_directory.name} has format {FORMAT_VERSION + 1}, "
        f"and this vkmn reads up to {FORMAT_VERSION}. Upgrade"
    )
    with pytest.raises(vkmn.VkmnError, match=expected_message):
        vkmn.load(sample_directory)


@pytest.mark.parametrize("sample_directory", ["open"], indirect=True)
def test_mismatched_feature_names_are_rejected(sample_directory, tmp_path):
    load_model(sample_directory).save(tmp_path / "saved")
    path = tmp_path / "saved" / "model.json"
    manifest = json.loads(path.read_bytes())
    manifest["features"]["fact"].reverse()
    path.write_text(json.dumps(manifest))
    with pytest.raises(vkmn.VkmnError, match="trained on other fact features"):
        load_model(path.parent)


@pytest.mark.parametrize("name", ["default", "fast"])
def test_bundled_manifests_store_every_setting_and_feature_name(name):
    manifest = load_manifest(name)
    expected = json.loads(serialize_manifest(manifest.settings, manifest.metadata, False))
    assert json.loads((manifest.directory / "model.json").read_bytes()) == expected
