"""Feature extraction: runs all frozen encoders on an image and its questions."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from pydantic import BaseModel, ConfigDict

from vkmn.encoders.blip import Blip, BlipOutput
from vkmn.encoders.embedding_cache import EmbeddingCache
from vkmn.encoders.encoder_statistics import EncoderStatistics
from vkmn.encoders.features import (
    EncoderFeatures,
    deserialize_question_features,
    extract_phrases,
    serialize_question_features,
)
from vkmn.encoders.image_context import ImageContext, ImageContextCache
from vkmn.encoders.pretrained_encoder import PretrainedEncoder, decode_and_hash_image
from vkmn.encoders.sentence import InMemoryEmbeddingCache, RelationEncoder, SentenceEncoder
from vkmn.encoders.siglip import Siglip
from vkmn.inputs.images import ImageInput
from vkmn.inputs.questions import Question
from vkmn.knowledge.cached_data import compute_descriptor_key
from vkmn.runtime.backend import Array, InferenceBackend
from vkmn.runtime.backend_factory import create_backend
from vkmn.runtime.hub import ModelSource
from vkmn.utils.cache import DiskCache, compute_digest
from vkmn.utils.progress import track_progress

MIN_LOG_PROB = -14.0  # log P of a first token outside BLIP's top-k
_MAX_NAME_LENGTH = 100
_IMAGES_PER_BATCH = 16  # about one second of work; each batch is stored on completion


class EncoderSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    blip: ModelSource | None = None
    siglip: ModelSource
    text: ModelSource
    paraphrases: ModelSource


class FeatureExtractor:
    """Runs the frozen encoders. By default, question features are not written to disk."""

    def __init__(
        self,
        settings: EncoderSettings,
        statistics: EncoderStatistics,
        device: str = "auto",
        precision: str = "auto",
        backend: InferenceBackend | None = None,
    ) -> None:
        self.settings, self.statistics = settings, statistics
        self.backend = backend or create_backend(statistics.layer_data, device, precision)
        self.blip = Blip(settings.blip, self.backend) if settings.blip else None
        self.siglip = Siglip(settings.siglip, self.backend)
        self.sentence_encoder = SentenceEncoder(settings.text, self.backend)
        self.text_embeddings = EmbeddingCache(
            self.sentence_encoder.encode_texts,
            self.sentence_encoder.fingerprint,
            self.sentence_encoder.embedding_dim,
            4096,
        )
        siglip_dim = len(statistics.mean_image_embedding)
        self.siglip_text_embeddings = EmbeddingCache(
            self.siglip.encode_texts, self.siglip.fingerprint, siglip_dim, 128
        )
        self.relation_encoder = relation_encoder = RelationEncoder(
            settings.paraphrases, self.backend
        )
        self.relation_embeddings = EmbeddingCache(
            relation_encoder.encode_texts,
            relation_encoder.fingerprint,
            relation_encoder.embedding_dim,
            512,
        )
        fingerprint = compute_digest(
            *(encoder.fingerprint for encoder in (self.blip, self.sentence_encoder) if encoder)
        )
        self._question_cache = DiskCache(f"features-{fingerprint.hex()}")
        self._image_cache = DiskCache(f"features-{self.siglip.fingerprint}")
        self._is_feature_cache_enabled = False
        self._recent_text_embeddings = InMemoryEmbeddingCache(
            self.sentence_encoder.encode_texts, self.sentence_encoder.embedding_dim
        )
        image_size = max(encoder.image_size for encoder in (self.blip, self.siglip) if encoder)
        self.image_contexts = ImageContextCache(self.siglip, image_size)
        self._loader = ThreadPoolExecutor(os.process_cpu_count())
        self._preload_stages()

    @property
    def is_feature_cache_enabled(self) -> bool:
        return self._is_feature_cache_enabled

    def enable_feature_cache(self) -> None:
        """Also cache all later features on disk, for callers that read them repeatedly."""
        self._is_feature_cache_enabled = True

    def close(self) -> None:
        """Join the background threads, and release the graphs. A later call loads them again.

        The disk caches hold a connection only during a transaction.
        """
        self.image_contexts.close()
        self._loader.shutdown(cancel_futures=True)
        for encoder in self._get_encoders():
            encoder.close()

    def extract_features(
        self, image: ImageInput, questions: Sequence[Question]
    ) -> list[EncoderFeatures]:
        """Return features for each question. Consecutive calls encode the same image only once."""
        context = self.image_contexts.get_context(image)
        texts = [question.text for question in questions]

        def encode_missing(indices: list[int]) -> list[bytes]:
            return [
                serialize_question_features(*outputs)
                for outputs in self._encode_questions(context, [questions[i] for i in indices])
            ]

        if self._is_feature_cache_enabled:
            keys = [compute_digest(context.key, text, *choices) for text, choices in questions]
            image_features = (
                self._load_or_encode_regions(context),
                self._load_or_encode_patches(context),
            )
            serialized = self._question_cache.get_or_compute(keys, encode_missing)
            question_outputs = list(map(deserialize_question_features, serialized))
            relation_queries = self.relation_embeddings(texts)
        else:
            image_features = context.get_siglip_features()
            self.image_contexts.prefetch_image()
            relation_queries = self.relation_encoder.encode_texts(texts)
            question_outputs = self._encode_questions(context, questions)
        parts = zip(questions, question_outputs, relation_queries, strict=True)
        return [
            EncoderFeatures(question, *image_features, *outputs, relation_query)
            for question, outputs, relation_query in parts
        ]

    def encode_regions(self, image: ImageInput) -> Array:
        """Return SigLIP's region embeddings (R, D), without running any other encoder."""
        if self._is_feature_cache_enabled:
            return self.get_cached_regions(image)
        regions, _ = self.image_contexts.get_context(image).get_siglip_features()
        self.image_contexts.prefetch_image()
        return regions

    def get_cached_regions(self, image: ImageInput) -> Array:
        """Return SigLIP's region embeddings (R, D) through the disk cache."""
        return self._load_or_encode_regions(self.image_contexts.get_context(image))

    def get_cached_image_features(self, image: ImageInput) -> tuple[Array, Array]:
        """Return SigLIP's regions (R, D) and patches (GRID_SIZE², D) through the disk cache."""
        context = self.image_contexts.get_context(image)
        return self._load_or_encode_regions(context), self._load_or_encode_patches(context)

    def compute_presence_log_odds(self, image: ImageInput, names: Sequence[str]) -> Array:
        """Return BLIP's log odds that `image` shows each of `names`."""
        log_odds_by_name = self.image_contexts.get_context(image).presence_log_odds
        if missing := [name for name in names if name not in log_odds_by_name]:
            questions = [
                Question.from_user_input(f"is this a {name[:_MAX_NAME_LENGTH]}?")
                for name in missing
            ]
            for name, features in zip(
                missing, self.extract_features(image, questions), strict=True
            ):
                yes, no = (self.get_first_token_log_prob(features, word) for word in ("yes", "no"))
                log_odds_by_name[name] = yes - no
        return np.array([log_odds_by_name[name] for name in names])

    def get_first_token_log_prob(self, features: EncoderFeatures, answer: str) -> float:
        """Return log P that BLIP's answer starts with the first token of `answer` or its plural."""
        assert self.blip
        assert features.blip_output
        log_probs = features.blip_output.first_token_log_probs
        tokens = self.blip.get_first_tokens(answer)
        return max((log_probs.get(token, MIN_LOG_PROB) for token in tokens), default=MIN_LOG_PROB)

    def encode_reference_images(
        self, digests: Sequence[str], load_image: Callable[[str], ImageInput]
    ) -> list[Array]:
        """Return SigLIP's regions (R, D) per digest. `load_image` runs only on a cache miss."""

        def encode_batch(batch: Sequence[str]) -> list[bytes]:
            def encode_missing(indices: list[int]) -> list[bytes]:
                images = (
                    decode_and_hash_image(load_image(batch[index]), self.siglip.image_size)[1]
                    for index in indices
                )
                return [self.siglip.encode_image(image).tobytes() for image in images]

            return self._image_cache.get_or_compute(
                [compute_descriptor_key("regions", digest) for digest in batch], encode_missing
            )

        starts = track_progress(
            range(0, len(digests), _IMAGES_PER_BATCH), "Encoding example photos"
        )
        return [
            self._deserialize_embeddings(serialized)
            for i in starts
            for serialized in encode_batch(digests[i : i + _IMAGES_PER_BATCH])
        ]

    def _get_encoders(self) -> list[PretrainedEncoder]:
        return [
            encoder
            for encoder in (self.siglip, self.blip, self.relation_encoder, self.sentence_encoder)
            if encoder
        ]

    def _preload_stages(self) -> None:
        """Load the graphs that every question needs, while the caller reads facts and the image.

        Unconverted graphs are left to load sequentially, because each conversion uses gigabytes of
        memory.
        """
        for encoder in self._get_encoders():
            for stage in encoder.stages[:1] if encoder is self.siglip else encoder.stages:
                if self.backend.is_converted(stage, encoder.directory):
                    encoder.preload_stage(stage, self._loader)
        self._loader.shutdown(wait=False)

    def _load_or_encode_regions(self, context: ImageContext) -> Array:
        (serialized,) = self._image_cache.get_or_compute(
            [context.key], lambda _: [context.get_siglip_features()[0].tobytes()]
        )
        return self._deserialize_embeddings(serialized)

    def _load_or_encode_patches(self, context: ImageContext) -> Array:
        key = compute_digest(context.key, "cells")
        (serialized,) = self._image_cache.get_or_compute(
            [key], lambda _: [context.get_siglip_features()[1].tobytes()]
        )
        return self._deserialize_embeddings(serialized, np.float16)

    def _deserialize_embeddings(self, serialized: bytes, dtype: type = np.float32) -> Array:
        return np.frombuffer(serialized, dtype).reshape(
            -1, len(self.statistics.mean_image_embedding)
        )

    def _encode_questions(
        self, context: ImageContext, questions: Sequence[Question]
    ) -> list[tuple[BlipOutput | None, Array]]:
        """Return each question's BLIP output, and the embeddings of its text and phrases."""
        blip_outputs: Sequence[BlipOutput | None] = [None] * len(questions)
        if self.blip and questions:
            blip_outputs = self.blip.answer_questions(context.get_blip_tokens(self.blip), questions)
        texts = [[question.text, *extract_phrases(question.text)] for question in questions]
        vectors = self._recent_text_embeddings([text for group in texts for text in group])
        text_embeddings = np.split(vectors, np.cumsum([len(group) for group in texts]))
        return list(zip(blip_outputs, text_embeddings, strict=False))  # the last split is empty
