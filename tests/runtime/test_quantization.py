import pytest
import torch
from torch import nn

from vkmn.runtime.quantization import (
    Int8Linear,
    Int8WeightLinear,
    quantize_stage,
    record_activation_ranges,
)
from vkmn.runtime.stage import Stage


@pytest.fixture
def layer_and_inputs():
    torch.manual_seed(0)
    inputs = torch.randn(500, 32)
    inputs[:, 3] = 40 * inputs[:, 3] + 300  # an outlier channel, as in transformers
    return nn.Linear(32, 8).requires_grad_(False), inputs


@pytest.mark.parametrize(("has_vnni", "max_code"), [(True, 127), (False, 63)])
def test_int8_error_is_small_despite_outlier_channel(layer_and_inputs, has_vnni, max_code):
    layer, x = layer_and_inputs
    layer.weight[:, 3] /= 40
    ranges = torch.stack([x.amin(0), x.amax(0), x.mean(0)])
    quantized = Int8Linear(layer.weight, layer.bias, ranges, has_vnni)
    assert (quantized(x) - layer(x)).std() < 0.03 * layer(x).std(0).mean()
    assert quantized.linear.codes.abs().max() == max_code


def test_bias_correction_preserves_output_for_mean_input(layer_and_inputs):
    layer, x = layer_and_inputs
    quantized = Int8WeightLinear(layer.weight, layer.bias, x.mean(0))
    torch.testing.assert_close(quantized(x.mean(0)), layer(x.mean(0)))


def test_ranges_cover_all_calls_and_skip_unquantized_layers():
    stage = Stage()
    stage.first, stage.second = nn.Linear(1, 1), nn.Linear(1, 1)
    stage.unquantized_prefixes = ("first",)
    with record_activation_ranges(stage) as ranges:
        for values in ([[1.0], [3.0]], [[-2.0], [10.0]]):
            stage.first(torch.tensor(values))
            stage.second(torch.tensor(values))
    assert {name: r.flatten().tolist() for name, r in ranges.items()} == {"second": [-2, 10, 3]}
    quantize_stage(stage, ranges | {"first": ranges["second"]}, has_vnni=True)
    assert (type(stage.first), type(stage.second)) == (nn.Linear, Int8WeightLinear)
