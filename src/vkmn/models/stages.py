"""The trained modules of an open-vocabulary model, as traceable stages for one question."""

from pathlib import Path

import torch
from torch import Tensor

from vkmn.encoders.siglip import GRID_SIZE
from vkmn.models.preprocessing.batch import Batch
from vkmn.models.proposer import Proposer
from vkmn.models.settings import OpenVocabularySettings
from vkmn.models.torch_model import load_model
from vkmn.retrieval.fact_features import FACT_FEATURE_COUNT
from vkmn.retrieval.proposal_features import PROPOSAL_FEATURE_COUNT, QUESTION_FEATURE_COUNT
from vkmn.runtime.stage import Stage


class ProposerStage(Stage):
    """Runs `Proposer.forward_single`. The parameters of `forward` are the stored input names."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        proposer = load_model(directory).proposer_or_vocabulary
        assert isinstance(proposer, Proposer)
        self.proposer, (text_dim, image_dim) = proposer, proposer.text_to_siglip_projection.shape
        patches = torch.zeros(GRID_SIZE**2, image_dim, dtype=torch.float16)
        self.example_inputs = (torch.zeros(text_dim), torch.zeros(2, image_dim), patches)
        self.input_shapes = [(text_dim,), (-1, image_dim), (GRID_SIZE**2, image_dim)]

    def forward(self, meaning: Tensor, scene: Tensor, cells: Tensor) -> tuple[Tensor, ...]:
        return self.proposer.forward_single(meaning, scene, cells)


class NetworkStage(Stage):
    """Maps the tensors of a `Batch`, in the order of `input_names`, to those of a `ModelOutput`."""

    def __init__(self, directory: Path, input_names: tuple[str, ...]) -> None:
        super().__init__()
        self.input_names = input_names
        model = load_model(directory)
        self.network = model.network
        input_settings = model.settings.input
        network_settings = model.settings.network
        assert isinstance(input_settings, OpenVocabularySettings)
        # A negative size is dynamic. The sizes differ, because the tracer would unify equal ones.
        facts, candidates, proposals, entries, rows, columns = -4, -6, -3, -5, -7, -8
        inputs = {
            "meaning": ((1, network_settings.entry_width), torch.float32),
            "state": ((1, input_settings.state_width), torch.float32),
            "attention": ((1, rows, columns), torch.float32),
            "question_evidence": ((1, QUESTION_FEATURE_COUNT), torch.float32),
            "proposal_evidence": ((1, proposals, PROPOSAL_FEATURE_COUNT), torch.float32),
            "fact_evidence": ((1, facts, FACT_FEATURE_COUNT), torch.float16),
            "phi": ((entries, network_settings.entry_width), torch.float32),
            "triples": ((1, facts, 3), torch.long),
            "values": ((1, facts, network_settings.blocks), torch.long),
            "candidates": ((1, candidates), torch.long),
            "proposed": ((1, candidates), torch.float32),
            "has_own_facts": ((1,), torch.bool),
        }
        input_specs = [inputs[name] for name in input_names]
        self.example_inputs = tuple(
            torch.ones(*map(abs, shape), dtype=dtype) for shape, dtype in input_specs
        )
        self.input_shapes = [tuple(max(size, -1) for size in shape) for shape, _ in input_specs]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(
            self.network(Batch.from_tensors(dict(zip(self.input_names, inputs, strict=True))))
        )
