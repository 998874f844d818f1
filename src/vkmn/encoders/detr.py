"""DETR object detection over COCO's 80 classes."""

import json
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file

from vkmn.encoders.pretrained_encoder import decode_and_hash_image
from vkmn.inputs.images import ImageInput
from vkmn.runtime.devices import select_device
from vkmn.runtime.hub import IMAGE_MODEL_FILES, ModelSource
from vkmn.utils.cache import DiskCache, compute_digest
from vkmn.utils.errors import VkmnError

DETR = ModelSource(
    name="facebook/detr-resnet-50", revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
)

# DETR was trained with a short side of 480 to 800 pixels. Run time is quadratic in it.
_SHORT_SIDE, _LONG_SIDE = 480, 800
_MIN_SCORE = 0.7

# The checkpoint's backbone keys follow timm. These patterns map them to transformers' ResNet keys.
_BACKBONE_PREFIX = "model.backbone.conv_encoder.model."
_BACKBONE_KEY_RENAMES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"^conv1": "embedder.embedder.convolution",
    r"^bn1": "embedder.embedder.normalization",
    r"^layer(\d)": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers",
    r"conv(\d)": lambda match: f"layer.{int(match[1]) - 1}.convolution",
    r"bn(\d)": lambda match: f"layer.{int(match[1]) - 1}.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
}


class Detection(NamedTuple):
    """A detected object. `box` is (left, top, right, bottom), in fractions of the image size."""

    name: str
    score: float
    box: tuple[float, float, float, float]

    @property
    def area(self) -> float:
        """The fraction of the image that `box` covers."""
        left, top, right, bottom = self.box
        return (right - left) * (bottom - top)


class ObjectDetector:
    """Image -> detections by descending score. The model loads on the first cache miss."""

    def __init__(self, device: str = "auto") -> None:
        self.device = select_device(device)
        fingerprint = compute_digest(DETR.cache_key, f"{_SHORT_SIDE} {_LONG_SIDE} {_MIN_SCORE}")
        self._cache = DiskCache(f"objects-{fingerprint.hex()}")

    def __call__(self, image_input: ImageInput) -> list[Detection]:
        key, image = decode_and_hash_image(image_input, _SHORT_SIDE)
        (serialized,) = self._cache.get_or_compute(
            [key], lambda _: [json.dumps(self._detect_objects(image)).encode()]
        )
        return [Detection(name, score, tuple(box)) for name, score, box in json.loads(serialized)]

    @torch.inference_mode()
    def _detect_objects(self, image: Image.Image) -> list[Detection]:
        normalize_pixels, model = self._components
        scale = min(_SHORT_SIDE / min(image.size), _LONG_SIDE / max(image.size))
        width, height = (max(1, round(side * scale)) for side in image.size)
        pixels = torch.tensor(np.array(image.resize((width, height), Image.Resampling.BILINEAR)))
        output = model(pixel_values=normalize_pixels(pixels[None]).to(self.device))
        scores, labels = output.logits[0].softmax(-1)[:, :-1].max(-1)  # last class: "no object"
        centers, sizes = output.pred_boxes[0].chunk(2, -1)
        boxes = torch.cat([centers - sizes / 2, centers + sizes / 2], -1).clamp(0, 1)
        detections = zip(scores.tolist(), labels.tolist(), boxes.tolist(), strict=True)
        return [
            Detection(model.config.id2label[label], score, tuple(box))
            for score, label, box in sorted(detections, reverse=True)
            if score >= _MIN_SCORE
        ]

    @cached_property
    def _components(self) -> tuple[Any, Any]:
        directory = DETR.resolve_directory(files=IMAGE_MODEL_FILES)
        # Imported lazily: it is slow to import, and a cache hit does not need it.
        from vkmn.runtime.stage import PixelNormalizer

        return PixelNormalizer(directory), _load_detr(directory).to(self.device)


def _load_detr(directory: Path) -> Any:
    """Load DETR with transformers' ResNet backbone, because the configured one requires timm."""
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig
    from transformers.utils import logging

    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        settings = json.loads((directory / "config.json").read_bytes())
        weights = load_file(directory / "model.safetensors")
    except (OSError, ValueError, SafetensorError) as error:
        raise VkmnError(
            f"The model in {directory} is damaged ({str(error).splitlines()[0]}). "
            "Delete that directory, and download it again."
        ) from error
    del settings["backbone"]
    backbone = ResNetConfig.from_dict({"out_features": ["stage4"]})
    loaded: Any = DetrForObjectDetection.from_pretrained(
        None,
        config=DetrConfig(**settings, backbone_config=backbone),
        state_dict={_convert_weight_key(name): value for name, value in weights.items()},
        output_loading_info=True,
    )
    model, loading_info = loaded
    # They would keep their random initialization, and silently produce wrong detections.
    if loading_info["missing_keys"]:
        raise VkmnError(
            f"This version of transformers finds no weight {min(loading_info['missing_keys'])} in "
            f"{DETR.name}. Install transformers 5.27."
        )
    return model


def _convert_weight_key(name: str) -> str:
    if not name.startswith(_BACKBONE_PREFIX):
        return name
    backbone_key = name.removeprefix(_BACKBONE_PREFIX)
    for pattern, replacement in _BACKBONE_KEY_RENAMES.items():
        backbone_key = re.sub(pattern, replacement, backbone_key)
    return _BACKBONE_PREFIX + backbone_key
