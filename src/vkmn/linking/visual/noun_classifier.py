"""Zero-shot classification of a view, and scoring of names, by SigLIP's text embeddings."""

from functools import cached_property

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.siglip import LOGIT_SCALE
from vkmn.inputs.text import normalize_text
from vkmn.linking.visual.view import View
from vkmn.retrieval.gallery import load_product_nouns
from vkmn.runtime.backend import Array

_SOFTMAX_SCALE = 70  # below SigLIP's own, so that similar nouns share probability
_MAX_NAME_MARGIN = 6


class NounClassifier:
    """Classifies over the background classes.

    For produce, `with_varieties` adds nouns such as `granny smith apple`.
    """

    def __init__(self, encoders: FeatureExtractor) -> None:
        self._encoders, nouns = encoders, encoders.statistics.background_class_names
        groups = load_product_nouns()
        self._is_produce, self._is_packaged = (
            np.isin(nouns, groups[name]) for name in ("produce", "packaged")
        )
        self._depictions = groups["depictions"]
        self._varieties = [noun for noun in groups["produce"] if noun not in nouns]

    def is_produce(self, view: View) -> bool:
        if self._compute_noun_probabilities(view, False) @ self._is_produce <= 0.5:
            return False
        # A still life or a carton of juice also scores highest on a fruit.
        produce_embeddings = self._encoders.statistics.background_class_embeddings[self._is_produce]
        scores = [
            embeddings @ view.region_embeddings[0]
            for embeddings in (
                produce_embeddings,
                self._encoders.siglip_text_embeddings(self._depictions),
            )
        ]
        return bool(scores[0].max() > scores[1].max())

    def compute_packaged_probability(self, view: View) -> float:
        """Return P(packaged product), whose variants may differ only in a word or a color."""
        return float(self._compute_noun_probabilities(view, False) @ self._is_packaged)

    def compute_agreement(self, first: View, second: View, with_varieties: bool) -> float:
        """Return the Bhattacharyya coefficient of the two views' distributions over the nouns."""
        product = self._compute_noun_probabilities(
            first, with_varieties
        ) * self._compute_noun_probabilities(second, with_varieties)
        return float(np.sqrt(product).sum())

    def compute_name_margins(
        self, name: str, query: View, reference: View, with_varieties: bool
    ) -> tuple[float, float]:
        """Return the margin of `name` over the best noun in `query`, and its drop from `reference`.

        The margin is from -1 to 1, and the drop from 0 to 1.
        """
        embeddings = np.stack([query.center_embedding, reference.center_embedding], axis=1)
        scores = self._get_embeddings(with_varieties) @ embeddings
        scale = LOGIT_SCALE / _MAX_NAME_MARGIN
        margins = scale * (
            self._encoders.siglip_text_embeddings([normalize_text(name)])[0] @ embeddings
            - scores.max(axis=0)
        )
        if with_varieties and margins[1] < -1:
            # The name is a code, or in another language, so the reference's top noun replaces it.
            margins = scale * (scores[scores[:, 1].argmax()] - scores.max(axis=0))
        return float(margins[0].clip(-1, 1)), float((margins[1] - margins[0]).clip(0, 1))

    def _compute_noun_probabilities(self, view: View, with_varieties: bool) -> Array:
        logits = _SOFTMAX_SCALE * (self._get_embeddings(with_varieties) @ view.center_embedding)
        weights = np.exp(logits - logits.max())
        return np.asarray(weights / weights.sum())

    def _get_embeddings(self, with_varieties: bool) -> Array:
        return (
            self._all_embeddings
            if with_varieties
            else self._encoders.statistics.background_class_embeddings
        )

    @cached_property
    def _all_embeddings(self) -> Array:
        background_embeddings = self._encoders.statistics.background_class_embeddings
        return np.vstack(
            [background_embeddings, self._encoders.siglip_text_embeddings(self._varieties)]
        )
