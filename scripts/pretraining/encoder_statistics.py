"""Computation of a model's `EncoderStatistics` from training images."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from vkmn.encoders.blip import Blip
from vkmn.encoders.embedding_cache import EmbeddingCache
from vkmn.encoders.encoder_statistics import EncoderStatistics
from vkmn.encoders.feature_extractor import EncoderSettings
from vkmn.encoders.sentence import RelationEncoder, SentenceEncoder
from vkmn.encoders.siglip import Siglip
from vkmn.inputs.images import read_image
from vkmn.inputs.questions import Question
from vkmn.runtime.backend import Array
from vkmn.runtime.backend_factory import create_backend, resolve_device
from vkmn.runtime.quantization import record_activation_ranges
from vkmn.runtime.torch_backend import TorchBackend
from vkmn.utils.progress import track_progress

_CALIBRATION_IMAGE_COUNT = 32
_QUESTIONS_PER_IMAGE = 4
_CALIBRATION_NAME_COUNT = 96
_RIDGE_PENALTY = 0.3


def compute_encoder_statistics(
    settings: EncoderSettings,
    image_paths: Sequence[Path],
    questions: Sequence[Question],
    background_class_names: Sequence[str],
    phrases: Sequence[str],
) -> EncoderStatistics:
    """Measure activation ranges on the float encoders, and the rest on the inference backend."""
    ranges = _measure_activation_ranges(
        settings,
        image_paths,
        questions,
        [*background_class_names[::8], *phrases][:_CALIBRATION_NAME_COUNT],
    )
    backend = create_backend(ranges)
    siglip = Siglip(settings.siglip, backend)
    sentence_encoder = SentenceEncoder(settings.text, backend)
    mean_image_embedding = np.mean(
        [siglip.encode_image(read_image(p))[0] for p in track_progress(image_paths, "Scenes")],
        axis=0,
    )
    siglip_text_embeddings = EmbeddingCache(
        siglip.encode_texts, siglip.fingerprint, len(mean_image_embedding), 128
    )
    text_embeddings = np.pad(
        sentence_encoder.encode_texts(phrases), ((0, 0), (0, 1)), constant_values=1
    )
    gram = text_embeddings.T @ text_embeddings + _RIDGE_PENALTY * np.eye(text_embeddings.shape[1])
    text_to_siglip_projection = np.linalg.solve(
        gram, text_embeddings.T @ siglip_text_embeddings(phrases)
    ).astype(np.float32)
    return EncoderStatistics(
        ranges,
        mean_image_embedding,
        siglip_text_embeddings(background_class_names),
        text_to_siglip_projection,
        list(background_class_names),
    )


def _measure_activation_ranges(
    settings: EncoderSettings,
    image_paths: Sequence[Path],
    questions: Sequence[Question],
    names: Sequence[str],
) -> dict[str, Array]:
    assert settings.blip  # both presets use these ranges
    backend = TorchBackend({}, resolve_device("auto"))
    blip, siglip = Blip(settings.blip, backend), Siglip(settings.siglip, backend)
    relation_encoder = RelationEncoder(settings.paraphrases, backend)
    for model in (blip, siglip, relation_encoder):
        for stage in model.stages:
            model.get_stage(stage)
    with ExitStack() as stack:
        ranges_by_stage = {
            stage: stack.enter_context(record_activation_ranges(module))
            for stage, module in backend.modules.items()
        }
        siglip.encode_texts(names)
        relation_encoder.encode_texts([*(question.text for question in questions), *names])
        for i in track_progress(
            range(min(_CALIBRATION_IMAGE_COUNT, len(image_paths) // 4)), "Activation ranges"
        ):
            images = [read_image(path) for path in image_paths[4 * i : 4 * i + 4]]
            image = _create_mosaic(images) if i % 2 else images[0]
            siglip.encode_image(image)
            start = i * _QUESTIONS_PER_IMAGE
            blip.answer_questions(
                blip.encode_image(image), questions[start : start + _QUESTIONS_PER_IMAGE]
            )
    return {
        f"{stage}/{layer}": value.numpy().astype(np.float16)
        for stage, layers in ranges_by_stage.items()
        for layer, value in layers.items()
    }


def _create_mosaic(images: list[Image.Image], side: int = 224) -> Image.Image:
    """Tile four thumbnails. One upscaled thumbnail lacks the fine detail of users' images."""
    mosaic = Image.new("RGB", (2 * side, 2 * side))
    for index, image in enumerate(images):
        mosaic.paste(image.resize((side, side)), (index % 2 * side, index // 2 * side))
    return mosaic
