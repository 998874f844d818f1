"""The stored keys of weights files, and the version of the graphs that are cached from them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from vkmn import VkmnError
from vkmn.models.compiled_model import GRAPH_VERSION, NETWORK_STAGE, PROPOSER_STAGE
from vkmn.models.torch_model import load_model
from vkmn.runtime.weight_keys import (
    ATTRIBUTE_PATHS,
    WeightsFile,
    convert_to_attribute_paths,
    convert_to_stored_keys,
)

SAMPLE_DIRECTORY = Path(__file__).parent / "samples" / "format-1-open"
# By GRAPH_VERSION. If the outputs change, increment the version and replace this row.
OUTPUT_CHECKSUMS = {
    1: [-58.031, -21.2086, -471.448, 50.9932, 0.595761, 118.015, -414.935, 47.0181, 0.569627]
}


@pytest.fixture
def model_directory(tmp_path):
    return shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "model")


def test_longest_matching_prefix_is_replaced(monkeypatch):
    prefixes = {"fit": "scorer", "fit.asks": "scorer.query", "a": "b", "b": "a"}
    monkeypatch.setitem(ATTRIBUTE_PATHS, WeightsFile.READER, prefixes)
    stored = {"fit.asks.bias": 0, "fit.asks:up": 1, "fit.asks2": 2, "fitted": 3, "a": 4, "b": 5}
    current = convert_to_attribute_paths(stored, WeightsFile.READER)
    expected = ["scorer.query.bias", "scorer.query:up", "scorer.asks2", "fitted", "b", "a"]
    assert list(current) == expected
    assert convert_to_stored_keys(current, WeightsFile.READER) == stored
    with pytest.raises(ValueError, match="distinct keys"):
        convert_to_attribute_paths({"fit": 0, "scorer": 1}, WeightsFile.READER)


@pytest.mark.parametrize(
    "file", [WeightsFile.NETWORK, WeightsFile.PROPOSER, WeightsFile.CALIBRATION]
)
def test_key_mapping_applies_on_load_and_is_reversed_on_save(
    model_directory, tmp_path, monkeypatch, file
):
    path = model_directory / f"{file.name.lower()}.safetensors"
    tensors = safetensors.numpy.load_file(path)
    key = max(tensors)
    (attribute_path,) = convert_to_attribute_paths({key: None}, file)
    tensors["old_name" if "/" not in key else key + "_old"] = tensors.pop(key)
    safetensors.numpy.save_file(tensors, path)
    prefixes = {old: new for old, new in ATTRIBUTE_PATHS[file].items() if old != key}
    monkeypatch.setitem(ATTRIBUTE_PATHS, file, prefixes | {list(tensors)[-1]: attribute_path})
    model = load_model(model_directory)
    assert key + "_old" not in model.proposer_or_vocabulary.statistics.layer_data
    model.save(tmp_path / "saved")
    assert safetensors.numpy.load_file(tmp_path / "saved" / path.name).keys() == tensors.keys()


@pytest.mark.parametrize("name", ["network", "proposer", "calibration"])
def test_unused_key_is_rejected(model_directory, name):
    path = model_directory / f"{name}.safetensors"
    tensors = safetensors.numpy.load_file(path) | {"renamed/layer": np.zeros(1, np.float16)}
    safetensors.numpy.save_file(tensors, path)
    with pytest.raises(VkmnError, match=r"is damaged.*renamed/layer"):
        load_model(model_directory)


def create_noise(shape):
    """Return noise seeded only by `shape`, so that attribute names and order do not affect it."""
    return torch.tensor(np.random.RandomState([0, *shape]).random_sample(tuple(shape))).float()


@torch.no_grad()
def compute_output_checksums():
    checksums = []
    for spec in (NETWORK_STAGE, PROPOSER_STAGE):
        stage = spec.build(SAMPLE_DIRECTORY).eval()
        for parameter in stage.parameters():  # a weight of 0 would hide a change
            parameter += create_noise(parameter.shape) - 0.5
        inputs = [
            tensor
            if tensor.dtype == torch.bool
            else (3 * create_noise(tensor.shape)).to(tensor.dtype)
            for tensor in stage.example_inputs
        ]
        outputs = (output.float().clamp(-50, 50) for output in stage(*inputs))
        checksums += [(output * create_noise(output.shape)).sum().item() for output in outputs]
    return checksums


def test_output_checksums_match_graph_version():
    assert compute_output_checksums() == pytest.approx(OUTPUT_CHECKSUMS[GRAPH_VERSION], rel=1e-3)
