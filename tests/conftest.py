import json
import os
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import model_fixtures
import pytest
import torch
from model_stubs import override_config
from scripted_reader import ScriptedReader

import vkmn
from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.questions import Question
from vkmn.models.memory.vkmn import VKMN
from vkmn.models.proposer import Proposer
from vkmn.models.settings import load_preset
from vkmn.models.torch_model import TorchModel, load_model
from vkmn.record_reader.reader import RecordReader
from vkmn.retrieval.config import RetrievalConfig
from vkmn.retrieval.gallery import Gallery
from vkmn.runtime.openvino_conversion import convert_stage


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real datasets: ../shared/data, relative to the repository root."""
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip(f"the real data sets are not in {directory}")
    return directory


@pytest.fixture(autouse=True)
def _isolate_cache(request, monkeypatch, cache_directory):
    """Use a temporary cache. The `real` tests use the user's, to avoid converting the models."""
    if not request.node.get_closest_marker("real"):
        monkeypatch.setenv("VKMN_CACHE", str(cache_directory))


@pytest.fixture(autouse=True)
def _disable_bundled_reader(request, monkeypatch, cache_directory):
    """Make the bundled reader, which downloads its encoder, fail to load outside `real` tests."""
    if not request.node.get_closest_marker("real"):
        monkeypatch.setattr(
            "vkmn.record_reader.reader.BUNDLED_DIRECTORY",
            cache_directory / "bundled-reader-is-disabled",
        )


@pytest.fixture(autouse=True)
def _convert_in_process(request, monkeypatch):
    """A subprocess spends 10 s on imports for each tiny stage, so only `real` tests start one."""
    if not request.node.get_closest_marker("real"):
        monkeypatch.setattr(
            "vkmn.runtime.openvino_backend.convert_in_subprocess",
            lambda spec, output_path: convert_stage(
                spec.stage.build, spec.model_directory, spec.layer_data, output_path
            ),
        )


@pytest.fixture(autouse=True)
def _stub_ocr(request, monkeypatch):
    """OCR costs 0.4 s per image, and SmolVLM seconds, so neither runs outside the `real` tests."""
    if not request.node.get_closest_marker("real"):
        monkeypatch.setattr("vkmn.encoders.ocr.read_text_lines", lambda *_: [])
        monkeypatch.setattr(
            "vkmn.pipeline.text_generator.TextGenerator.generate_reply", lambda *_: ""
        )
        monkeypatch.setattr("vkmn.pipeline.text_generator.TextGenerator._captioner", Mock())


@pytest.fixture(scope="session")
def tiny_reader(tmp_path_factory):
    """The directory of a record reader on a tiny random cross-encoder."""
    return model_fixtures.write_reader(tmp_path_factory.mktemp("tiny_reader"))


@pytest.fixture(scope="session")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, cache_directory, tiny_reader):
    """The directory of an untrained model on tiny random encoders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1] / "scripts")
        from pretraining import recognizer
        from pretraining.encoder_statistics import compute_encoder_statistics

    directory = tmp_path_factory.mktemp("tiny")
    overrides = [
        f"input.encoders={json.dumps(model_fixtures.write_encoders(directory))}",
        "network.width=8",
    ]
    overrides += [
        f"{name}={model_fixtures.HIDDEN_SIZE}"
        for name in ("input.state_width", "network.entry_width")
    ]
    overrides += [f"input.proposer.{name}=16" for name in ("hidden", "width", "attention_width")]
    overrides += [f"input.reader={json.dumps(str(tiny_reader))}"]
    settings = load_preset("default").apply_overrides(overrides)
    image_paths = [directory / f"{seed}.png" for seed in range(32)]
    for seed, path in enumerate(image_paths):
        model_fixtures.create_image(seed).save(path)
    questions = [Question("what is this?"), Question("who made this red mug?")] * 16
    names = ["mug", "vase", "cat", "blue bowl", "dog", "a1", "kettle", "spoon"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VKMN_CACHE", str(cache_directory))
        statistics = compute_encoder_statistics(
            settings.input.encoders, image_paths, questions, names, names
        )
        encoders = FeatureExtractor(settings.input.encoders, statistics, "cpu", "float32")
        patch.setattr(recognizer, "_STEP_COUNT", 300)
        weights = recognizer.fit_recognizer(
            encoders, {}, dict.fromkeys(image_paths, frozenset()), 60
        )
    statistics = replace(statistics, recognizer_weights=weights)
    torch.manual_seed(0)
    proposer = Proposer(settings.input.proposer, ["yes", "no", "red", "blue", "mug"], statistics)
    TorchModel(settings, VKMN(settings), proposer, {}).save(directory / "model")
    return directory / "model"


@pytest.fixture(scope="session")
def tiny_fast_model(tiny_model):
    """The directory of `tiny_model` without BLIP."""
    model = load_model(tiny_model)
    directory = tiny_model.with_name("fast")
    settings = model.settings.apply_overrides(["input.encoders.blip=null"])
    replace(model, settings=settings).save(directory)
    return directory


@pytest.fixture
def load_tiny_model(tiny_model):
    def load_answerer(facts=None, **options):
        defaults = {"bundled_facts": False, "precision": "float32", "device": "cpu"}
        return vkmn.load(tiny_model, facts, **defaults | options)

    return load_answerer


@pytest.fixture
def scripted_reader(monkeypatch):
    """Stub the inference methods of every `RecordReader` in this process."""
    reader = ScriptedReader()
    for name in ("analyze_question", "score_cells"):
        monkeypatch.setattr(RecordReader, name, staticmethod(getattr(reader, name)))
    return reader


@pytest.fixture
def exact_recognition(monkeypatch):
    """Recognize only an identical image, since random encoders cannot match another view."""
    monkeypatch.setattr(
        Gallery,
        "compute_log_odds",
        lambda self, view, *_: 12 * (self.compute_features(view)[:, 0] > 0.97) - 6.0,
    )
    override_config(monkeypatch, RetrievalConfig, seen_name_bonus=0)


@pytest.fixture
def load_records(load_tiny_model, scripted_reader, exact_recognition, tmp_path):
    """A function that loads CSV texts, as facts.csv, facts2.csv and so on, with the stub reader."""

    def load_tables(*tables, bases=(), **options):
        names = ["facts.csv", *(f"facts{number}.csv" for number in range(2, len(tables) + 1))]
        for name, table in zip(names, tables, strict=True):
            (tmp_path / name).write_text(table, encoding="utf-8")
        return load_tiny_model([*(tmp_path / name for name in names), *bases], **options)

    return load_tables


@pytest.fixture
def ask_scripted(scripted_reader):
    """A function that asks `model` one question. `script` has the fields of `Script`."""

    def ask_question(model, question, photo=None, choices=(), thing=None, **script):
        scripted_reader.set_script(**script)
        return model.ask(photo, question, choices, thing=thing)

    return ask_question


@pytest.fixture
def encoders(load_tiny_model) -> FeatureExtractor:
    return load_tiny_model().preprocessor.encoders


@pytest.fixture(scope="session")
def real_models():
    """The real `FeatureExtractor`. A failed download fails in CI, and skips the test elsewhere."""
    try:
        return vkmn.load().preprocessor.encoders
    except vkmn.VkmnError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def spacy_parser():
    """spaCy's English parser. Its absence fails in CI, and skips the test elsewhere."""
    from vkmn.knowledge.mining.parser import load_parser

    try:
        return load_parser()
    except vkmn.VkmnError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
