"""The contents of `recognizer.json`: every constant that decides which thing an image shows."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from vkmn.runtime.hub import ModelSource

RECOGNIZER_FILE = "recognizer.json"


class Route(StrEnum):
    """Which linear model scores a pair of images."""

    GEOMETRY = "geometry"  # keypoints align the two
    APPEARANCE = "appearance"  # no alignment, as with fur, plain surfaces or another viewpoint
    PRODUCE = "produce"  # loose produce, which is a variety and never one object


class PrintedWordsConfig(BaseModel):
    """The comparison of the words on a thing with those in its reference image."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min_confidence: float = 0.85  # of an OCR line
    min_conflict_confidence: float = 0.96
    min_match_ratio: float = 75  # RapidFuzz similarities, from 0 to 100
    max_conflict_ratio: float = 50
    # Relative to the tallest line: smaller text is unreliable, or is a date stamp.
    min_height_ratio: float = 0.3
    # Between two lines that count as aligned.
    min_line_overlap: float = 0.6
    min_size_ratio: float = 0.6


class RecognizerConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    encoder: ModelSource
    weights: dict[Route, dict[str, float]]  # by feature name; "none of them" has the logit 0
    min_probability: float = 0.7
    # In a shop, more variants of a product lack reference images than in the training data.
    variant_penalty: float = 1.0
    shortlist_size: int = 8
    # Above any fitted logit, for a query that is identical to a reference image.
    identical_logit: float = 40.0
    # Crops that may contain other candidates, each scored as a separate image.
    max_crop_count: int = 3
    max_same_object_overlap: float = 0.5  # above it, two boxes show one object
    crop_penalty: float = 0.5
    min_crop_area: float = 0.004
    max_crop_area: float = 0.45
    min_patch_recall: float = 0.33  # for a crop where no keypoints match
    # Of several things, one is the image's subject if it is this much more prominent than the next.
    min_prominence_ratio: float = 2.0
    # Printed words are compared for the candidates above this logit.
    min_text_logit: float = -0.5
    text_conflict_penalty: float = 5.0  # for another word where the reference has one
    missing_word_penalty: float = 3.0  # for lacking a word of the query that a competitor has
    printed_words: PrintedWordsConfig = PrintedWordsConfig()
    min_similar_logit: float = -3.0  # below it, the evidence reports that the images differ
