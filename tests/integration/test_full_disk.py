"""`train` and `predict` on a full disk. Downloads are tested in tests/datasets."""

import sqlite3

import distributed_jobs
import model_fixtures
import pytest
from disk_stubs import simulate_full_disk

from vkmn import Answerer, VkmnError
from vkmn.training import loop

DISK_FULL_PATTERN = r"Cannot write .*{}: No space left on device\. .*free space"


@pytest.fixture
def work_directory(tmp_path, monkeypatch):
    rows = ["image,question,answer"]
    for seed in range(6):
        model_fixtures.create_image(seed).save(tmp_path / f"{seed}.png")
        rows += [f"{seed}.png,What does the cow eat?,{['grass', 'hay'][seed % 2]}"]
    (tmp_path / "table.csv").write_text("\n".join(rows))
    (tmp_path / "facts.csv").write_text("subject,relation,object\ncow,eat,grass\nsky,be,blue\n")
    (tmp_path / "out").mkdir()
    distributed_jobs.patch_for_fast_training(monkeypatch, tmp_path)
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path / "cache"))
    return tmp_path


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def count_calls(monkeypatch, owner, name):
    original, calls = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls


@pytest.mark.parametrize(("stem", "expected_step_count"), [("state", 2), ("network", 0)])
def test_training_resumes_from_last_checkpoint(
    work_directory, monkeypatch, stem, expected_step_count
):
    model_fixtures.write_resnet(work_directory / "resnet")
    reference_directory = work_directory / "whole"
    output_directory = work_directory / "out"
    save_checkpoint = loop.save_checkpoint
    sizes = []

    def save_and_record_size(path, *arguments):
        save_checkpoint(path, *arguments)
        sizes.append(path.stat().st_size)

    monkeypatch.setattr(loop, "save_checkpoint", save_and_record_size)
    assert distributed_jobs.train_paper_model(work_directory, reference_directory) == 0
    # After the entry vectors, space for 1.5 checkpoints, or for all three but not the model.
    free_bytes = sizes[0] * 3 // 2 if stem == "state" else sum(sizes) + sizes[0] // 10
    with (
        simulate_full_disk(output_directory, free_bytes, "*.safetensors"),
        pytest.raises(VkmnError, match=DISK_FULL_PATTERN.format(f"{stem}.safetensors")),
    ):
        distributed_jobs.train_paper_model(work_directory, output_directory)
    assert not (output_directory / "model.json").exists()
    assert not list(output_directory.rglob(".vkmn-*"))

    steps = count_calls(monkeypatch, loop, "run_training_step")
    assert distributed_jobs.train_paper_model(work_directory, output_directory) == 0
    assert len(steps) == expected_step_count
    assert (
        read_files(output_directory)["network.safetensors"]
        == read_files(reference_directory)["network.safetensors"]
    )


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # file stays open
def test_log_write_failure_stops_training(work_directory):
    model_fixtures.write_resnet(work_directory / "resnet")
    with (
        simulate_full_disk(work_directory / "out", 50, "events.*"),
        pytest.raises(OSError, match="No space left"),
    ):
        distributed_jobs.train_paper_model(work_directory, work_directory / "out")
    assert distributed_jobs.train_paper_model(work_directory, work_directory / "out") == 0


@pytest.fixture
def run_predict(work_directory, tiny_fast_model):
    return lambda output_name: distributed_jobs.run_command(
        "predict",
        work_directory,
        *("--model", tiny_fast_model),
        *("--out", work_directory / output_name),
        "--force",
    )


@pytest.mark.parametrize("name", ["answers.csv", "answers.json"])
def test_predict_keeps_old_results_and_resumes_without_inference(
    work_directory, run_predict, monkeypatch, name
):
    assert run_predict(name) == 0
    (work_directory / "out" / name).write_text("old")
    with (
        simulate_full_disk(work_directory / "out", 50),
        pytest.raises(VkmnError, match=DISK_FULL_PATTERN.format(name)),
    ):
        run_predict(f"out/{name}")
    assert read_files(work_directory / "out") == {name: b"old"}

    calls = count_calls(monkeypatch, Answerer, "ask_many")
    assert (run_predict(f"out/{name}"), calls) == (0, [])
    assert read_files(work_directory / "out")[name] == (work_directory / name).read_bytes()


def test_full_cache_does_not_change_answers(work_directory, run_predict, monkeypatch):
    connect = sqlite3.connect

    def connect_with_quota(path, **options):
        database = connect(path, **options)
        if str(path).startswith(str(work_directory / "cache")):
            database.execute("PRAGMA max_page_count = 2")  # beyond it, SQLite raises SQLITE_FULL
        return database

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect_with_quota)
        assert run_predict("limited.csv") == 0
    initial_size = sum(path.stat().st_size for path in (work_directory / "cache").glob("*.sqlite"))
    assert run_predict("unlimited.csv") == 0
    assert (
        sum(path.stat().st_size for path in (work_directory / "cache").glob("*.sqlite"))
        > initial_size
    )
    assert (work_directory / "limited.csv").read_bytes() == (
        work_directory / "unlimited.csv"
    ).read_bytes()
