"""`Answer` factories for tests of output formatting."""

from dataclasses import replace

import numpy as np

from vkmn.models.slots import Basis
from vkmn.pipeline.answer import Answer, UsedFact


def create_used_fact(
    relation="maker", value="Amber", source="shop.csv:2", subject="Vase", id="V-1"
):
    return UsedFact(subject, relation, value, 0.9, source, id)


def create_answer(text="Amber", facts=(), **overrides):
    """Return an `Answer` whose attention is on the top right quadrant of the image."""
    basis = Basis.UNKNOWN if text == "unknown" else Basis.FACTS if facts else Basis.PHOTO
    attention = np.array([[0.0, 1.0], [0.0, 0.0]])
    answer = Answer(
        "Who?", text, 0.9, basis, [text], list(facts), [], [], [], [], "", {}, attention
    )
    return replace(answer, **overrides)
