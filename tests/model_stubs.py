"""Stubs for the memory network and the image encoders, whose random weights are uninformative.

The record reader's stub is in scripted_reader.py.
"""

import numpy as np
import torch

from vkmn.models.memory.slot_scorer import SlotScorer
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor
from vkmn.models.slots import BLOCKS
from vkmn.retrieval.index.fact_index import FactIndex

_ABSENT_MARGIN = -1e3  # below the tiny reader's `min_margin`


def stub_slot_scores(monkeypatch, is_selected, block="object", image_logit=0.0):
    """Make the network attend to `block` of the selected rows, preferring unrejected ones."""
    build_input, rows = OpenVocabularyPreprocessor.build_single_input, []

    def record_rows(*arguments):
        model_input = build_input(*arguments)
        rows[:] = model_input.facts
        return model_input

    def compute_logits(_, batch):
        batch.has_own_facts.fill_(True)  # allows `unknown` with an empty knowledge base
        slot_logits = torch.full(batch.values.shape, -50.0)
        for index, row in enumerate(rows):
            if is_selected(row):
                slot_logits[0, index, BLOCKS.index(block)] = 20.0 if row.rejection_reason else 40.0
        return torch.tensor([[image_logit, 0]]), slot_logits

    monkeypatch.setattr(OpenVocabularyPreprocessor, "build_single_input", record_rows)
    monkeypatch.setattr(SlotScorer, "forward", compute_logits)


def stub_name_margins(monkeypatch, **margins):
    """Set the SigLIP margin of each normalized name in every image. Other names are absent."""

    def get_margins(index, query):
        values = np.array(
            [margins.get(name, _ABSENT_MARGIN) for name in index.siglip_encoded_subjects]
        )
        return np.repeat(values[:, None], len(query.region_embeddings), 1).astype(np.float32)

    monkeypatch.setattr(FactIndex, "compute_presence_margins", get_margins)


def override_config(monkeypatch, config_class, **values):
    """Override `values` on every instance of a frozen config, including existing ones."""
    for name, value in values.items():
        assert name in config_class.model_fields
        getter = property(lambda _, value=value: value)
        monkeypatch.setattr(config_class, name, getter, raising=False)
