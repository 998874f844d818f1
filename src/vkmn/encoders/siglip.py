"""SigLIP's image and text embeddings, whose similarity scores a name against an image."""

import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from vkmn.encoders.pretrained_encoder import PretrainedEncoder
from vkmn.runtime.backend import Array, InferenceBackend, StageSpec
from vkmn.runtime.hub import ModelSource

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage

# Approximately SigLIP's learned logit scale: it converts cosine similarity to log odds.
LOGIT_SCALE = 100
GRID_SIZE = 7  # cells per side of the patch grid that attention reads
_SEQUENCE_LENGTH = 64
_NAMES_PER_BATCH = 16


def _build_image_stage(directory: Path) -> Stage:
    from vkmn.encoders.stages.siglip import SiglipImageStage

    return SiglipImageStage(directory, GRID_SIZE)


def _build_text_stage(directory: Path) -> Stage:
    from vkmn.encoders.stages.siglip import SiglipTextStage

    return SiglipTextStage(directory)


_IMAGE_STAGE = StageSpec(
    "siglip_stages.SceneStage", "SceneStage.onnx", ("pixels",), _build_image_stage
)
_TEXT_STAGE = StageSpec("siglip_stages.NameStage", "NameStage.onnx", ("tokens",), _build_text_stage)


class Siglip(PretrainedEncoder):
    stages = (_IMAGE_STAGE, _TEXT_STAGE)
    export_name = "siglip"

    def __init__(self, pretrained: ModelSource, backend: InferenceBackend) -> None:
        super().__init__(pretrained, backend)
        # SigLIP pads with its end-of-text token, and pools the hidden state of the last position.
        end_token_id = self.tokenizer.token_to_id("</s>")
        self.tokenizer.enable_padding(
            length=_SEQUENCE_LENGTH, pad_id=end_token_id, pad_token="</s>"
        )
        self.tokenizer.enable_truncation(_SEQUENCE_LENGTH)
        self._lock = threading.Lock()  # a graph runs one image at a time

    def encode_image(self, image: Image.Image) -> Array:
        """Return unit vectors (R, D): the whole image, then its regions."""
        return self.encode_image_with_patches(image)[0]

    def encode_image_with_patches(self, image: Image.Image) -> tuple[Array, Array]:
        """Return the regions (R, D), and patch features (GRID_SIZE², D) in float16, as cached."""
        with self._lock:
            regions, patches = self.get_stage(_IMAGE_STAGE)(self.preprocess_image(image))
        return regions, patches.astype(np.float16)

    def encode_texts(self, names: Sequence[str]) -> Array:
        """Return unit vectors (N, D) for the prompt `a photo of a <name>` of each of `names`."""
        tokens, _ = self.tokenize([f"a photo of a {name}" for name in names])
        starts = range(0, len(tokens), _NAMES_PER_BATCH)
        return np.concatenate(
            [
                self.get_stage(_TEXT_STAGE)(tokens[start : start + _NAMES_PER_BATCH])[0]
                for start in starts
            ]
        )
