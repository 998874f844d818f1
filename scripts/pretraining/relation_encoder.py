"""Fine-tuning of the relation encoder to select the column that a question asks for.

Each linear layer gets a LoRA update (Hu et al. 2021), which is merged on loading, so inference is
no slower. The sheets share no wording with the episodes, on which g learns the weight of this
encoder.
"""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from vkmn.encoders.sentence import RelationEncoder
from vkmn.inputs.text import normalize_question, normalize_relation, normalize_text
from vkmn.knowledge.facts import format_relation_value
from vkmn.runtime.backend import LORA_DOWN_SUFFIX, LORA_UP_SUFFIX, Array
from vkmn.runtime.backend_factory import create_backend
from vkmn.runtime.hub import ModelSource
from vkmn.runtime.torch_modules import build_stage
from vkmn.training.data.catalogs import Sheet
from vkmn.training.optimization import minimize_loss
from vkmn.utils.progress import track_progress

_LORA_RANK, _EPOCH_COUNT, _SHEETS_PER_STEP, _LEARNING_RATE = 8, 2, 2, 1.5e-3
_TEXTS_PER_BATCH = 32
_LOGIT_SCALE = 20
_NO_COLUMN_SIMILARITY = 0.3  # the fixed score of "no column", the target of visual questions
_OTHER_SHEET_PENALTY = 0.075  # subtracted from other sheets' columns, which may also be correct


class _LoraLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer
        self.down = nn.Parameter(
            torch.randn(_LORA_RANK, layer.in_features) / layer.in_features**0.5
        )
        self.up = nn.Parameter(torch.zeros(layer.out_features, _LORA_RANK))

    def forward(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.layer(x)) + x @ self.down.T @ self.up.T


def fine_tune_relation_encoder(
    source: ModelSource, sheets: Sequence[Sheet], use_mixed_precision: bool
) -> dict[str, Array]:
    """Return the LoRA factors, under their keys in `EncoderStatistics.layer_data`."""
    random, model = Random(0), RelationEncoder(source, create_backend({}, "cpu", "float32"))
    torch.manual_seed(0)
    stage = build_stage(model.stages[0].build, model.directory, {})
    lora_layers = {
        name: _LoraLinear(layer.bfloat16() if use_mixed_precision else layer)
        for name, layer in stage.named_modules()
        if isinstance(layer, nn.Linear) and ".encoder." in name
    }
    for name, layer in lora_layers.items():
        stage.set_submodule(name, layer)

    def encode_texts(texts: list[str]) -> Tensor:
        order = np.argsort([len(text) for text in texts])  # similar lengths need less padding
        embeddings = []
        for indices in np.array_split(order, len(texts) // _TEXTS_PER_BATCH + 1):
            with torch.autocast("cpu", torch.bfloat16, enabled=use_mixed_precision):
                embeddings += stage(
                    *map(torch.from_numpy, model.tokenize([texts[i] for i in indices]))
                )
        return torch.cat(embeddings)[order.argsort()].float()

    shuffled_sheets = [
        sheet for _ in range(_EPOCH_COUNT) for sheet in random.sample(sheets, len(sheets))
    ]

    def compute_learning_rate_factor(step: int) -> float:
        progress = (step * _SHEETS_PER_STEP + 1) / (len(shuffled_sheets) + 1)
        return min(10 * progress, 1 - progress)

    optimizer = torch.optim.AdamW(
        [p for p in stage.parameters() if p.requires_grad], _LEARNING_RATE
    )
    minimize_loss(
        lambda start: _compute_loss(
            shuffled_sheets[start : start + _SHEETS_PER_STEP], encode_texts, random
        ),
        track_progress(range(0, len(shuffled_sheets), _SHEETS_PER_STEP), "Tuning the matcher"),
        LambdaLR(optimizer, compute_learning_rate_factor),
    )
    return {
        f"{model.stages[0].id}/{name}{suffix}": weight.detach().half().numpy()
        for name, layer in lora_layers.items()
        for suffix, weight in ((LORA_DOWN_SUFFIX, layer.down), (LORA_UP_SUFFIX, layer.up))
    }


def _compute_loss(
    sheets: list[Sheet], encode_texts: Callable[[list[str]], Tensor], random: Random
) -> Tensor:
    """Return the cross-entropy over columns. A visual question's target is "no column"."""
    columns = [
        (sheet_index, column)
        for sheet_index, sheet in enumerate(sheets)
        for column in sheet["columns"]
    ]
    rows = [
        (question.replace("{value}", random.choice(column["values"])), sheet_index, target)
        for target, (sheet_index, column) in enumerate(columns)
        for question in [*column["questions"], column["claim"]]
    ]
    rows += [
        (q, sheet_index, len(columns)) for sheet_index, s in enumerate(sheets) for q in s["visual"]
    ]
    questions, sheet_indices, targets = zip(*rows, strict=True)
    cells = [
        format_relation_value(
            normalize_relation(random.choice(c["names"])),
            normalize_text(random.choice(c["values"])),
        )
        for _, c in columns
    ]
    similarities = encode_texts(list(map(normalize_question, questions))) @ encode_texts(cells).T
    is_other_sheet = torch.tensor(sheet_indices)[:, None] != torch.tensor(
        [sheet_index for sheet_index, _ in columns]
    )
    scores = nn.functional.pad(
        similarities - _OTHER_SHEET_PENALTY * is_other_sheet, (0, 1), value=_NO_COLUMN_SIMILARITY
    )
    return nn.functional.cross_entropy(_LOGIT_SCALE * scores, torch.tensor(targets))
