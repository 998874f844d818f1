"""SigLIP embeddings of the reference images, which shortlist objects and score kinds.

T counts things, N their images, R the regions of an image, and L the background classes.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from vkmn.bundled import BUNDLED_DIRECTORY
from vkmn.encoders.encoder_statistics import EncoderStatistics
from vkmn.encoders.siglip import LOGIT_SCALE
from vkmn.retrieval.config import DEFAULT_RETRIEVAL_CONFIG, GalleryConfig
from vkmn.retrieval.feature_names import (
    RECOGNITION_FEATURE_NAMES,
    REFERENCE_FEATURE_NAMES,
    prefix_features,
    stack_features,
)
from vkmn.runtime.backend import Array

RECOGNITION_FEATURE_COUNT = len(RECOGNITION_FEATURE_NAMES)


class ImageDescriptor(NamedTuple):
    """An image's instance-level and category-level representations."""

    # (R, D) unit vectors, whitened so that they vary little between views of one object.
    whitened_embeddings: Array
    noun_probabilities: Array  # (L,)


def compute_image_descriptor(
    region_embeddings: Array, statistics: EncoderStatistics
) -> ImageDescriptor:
    """Return the descriptor of SigLIP's `region_embeddings` (R, D).

    In `noun_probabilities`, the whole image has the same weight as all other regions together.
    """
    whitened = (
        region_embeddings - statistics.mean_image_embedding
    ) @ statistics.recognizer_weights["steady"]
    logits = LOGIT_SCALE * region_embeddings @ statistics.background_class_embeddings.T
    weights = np.exp(logits - logits.max(1, keepdims=True))
    probabilities = weights / weights.sum(1, keepdims=True)
    return ImageDescriptor(
        l2_normalize(whitened), (probabilities[0] + probabilities[1:].mean(0)) / 2
    )


class Gallery:
    """The reference images of each thing, whose mutual similarity sets a query's tolerance."""

    def __init__(
        self,
        things: Sequence[Sequence[ImageDescriptor]],
        config: GalleryConfig = DEFAULT_RETRIEVAL_CONFIG.gallery,
    ) -> None:
        self._config = config
        counts = np.array([len(references) for references in things])
        self._image_counts, self._offsets = counts, np.cumsum(counts) - counts
        self._reference_embeddings = np.stack(
            [descriptor.whitened_embeddings for references in things for descriptor in references],
            1,
        )
        nouns = np.stack(
            [descriptor.noun_probabilities for references in things for descriptor in references]
        )
        sums = np.add.reduceat(self._reference_embeddings[0], self._offsets)
        self._centroids = l2_normalize(sums)  # (T, D)
        log_nouns = np.add.reduceat(np.log(nouns + config.noun_smoothing), self._offsets)
        # (T, L): the normalized geometric mean of the noun probabilities of a thing's images.
        self.noun_profiles = l2_normalize(np.exp(log_nouns / counts[:, None])).astype(np.float32)

        def compute_mean_similarity(sums: Array) -> Array:
            """Return (T,): the mean pairwise dot product of unit vectors, from their `sums`."""
            return np.asarray(((sums**2).sum(1) - counts) / np.maximum(counts * (counts - 1), 1))

        agreement = (
            compute_mean_similarity(sums),
            compute_mean_similarity(np.add.reduceat(np.sqrt(nouns), self._offsets)),
        )
        max_similarity = np.take(config.max_kind_similarities, counts - 2, mode="clip")
        self.mean_similarity = agreement[0]
        # (T,): whether the images show different objects of one category.
        self.is_category = (counts > 1) & (agreement[0] <= max_similarity)
        self._reference_features = {
            "mean_reference_similarity": agreement[0],
            "reference_noun_agreement": agreement[1],
            "log_reference_count": np.log(counts) / 2,
            "has_several_references": counts > 1,
        }

    def select_candidates(
        self, query: ImageDescriptor, is_eligible: Array, count: int
    ) -> list[tuple[int, int]]:
        """Return (thing index, best reference index) for the top `count` eligible things."""
        coarse_scores = np.maximum.reduceat(
            (self._reference_embeddings[0] @ query.whitened_embeddings.T).max(1), self._offsets
        )
        things = np.flatnonzero(is_eligible)
        coarse_count = self._config.coarse_multiplier * count
        things = things[np.argsort(-coarse_scores[things], kind="stable")[:coarse_count]]
        ranking = []
        for thing in things.tolist():
            start = self._offsets[thing]
            references = self._reference_embeddings[:, start : start + self._image_counts[thing]]
            # (reference region, reference, query region)
            similarities = references @ query.whitened_embeddings.T
            scores = similarities.max(axis=(0, 2)) + similarities[0, :, 0]
            ranking.append((-scores.max(), thing, int(scores.argmax())))
        return [(thing, reference_index) for _, thing, reference_index in sorted(ranking)[:count]]

    def compute_features(self, query: ImageDescriptor, is_kind: Array | bool = False) -> Array:
        """Return (T, RECOGNITION_FEATURE_COUNT).

        A thing that `is_kind` declares a kind gets `config.typical_kind_features`, unless its
        reference images already imply a category.
        """
        # (N, 1), since the query may be a close-up of a reference image.
        by_reference_region = (self._reference_embeddings @ query.whitened_embeddings[:1].T).max(0)
        # (N, R), since the thing may fill only one region of the query.
        by_query_region = self._reference_embeddings[0] @ query.whitened_embeddings.T
        similarities = {
            "reference_regions": np.maximum.reduceat(by_reference_region, self._offsets),
            "query_regions": np.maximum.reduceat(by_query_region, self._offsets),
            "centroid": self._centroids @ query.whitened_embeddings.T,
            "nouns": self.noun_profiles @ np.sqrt(query.noun_probabilities)[:, None],
        }
        config, thing_count = self._config, len(self.noun_profiles)
        features = {
            "log_thing_count": np.full(thing_count, np.log(thing_count) / 6),
            "unused": np.zeros(thing_count),
        }
        for name, similarity in similarities.items():
            features |= prefix_features(name, _compute_margin_features(similarity, config))
        is_declared = is_kind & ~self.is_category
        for name, value in zip(REFERENCE_FEATURE_NAMES, config.typical_kind_features, strict=True):
            features[name] = np.where(is_declared, value, self._reference_features[name])
        return stack_features(features, RECOGNITION_FEATURE_NAMES)

    def compute_log_odds(
        self, query: ImageDescriptor, statistics: EncoderStatistics, is_kind: Array | bool = False
    ) -> Array:
        """Return (T,): the log odds that `query` shows each thing, from SigLIP alone."""
        hidden_weights = statistics.recognizer_weights["first"]
        output_weights = statistics.recognizer_weights["last"]
        hidden = np.maximum(
            self.compute_features(query, is_kind) @ hidden_weights[:-1] + hidden_weights[-1], 0
        )
        return np.asarray(hidden @ output_weights[:-1] + output_weights[-1])


def _compute_margin_features(similarity: Array, config: GalleryConfig) -> dict[str, Array]:
    """Return (T,) features from `similarity` (T, R).

    Margins compare each thing with the others in its highest-scoring region, so things side by
    side do not lower each other's margins.
    """
    padding = np.full((config.margin_top_k, similarity.shape[1]), config.padding_similarity)
    sorted_similarity = -np.sort(-np.vstack([similarity, padding]), axis=0)
    top_similarity = sorted_similarity[: config.margin_top_k + 1, similarity.argmax(1)]
    max_similarity = similarity.max(1)
    is_top1 = max_similarity >= top_similarity[0]
    best_competitor = np.where(is_top1, top_similarity[1], top_similarity[0])
    return {
        "max_similarity": max_similarity,
        "top1_margin": max_similarity - best_competitor,
        "top_k_mean_margin": max_similarity - top_similarity[1:].mean(0),
    }


@cache
def load_product_nouns() -> dict[str, list[str]]:
    """Return the nouns for `produce`, for `packaged` goods, and for `depictions` of produce."""
    return dict(json.loads((BUNDLED_DIRECTORY / "product_nouns.json").read_bytes()))


def l2_normalize(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
