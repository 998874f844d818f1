"""Encoder statistics that are saved with a model, because users have no data to compute them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from vkmn.runtime.backend import Array

# Stored keys, in the order of the fields of `EncoderStatistics`.
_ARRAY_KEYS = ("average_scene", "everyday_looks", "meaning_to_look")
_CLASS_NAMES_KEY, _RECOGNIZER_KEY_PREFIX = "everyday_nouns", "recogniser/"


@dataclass(frozen=True)
class EncoderStatistics:
    """D is SigLIP's embedding dimension, M the sentence encoder's, and L the class count."""

    # `<stage id>/<layer>` -> the layer's activation ranges, for int8. A fine-tuned layer also has
    # its LoRA factors, under that key plus `LORA_UP_SUFFIX` and `LORA_DOWN_SUFFIX`.
    layer_data: dict[str, Array]
    mean_image_embedding: Array  # (D,) mean image embedding: some names score high on any image
    # (L, D) of common classes, which a name must outscore to count as present
    background_class_embeddings: Array
    text_to_siglip_projection: Array  # (M + 1, D) affine map that approximates SigLIP's text tower
    background_class_names: list[str]  # (L,) names of the common classes
    recognizer_weights: dict[str, Array] = field(default_factory=dict)  # see `retrieval.gallery`

    def to_bytes(self) -> bytes:
        statistics = (
            self.mean_image_embedding,
            self.background_class_embeddings,
            self.text_to_siglip_projection,
        )
        arrays = self.layer_data | dict(zip(_ARRAY_KEYS, statistics, strict=True))
        arrays |= {
            _RECOGNIZER_KEY_PREFIX + name: array for name, array in self.recognizer_weights.items()
        }
        class_names = np.frombuffer(
            json.dumps(self.background_class_names).encode(), dtype=np.uint8
        )
        float16_arrays = {
            name: np.ascontiguousarray(a, dtype=np.float16) for name, a in arrays.items()
        }
        return safetensors.numpy.save(float16_arrays | {_CLASS_NAMES_KEY: class_names})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = safetensors.numpy.load_file(path)
        mean, class_embeddings, projection = (
            arrays.pop(name).astype(np.float32) for name in _ARRAY_KEYS
        )
        class_names = json.loads(arrays.pop(_CLASS_NAMES_KEY).tobytes())
        recognizer_weights = {
            name.removeprefix(_RECOGNIZER_KEY_PREFIX): arrays.pop(name).astype(np.float32)
            for name in list(arrays)
            if name.startswith(_RECOGNIZER_KEY_PREFIX)
        }
        return cls(arrays, mean, class_embeddings, projection, class_names, recognizer_weights)
