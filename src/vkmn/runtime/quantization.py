"""Int8 linear layers, configured from recorded activation ranges instead of calibration images."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from vkmn.runtime.stage import Stage

# Migration strength from activations to weights (Xiao et al. 2023, SmoothQuant).
_SMOOTHQUANT_ALPHA = 0.8
QUANTIZATION_LEVELS = 256


class Int8WeightLinear(nn.Module):
    """Weight-only int8 linear layer with one scale per row, for short, memory-bound inputs."""

    def __init__(self, weight: Tensor, bias: Tensor, mean: Tensor, max_code: int = 127) -> None:
        super().__init__()
        self.scale = nn.Buffer(weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / max_code)
        self.codes = nn.Buffer((weight / self.scale).round().to(torch.int8))
        # Bias correction: the output for the `mean` input is unchanged by quantization.
        self.bias = nn.Buffer(bias + (weight - self.codes * self.scale) @ mean)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.codes.float() * self.scale, self.bias)


class Int8Convolution(Int8WeightLinear):
    """`Int8WeightLinear` as a 1x1 convolution on (1, channels, 1, tokens), for x86 without VNNI.

    On such CPUs OpenVINO's int8 matmul is no faster than float32, but its convolution is twice as
    fast. It accumulates pairs of products in 16 bits, which 7-bit weights cannot overflow.
    """

    def __init__(self, weight: Tensor, bias: Tensor, mean: Tensor) -> None:
        super().__init__(weight, bias, mean, 63)
        for buffer in (self.codes, self.scale):
            buffer.unsqueeze_(-1).unsqueeze_(-1)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.conv2d(x, self.codes.float() * self.scale, self.bias)


# PyTorch's built-in fake quantization cannot be traced with dynamic shapes.
@torch.library.custom_op("vkmn::rounded", mutates_args=())
def _fake_quantize(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Round `x` to the nearest of `QUANTIZATION_LEVELS` uniform levels from `low` to `high`."""
    step = (high - low) / (QUANTIZATION_LEVELS - 1)
    return ((x.clamp(low, high) - low) / step).round() * step + low


_fake_quantize.register_fake(lambda x, low, high: torch.empty_like(x))


class Int8Linear(nn.Module):
    """A linear layer with int8 weights and activations, which OpenVINO runs as integer matmul.

    Transformers have a few outlier input channels, which would leave the others only a few
    quantization levels. Each channel is therefore centered and scaled first, and the inverse is
    folded into the weights and bias.
    """

    def __init__(self, weight: Tensor, bias: Tensor, ranges: Tensor, has_vnni: bool) -> None:
        super().__init__()
        low, high, mean = ranges
        center, half_range = (high + low) / 2, ((high - low) / 2).clamp(min=1e-3)
        smoothing = half_range**_SMOOTHQUANT_ALPHA / weight.abs().amax(0).clamp(min=1e-5) ** (
            1 - _SMOOTHQUANT_ALPHA
        )
        self.high = nn.Buffer((half_range / smoothing).max())
        self.low = nn.Buffer(-self.high * 128 / 127)
        self.gain, self.shift = nn.Buffer(1 / smoothing), nn.Buffer(-center / smoothing)
        self.linear = (Int8WeightLinear if has_vnni else Int8Convolution)(
            weight * smoothing, bias + weight @ center, (mean - center) / smoothing
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x * self.gain + self.shift
        if not isinstance(self.linear, Int8Convolution):
            return self.linear.forward(_fake_quantize(x, self.low, self.high))
        conv_input = _fake_quantize(
            x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2), self.low, self.high
        )
        return self.linear.forward(conv_input).permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


@torch.no_grad()
def quantize_stage(stage: Stage, ranges: Mapping[str, Tensor], has_vnni: bool) -> None:
    """Replace the layers named in `ranges` with int8 ones, except `stage.unquantized_prefixes`."""
    for name, layer_ranges in ranges.items():
        if name.startswith(stage.unquantized_prefixes):
            continue
        layer, layer_ranges = stage.get_submodule(name), layer_ranges.float()
        assert isinstance(layer, nn.Linear)
        stage.set_submodule(
            name,
            Int8Linear(layer.weight, layer.bias, layer_ranges, has_vnni)
            if stage.quantize_activations
            else Int8WeightLinear(layer.weight, layer.bias, layer_ranges[2]),
        )


@contextmanager
def record_activation_ranges(stage: Stage) -> Iterator[dict[str, Tensor]]:
    """Record each linear layer's input minimum, maximum and mean (3, channels) while active."""
    ranges: dict[str, Tensor] = {}
    call_counts: Counter[str] = Counter()

    def update_ranges(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        x = inputs[0].flatten(0, -2).cpu()
        low, high, mean = ranges.get(name, x[:1].expand(3, -1))
        call_counts[name] += 1
        mean = mean + (x.mean(0) - mean) / call_counts[name]
        ranges[name] = torch.stack([low.minimum(x.amin(0)), high.maximum(x.amax(0)), mean])

    with ExitStack() as hooks:
        for name, layer in stage.named_modules():
            if type(layer) is nn.Linear and not name.startswith(stage.unquantized_prefixes):
                hooks.enter_context(layer.register_forward_pre_hook(partial(update_ranges, name)))
        yield ranges
