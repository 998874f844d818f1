"""The named features of a query view paired with a thing's reference view.

Evidence is weighted toward the center of both, since things are often photographed against the
same background, which matches perfectly. Every feature but `bias` is signed so that a higher value
favors a match.
"""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from vkmn.linking.visual.alignment import Alignment, align_thumbnails, blur_image
from vkmn.linking.visual.keypoints import match_keypoints
from vkmn.linking.visual.noun_classifier import NounClassifier
from vkmn.linking.visual.recognizer_config import Route
from vkmn.linking.visual.view import View
from vkmn.retrieval.gallery import l2_normalize
from vkmn.runtime.backend import Array

_MATCH_SIGMA, _COVERAGE_SIGMA, _PATCH_SIGMA = 0.2, 0.17, 0.17
_MIN_CENTRAL_MATCH_SCORE = 0.5
_MIN_ALIGNED_MATCH_WEIGHT = 0.03
_COVERAGE_RADIUS = 0.05
# Between copies of an image after resizing and JPEG, which preserves luminance better than color.
_MAX_COLOR_DIFFERENCE, _MAX_LUMINANCE_DIFFERENCE = 0.06, 0.04
_COMPARED_SIDE = 448  # large enough for one digit of a label to differ
# Lower bounds on the best competitor's similarities.
_DEFAULT_COMPETITOR_SIMILARITY, _DEFAULT_COMPETITOR_INSTANCE_SIMILARITY = 0.35, 0.4


def compute_center_weights(points: Array, sigma: float) -> Array:
    """Return (N,) from 0 to 1, for `points` (N, 2) in fractions of the sides."""
    return np.asarray(np.exp(-((points - 0.5) ** 2).sum(axis=1) / (2 * sigma**2)))


def get_patch_centers(patch_count: int) -> Array:
    side = round(patch_count**0.5)
    return np.asarray((np.indices((side, side))[::-1].reshape(2, -1).T + 0.5) / side, np.float32)


class ViewPair:
    def __init__(
        self,
        query: View,
        reference: View,
        name: str,
        noun_classifier: NounClassifier,
        is_individual: bool = False,
    ) -> None:
        """`name` is that of the thing in `reference`. `is_individual` excludes `Route.PRODUCE`."""
        self._is_individual = is_individual
        self.query, self.reference, self.name = query, reference, name
        self._noun_classifier = noun_classifier
        # (query region, reference region), of SigLIP's whitened embeddings
        self.similarities = (
            query.descriptor.whitened_embeddings @ reference.descriptor.whitened_embeddings.T
        )

    @cached_property
    def is_identical(self) -> bool:
        color_difference = blur_image(self.query.thumbnail - self.reference.thumbnail, 4)
        if np.abs(color_difference).max() > _MAX_COLOR_DIFFERENCE:
            return False
        images = self.query.image, self.reference.image
        size = (min(_COMPARED_SIDE, *(min(image.size) for image in images)),) * 2
        first, second = (
            np.array(image.convert("L").resize(size, Image.Resampling.LANCZOS), np.float32) / 255
            for image in images
        )
        return bool(np.abs(blur_image(first - second, 1)).max() < _MAX_LUMINANCE_DIFFERENCE)

    @cached_property
    def route(self) -> Route:
        if not self._is_individual and self._noun_classifier.is_produce(self.reference):
            return Route.PRODUCE
        return Route.GEOMETRY if self.alignment else Route.APPEARANCE

    @cached_property
    def matches(self) -> tuple[Array, Array]:
        """The verified keypoints' positions (M, 2) in the reference and in the query."""
        return match_keypoints(self.reference.keypoints, self.query.keypoints)

    @cached_property
    def alignment(self) -> Alignment | None:
        if self._central_match_score <= _MIN_CENTRAL_MATCH_SCORE:
            return None
        points = (
            positions[self._match_weights > _MIN_ALIGNED_MATCH_WEIGHT] for positions in self.matches
        )
        return align_thumbnails(self.reference.thumbnail, self.query.thumbnail, *points)

    @cached_property
    def instance_similarity(self) -> float:
        return float(self.query.tokens[0] @ self.reference.tokens[0])

    @cached_property
    def reference_coverage(self) -> float:
        return _compute_coverage(self.reference, self.matches[0])

    @cached_property
    def patch_recall(self) -> float:
        """The center-weighted mean of each reference patch's top similarity to a query patch."""
        return float(self._patch_weights @ self.patch_similarities.max(axis=1))

    @cached_property
    def patch_similarities(self) -> Array:
        """Cosine similarities (reference patch, query patch)."""
        return np.asarray(self.reference.tokens[1:] @ self.query.tokens[1:].T)

    def compute_features(
        self, competitors: Sequence[ViewPair], reference_count: int
    ) -> dict[str, float]:
        """Return the features by name. `competitors` are the other shortlisted things.

        A similar competitor weakens the evidence, and so does `reference_count`, since each
        reference image is another chance of a false match.
        """
        similarities = (float(pair.similarities[0, 0]) for pair in competitors)
        features = self._pair_features | {
            "bias": 1.0,
            "reference_count": -float(np.log(reference_count)),
            "rival_similarity": -max([_DEFAULT_COMPETITOR_SIMILARITY, *similarities]),
        }
        if self.route is Route.APPEARANCE:
            instance_similarities = (pair.instance_similarity for pair in competitors)
            max_similarity = max([_DEFAULT_COMPETITOR_INSTANCE_SIMILARITY, *instance_similarities])
            features["rival_instance_similarity"] = -max_similarity
        elif self.route is Route.GEOMETRY:
            coverages = (pair.reference_coverage for pair in competitors if pair.alignment)
            features["rival_coverage"] = -max(coverages, default=0)
            # Variants of a package share a logo, so packaged products have separate weights.
            probability = -features.pop("packaged")
            packaged_features = {
                f"packaged_{name}": probability * x for name, x in features.items()
            }
            return {name: (1 - probability) * x for name, x in features.items()} | packaged_features
        return features

    @cached_property
    def variant_probability(self) -> float:
        """The probability that the thing is produce or packaged, and so has close variants."""
        is_produce = self.route is Route.PRODUCE
        return (
            1.0
            if is_produce
            else self._noun_classifier.compute_packaged_probability(self.reference)
        )

    @cached_property
    def _pair_features(self) -> dict[str, float]:
        query, reference, is_produce = self.query, self.reference, self.route is Route.PRODUCE
        margin, loss = self._noun_classifier.compute_name_margins(
            self.name, query, reference, is_produce
        )
        features = {
            "similarity": self.similarities[0, 0],
            "noun_agreement": self._noun_classifier.compute_agreement(query, reference, is_produce),
            "name_loss": -loss,
        }
        if is_produce:
            features |= {"name_margin": margin, "patch_color": -self._compute_color_distance()}
        else:
            features |= {
                "packaged": -self.variant_probability,
                "reference_coverage": self.reference_coverage,
                "peripheral_matches": self._central_match_score - np.log1p(len(self.matches[0])),
            }
            features |= self._compute_geometry_features() or self._compute_appearance_features()
        return {name: float(value) for name, value in features.items()}

    def _compute_geometry_features(self) -> dict[str, float]:
        if not self.alignment:
            return {}
        return {
            "query_coverage": _compute_coverage(self.query, self.matches[1]),
            "hull_extent": self.alignment.hull_area**0.5,
            "correlation": self.alignment.correlation,
            "aligned_color": -self.alignment.color_difference,
        }

    def _compute_appearance_features(self) -> dict[str, float]:
        weights = self._patch_weights
        means = [l2_normalize(weights @ view.tokens[1:]) for view in (self.query, self.reference)]
        return {
            "query_region_similarity": self.similarities[:, 0].max(),
            "region_similarity": self.similarities.max(),
            "instance_similarity": self.instance_similarity,
            "central_matches": min(self._central_match_score, 1.5),
            "patch_similarity": weights @ self.patch_similarities.max(axis=0),
            # Any two dogs have similar mean patches, so this is the baseline for a match.
            "category_similarity": -(means[0] @ means[1]),
        }

    def _compute_color_distance(self) -> float:
        """Return the mean chroma distance between each central patch and its nearest neighbor."""
        similarities, weights = self.patch_similarities, self._patch_weights
        reference, query = (_compute_chroma(v, len(weights)) for v in (self.reference, self.query))
        forward = np.linalg.norm(reference - query[similarities.argmax(axis=1)], axis=1)
        backward = np.linalg.norm(query - reference[similarities.argmax(axis=0)], axis=1)
        return float(weights @ (forward + backward) / 2)

    @cached_property
    def _patch_weights(self) -> Array:
        weights = compute_center_weights(
            get_patch_centers(len(self.query.tokens) - 1), _PATCH_SIGMA
        )
        return np.asarray(weights / weights.sum())

    @cached_property
    def _match_weights(self) -> Array:
        reference, query = (
            compute_center_weights(positions, _MATCH_SIGMA) for positions in self.matches
        )
        return np.asarray(reference * query)

    @cached_property
    def _central_match_score(self) -> float:
        return float(np.log1p(self._match_weights.sum()))


def _compute_coverage(view: View, matched_points: Array) -> float:
    """Return the center-weighted fraction of the view's keypoints that are near a match."""
    if not len(matched_points):
        return 0.0
    points = view.keypoints.positions
    distances = np.abs((points @ [1, 1j])[:, None] - matched_points @ [1, 1j]).min(axis=1)
    weights = compute_center_weights(points, _COVERAGE_SIGMA)
    return float(weights @ (distances < _COVERAGE_RADIUS) / weights.sum())


def _compute_chroma(view: View, patch_count: int) -> Array:
    """Return each patch's CIELAB a and b (patch_count, 2), relative to its lightness."""
    side = round(patch_count**0.5)
    pixels = cv2.resize(view.thumbnail, (side, side), interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab).reshape(-1, 3)
    return np.asarray(lab[:, 1:] / (lab[:, :1] + 25))
