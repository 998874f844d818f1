"""The contents of `reader.json`: every constant that can change an answer from a record."""

from pydantic import BaseModel, ConfigDict

from vkmn.reasoning.execution import ExecutionConfig
from vkmn.runtime.hub import ModelSource


class _FrozenConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class LogitCalibration(_FrozenConfig):
    """The affine map to a cell's logit, relative to the logit 0 of "no column"."""

    relevance_weight: float = 1.0
    matcher_weight: float = 0.0
    lexical_weight: float = 0.0
    bias: float = 0.0


class AddressingConfig(_FrozenConfig):
    # The column matcher needs an English question, and the encoder that it was trained on.
    matcher_encoder: str = ""
    with_matcher: LogitCalibration = LogitCalibration()
    without_matcher: LogitCalibration = LogitCalibration()
    shortlist_size: int = 8
    blank_shortlist_size: int = 4
    # The relation encoder cannot rank the columns for a question in another language.
    other_language_shortlist_size: int = 64
    item_bonus: float = 3.0  # to the logit of a column with an item that a condition mentions
    cost_penalty: float = 3.0  # to the logit of `Cost` beside `Price`, unless the owner asks
    min_blank_prior: float = 0.02
    name_bonus: float = 8.0  # to the name's logit, times P(the question asks for the name)
    max_no_column_probability: float = 0.42
    min_probability: float = 0.4  # of the best column
    min_flag_probability: float = 0.6
    min_unnamed_flag_probability: float = 0.85  # for a yes or no, if no word is in the question
    min_tie_probability: float = 0.7  # or of two that tie, together
    tie_ratio: float = 0.5  # a second column ties at this fraction of the best one's probability


class PositionConfig(_FrozenConfig):
    """An offset is the distance of a box's center from a side, as a fraction of the image."""

    max_offset: float = 0.45
    max_central_box_offset: float = 0.4  # for a box that crosses the image's center line
    max_center_offset: float = 0.15  # from the center, for `the middle one`
    min_offset_lead: float = 0.08  # over the next box


class PrintedNamesConfig(_FrozenConfig):
    min_confidence: float = 0.85  # of an OCR line
    prominent_height_ratio: float = 0.6  # to the tallest line
    same_height_ratio: float = 0.85  # between the lines of one title


class LinkingConfig(_FrozenConfig):
    """A name's margin is its SigLIP logit minus that of the best background class."""

    min_margin: float = -8.0
    verified_name_count: int = 3
    # Log odds of a name with BLIP's verification, and without it.
    blip_weight: float = 0.85
    verified_margin_weight: float = 0.33
    verified_bias: float = -0.3
    margin_weight: float = 0.78
    bias: float = 4.6
    min_noun_margin: float = -5.0  # for a noun of the question that no record has
    # Two names whose SigLIP text embeddings are this similar are visually indistinguishable.
    max_name_similarity: float = 0.9
    min_name_lead: float = 2.0  # unless their log odds differ by this much
    min_contrast: float = 2.0  # the standard deviation of an image's 8-bit luminance
    printed_code_probability: float = 0.98
    printed_title_probability: float = 0.9
    # An unrecognized match with this probability is suggested, and disables linking by name.
    min_offered_probability: float = 0.3
    min_missing_name_probability: float = 0.7
    min_name_extension_probability: float = 0.85  # that an adjacent word is part of the same name
    ranked_name_count: int = 12
    min_filling_width: float = 0.5  # of a box that is too wide for another thing beside it
    position: PositionConfig = PositionConfig()
    printed_names: PrintedNamesConfig = PrintedNamesConfig()


class ReaderConfig(_FrozenConfig):
    encoder: ModelSource
    addressing: AddressingConfig = AddressingConfig()
    execution: ExecutionConfig = ExecutionConfig()
    linking: LinkingConfig = LinkingConfig()
    # The weights of the cross-encoder's operator logits and of the linear model's.
    operator_weights: tuple[float, float] = (1.0, 0.0)
    min_separator_probability: float = 0.6  # to split a compound question
    min_visible_probability: float = 0.5
    min_specific_probability: float = 0.9  # to abstain if no thing is given or has reference images
