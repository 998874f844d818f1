"""The mapping between the keys of weight files and the attribute paths of `nn.Module`s."""

import re
from collections.abc import Mapping
from enum import Enum, auto


class WeightsFile(Enum):
    NETWORK = auto()  # network.safetensors, of an open or a paper model
    PROPOSER = auto()  # proposer.safetensors
    CALIBRATION = auto()  # the `<stage id>/<attribute path>` keys of calibration.safetensors
    READER = auto()  # reader.safetensors


# Stored key prefix -> current attribute path. Add a row for each renamed `nn.Module` attribute.
# A prefix is a whole path from the root, and the longest match wins. Saving applies the rows in
# reverse, so a rename changes no file. Calibration rows have the stage id on both sides.
ATTRIBUTE_PATHS: dict[WeightsFile, dict[str, str]] = {
    WeightsFile.NETWORK: {
        "answers": "answer_head",
        "answers.scores": "answer_head.classifier",
        "entries": "entry_embeddings",
        "fit": "slot_scorer",
        "fit.alone": "slot_scorer.fact_mlp",
        "fit.asks": "slot_scorer.question_projection",
        "fit.fact": "slot_scorer.fact_encoder",
        "fit.no_fact": "slot_scorer.no_fact_head",
        "fit.offers": "slot_scorer.entry_projection",
        "fit.question": "slot_scorer.question_encoder",
        "fit.slots": "slot_scorer.slot_head",
        "fit.summary": "slot_scorer.summary_mlp",
        "input": "input_module",
        "input.attention.cells": "input_module.attention.patch_projection",
        "input.attention.glimpses": "input_module.attention.glimpse_projections",
        "input.attention.question": "input_module.attention.question_projection",
        "input.attention.scores": "input_module.attention.glimpse_scorer",
        "input.centre": "input_module.feature_mean",
        "input.image": "input_module.image_projection",
        "input.question": "input_module.question_projection",
        "input.words": "input_module.word_embeddings",
        "joint": "joint_embedding",
        "joint.entry": "joint_embedding.entry_projection",
        "joint.image": "joint_embedding.image_projection",
        "memory.address": "memory.address_projection",
        "memory.verdicts": "memory.claim_value_embeddings",
        "sight": "reranker",
        "sight.kind": "reranker.question_encoder",
        "sight.weights": "reranker.feature_weights",
    },
    WeightsFile.PROPOSER: {
        "asks": "attention_query",
        "cells": "patch_projection",
        "glimpses": "glimpse_scorer",
        "mix": "residual_mlp",
        "of_cells": "glimpse_projection",
        "of_scene": "region_projection",
        "places": "position_embeddings",
        "question": "question_encoder",
        "table": "answer_table",
        "to_meaning": "text_projection",
        "usual_cell": "patch_mean_std",
        "usual_scene": "region_mean_std",
        "without_cells": "missing_patches_embedding",
    },
    WeightsFile.CALIBRATION: {},
    WeightsFile.READER: {},
}


def convert_to_attribute_paths[T](tensors: Mapping[str, T], file: WeightsFile) -> dict[str, T]:
    """Return `tensors`, as loaded from `file`, under the current attribute paths."""
    return _replace_prefixes(tensors, ATTRIBUTE_PATHS[file])


def convert_to_stored_keys[T](tensors: Mapping[str, T], file: WeightsFile) -> dict[str, T]:
    """Return `tensors` under the keys that `file` stores."""
    return _replace_prefixes(tensors, {new: old for old, new in ATTRIBUTE_PATHS[file].items()})


def _replace_prefixes[T](tensors: Mapping[str, T], prefixes: Mapping[str, str]) -> dict[str, T]:
    renamed = {_replace_prefix(key, prefixes): value for key, value in tensors.items()}
    if len(renamed) < len(tensors):
        raise ValueError(f"{len(tensors)} keys map to only {len(renamed)} distinct keys")
    return renamed


def _replace_prefix(key: str, prefixes: Mapping[str, str]) -> str:
    for end in reversed([boundary.start() for boundary in re.finditer(r"[.:]|$", key)]):
        if key[:end] in prefixes:
            return prefixes[key[:end]] + key[end:]
    return key
