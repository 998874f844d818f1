"""The base class of the frozen encoders, and their image decoding and preprocessing."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from vkmn.inputs.images import ImageInput, ImageReadError, read_image
from vkmn.runtime.backend import Array, InferenceBackend, InferenceFunction, StageSpec
from vkmn.runtime.hub import (
    IMAGE_MODEL_FILES,
    TEXT_MODEL_FILES,
    ModelSource,
    translate_model_file_errors,
)
from vkmn.utils.cache import compute_digest

# A JPEG can be decoded at 1/2, 1/4 or 1/8 scale. That downscaling is coarser than the bicubic
# resize that follows, so the decoded size stays this factor above the encoder's input size.
_DECODING_MARGIN = 1.5
_MAX_CACHED_FILE_BYTES = 50_000_000


def decode_and_hash_image(image_input: ImageInput, image_size: int) -> tuple[bytes, Image.Image]:
    """Return a content hash and the image, decoded at a reduced size if `image_size` allows."""
    image = read_image(image_input, min_side=round(image_size * _DECODING_MARGIN))
    return compute_digest(str(image.size), image.tobytes()), image


class CachedImageDecoder:
    """Memoizes `decode_and_hash_image` for the last file. Comparing bytes beats decoding them."""

    def __init__(self, image_size: int) -> None:
        self._image_size = image_size
        self._last_decoded: tuple[bytes, tuple[bytes, Image.Image]] | None = None

    def decode_and_hash_image(self, image_input: ImageInput) -> tuple[bytes, Image.Image]:
        if (content := _read_image_bytes(image_input)) is None:
            return decode_and_hash_image(image_input, self._image_size)
        if self._last_decoded is None or self._last_decoded[0] != content:
            try:
                self._last_decoded = content, decode_and_hash_image(content, self._image_size)
            except ImageReadError:
                # Decode from the path, so that the error names the file.
                return decode_and_hash_image(image_input, self._image_size)
        return self._last_decoded[1]


def _read_image_bytes(image_input: ImageInput) -> bytes | None:
    if isinstance(image_input, str | os.PathLike):
        with suppress(OSError, ValueError):
            if (
                path := Path(image_input)
            ).is_file() and path.stat().st_size <= _MAX_CACHED_FILE_BYTES:
                return path.read_bytes()
    return image_input if isinstance(image_input, bytes) else None


def resize_to_square(image: Image.Image, side: int) -> Array:
    """Return pixels (1, side, side, 3): `image` resized without cropping, as in pretraining."""
    return np.array(image.resize((side, side), Image.Resampling.BICUBIC))[None]


class PretrainedEncoder:
    """A pretrained model, run as `stages` that load lazily."""

    stages: ClassVar[tuple[StageSpec, ...]]
    export_name: ClassVar[str]  # its directory in an export
    has_image_input: ClassVar[bool] = True
    has_text_input: ClassVar[bool] = True

    def __init__(self, pretrained: ModelSource, backend: InferenceBackend) -> None:
        self.backend = backend
        self.files = sorted(
            {*TEXT_MODEL_FILES * self.has_text_input, *IMAGE_MODEL_FILES * self.has_image_input}
        )
        self.directory = backend.resolve_model_directory(self.export_name, pretrained, self.files)
        with translate_model_file_errors(self.directory):
            if self.has_text_input:
                self.tokenizer = Tokenizer.from_file(str(self.directory / "tokenizer.json"))
            self.config = self._read_json("config.json")
            if self.has_image_input:
                config = self._read_json("preprocessor_config.json")
                self.image_size: int = (config.get("crop_size") or config["size"])["height"]
        keys = (backend.compute_cache_key(stage, self.directory) for stage in self.stages)
        self.fingerprint = compute_digest(*keys).hex()
        self.loaded_stages: dict[StageSpec, InferenceFunction] = {}
        self._pending_stages: dict[StageSpec, Future[InferenceFunction]] = {}

    def preload_stage(self, stage: StageSpec, executor: Executor) -> None:
        self._pending_stages[stage] = executor.submit(
            self.backend.load_stage, stage, self.directory
        )

    def get_stage(self, stage: StageSpec) -> InferenceFunction:
        if future := self._pending_stages.pop(stage, None):
            self.loaded_stages[stage] = future.result()
        elif stage not in self.loaded_stages:
            self.loaded_stages[stage] = self.backend.load_stage(stage, self.directory)
        return self.loaded_stages[stage]

    def close(self) -> None:
        """Release the loaded graphs. A later call loads them again."""
        self._pending_stages.clear()
        self.loaded_stages.clear()

    def tokenize(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """Return token ids (B, T) and their attention mask (B, T), which is 0 at padding."""
        encodings = self.tokenizer.encode_batch_fast(list(texts))
        tokens = np.array([encoding.ids for encoding in encodings], dtype=np.int64)
        return tokens, np.array(
            [encoding.attention_mask for encoding in encodings], dtype=np.float32
        )

    def preprocess_image(self, image: Image.Image) -> Array:
        return resize_to_square(image, self.image_size)

    def _read_json(self, name: str) -> Any:
        return json.loads((self.directory / name).read_bytes())
