"""Pins the names that existing models, exports and caches store. Never edit these literals."""

import pytest
import torch
from torch import nn

from vkmn import VkmnError
from vkmn.encoders.blip import Blip
from vkmn.encoders.dinov2 import Dinov2
from vkmn.encoders.sentence import RelationEncoder, SentenceEncoder
from vkmn.encoders.siglip import Siglip
from vkmn.record_reader.reader import RecordReader
from vkmn.runtime.hub import ModelSource
from vkmn.runtime.stage import Stage
from vkmn.runtime.torch_modules import build_stage


def test_stage_ids_and_export_names_are_stable():
    assert {
        stage.id: f"{encoder.export_name}/{stage.export_file} {' '.join(stage.input_names)}"
        for encoder in (Blip, Siglip, SentenceEncoder, RelationEncoder, Dinov2, RecordReader)
        for stage in encoder.stages
    } == {
        "blip_stages.PhotoStage": "blip/PhotoStage.onnx pixels",
        "blip_stages.QuestionStage": "blip/QuestionStage.onnx tokens positions questions image",
        "blip_stages.AnswerStage": "blip/AnswerStage.onnx tokens follow answer ends questions",
        "siglip_stages.SceneStage": "siglip/SceneStage.onnx pixels",
        "siglip_stages.NameStage": "siglip/NameStage.onnx tokens",
        "sentence_stages.SentenceStage": "sentences/SentenceStage.onnx tokens mask",
        "sentence_stages.ParaphraseStage": "paraphrases/ParaphraseStage.onnx tokens mask",
        "dinov2_stages.InstanceStage": "dinov2/InstanceStage.onnx pixels",
        ".models.reader_stage.ReaderStage": (
            "recordreader/ReaderStage.onnx tokens positions segments cell_starts"
        ),
    }


def test_model_source_cache_key_is_stable():
    assert ModelSource(name="a/b", revision="c").cache_key == "Pretrained(name='a/b', revision='c')"


def build_linear_stage(_):
    stage = Stage()
    stage.linear = nn.Linear(1, 1)
    return stage


def test_build_stage_consumes_ranges_lora_updates_and_values():
    keys = ["linear", "linear:up", "linear:down"]
    layer_data = dict.fromkeys(keys, torch.ones(1, 1).numpy()) | {"linear.bias:value": [7.0]}
    assert build_stage(build_linear_stage, None, layer_data).linear.bias.item() == 7


@pytest.mark.parametrize("key", ["renamed", "renamed.bias:value", "linear:down", "linear:other"])
def test_build_stage_rejects_unused_key(key):
    with pytest.raises(VkmnError, match=f"match no layer.*{key}"):
        build_stage(build_linear_stage, None, {key: [0.0]})


def test_build_stage_rejects_unknown_unquantized_prefix(monkeypatch):
    monkeypatch.setattr(Stage, "unquantized_prefixes", ("renamed.0.",))
    with pytest.raises(AttributeError, match="renamed"):
        build_stage(build_linear_stage, None, {})
