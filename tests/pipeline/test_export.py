import os
import shutil
import subprocess
import sys
from pathlib import Path

import model_fixtures
import numpy as np
import onnx
import pytest
import torch

import vkmn
from vkmn.knowledge.facts import Fact
from vkmn.models.torch_model import load_model
from vkmn.pipeline.export import export_model

EXAMPLE_SCRIPT = Path(__file__).parents[2] / "examples" / "without_torch.py"
REFERENCE_OPTIONS = {"bundled_facts": False, "device": "cpu", "precision": "float32"}


@pytest.fixture(scope="module")
def model_directories(tiny_fast_model, tmp_path_factory, cache_directory):
    """Return the directories of a model and its export. It has one fact, and no zero weight."""
    directory, model = tmp_path_factory.mktemp("export"), load_model(tiny_fast_model)
    torch.manual_seed(0)
    for module in (model.network, model.proposer_or_vocabulary):
        for weights in [*module.parameters(), *model.network.confidence.buffers()]:
            weights.data += 0.05 * torch.randn_like(weights)
    model.save(directory / "model", [Fact("vase", "maker", "Holt", "added")])
    with (directory / "output.txt").open("w") as output:
        subprocess.run(
            [sys.executable, "-m", "vkmn", "export", "model", "--out", "onnx"],
            cwd=directory,
            env=os.environ | {"VKMN_CACHE": str(cache_directory)},
            stdout=output,
            stderr=output,
            check=True,
        )
    return directory / "model", directory / "onnx"


@pytest.fixture
def shop_csv(tmp_path):
    (tmp_path / "shop.csv").write_text("subject,relation,object\nmug,maker,Amber\n")
    return tmp_path / "shop.csv"


@pytest.mark.parametrize("has_bundled_facts", [True, False])
@pytest.mark.parametrize("has_user_facts", [True, False])
def test_export_matches_source_model_answers(
    model_directories, shop_csv, has_bundled_facts, has_user_facts
):
    options = {"bundled_facts": has_bundled_facts, "device": "cpu", "precision": "float32"}
    questions = ["Who made this mug?", "Who is the maker of the vase?", "What is this?"]
    choices = [(), (), ("red", "a kettle", "no")]
    expected_answers, actual_answers = (
        vkmn.load(model, [shop_csv] * has_user_facts, **options).ask_many(
            model_fixtures.create_image(1), questions, choices
        )
        for model in model_directories
    )
    for expected, actual in zip(expected_answers, actual_answers, strict=True):
        assert (expected.answer, expected.basis) == (actual.answer, actual.basis)
        assert [fact.object for fact in expected.considered] == [
            fact.object for fact in actual.considered
        ]
        assert actual.scores == pytest.approx(expected.scores, abs=1e-3)
        np.testing.assert_allclose(expected.attention, actual.attention, atol=1e-4)


def test_file_names_and_graph_inputs_are_stable(model_directories):
    """Existing exports have these names, and their inputs are fed by position."""
    paths = {
        path.relative_to(model_directories[1]).as_posix(): path
        for path in model_directories[1].rglob("*.*")
    }
    assert {
        name: " ".join(graph_input.name for graph_input in onnx.load(path).graph.input)
        for name, path in paths.items()
        if path.suffix == ".onnx"
    } == {
        "NetworkStage.onnx": (
            "meaning state attention question_evidence proposal_evidence fact_evidence "
            "phi triples values candidates proposed has_own_facts"
        ),
        "ProposerStage.onnx": "meaning scene cells",
        "siglip/SceneStage.onnx": "pixels",
        "siglip/NameStage.onnx": "tokens",
        "sentences/SentenceStage.onnx": "tokens mask",
        "paraphrases/ParaphraseStage.onnx": "tokens mask",
        "reader/recordreader/ReaderStage.onnx": "tokens positions segments cell_starts",
        "reader/dinov2/InstanceStage.onnx": "pixels",
    }
    assert paths.keys() >= {
        *("model.json", "vocabulary.json", "facts.kb"),
        *("network.safetensors", "calibration.safetensors", "looks.safetensors"),
        *("reader/reader.json", "reader/recognizer.json"),
        *("reader/lexical.safetensors", "reader/matcher.safetensors"),
    }


def test_example_runs_without_torch_or_telemetry(model_directories, shop_csv, tmp_path):
    moved_export = shutil.copytree(model_directories[1], tmp_path / "moved")
    home = tmp_path / "home"
    home.mkdir()
    model_fixtures.create_image(1).save(image_path := tmp_path / "photo.png")
    # ONNX Runtime disables telemetry if it detects CI, and otherwise queues it under HOME.
    environment = {
        name: os.environ[name] for name in {"PYTHONPATH", "VKMN_CACHE"} & set(os.environ)
    }
    process = subprocess.run(
        [sys.executable, EXAMPLE_SCRIPT, moved_export, image_path, "Who made this mug?", shop_csv],
        env=environment | {"HOME": str(home)},
        capture_output=True,
        text=True,
    )
    expected = vkmn.load(model_directories[0], shop_csv, precision="float32").ask(
        image_path, "Who made this mug?"
    )
    assert process.stdout.startswith(f"{expected.answer} ("), process.stderr
    assert list(home.iterdir()) == []


def test_export_command_prints_nothing_after_summary(model_directories):
    output = model_directories[1].with_name("output.txt").read_text()
    assert output.endswith("without PyTorch.\n"), output[-500:]


def test_existing_output_directory_is_not_overwritten(model_directories):
    with pytest.raises(vkmn.VkmnError, match="already exists"):
        export_model(model_directories[0], model_directories[0])
    assert load_model(model_directories[0]).fact_paths


def test_failed_export_leaves_no_files(model_directories, tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left")

    monkeypatch.setattr("vkmn.pipeline.export._write_graph", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        export_model(model_directories[0], tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_load_model_rejects_export(model_directories):
    with pytest.raises(vkmn.VkmnError, match="is exported"):
        load_model(model_directories[1])


@pytest.mark.parametrize(
    "name", ["NetworkStage.onnx", "siglip/SceneStage.onnx", "looks.safetensors"]
)
def test_corrupt_file_is_reported(model_directories, tmp_path, name):
    copied_export = shutil.copytree(model_directories[1], tmp_path / "copy")
    (copied_export / name).write_bytes((copied_export / name).read_bytes()[:100])
    with pytest.raises(vkmn.VkmnError, match="is damaged"):
        vkmn.load(copied_export, bundled_facts=False).ask(
            model_fixtures.create_image(1), "What is this?"
        )


def test_exported_reader_matches_pytorch(model_directories):
    question = "Is the blue mug made of clay?"
    cells = ["maker: Holt", "notes: " + "red clay " * 20, *(f"size {n}: {n}" for n in range(25))]
    reference, exported = (
        vkmn.load(path, **REFERENCE_OPTIONS).reader for path in model_directories
    )
    assert exported.settings == reference.settings
    expected, actual = (reader.analyze_question(question) for reader in (reference, exported))
    assert actual.intent | actual.scope == pytest.approx(expected.intent | expected.scope, abs=1e-5)
    np.testing.assert_allclose(actual.tag_probabilities, expected.tag_probabilities, atol=1e-5)
    all_scores = (reader.score_cells(question, cells) for reader in (reference, exported))
    for expected, actual in zip(*all_scores, strict=True):
        assert actual.relevance == pytest.approx(expected.relevance, abs=1e-3)
        assert actual.operators == pytest.approx(expected.operators, abs=1e-5)
        assert actual.verdicts == pytest.approx(expected.verdicts, abs=1e-5)


@pytest.mark.usefixtures("exact_recognition")
@pytest.mark.parametrize("is_format_1", [False, True])
def test_export_recognizes_thing_from_reference_image(
    model_directories, shop_csv, tiny_reader, tmp_path, monkeypatch, is_format_1
):
    directory = model_directories[1]
    if is_format_1:
        monkeypatch.setattr("vkmn.record_reader.reader.BUNDLED_DIRECTORY", tiny_reader.parent)
        directory = model_fixtures.copy_as_format_1(directory, tmp_path / "old")
    reference, exported = (
        vkmn.load(path, shop_csv, **REFERENCE_OPTIONS) for path in (model_directories[0], directory)
    )
    exported.knowledge.teach("mug", model_fixtures.create_image(1))
    assert [match.recognised for match in exported.identify(model_fixtures.create_image(1))] == [
        True
    ]
    assert [match.recognised for match in exported.identify(model_fixtures.create_image(2))] == [
        False
    ]
    assert exported.recognizer.config == reference.recognizer.config
    expected, actual = (
        model.recognizer.instance_encoder.encode_image(model_fixtures.create_image(1))
        for model in (reference, exported)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_format_1_export_keeps_image_only_answers(
    model_directories, shop_csv, tmp_path, monkeypatch
):
    monkeypatch.setattr("vkmn.pipeline.records.find_spec", lambda _: None)  # as without PyTorch
    old_export = model_fixtures.copy_as_format_1(model_directories[1], tmp_path / "old")
    actual, expected = (
        vkmn.load(path, **REFERENCE_OPTIONS).ask(model_fixtures.create_image(1), "What is this?")
        for path in (old_export, model_directories[1])
    )
    assert (actual, actual.basis) == (expected, "photo")
    with pytest.raises(vkmn.VkmnError, match="has no record reader"):
        vkmn.load(old_export, shop_csv, **REFERENCE_OPTIONS).ask(None, "Who made it?", thing="mug")


def test_format_1_export_uses_bundled_reader(
    model_directories, shop_csv, tiny_reader, tmp_path, monkeypatch
):
    monkeypatch.setattr("vkmn.record_reader.reader.BUNDLED_DIRECTORY", tiny_reader.parent)
    old_export = model_fixtures.copy_as_format_1(model_directories[1], tmp_path / "old")
    actual, expected = (
        vkmn.load(path, shop_csv, **REFERENCE_OPTIONS).ask(None, "Who made it?", thing="mug")
        for path in (old_export, model_directories[0])
    )
    assert (actual, actual.basis) == (expected, "facts")
