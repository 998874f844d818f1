"""`vkmn train` on a table, starting from a tiny open-vocabulary model."""

import json
import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import vkmn
from vkmn.datasets import ImageDirectory, read_dataset
from vkmn.models.torch_model import load_model
from vkmn.training import loop
from vkmn.training.data import proposer_dataset, replay
from vkmn.training.data.catalogs import read_thing_templates
from vkmn.training.data.proposer_dataset import sample_weighted_indices
from vkmn.training.data.splits import assign_fold, get_relative_image_name, split_by_image
from vkmn.training.example import TrainingExample
from vkmn.training.run import TrainingRun
from vkmn.training.trainer import train_model

GRADES = ["Grade A", "007", "1,50"]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A directory of solid-color images, with answers outside the model's vocabulary."""
    directory, rows = tmp_path_factory.mktemp("grades"), ["image;question;answer"]
    for shade in range(7):
        for channel, grade in enumerate(GRADES):
            pixel = tuple(255 - 10 * shade if c == channel else 0 for c in range(3))
            Image.new("RGB", (40, 30), pixel).save(directory / f"{channel}-{shade}.png")
            rows += [
                f"{channel}-{shade}.png;What is this?;{grade.upper() if shade == 3 else grade}"
            ]
    (directory / "table.csv").write_text("\n".join(rows))
    return directory


@pytest.fixture
def create_run(data_directory, tmp_path, tiny_fast_model, monkeypatch):
    monkeypatch.setattr(replay, "_MIN_RELATION_COUNT", 1)
    monkeypatch.setattr(replay, "_RECORD_EXAMPLE_STRIDE", 40)
    (starter := tmp_path / "starter.csv").write_text("subject,relation,object\ncow,eats,grass\n")
    for module in ("training.fine_tuning", "models.manifest"):
        monkeypatch.setattr(f"vkmn.{module}.STARTER_FACTS", starter)

    def create(*overrides, output_name="model", **fields):
        defaults = ["training.batch_size=8", "training.learning_rate=0.02", "training.epochs=2"]
        settings = load_model(tiny_fast_model).settings.apply_overrides([*defaults, *overrides])
        datasets = [read_dataset(data_directory / "table.csv")]
        run = TrainingRun(
            settings,
            datasets,
            ImageDirectory(data_directory),
            tmp_path / output_name,
            initial_model=tiny_fast_model,
        )
        return replace(run, **fields)

    return create


@pytest.mark.parametrize(
    ("question", "words"), [("Is the hosre ripe?", ["hosre"]), ("Welche Güte hat das?", None)]
)
def test_training_questions_are_not_corrected_or_rejected(
    create_run, data_directory, tmp_path, question, words
):
    table = (data_directory / "table.csv").read_text().replace("What is this?", question)
    (tmp_path / "custom.csv").write_text(table, encoding="utf-8")
    train_model(run := create_run(datasets=[read_dataset(tmp_path / "custom.csv")]), lambda _: None)
    model = vkmn.load(run.output_directory, bundled_facts=False)
    answer = model.ask(data_directory / "0-0.png", question)
    assert (model.model.metadata["words"], answer.read_as) == (words, question.lower())
    assert not answer.reason


def test_fine_tuning_learns_new_answers_and_logs_accuracy(create_run, data_directory):
    log_lines, run = [], create_run("training.epochs=30", "training.patience=30")
    assert train_model(run, log_lines.append) == []
    assert "Training on 18 questions, checking on 3." in log_lines
    assert any(line.startswith("Epoch 1 of at most 30") and "left" in line for line in log_lines)
    assert log_lines[-3:-1] == ["  100.0  the trained model", "    0.0  the untrained model"]
    assert "always the commonest answer" in log_lines[-1]
    assert ElementTree.parse(run.output_directory / "learning_curve.svg").findall(".//{*}polyline")
    assert not list(run.work_directory.rglob("*.safetensors"))

    model = vkmn.load(run.output_directory)
    assert [
        model.ask(data_directory / f"{c}-0.png", "What is this?").answer for c in range(3)
    ] == GRADES
    choice_answer = model.ask(
        data_directory / "1-0.png", "What is this?", ["grade a", "007", "never seen"]
    )
    assert choice_answer.answer == "007"


def test_model_bundles_facts_except_homonyms(create_run, tmp_path):
    (tmp_path / "shop.csv").write_text("id,name,maker\nA,Mug,Ann\nB,Vase,Bo\nC,Vase,Cy\n")
    run = create_run(fact_paths=[tmp_path / "shop.csv"])
    train_model(run, print)
    with vkmn.KnowledgeBase(run.output_directory / "facts.kb") as knowledge_base:
        assert [f[:3] for f in knowledge_base.facts() if f.relation == "maker"] == [
            ("Mug", "maker", "Ann")
        ]


def test_resumed_run_matches_uninterrupted_run(create_run, monkeypatch):
    uninterrupted = create_run(output_name="uninterrupted")
    interrupted = create_run(output_name="interrupted")
    train_model(uninterrupted, print)
    run_step, calls = loop.run_training_step, []

    def interrupt_step(*arguments):
        calls.append(1)
        if len(calls) == 9:  # in an out-of-fold proposer, after the main one is trained
            raise KeyboardInterrupt
        return run_step(*arguments)

    monkeypatch.setattr(loop, "run_training_step", interrupt_step)
    with pytest.raises(KeyboardInterrupt):
        train_model(interrupted, print)
    assert not (interrupted.output_directory / "model.json").exists()
    train_model(interrupted, print)
    for name in ("proposer", "network"):
        weights = (
            safetensors.torch.load_file(r.output_directory / f"{name}.safetensors")
            for r in (uninterrupted, interrupted)
        )
        torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_unreadable_image_is_skipped_and_reported(create_run, data_directory, tmp_path):
    table = tmp_path / "more.csv"
    table.write_text((data_directory / "table.csv").read_text() + "\ngone.png;What is this?;007")
    run = create_run(datasets=[read_dataset(table)])
    (error,) = train_model(run, print)
    assert "gone.png" in str(error)
    assert (
        json.loads((run.output_directory / "model.json").read_text())["record"]["questions"] == 18
    )


def test_fine_tuning_rejects_architecture_overrides(create_run):
    with pytest.raises(vkmn.VkmnError, match=r"only its training\.\* settings"):
        train_model(create_run("network.width=4"), print)


def test_splits_share_no_image(data_directory):
    images, table = ImageDirectory(data_directory), read_dataset(data_directory / "table.csv")
    readable_paths = list(map(images.find_image, table.examples))
    parts = split_by_image([table, table], images, readable_paths, seed=0)
    training, validation = (
        {e.image for dataset in part for e in dataset.examples} for part in parts
    )
    assert (len(training), len(validation), training & validation) == (18, 3, set())
    with pytest.raises(vkmn.VkmnError, match="at least two readable photos"):
        split_by_image([table], images, readable_paths[:1], seed=0)


def test_early_stopping_restores_best_epoch(create_run, tmp_path, monkeypatch):
    network, scores = torch.nn.Linear(1, 1), [10, 30, 20, 25, 99]
    dataset = type("StubDataset", (), {"sample_epoch_indices": lambda *_: np.zeros(1)})()
    monkeypatch.setattr(loop, "run_training_step", lambda *_: 1.0)
    monkeypatch.setattr(loop, "load_local_micro_batches", lambda *_: [])

    def on_epoch_end(epoch, _):
        network.bias.data.fill_(epoch)
        return {"accuracy": scores[epoch - 1]}

    settings = create_run("training.epochs=5", "training.patience=2").settings.training
    for _ in ("stopped early", "run again"):
        epochs = loop.train_network(network, dataset, settings, tmp_path, on_epoch_end)
        assert ([epoch.accuracy for epoch in epochs], network.bias.item()) == (scores[:4], 2)


def test_indices_are_repeated_by_weight():
    weights = np.array([0.5, 0.5, 2, 3, 7])
    counts = np.bincount(
        sample_weighted_indices(np.arange(4), weights, np.random.default_rng(0)), minlength=5
    )
    assert [counts[:2].sum(), *counts[2:]] == [1, 2, 3, 0]


def test_fitted_confidence_matches_accuracy():
    from vkmn.training.confidence import _fit_logistic_regression

    features = torch.tensor([[0.0, 1.0]] * 1000).double()  # a logit of 0, or 50%
    targets = (torch.arange(1000) < 800).double()
    weights = _fit_logistic_regression(
        torch.zeros(2).double(), features, targets, torch.ones(1000).double()
    )
    assert 1 / (1 + math.exp(-weights[1])) == pytest.approx(0.8, abs=0.01)


def test_folds_depend_on_subdirectory_of_image(tmp_path):
    names = [
        get_relative_image_name(tmp_path / str(n) / "photo.jpg", ImageDirectory(tmp_path))
        for n in range(20)
    ]
    assert {assign_fold(name, 2) for name in names} == {0, 1}


def create_replay_examples(seed, training_question_count):
    count = len(read_thing_templates())
    encoders = SimpleNamespace(
        siglip_text_embeddings=lambda names: np.eye(count),
        get_cached_regions=lambda path: np.eye(count)[[int(path.name)]],
    )
    table = [TrainingExample("table", Path(str(n)), "why?", {"so": 1}) for n in range(0, count, 7)]
    return replay.add_replay_examples(table, encoders, seed, training_question_count)


def test_episode_count_is_limited_only_for_small_table():
    small, large, larger = (create_replay_examples("a", count) for count in (25, 500, 5000))
    assert large == larger
    assert 50 < sum(not example.kind.startswith("table") for example in small) < 100


def test_replay_handles_subject_kinds_without_relations():
    for seed in "abc":
        kinds = {example.kind for example in create_replay_examples(seed, 500)}
        assert {"table", "table, tempted", "value", "orphan", "name, taught scenes"} <= kinds


def test_answer_lookup_prefers_exact_match_to_singular(tiny_fast_model):
    proposer = vkmn.load(tiny_fast_model).model.proposer_or_vocabulary.copy_with_answers(["Mugs"])
    indices = [
        proposer.proposal_generator.find_answer_index(text)
        for text in ("mug", "MUGS", "reds", "kettle")
    ]
    assert indices == [
        proposer.answer_indices["mug"],
        proposer.answer_indices["mugs"],
        proposer.answer_indices["red"],
        None,
    ]


def test_blip_model_learns_new_answers(create_run, data_directory, tiny_model):
    run = create_run("training.epochs=30", "training.patience=30")
    settings = run.settings.model_copy(update={"input": load_model(tiny_model).settings.input})
    train_model(replace(run, settings=settings, initial_model=tiny_model), print)
    model = vkmn.load(run.output_directory)
    assert [
        model.ask(data_directory / f"{c}-0.png", "What is this?").answer for c in range(3)
    ] == GRADES


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_cache_disk_raises_error_with_remedy(create_run, monkeypatch):

    def open_full_device(dir):
        return Path("/dev/full").open("w+b", 0)

    monkeypatch.setattr(proposer_dataset, "TemporaryFile", open_full_device)
    with pytest.raises(vkmn.VkmnError, match=r"Cannot cache features in .* set VKMN_CACHE"):
        train_model(create_run(), log=print)
