"""The paper's image encoder: a frozen ResNet with a disk cache of its feature grids."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from vkmn.encoders.pretrained_encoder import (
    CachedImageDecoder,
    decode_and_hash_image,
    resize_to_square,
)
from vkmn.inputs.images import ImageInput
from vkmn.runtime.backend import Array, InferenceBackend, InferenceFunction, StageSpec
from vkmn.runtime.hub import IMAGE_MODEL_FILES, ModelSource, translate_model_file_errors
from vkmn.utils.cache import DiskCache
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage


def _build_image_stage(directory: Path) -> Stage:
    from vkmn.encoders.stages.resnet import ResnetStage

    return ResnetStage(directory)


_STAGE = StageSpec("resnet_stages.GridStage", "GridStage.onnx", ("pixels",), _build_image_stage)


class Resnet:
    """Grids (H, W, C) are always float16, so that cached and freshly computed ones are equal."""

    def __init__(self, pretrained: ModelSource, image_size: int, backend: InferenceBackend) -> None:
        self.directory = pretrained.resolve_directory(IMAGE_MODEL_FILES)
        self.image_size, self.backend = image_size, backend
        with translate_model_file_errors(self.directory):
            config = json.loads((self.directory / "config.json").read_bytes())
        if config.get("model_type") != "resnet":
            raise VkmnError(
                f"{pretrained.name} is not a ResNet. Use one such as microsoft/resnet-50."
            )
        self.channel_count: int = config["hidden_sizes"][-1]
        cache_key = backend.compute_cache_key(_STAGE, self.directory)
        self._cache = DiskCache(f"grids-{cache_key}-{image_size}", is_required=True)
        self._stage_function: InferenceFunction | None = None
        self._decoder = CachedImageDecoder(image_size)
        self._keys_by_path: dict[Path, bytes] = {}
        self._last_grid: tuple[bytes, Array] | None = None

    def encode_image(self, image_input: ImageInput) -> Array:
        key, image = self._decoder.decode_and_hash_image(image_input)
        if self._last_grid is None or self._last_grid[0] != key:
            self._last_grid = key, self._compute_grid(image)
        return self._last_grid[1]

    def get_cached_grids(self, paths: Sequence[Path]) -> list[Array]:
        """Return the grids of `paths` from the disk cache, computing and storing missing ones."""
        for path in paths:
            if path not in self._keys_by_path:
                self._keys_by_path[path] = decode_and_hash_image(path, self.image_size)[0]
        serialized = self._cache.get_or_compute(
            [self._keys_by_path[path] for path in paths],
            lambda indices: [self.encode_image(paths[index]).tobytes() for index in indices],
        )
        flat_grids = [
            np.frombuffer(grid, np.float16).reshape(-1, self.channel_count) for grid in serialized
        ]
        return [
            grid.reshape(round(len(grid) ** 0.5), -1, self.channel_count) for grid in flat_grids
        ]

    def close(self) -> None:
        """Release the loaded graph. A later call loads it again."""
        self._stage_function = None

    def _compute_grid(self, image: Image.Image) -> Array:
        self._stage_function = self._stage_function or self.backend.load_stage(
            _STAGE, self.directory
        )
        return self._stage_function(resize_to_square(image, self.image_size))[0].astype(np.float16)
