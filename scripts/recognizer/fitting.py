"""A conditional logit model over the shortlisted things and "none of them"."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from vkmn.linking.visual.recognizer_config import Route
from vkmn.runtime.backend import Array

type FeatureKey = tuple[Route, str]  # with the feature's name

_L2_PENALTY = 3e-4


class Episode(NamedTuple):
    """One query image and one sampled gallery."""

    candidates: list[dict[FeatureKey, float]]  # the features of each shortlisted thing
    target_index: int  # -1 for "none of them"
    is_in_gallery: bool
    group: str  # the source and the gallery type, for reporting
    fold: int
    weight: float


def build_design_matrix(episodes: Sequence[Episode]) -> tuple[Array, Array, list[FeatureKey]]:
    """Return features (episodes, candidates, columns), their mask, and the columns' keys."""
    keys = sorted(
        {key for episode in episodes for candidate in episode.candidates for key in candidate}
    )
    columns = {key: index for index, key in enumerate(keys)}
    shape = len(episodes), max(len(episode.candidates) for episode in episodes)
    features, mask = np.zeros((*shape, len(keys))), np.zeros(shape, bool)
    for row, episode in enumerate(episodes):
        mask[row, : len(episode.candidates)] = True
        for index, candidate in enumerate(episode.candidates):
            features[row, index, [columns[key] for key in candidate]] = list(candidate.values())
    return features, mask, keys


def compute_probabilities(features: Array, mask: Array, weights: Array) -> Array:
    """Return (episodes, candidates + 1). The last column is "none of them"."""
    logits = np.pad(np.where(mask, features @ weights, -np.inf), ((0, 0), (0, 1)))
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


def fit_weights(
    features: Array, mask: Array, keys: Sequence[FeatureKey], targets: Array, sample_weights: Array
) -> Array:
    """Return the fitted weights. All but the biases are constrained to be non-negative.

    This prevents fitting a feature against its intended sign.
    """
    is_bias = np.array([name.endswith("bias") for _, name in keys])
    scales = np.where(is_bias, 1, features[mask].std(axis=0) + 1e-6)
    scaled, expected = features / scales, np.eye(mask.shape[1] + 1)[targets]
    sample_weights, penalties = sample_weights / sample_weights.sum(), _L2_PENALTY * ~is_bias

    def compute_loss(weights: Array) -> tuple[float, Array]:
        probabilities = compute_probabilities(scaled, mask, weights)
        loss = -sample_weights @ np.log((probabilities * expected).sum(axis=1) + 1e-12)
        errors = (probabilities - expected)[:, :-1] * sample_weights[:, None]
        gradient = errors.ravel() @ scaled.reshape(-1, len(weights))
        return loss + penalties @ weights**2, gradient + 2 * penalties * weights

    bounds = [(None if is_unbounded else 0, None) for is_unbounded in is_bias]
    result = minimize(compute_loss, np.zeros(len(keys)), jac=True, bounds=bounds)
    return np.asarray(result.x / scales)


def cross_validate(
    episodes: Sequence[Episode], fold_count: int, min_probability: float
) -> dict[Route, dict[str, float]]:
    """Print each group's rates with the queries of its things held out. Return the full fit."""
    features, mask, keys = build_design_matrix(episodes)
    targets, is_in_gallery, groups, folds, sample_weights = map(
        np.array, zip(*(episode[1:] for episode in episodes), strict=True)
    )
    probabilities = np.zeros(mask.shape)
    for fold in range(fold_count):
        is_training = folds != fold
        weights = fit_weights(
            features[is_training],
            mask[is_training],
            keys,
            targets[is_training],
            sample_weights[is_training],
        )
        probabilities[~is_training] = compute_probabilities(features, mask, weights)[
            ~is_training, :-1
        ]
    is_accepted = probabilities.max(axis=1) >= min_probability
    is_correct = probabilities.argmax(axis=1) == targets
    for group in dict.fromkeys(groups):
        in_set, out_of_set = (groups == group) & is_in_gallery, (groups == group) & ~is_in_gallery
        print(
            f"{group}: right {(is_accepted & is_correct)[in_set].mean():.0%},",
            f"another thing {(is_accepted & ~is_correct)[in_set].mean():.0%},",
            f"untaught accepted {is_accepted[out_of_set].mean():.1%}",
        )
    weights = fit_weights(features, mask, keys, targets, sample_weights)
    weights_by_route: dict[Route, dict[str, float]] = defaultdict(dict)
    for (route, name), weight in zip(keys, weights.tolist(), strict=True):
        weights_by_route[route][name] = round(weight, 3)
    return dict(weights_by_route)
