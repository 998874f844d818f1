"""`input.retrieval` in `model.json`: the tuned constants that select the facts for the memory."""

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt


class _FrozenConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ShortlistConfig(_FrozenConfig):
    """The approximate first pass over a large knowledge base."""

    # Facts selected by the coarse score of both entities, and by that of each entity alone.
    pair_candidate_count: PositiveInt = 10_000
    entity_candidate_count: PositiveInt = 2500
    quota_multiplier: NonNegativeInt = 30  # each channel keeps this multiple of its quota
    # Above this size, the three counts grow with its fourth root, or recall would fall.
    reference_fact_count: PositiveInt = 160_000
    # Weights in the coarse score, in which presence in the image has the weight 1.
    question_weight: PositiveFloat = 1.2
    relation_weight: PositiveFloat = 0.6


class GalleryConfig(_FrozenConfig):
    """The comparison of an image with reference images, by SigLIP embeddings."""

    margin_top_k: PositiveInt = 5
    padding_similarity: float = 0.15  # of the competitors that a small catalog lacks
    # The highest mean similarity of a kind's reference images, for two, three, and more of them.
    # Five different zebras reach 0.5. So do the studio and shelf images of one product.
    max_kind_similarities: tuple[float, ...] = (0.2, 0.35, 0.5)
    max_product_kind_similarity: float = 0.3
    # For a thing that the user declares a kind: the values of REFERENCE_FEATURE_NAMES.
    typical_kind_features: tuple[float, float, float, float] = (0.18, 0.68, 0.7, 1.0)
    coarse_multiplier: PositiveInt = 6  # things compared region by region, per selected thing
    noun_smoothing: PositiveFloat = 1e-3  # so that one atypical image cannot exclude a noun


class ScoringConfig(_FrozenConfig):
    """The weights in `FactScorer`. A term without a field has the weight 1."""

    # The score of an entity.
    word_overlap_weight: float = 0.5
    # The proposal score rises from 0 at this similarity to the first proposal, to 1 at equality.
    min_proposal_similarity: float = Field(default=0.5, lt=1)
    proposal_presence_weight: float = 0.5
    # The presence score of a subject with log odds: a base score, plus its normalized log odds.
    recognized_score: float = 1.3
    rejected_score: float = 0.2
    log_odds_weight: float = 0.2
    # The score of a relation: its similarity to the question, and to the question's phrases.
    column_weight: float = 1.2
    phrase_weight: float = 0.3
    # Channel 1: the question asks for the object.
    lookup_topic_weight: float = 1.5
    lookup_object_weight: float = 0.5
    lookup_value_count_penalty: float = 0.1
    # Channel 2: one entity is in the image, and the other is in the question.
    image_pair_question_weight: float = 1.2
    image_pair_relation_weight: float = 0.3
    # Channel 3: both entities are in the question.
    question_pair_relation_weight: float = 0.3
    # Channel 4: the relation matches the question, with any subject.
    any_subject_relation_weight: float = 4.0
    # Channel 5: the object is a proposed answer.
    proposal_relation_weight: float = 0.5
    proposal_object_weight: float = 0.3
    proposal_match_weight: float = 0.7


class RetrievalConfig(_FrozenConfig):
    """A name's margin is its SigLIP logit minus that of the best background class."""

    # Facts kept by each retrieval channel, from a user's knowledge base and from a bundled one.
    user_quotas: tuple[int, int, int, int, int] = (20, 28, 4, 4, 6)
    bundled_quotas: tuple[int, int, int, int, int] = (14, 6, 1, 2, 2)
    first_hop_count: NonNegativeInt = 6  # user facts whose objects are looked up as subjects
    second_hop_count: PositiveInt = 2  # facts kept per such object; twice that for user facts
    absence_margin: PositiveFloat = 15.0  # a name's presence score is 0 at minus this margin
    secondary_proposal_weight: float = 0.6  # relative to the first proposal
    max_log_odds: PositiveFloat = 6.0  # bounds the magnitude of a thing's log odds
    min_seen_name_margin: float = -1.0
    # Added to the log odds of a thing whose name is detected, so that adding reference images does
    # not lower its recall.
    seen_name_bonus: float = 3.5
    # A large file holds records if this fraction of its facts have no other value.
    min_single_valued_fraction: float = 0.95
    relation_value_count: PositiveInt = 3  # values that are embedded with each relation
    scoring: ScoringConfig = ScoringConfig()
    shortlist: ShortlistConfig = ShortlistConfig()
    gallery: GalleryConfig = GalleryConfig()


DEFAULT_RETRIEVAL_CONFIG = RetrievalConfig()
