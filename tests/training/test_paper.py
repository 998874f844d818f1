import json
from dataclasses import replace

import model_fixtures
import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import vkmn
from vkmn.datasets import ImageDirectory, read_dataset
from vkmn.models.settings import load_preset
from vkmn.training import loop, paper
from vkmn.training.data.vqa_dataset import VqaDataset, sample_label
from vkmn.training.run import TrainingRun
from vkmn.training.trainer import train_model

COLORS = ["red", "green", "blue"]
TINY_OVERRIDES = [
    *["network.width=32", "network.entry_width=8", "network.dropout=0.1", "input.word_width=8"],
    *["input.image_side=64", "training.batch_size=6", "training.learning_rate=0.01"],
    *["input.words=null", "input.image_dropout=0.1"],
]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """A directory of solid-color images, with one visual and one knowledge question each."""
    directory = tmp_path_factory.mktemp("colours")
    rows = ["image,question,answer"]
    for shade in range(4):
        for channel, color in enumerate(COLORS):
            pixel = tuple(255 - 20 * shade if c == channel else 0 for c in range(3))
            Image.new("RGB", (40, 30), pixel).save(directory / f"{color}{shade}.png")
            rows += [f"{color}{shade}.png,What colour is it?,{color}"]
            rows += [f"{color}{shade}.png,What does the cow eat?,Grass"]
    (directory / "questions.csv").write_text("\n".join(rows))
    (directory / "facts.csv").write_text("subject,relation,object\ncow,eat,grass\nsky,be,blue\n")
    model_fixtures.write_resnet(directory / "resnet")
    return directory


@pytest.fixture
def create_run(data_directory, tmp_path):
    def create(*overrides, epochs=2, output_name="model", **fields):
        backbone = f"input.backbone={json.dumps({'name': str(data_directory / 'resnet')})}"
        settings = load_preset("paper").apply_overrides(
            [*TINY_OVERRIDES, backbone, f"training.epochs={epochs}", *overrides]
        )
        datasets = [read_dataset(data_directory / "questions.csv")]
        facts = [data_directory / "facts.csv"]
        return replace(
            TrainingRun(
                settings, datasets, ImageDirectory(data_directory), tmp_path / output_name, facts
            ),
            **fields,
        )

    return create


def load_weights(model_directory):
    return safetensors.torch.load_file(model_directory / "network.safetensors")


def test_saved_model_answers_training_questions(create_run, data_directory):
    log_lines, run = [], create_run(epochs=25)
    run = replace(run, validation=run.datasets[0])
    assert train_model(run, log_lines.append) == []
    assert "12 training photos are also in questions.csv (red0.png" in log_lines[0]
    assert log_lines[-1].endswith("accuracy 100.00")
    assert list((run.output_directory / "training").glob("events.out.tfevents*"))

    model = vkmn.load(run.output_directory)
    examples = run.datasets[0].examples
    answers = [model.ask(data_directory / e.image, e.question) for e in examples]
    assert [a.answer for a in answers] == [e.answers[0].lower() for e in examples]
    assert [str(fact) for fact in answers[1].considered] == ["cow | eat | grass  (facts.csv:2)"]
    assert answers[0].attention.shape == (2, 2)
    assert model.get_provenance()["trained"]["base"] == model.get_provenance()["base"]

    choice_answer = model.ask(
        data_directory / "red0.png", "What colour is it?", ["Mauve", "Blue", "RED"]
    )
    assert choice_answer.answer == "RED"
    assert model.ask(data_directory / "red0.png", "What colour is it?", ["Mauve"]).answer == "Mauve"


@pytest.mark.parametrize("optimizer", ["rmsprop", "adamw"])
def test_resumed_run_matches_uninterrupted_run(create_run, monkeypatch, optimizer):
    optimizer_override = f"training.optimiser={optimizer}"
    uninterrupted = create_run(optimizer_override, output_name="uninterrupted")
    interrupted = create_run(optimizer_override, output_name="interrupted")
    train_model(uninterrupted, print)
    run_step, calls = loop.run_training_step, []

    def interrupt_step(*arguments):
        calls.append(1)
        if len(calls) == 7:  # partway through the second epoch
            raise KeyboardInterrupt
        return run_step(*arguments)

    monkeypatch.setattr(loop, "run_training_step", interrupt_step)
    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt):
        train_model(interrupted, print)
    with pytest.raises(vkmn.VkmnError, match="unfinished run with other data or settings"):
        train_model(create_run(optimizer_override, epochs=3, output_name="interrupted"), print)
    train_model(interrupted, print)
    assert len(calls) == 8 + 1
    torch.testing.assert_close(
        load_weights(interrupted.output_directory),
        load_weights(uninterrupted.output_directory),
        rtol=0,
        atol=0,
    )


@pytest.mark.parametrize(
    "override",
    [
        *["network.blind=true", "network.blocks=0", "network.blocks=1", "network.softmax=block"],
        *["network.shared_address=true", "input.learn_entries=true", "network.activation=sigmoid"],
        *["input.rectify=true", "training.mixed_precision=true"],
    ],
)
def test_ablation_trains_and_answers(create_run, data_directory, override):
    run = create_run(override, epochs=6)
    train_model(run, print)
    assert (
        vkmn.load(run.output_directory)
        .ask(data_directory / "red0.png", "What does the cow eat?")
        .answer
        == "grass"
    )


def test_fact_is_cited_when_its_slot_holds_answer(create_run, data_directory):
    run = create_run("network.blocks=1", epochs=6)  # one slot, so it has all the attention
    train_model(run, print)
    answer = vkmn.load(run.output_directory).ask(
        data_directory / "red0.png", "What does the cow eat?"
    )
    assert [str(fact) for fact in answer.facts] == ["cow | eat | grass  (facts.csv:2)"]


def test_word_embeddings_are_initialized_from_pretrained_table(tmp_path):
    source = paper.ModelSource(**model_fixtures.write_encoders(tmp_path)["text"])
    rows, words = torch.zeros(4, 20), ["mug", "red", "猫", "blue"]
    paper._initialize_word_embeddings(rows, words, source)
    table = torch.tensor(
        np.array(list(paper.read_word_table(source.resolve_directory(), words).values()))
    )
    ratios = torch.pdist(rows[[0, 1, 3]]) / torch.pdist(table)
    torch.testing.assert_close(ratios, ratios[:1].expand(3))  # only rotated and scaled
    assert not rows[2].any()


def test_snapshots_load_as_models(create_run, data_directory):
    run = create_run("training.schedule=cosine", "training.snapshots=2")
    train_model(run, print)
    first = load_weights(run.output_directory / "snapshots" / "1")
    last = load_weights(run.output_directory)
    assert not torch.equal(first["memory.address.weight"], last["memory.address.weight"])
    assert (
        vkmn.load(run.output_directory / "snapshots" / "1")
        .ask(data_directory / "red0.png", "What is it?")
        .answer
    )


def test_single_source_fact_is_excluded_for_its_image(create_run, monkeypatch):
    facts, _ = paper._load_training_facts(create_run().fact_paths)
    monkeypatch.setattr(paper, "_load_training_facts", lambda _: (facts, {"red0.png": [0]}))
    training_datasets = []
    monkeypatch.setattr(
        paper,
        "train_network",
        lambda *arguments: training_datasets.append(arguments[1]) or loop.train_network(*arguments),
    )
    train_model(create_run(epochs=1), print)
    fact_counts = {
        i.image_path.name: len(i.facts)
        for i in training_datasets[0].items
        if "cow" in i.question.text
    }
    assert fact_counts.pop("red0.png") == 0
    assert set(fact_counts.values()) == {1}


def test_nonempty_output_directory_is_rejected(create_run):
    run = create_run(epochs=1)
    train_model(run, print)
    with pytest.raises(vkmn.VkmnError, match="already holds a model"):
        train_model(run, print)
    with pytest.raises(vkmn.VkmnError, match="is not empty"):
        train_model(replace(run, output_directory=run.output_directory.parent), print)
    (run.output_directory.parent / "mine" / "training").mkdir(parents=True)
    (run.output_directory.parent / "mine" / "training" / "state.safetensors").write_text(
        "a user's file"
    )
    with pytest.raises(vkmn.VkmnError, match="is not empty"):
        train_model(create_run(output_name="mine"), print)


def test_output_directory_is_reusable_after_setup_failure(create_run):
    with pytest.raises(vkmn.VkmnError, match=r"typo\.csv"):
        train_model(create_run(epochs=1, captions="typo.csv"), print)
    assert train_model(create_run(epochs=1), print) == []


def test_unreadable_image_is_skipped_and_reported(create_run, data_directory, tmp_path):
    table = tmp_path / "more.csv"
    table.write_text(
        (data_directory / "questions.csv").read_text() + "\ngone.png,What colour is it?,red"
    )
    (error,) = train_model(create_run(epochs=1, datasets=[read_dataset(table)]), print)
    assert "gone.png" in str(error)


def test_labels_are_sampled_as_in_mlb():
    draws = np.random.default_rng(0).random(2000)
    labels = [sample_label([(7, 5), (8, 3), (9, 2)], draw) for draw in draws]
    assert set(labels) == {7, 8}
    assert labels.count(8) / 2000 == pytest.approx(0.3, abs=0.03)


def test_visual_genome_fills_at_most_half_an_epoch():
    dataset = object.__new__(VqaDataset)
    dataset.items = [type("Item", (), {"is_visual_genome": index >= 3}) for index in range(20)]
    order = dataset.sample_epoch_indices(np.random.default_rng(0))
    assert sorted(order)[:3] == [0, 1, 2]
    assert len(order) == 6


@pytest.mark.parametrize(
    ("override", "message"),
    [("network.wide=3", "no setting 'network.wide'"), ("network.width=-1", "network.width")],
)
def test_invalid_override_error_names_setting(override, message):
    with pytest.raises(vkmn.VkmnError, match=message):
        load_preset("paper").apply_overrides([override])
