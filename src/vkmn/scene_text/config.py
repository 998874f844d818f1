"""Every constant that can change an answer from text. Distances are in character heights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SceneTextConfig:
    min_request_probability: float = 0.5
    min_trained_confidence: float = 0.5  # above it, a fine-tuned model's answer is kept
    min_cell_confidence: float = 0.8  # above it, a cell answers a request for a transcript

    # OCR
    min_pixel_count: int = 400_000
    max_pixel_count: int = 2_000_000
    pixel_ratio: float = 1.7  # of the OCR input to the image, within those limits
    min_line_confidence: float = 0.7
    max_reread_confidence: float = 0.95  # a less confident line is read again from a crop
    max_reread_count: int = 4
    reread_height: int = 128  # of the crop, in pixels
    color_image_side: int = 1024  # of the copy that is kept for questions about color
    max_line_count: int = 300  # the largest are kept, since layout is quadratic

    # Layout
    max_block_gap: float = 1.3
    max_row_gap: float = 2.0
    max_phrase_gap: float = 0.5
    max_phrase_size_ratio: float = 1.6
    max_value_gap: float = 1.5  # from a key down to its value
    max_name_word_count: int = 6
    min_match_ratio: float = 85.0  # RapidFuzz's, for a word of the question or an image answer

    # Terms of a span's logit
    size_weight: float = 2.0  # times the log of its size relative to the largest span's
    confidence_weight: float = 6.0  # times the log of its OCR confidence
    attention_weight: float = 1.0  # times the log of the relative attention on it
    position_weight: float = 7.0  # times its distance, in image sides, from the named position
    max_position_distance: float = 0.7  # beyond it, the span is on the opposite side
    superlative_weight: float = 4.0  # replaces size_weight for `largest` and `smallest`
    anchor_bonus: float = 4.0
    color_bonus: float = 2.0
    agreement_bonus: float = 3.0
    category_bonus: float = 1.5  # `Rose Cafe` for `the name of the cafe`
    proper_name_bonus: float = 1.0
    phrase_bonus: float = 0.5
    key_bonus: float = 9.0
    mismatch_penalty: float = 4.0  # it repeats the question, or breaks one of its constraints
    fragment_penalty: float = 1.5  # part of a line or block, or fewer than three characters

    # The logit of "no span answers"
    null_logit: float = -3.0
    implicit_null_logit: float = -2.0
    image_answer_weight: float = 3.0  # times the image answer's confidence, for an implicit request
    min_probability: float = 0.3  # of the best span, for an implicit request or a typed value

    # The vision-language model, which chooses among several texts in `default`
    max_prompt_line_count: int = 25
    max_brief_word_count: int = 8  # a longer transcript is not replaced by its brief answer
    min_grounding_ratio: float = 80.0  # RapidFuzz's, between its answer and the printed words
    generated_probability: float = 0.8  # or 1 if the ranking agrees
    max_image_answer_confidence: float = 0.8  # above it, an implicit request skips the model

    max_score_count: int = 20

    # Upper bounds of the confidence: OCR errs on text that it scores 1, and misses some text.
    keyed_reliability: float = 0.95  # for an explicit request
    unkeyed_reliability: float = 0.7
