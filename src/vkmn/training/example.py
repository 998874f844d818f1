"""A training example for the memory network, before encoding."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vkmn.datasets import Example
from vkmn.knowledge.facts import Fact, Thing
from vkmn.models.slots import Basis


@dataclass(frozen=True)
class TrainingExample:
    kind: str  # the task; validation scores each kind separately
    image_path: Path
    question: str
    answers: dict[str, float]  # each correct answer's credit, from 0 to 1; may be empty
    basis: Basis | None = None  # the required source of the answer, if known
    supporting_facts: Sequence[Fact] = ()  # the facts that the answer may cite
    catalog: Sequence[Fact] = ()  # the user's facts
    has_large_knowledge_base: bool = False  # of commonsense facts
    has_starter_facts: bool = True
    subject_name: str = ""  # the thing in the image, which `catalog` may have a row for
    things: Sequence[Thing] = ()  # with reference images; see `encode_reference_image`
    selected_thing: str = ""  # the thing that the user selected

    @property
    def sample_weight(self) -> float:
        """The weight in reranker and confidence fits.

        Only knowledge questions resemble unseen ones: BLIP was trained on the visual questions, and
        the rest are synthetic.
        """
        return 8 if self.kind.startswith("knowledge") or self.kind == "supported" else 1


def compute_answer_credits(example: Example) -> dict[str, float]:
    """Return each answer's credit as in the VQA metric: three votes give full credit."""
    votes = Counter(example.answers)
    return {answer: min(1, count / min(3, len(example.answers))) for answer, count in votes.items()}
