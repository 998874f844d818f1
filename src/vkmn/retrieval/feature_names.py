"""The names of the engineered features, in the column order of the weights that read them.

`model.json` stores the names, so weights that were fitted to other features are rejected.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from vkmn.runtime.backend import Array
from vkmn.utils.errors import VkmnError

# Of one entry (a subject, relation or object): against the question, the proposals and the image.
_QUESTION_MATCH = (
    "question_similarity",
    "max_phrase_similarity",
    "word_overlap",
    "is_in_question",
    "log_shared_word_count",
    "log_word_count",
)
_PROPOSAL_MATCH = (
    "mean_proposal_similarity",
    "max_proposal_similarity",
    "proposal_probability",
    "input_support",
    "proposer_support",
)
_IMAGE_MATCH = (
    "image_margin",
    "max_region_margin",
    "presence_odds",
    "centered_image_similarity",
    "has_siglip_embedding",
    "log_degree",
)
_ENTITY = (*_QUESTION_MATCH, *_PROPOSAL_MATCH, *_IMAGE_MATCH)
_RELATION = (*_QUESTION_MATCH, "mean_proposal_similarity")

FACT_FEATURE_NAMES = (
    *(f"subject.{name}" for name in _ENTITY),
    *(f"object.{name}" for name in _ENTITY),
    *(f"relation.{name}" for name in _RELATION),
    *(f"first_hop_relation.{name}" for name in _RELATION),
    "column_similarity",
    "first_hop_column_similarity",
    "statement_margin_in_subject",
    "combined_margin_in_subject",
    "combined_margin_over_other_facts",
    "combined_margin",
    "relation_margin_in_subject",
    "relation_margin",
    "presence_margin_in_relation",
    "presence_margin",
    "max_claim_score_in_cell",
    "max_claim_score_in_relation",
    "column_margin",
    "max_second_hop_relation_score",
    "max_user_relation_score",
    "statement_similarity",
    "subject_relation_similarity",
    "relation_object_similarity",
    "triple_similarity",
    "mean_word_coverage",
    "min_word_coverage",
    "total_coverage_margin",
    "min_coverage_margin",
    "log_uncovered_word_count",
    "is_user_defined",
    "is_two_hop",
    "has_log_odds",
    "is_recognized",
    "is_rejected",
    "is_name_fact",
    "log_value_count",
)
QUESTION_FEATURE_NAMES = (
    "top_probability",
    "log_top_probability",
    "entropy",
    "yes_no_probability",
    "number_probability",
    "log_word_count",
    "background_logit",
    "proposer_top_probability",
    "proposer_entropy",
    "proposer_support",
    "log_catalog_probability",
    "catalog_probability",
)
PROPOSAL_FEATURE_NAMES = (
    "log_probability",
    "probability",
    "is_input_proposal",
    "input_support",
    "input_support_if_not_proposed",
    "proposer_support",
    "proposer_probability",
    "is_in_vocabulary",
    "centered_image_similarity",
    "max_centered_region_similarity",
    "word_overlap",
    "has_two_or_more_words",
    "has_three_or_more_words",
    "proposal_agreement",
    "question_similarity",
    "is_other_answer",
)
# Of a thing's reference images alone.
REFERENCE_FEATURE_NAMES = (
    "mean_reference_similarity",
    "reference_noun_agreement",
    "log_reference_count",
    "has_several_references",
)
RECOGNITION_FEATURE_NAMES = (
    *(
        f"{comparison}.{name}"
        for comparison in ("reference_regions", "query_regions", "centroid", "nouns")
        for name in ("max_similarity", "top1_margin", "top_k_mean_margin")
    ),
    *REFERENCE_FEATURE_NAMES,
    "log_thing_count",
    "unused",  # stored weights have a last input that is always 0
)
FEATURE_NAMES = {
    "fact": FACT_FEATURE_NAMES,
    "question": QUESTION_FEATURE_NAMES,
    "proposal": PROPOSAL_FEATURE_NAMES,
    "recognition": RECOGNITION_FEATURE_NAMES,
}


def stack_features(features: Mapping[str, ArrayLike], names: Sequence[str]) -> Array:
    """Return `features` as float32, with a last axis in the order of `names`."""
    assert len(features) == len(names), features.keys() ^ set(names)
    return np.stack([features[name] for name in names], -1, dtype=np.float32)


def prefix_features(prefix: str, features: Mapping[str, Array]) -> dict[str, Array]:
    return {f"{prefix}.{name}": values for name, values in features.items()}


def check_feature_names(saved: Mapping[str, Sequence[str]] | None, directory: Path) -> None:
    """Raise if the model in `directory` has other features. `saved` is None for older models."""
    if saved is None:
        return
    names = {group: tuple(group_names) for group, group_names in dict(saved).items()}
    for group in FEATURE_NAMES | names:
        if names.get(group) != FEATURE_NAMES.get(group):
            raise VkmnError(
                f"The model in {directory} was trained on other {group} features than this vkmn "
                "computes. Use the version of vkmn that saved it, or train it again."
            )
