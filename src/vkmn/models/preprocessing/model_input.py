"""The network's input for one question: features, retrieved facts and candidate answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from vkmn.knowledge.facts import RetrievedFact
from vkmn.runtime.backend import Array

# Reserved candidates. OTHER_INDEX holds the probability of all unlisted answers, so that the listed
# ones are not overconfident. UNKNOWN_INDEX is the answer `unknown`.
OTHER_INDEX, UNKNOWN_INDEX = 0, 1
EMPTY_SLOT = -1  # in `slot_values`, for a slot without a value


@dataclass(frozen=True, kw_only=True)
class ModelInput:
    """In shapes, F is the number of retrieved facts, K of blocks and C of candidates."""

    features: dict[str, Array]  # inputs of the input module, the reranker and the slot scorer
    facts: list[RetrievedFact]
    slot_values: Array  # (F, K) the candidate index in each slot, or EMPTY_SLOT
    candidates: list[str]  # merged if they differ only in a plural suffix or an article
    candidate_entries: Sequence[str] = ()  # open vocabulary only: each candidate's input to Φ
    # (C,) the input module's probabilities; with a fixed vocabulary, 1 for each allowed candidate.
    proposal_probs: Array
    is_multiple_choice: bool  # if so, only the choices are proposed

    def is_allowed(self, candidate_index: int) -> bool:
        """Return whether the question has no choices, or `candidate_index` is one of them."""
        return not self.is_multiple_choice or bool(self.proposal_probs[candidate_index] > 0)
