"""Measures how often a memory slot contains the answer, and how often addressing finds it."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from vkmn.datasets import Dataset
from vkmn.evaluation.report import get_expected_answer, group_by_answer_type
from vkmn.inputs.text import compute_answer_key
from vkmn.models.memory.output import ModelOutput
from vkmn.models.preprocessing.model_input import EMPTY_SLOT, ModelInput
from vkmn.models.slots import BLOCKS, get_slot_value
from vkmn.runtime.backend import Array


class FilledSlots(NamedTuple):
    """The values and attention weights of one question's non-empty slots."""

    values: list[str]
    attention: list[float]


@dataclass(frozen=True)
class AddressingStats:
    """Fractions in [0, 1]. The last three cover only questions whose answer is in a slot."""

    count: int
    with_facts: float
    in_a_slot: float
    found: float | None  # the slot with the highest attention contains the answer
    attention: float | None  # the mean total attention on the slots that contain it
    chance: float | None  # the expected value of either under uniform attention


def get_filled_slots(model_input: ModelInput, output: ModelOutput[Array]) -> FilledSlots:
    rows, blocks = np.nonzero(model_input.slot_values != EMPTY_SLOT)
    pairs = zip(rows, blocks, strict=True)
    values = [get_slot_value(model_input.facts[row], BLOCKS[block]) or "" for row, block in pairs]
    return FilledSlots(values, np.exp(output.slot_log_probs[0, rows, blocks]).tolist())


def compute_addressing_stats(
    dataset: Dataset, slots: Mapping[int, FilledSlots]
) -> dict[str, AddressingStats]:
    """Return stats for "all" labeled questions and by answer type. `slots` is by example index."""
    expected_keys = {
        i: compute_answer_key(answer)
        for i in slots
        if (answer := get_expected_answer(dataset.examples[i]))
    }

    def compute_group_stats(group: list[int]) -> AddressingStats:
        rows = []
        for i in group:
            is_match = np.array(
                [compute_answer_key(value) == expected_keys[i] for value in slots[i].values]
            )
            if is_match.any():
                weights = np.array(slots[i].attention)
                rows.append((is_match[weights.argmax()], weights[is_match].sum(), is_match.mean()))
        found, attention, chance = np.mean(rows, 0).tolist() if rows else (None, None, None)
        with_facts = fmean(bool(slots[i].values) for i in group)
        return AddressingStats(
            len(group), with_facts, len(rows) / len(group), found, attention, chance
        )

    groups = {"all": expected_keys, **group_by_answer_type(dataset, expected_keys)}
    return {name: compute_group_stats(list(group)) for name, group in groups.items() if group}
