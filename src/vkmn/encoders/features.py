"""The frozen encoders' features for one question about one image. They depend on no fact."""

import json
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import safetensors.numpy

from vkmn.encoders.blip import BlipOutput
from vkmn.inputs.questions import Question
from vkmn.inputs.text import tokenize_content_words
from vkmn.runtime.backend import Array


@dataclass(frozen=True)
class EncoderFeatures:
    question: Question
    region_embeddings: Array  # (R, D) from SigLIP: the whole image, then its regions
    patch_features: Array  # (GRID_SIZE², D) SigLIP's hidden states, pooled to a grid
    blip_output: BlipOutput | None  # None if the model has no BLIP
    text_embeddings: Array  # (1 + phrase_count, D): the question, then `extract_phrases` of it
    relation_query_embedding: Array  # the question's embedding from `RelationEncoder`


def serialize_question_features(blip_output: BlipOutput | None, text_embeddings: Array) -> bytes:
    """Serialize the per-question features. The image features are cached separately."""
    arrays = {"meanings": text_embeddings}
    if blip_output:
        metadata = json.dumps(
            [blip_output.proposals, list(blip_output.first_token_log_probs.items())]
        )
        arrays |= {"state": blip_output.state, "attention": blip_output.attention}
        arrays["notes"] = np.frombuffer(metadata.encode(), dtype=np.uint8)
    return safetensors.numpy.save(arrays)


def deserialize_question_features(serialized: bytes) -> tuple[BlipOutput | None, Array]:
    arrays = safetensors.numpy.load(serialized)
    if "notes" not in arrays:
        return None, arrays["meanings"]
    proposals, log_probs = json.loads(arrays["notes"].tobytes())
    blip_output = BlipOutput(arrays["state"], arrays["attention"], proposals, dict(log_probs))
    return blip_output, arrays["meanings"]


def extract_phrases(question: str) -> list[str]:
    """Return the content words of `question`, followed by their bigrams."""
    words = tokenize_content_words(question) or [question]
    return words + [" ".join(pair) for pair in pairwise(words)]
