"""The files of a model that every backend reads: `model.json` and the proposer's assets."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from vkmn.bundled import BUNDLED_DIRECTORY, STARTER_FACTS
from vkmn.encoders.blip import Blip
from vkmn.encoders.dinov2 import Dinov2
from vkmn.encoders.encoder_statistics import EncoderStatistics
from vkmn.encoders.sentence import RelationEncoder, SentenceEncoder
from vkmn.encoders.siglip import Siglip
from vkmn.models.migrations import migrate_manifest
from vkmn.models.settings import ModelSettings, OpenVocabularySettings
from vkmn.retrieval.feature_names import FEATURE_NAMES, check_feature_names
from vkmn.runtime.backend import Array
from vkmn.runtime.weight_keys import WeightsFile, convert_to_attribute_paths, convert_to_stored_keys
from vkmn.utils.errors import VkmnError

FORMAT_VERSION = 2
MANIFEST_FILE, FACTS_FILE = "model.json", "facts.kb"
NETWORK_FILE = "network.safetensors"
PROPOSER_FILE = "proposer.safetensors"
VOCABULARY_FILE = "vocabulary.json"
_STATISTICS_FILE, _SIGLIP_EMBEDDINGS_FILE = "calibration.safetensors", "looks.safetensors"
SHARED_PROPOSER_DIRECTORY = BUNDLED_DIRECTORY / "shared"  # the bundled models share one proposer


class ModelManifest(NamedTuple):
    directory: Path
    settings: ModelSettings
    metadata: dict[str, Any]  # training provenance, stored as `record`
    fact_paths: list[Path]  # the fact files distributed with the model
    is_exported: bool


class ProposerAssets(NamedTuple):
    """The data that is stored with a proposer's weights."""

    answers: list[str]
    siglip_text_embeddings: Array  # of a prefix of `answers`; computing them takes minutes
    statistics: EncoderStatistics

    def serialize_files(self) -> dict[str, bytes]:
        layer_data = convert_to_stored_keys(self.statistics.layer_data, WeightsFile.CALIBRATION)
        return {
            VOCABULARY_FILE: json.dumps({"answers": self.answers}).encode(),
            _SIGLIP_EMBEDDINGS_FILE: safetensors.numpy.save({"looks": self.siglip_text_embeddings}),
            _STATISTICS_FILE: replace(self.statistics, layer_data=layer_data).to_bytes(),
        }


def load_proposer_assets(directory: Path) -> ProposerAssets:
    answers = json.loads((directory / VOCABULARY_FILE).read_bytes())["answers"]
    statistics = _load_statistics(directory / _STATISTICS_FILE)
    siglip_embeddings: Array = np.zeros((0, len(statistics.mean_image_embedding)), np.float16)
    if (directory / _SIGLIP_EMBEDDINGS_FILE).exists():
        siglip_embeddings = safetensors.numpy.load_file(directory / _SIGLIP_EMBEDDINGS_FILE)[
            "looks"
        ]
    return ProposerAssets(answers, siglip_embeddings, statistics)


def _load_statistics(path: Path) -> EncoderStatistics:
    """Load `path`, rejecting keys with an unknown stage id. `build_stage` validates the rest."""
    statistics = EncoderStatistics.load(path)
    encoder_classes = Blip, Siglip, SentenceEncoder, RelationEncoder, Dinov2
    prefixes = tuple(f"{stage.id}/" for encoder in encoder_classes for stage in encoder.stages)
    if unused_keys := [key for key in statistics.layer_data if not key.startswith(prefixes)]:
        raise ValueError(f"the key {min(unused_keys)!r} of {path.name} belongs to no stage")
    layer_data = convert_to_attribute_paths(statistics.layer_data, WeightsFile.CALIBRATION)
    return replace(statistics, layer_data=layer_data)


def get_proposer_directory(directory: Path) -> Path:
    return (
        SHARED_PROPOSER_DIRECTORY
        if directory.resolve().parent == BUNDLED_DIRECTORY.resolve()
        else directory
    )


def load_manifest(name: str | os.PathLike[str]) -> ModelManifest:
    """Load the manifest of `name`, which is a bundled model's name or a model directory."""
    bundled_directories = {
        path.parent.name: path.parent for path in BUNDLED_DIRECTORY.glob(f"*/{MANIFEST_FILE}")
    }
    directory = (
        bundled_directories[name]
        if isinstance(name, str) and name in bundled_directories
        else Path(name)
    )
    if not (directory / MANIFEST_FILE).is_file():
        bundled_names = ", ".join(sorted(bundled_directories))
        raise VkmnError(
            f"There is no model {str(name)!r}. Name a bundled one ({bundled_names}), "
            f"or a directory that contains {MANIFEST_FILE}."
        )
    with translate_load_errors(directory):
        manifest = dict(json.loads((directory / MANIFEST_FILE).read_bytes()))
        if (version := manifest.pop("format")) > FORMAT_VERSION:
            raise VkmnError(
                f"The model in {directory} has format {version}, and this vkmn reads up to "
                f"{FORMAT_VERSION}. Upgrade vkmn."
            )
        metadata, is_exported = manifest.pop("record"), manifest.pop("exported", False)
        check_feature_names(manifest.pop("features", None), directory)
        fact_paths = [directory / FACTS_FILE] if manifest.pop("facts") else []
        settings = ModelSettings.model_validate(migrate_manifest(manifest, version))
    fact_paths += [STARTER_FACTS] * isinstance(settings.input, OpenVocabularySettings)
    return ModelManifest(directory, settings, metadata, fact_paths, is_exported)


def serialize_manifest(
    settings: ModelSettings, metadata: dict[str, Any], has_facts: bool, is_exported: bool = False
) -> bytes:
    manifest = {"format": FORMAT_VERSION, **settings.model_dump(), "record": metadata}
    manifest |= {"facts": FACTS_FILE if has_facts else None} | (
        {"exported": True} if is_exported else {}
    )
    manifest |= {"features": FEATURE_NAMES} if settings.input.kind == "open" else {}
    return json.dumps(manifest, indent=1).encode() + b"\n"


@contextmanager
def translate_load_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise VkmnError(f"The model in {directory} is damaged ({cause}). Copy it again.") from error
