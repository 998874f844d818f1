"""Calibration of the reader's three models on held-out questions and tables."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from record_reader.embedded import embed_examples, is_english, sample_distinct_examples
from record_reader.example import Example
from record_reader.generator import ExampleGenerator
from record_reader.matcher import compute_addressing_loss
from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.reasoning.operators import Operator
from vkmn.record_reader.column_matcher import compute_match_logits
from vkmn.record_reader.config import AddressingConfig, LogitCalibration, ReaderConfig
from vkmn.record_reader.reader import READER_CONFIG_FILE, RecordReader, load_reader
from vkmn.runtime.backend import Array
from vkmn.runtime.hub import ModelSource
from vkmn.training.optimization import minimize_with_lbfgs

_ADDRESSING_EXAMPLE_COUNT, _NEGATIVE_COUNT = 1200, 6
_OPERATOR_EXAMPLE_COUNT = 500


def calibrate_reader(
    data_directory: Path, reader_directory: Path, encoder: ModelSource, encoders: FeatureExtractor
) -> None:
    """Write the configuration that fits the weights in `reader_directory`."""
    config_path = reader_directory / READER_CONFIG_FILE
    config_path.write_text(ReaderConfig(encoder=encoder).model_dump_json())
    reader = load_reader(str(reader_directory.resolve()), reader_directory, "cpu", "auto")
    generator = ExampleGenerator(data_directory, True, _NEGATIVE_COUNT, removal_rate=0)
    examples = sample_distinct_examples(generator, _ADDRESSING_EXAMPLE_COUNT)
    features, targets = _compute_features(examples, reader, encoders)
    english_mask = torch.tensor([is_english(example.question) for example in examples])
    sources = np.array([example.source for example in examples])
    addressing = AddressingConfig(
        matcher_encoder=encoders.settings.paraphrases.name,
        with_matcher=_fit_calibration(
            features[english_mask], targets[english_mask], sources[english_mask]
        ),
        without_matcher=_fit_calibration(features * torch.tensor([1, 0, 1, 1]), targets, sources),
    )
    operator_weights = _fit_operator_weights(generator, reader)
    config = ReaderConfig(encoder=encoder, addressing=addressing, operator_weights=operator_weights)
    config_path.write_text(config.model_dump_json(indent=1) + "\n")


def _compute_features(
    examples: Sequence[Example], reader: RecordReader, encoders: FeatureExtractor
) -> tuple[Tensor, Tensor]:
    """Return features (B, C, 4), in the order of `LogitCalibration`'s fields, and targets (B,)."""
    embedded = embed_examples(examples, encoders.relation_embeddings)
    questions, columns = embedded.questions[:, None], embedded.columns[embedded.column_indices]
    matches = compute_match_logits(reader.matcher_weights, questions.numpy(), columns.numpy())
    rows = []
    for example, logits in zip(examples, matches.tolist(), strict=True):
        pairs = zip(reader.score_cells(example.question, example.cells), logits, strict=False)
        rows.append([[cell.relevance, logit, cell.lexical_relevance, 1] for cell, logit in pairs])
    return pad_sequence(list(map(torch.tensor, rows)), batch_first=True), embedded.targets


def _fit_calibration(features: Tensor, targets: Tensor, sources: Array) -> LogitCalibration:
    is_cell = features[..., -1] > 0

    def compute_loss(weights: Tensor) -> Tensor:
        return compute_addressing_loss(features @ weights, is_cell, targets)

    initial_weights = torch.tensor([1.0, 0.0, 0.0, 0.0])
    weights = minimize_with_lbfgs(compute_loss, initial_weights, max_iterations=100)
    print(f"loss {compute_loss(weights).item():.3f}, weights {weights.tolist()}")
    logits = (features @ weights).masked_fill(~is_cell, -torch.inf)
    predicted = torch.nn.functional.pad(logits, (1, 0)).argmax(1)
    outcomes = defaultdict(list)
    for source, prediction, target in zip(sources, predicted, targets, strict=True):
        outcomes[source].append([bool(prediction == target), bool(target != prediction > 0)])
    for source, source_outcomes in outcomes.items():
        print(
            "  {}: {:.0%} right, {:.0%} cite another cell".format(
                source, *np.mean(source_outcomes, 0)
            )
        )
    values = (round(weight, 4) for weight in weights.tolist())
    return LogitCalibration(**dict(zip(LogitCalibration.model_fields, values, strict=True)))


def _fit_operator_weights(generator: ExampleGenerator, reader: RecordReader) -> tuple[float, float]:
    """Return the weights of the cross-encoder's operator logits and of the linear model's."""
    random = Random(1)
    examples: list[Example] = []
    while len(examples) < _OPERATOR_EXAMPLE_COUNT:
        example = generator.sample_addressing_example(random)
        if len(example.operator) == 1 and example.operator != (Operator.NONE,):
            examples.append(example)
    model_logits = []
    for weights in ((1.0, 0.0), (0.0, 1.0)):
        reader.settings = reader.settings.model_copy(update={"operator_weights": weights})
        scores = [reader.score_cells(e.question, [e.cells[e.target]])[0] for e in examples]
        model_logits.append(
            torch.tensor([[*score.operators.values()] for score in scores]).clamp(1e-30).log()
        )
    logits = torch.stack(model_logits, -1)
    targets = torch.tensor([list(Operator).index(e.operator[0]) for e in examples])
    grid = torch.cartesian_prod(*[torch.arange(0, 16) / 10] * 2)
    losses = torch.stack([torch.nn.functional.cross_entropy(logits @ w, targets) for w in grid])
    best = grid[losses.argmin()].tolist()
    for name, mixture in {"cross-encoder": [1.0, 0], "linear": [0, 1.0], "both": best}.items():
        accuracy = ((logits @ torch.tensor(mixture)).argmax(1) == targets).float().mean()
        print(f"operator, {name}: {accuracy:.1%} right")
    return round(best[0], 1), round(best[1], 1)
