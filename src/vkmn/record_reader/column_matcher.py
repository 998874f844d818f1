"""A small network over the relation encoder's embeddings of a question and of columns.

The relation encoder covers far more paraphrases than the cross-encoder, but its cosine does not
separate a related column from one that answers the question. This network learns that difference,
relative to the logit 0 of "no column". Column embeddings are cached, so it is cheap for any number
of columns.
"""

from collections.abc import Callable, Mapping
from typing import Any

_INPUT_SCALE = 10  # gives the components of a unit vector a variance nearer to 1


def compute_match_logits(
    weights: Mapping[str, Any],
    questions: Any,
    columns: Any,
    dropout: Callable[[Any], Any] = lambda inputs: inputs,
) -> Any:
    """Return (..., C) for arrays or tensors `questions` (..., 1, D) and `columns` (..., C, D)."""
    questions = _INPUT_SCALE * (questions - weights["question_mean"])
    columns = _INPUT_SCALE * (columns - weights["column_mean"])
    similarity = (questions * columns) @ weights["similarity"] / _INPUT_SCALE
    questions, columns = dropout(questions), dropout(columns)
    bilinear = (questions @ weights["question_factor"]) * (columns @ weights["column_factor"])
    hidden = questions @ weights["question_hidden"] + columns @ weights["column_hidden"]
    hidden = hidden + similarity[..., None] * weights["similarity_hidden"] + weights["hidden_bias"]
    return similarity + bilinear.sum(-1) + hidden.clip(0) @ weights["output"] + weights["bias"]
