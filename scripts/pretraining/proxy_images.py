"""Proxy images for questions whose image is unavailable, retrieved by their text."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.runtime.backend import Array
from vkmn.training.data.proposer_dataset import ImageFeatureStore

QuestionAnswerPairs = Sequence[tuple[str, str]]  # about one image
_RIDGE_PENALTY, _BATCH_SIZE = 0.5, 4000


class ProxyImageSelector:
    """A ridge regression from an image's questions and answers to its SigLIP embedding."""

    def __init__(
        self,
        pairs_by_image: Mapping[Path, QuestionAnswerPairs],
        feature_store: ImageFeatureStore,
        encoders: FeatureExtractor,
    ) -> None:
        self._text_embeddings, self._image_paths = encoders.text_embeddings, list(pairs_by_image)
        image_embeddings = feature_store.read_region_embeddings(self._image_paths)[:, 0].astype(
            np.float32
        )
        image_embeddings -= image_embeddings.mean(0)
        text_features = self._compute_text_features(list(pairs_by_image.values()))
        gram = text_features.T @ text_features + _RIDGE_PENALTY * np.eye(
            text_features.shape[1], dtype=np.float32
        )
        unit_embeddings = image_embeddings / np.linalg.norm(image_embeddings, axis=1, keepdims=True)
        self._text_to_image_scores = (
            np.linalg.solve(gram, text_features.T @ image_embeddings) @ unit_embeddings.T
        )

    def find_nearest_images(
        self, queries: Sequence[QuestionAnswerPairs], count: int
    ) -> list[list[Path]]:
        nearest_indices = []
        for start in range(0, len(queries), _BATCH_SIZE):
            scores = (
                self._compute_text_features(queries[start : start + _BATCH_SIZE])
                @ self._text_to_image_scores
            )
            nearest_indices += np.argpartition(-scores, count, axis=1)[:, :count].tolist()
        return [[self._image_paths[index] for index in indices] for indices in nearest_indices]

    def _compute_text_features(self, pair_groups: Sequence[QuestionAnswerPairs]) -> Array:
        """Return (N, 2M + 1): each group's mean question and answer embeddings, and 1."""
        counts = np.array([len(pairs) for pairs in pair_groups])
        embeddings = self._text_embeddings(
            [text for pairs in pair_groups for pair in pairs for text in pair]
        )
        sums = np.add.reduceat(embeddings.reshape(counts.sum(), -1), np.cumsum(counts) - counts)
        return np.pad(sums / counts[:, None], ((0, 0), (0, 1)), constant_values=1).astype(
            np.float32
        )
