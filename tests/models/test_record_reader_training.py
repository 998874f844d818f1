"""scripts/record_reader: its example generator, and one training step on the tiny encoder."""

import importlib
import shutil
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest
import safetensors.torch
import torch

from vkmn.reasoning.labels import OUTPUT_NAMES, Intent
from vkmn.record_reader.column_matcher import compute_match_logits
from vkmn.record_reader.inputs import pack_inputs
from vkmn.record_reader.reader import load_reader


@pytest.fixture(scope="module")
def scripts():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "scripts")
        names = "adapters", "batching", "embedded", "generator", "lexical", "matcher", "training"
        return SimpleNamespace(
            **{name: importlib.import_module(f"record_reader.{name}") for name in names}
        )


@pytest.fixture(scope="module")
def generator(scripts, data_directory):
    return scripts.generator.ExampleGenerator(data_directory)


def sample_examples(generator, seed, count=300):
    random = Random(seed)
    return [generator.sample(random) for _ in range(count)]


def test_examples_are_seeded_and_well_formed(generator):
    examples = sample_examples(generator, 0)
    assert examples == sample_examples(generator, 0) != sample_examples(generator, 1)
    assert {intent for example in examples for intent in example.intent} == set(Intent)
    assert any(example.cells and example.target < 0 for example in examples)
    for example in examples:
        assert example.question.strip()
        assert "{" not in example.question
        assert -1 <= example.target < len(example.cells)


def test_validation_is_disjoint_from_training(scripts, generator, data_directory):
    validation = scripts.generator.ExampleGenerator(data_directory, validation=True)
    assert {table.table for table in validation.tables}.isdisjoint(
        table.table for table in generator.tables
    )
    for name, rows in validation.record_rows.items():
        training_questions = {row["question"].lower() for row in generator.record_rows[name]}
        assert rows
        assert training_questions.isdisjoint(row["question"].lower() for row in rows)


def test_matcher_learns_to_reject_similar_column(scripts, monkeypatch):
    """Question 0 is answered by column 1. Question 1 is as similar to it, but has no answer."""
    monkeypatch.setattr(scripts.matcher, "_EPOCH_COUNT", 40)
    axes = torch.eye(8)
    questions = torch.nn.functional.normalize(axes[:1] + axes[2:4])
    columns = torch.cat([torch.zeros(1, 8), axes[:2]])
    indices, targets = torch.tensor([[1, 2]] * 512), torch.tensor([1, 0] * 256)
    examples = scripts.embedded.EmbeddedExamples(
        questions.repeat(256, 1), columns, indices, targets
    )
    weights = scripts.matcher.train_matcher(examples)
    logits = compute_match_logits(weights, questions[:, None].numpy(), columns[1:].numpy())
    assert (logits > 0).tolist() == [[True, False], [False, False]]


def test_inference_reproduces_outputs_after_one_training_step(
    scripts, generator, tiny_reader, tmp_path, monkeypatch
):
    monkeypatch.setattr(scripts.adapters, "_FROZEN_LAYER_COUNT", 1)
    encoder_directory = tiny_reader.with_name("cross_encoder")
    torch.manual_seed(0)
    network = scripts.adapters.build_trainable_network(encoder_directory)
    collator = scripts.batching.Collator(encoder_directory)
    monkeypatch.setattr(scripts.training, "_VALIDATION_BATCH_COUNT", 1)
    settings = SimpleNamespace(steps=1, batch_size=8, learning_rate=1e-3)
    generators = generator, generator
    scripts.training.train_network(
        network, generators, collator, settings, tmp_path / "checkpoint.pt"
    )
    assert torch.load(tmp_path / "checkpoint.pt")["step"] == 1
    updates = [value for name, value in network.named_parameters() if name.endswith(".up")]
    assert updates
    assert all(update.isfinite().all() and update.any() for update in updates)

    with torch.no_grad():  # one warm-up step is too small for a dropped update to be detected
        for update in updates:
            update.normal_(std=0.05)
    directory = shutil.copytree(tiny_reader, tmp_path / "trained")
    weights = scripts.adapters.get_trained_parameters(network)
    safetensors.torch.save_file(weights, directory / "reader.safetensors")
    reader = load_reader("trained", tmp_path, "cpu", "float32")
    question, cells = "Who made this?", ["maker: Holt", "price: 12"]
    question_ids, *cell_ids = (collator.tokenizer.encode(text).ids for text in [question, *cells])
    outputs = network(*(torch.tensor([values]) for values in pack_inputs(question_ids, cell_ids)))
    expected = dict(zip(OUTPUT_NAMES, outputs, strict=True))
    for index, scores in enumerate(reader.score_cells(question, cells)):
        assert scores.relevance == pytest.approx(expected["relevance"][0, index].item(), abs=0.01)
        operators = expected["operator"][0, index].softmax(-1).tolist()
        assert list(scores.operators.values()) == pytest.approx(operators, abs=0.005)
