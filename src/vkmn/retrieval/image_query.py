"""An image as a query, which scores the presence of names."""

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.siglip import LOGIT_SCALE
from vkmn.runtime.backend import Array


class ImageQuery:
    """Scores names against an image's region embeddings (R, D)."""

    def __init__(self, regions: Array, encoders: FeatureExtractor) -> None:
        self.region_embeddings, self.encoders = regions, encoders
        self.scaled_region_embeddings = LOGIT_SCALE * regions
        # Raw logits are uncalibrated, so names are scored against the best background class.
        self.background_logits = (
            self.scaled_region_embeddings @ encoders.statistics.background_class_embeddings.T
        ).max(1)  # (R,)

    def compute_presence_margins(self, text_embeddings: Array) -> Array:
        """Return (N, R): the margins of SigLIP's `text_embeddings` (N, D) in each region.

        A margin is relative to the best background class. Region 0 is the whole image.
        """
        return np.asarray(
            text_embeddings @ self.scaled_region_embeddings.T - self.background_logits
        )
