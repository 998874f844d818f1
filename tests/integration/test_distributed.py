"""Two processes give the same results as one, on the CPU and over loopback."""

import csv
import io
import json
import os
import socket
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from types import SimpleNamespace

import distributed_jobs
import model_fixtures
import pytest
import safetensors.torch
import torch

from vkmn.utils import distributed
from vkmn.utils.errors import VkmnError

LOOPBACK_ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
CAPTURE_OPTIONS = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    """A dataset of nine images with one or two questions each, and one corrupt image."""
    directory, rows = tmp_path_factory.mktemp("photos"), ["image,question,answer"]
    for seed in range(9):
        model_fixtures.create_image(seed).save(directory / f"{seed}.png")
        rows += [f"{seed}.png,What is this?,{['mug', 'vase', 'cat'][seed % 3]}"]
    rows.insert(2, "broken.png,What is this?,mug")  # assigned to rank 1
    rows += [f"{seed}.png,What does the cow eat?,grass" for seed in range(4)]
    (directory / "broken.png").write_bytes(b"not a photo")
    (directory / "table.csv").write_text("\n".join(rows))
    (directory / "facts.csv").write_text("subject,relation,object\ncow,eat,grass\nsky,be,blue\n")
    model_fixtures.write_resnet(directory / "resnet")
    return directory


@pytest.fixture(scope="module")
def rank_runs(dataset_directory, tiny_fast_model, tmp_path_factory):
    """The outputs of two ranks that share only their inputs. No launcher kills the survivor."""
    directories = [tmp_path_factory.mktemp("host") for _ in range(2)]
    port = find_free_port()
    processes = []
    for rank, directory in enumerate(directories):
        environment = {
            "RANK": str(rank),
            "WORLD_SIZE": "2",
            "LOCAL_RANK": "0",
            "LOCAL_WORLD_SIZE": "1",
        }
        environment |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "OMP_NUM_THREADS": "1"}
        environment |= {"VKMN_CACHE": str(tmp_path_factory.mktemp("cache")), **LOOPBACK_ENVIRONMENT}
        command = [sys.executable, distributed_jobs.__file__, dataset_directory, tiny_fast_model]
        processes += [
            subprocess.Popen(
                command, cwd=directory, env=os.environ | environment, **CAPTURE_OPTIONS
            )
        ]
    try:
        outputs = [process.communicate(timeout=400) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert processes[1].returncode == 9, outputs
    return [
        SimpleNamespace(directory=d, out=output[0], err=output[1])
        for d, output in zip(directories, outputs, strict=True)
    ]


@pytest.fixture(scope="module")
def single_run(dataset_directory, tiny_fast_model, tmp_path_factory):
    directory, out, err = tmp_path_factory.mktemp("alone"), io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, chdir(directory):
        patch.setenv("VKMN_CACHE", str(tmp_path_factory.mktemp("cache")))
        distributed_jobs.patch_for_fast_training(patch, dataset_directory)
        with redirect_stdout(out), redirect_stderr(err):
            distributed_jobs.run_all_commands(dataset_directory, tiny_fast_model)
    return SimpleNamespace(directory=directory, out=out.getvalue(), err=err.getvalue())


def assert_same_weights(first, second, tolerance):
    first, second = (safetensors.torch.load_file(path) for path in (first, second))
    # Softmax is invariant to this bias. Its gradient is rounding error, which RMSProp amplifies.
    for weights in (first, second):
        weights.pop("input.attention.scores.bias", None)
    torch.testing.assert_close(first, second, rtol=tolerance, atol=tolerance)


def read_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("name", "tolerance"), [("paper/network", 1e-4), ("table/proposer", 1e-3)])
def test_trained_weights_match_single_process(rank_runs, single_run, name, tolerance):
    assert_same_weights(
        *(r.directory / f"{name}.safetensors" for r in (rank_runs[0], single_run)), tolerance
    )


def test_slot_scorer_weights_match_single_process(rank_runs, single_run, tiny_fast_model):
    """The inputs are rounded to float16, and Adam amplifies that error for gradients near 0."""
    directories = rank_runs[0].directory / "table", single_run.directory / "table", tiny_fast_model
    weights = (
        safetensors.torch.load_file(directory / "network.safetensors") for directory in directories
    )
    parallel, serial, initial = (
        torch.cat([w[k].flatten() for k in sorted(w) if "fit." in k]) for w in weights
    )
    assert (parallel - serial).norm() < 0.02 * (serial - initial).norm()


def test_predictions_match_single_process(rank_runs, single_run, dataset_directory):
    rows, expected_rows = (
        read_rows(run.directory / "answers.csv") for run in (rank_runs[0], single_run)
    )
    assert [row["image"] for row in rows] == [
        r["image"] for r in read_rows(dataset_directory / "table.csv")
    ]
    assert [row["image"] for row in rows if not row["answer"]] == ["broken.png"]
    for actual, expected in zip(rows, expected_rows, strict=True):
        confidences = [float(row.pop("confidence") or 0) for row in (actual, expected)]
        assert (actual, confidences[0]) == (expected, pytest.approx(confidences[1], abs=2e-3))


def test_only_main_process_writes_and_logs(rank_runs, single_run):
    main, other = rank_runs
    assert (list(other.directory.iterdir()), other.out) == ([], "[0, 0, 0, 0]\n")
    assert "Epoch" not in other.err
    assert "broken.png" not in other.err
    assert main.out == single_run.out  # the scores, and the exit status 1 for a skipped image
    assert json.loads(main.out.splitlines()[-1]) == [1, 1, 1, 1]
    assert main.err.split("Epoch 1 of 3")[1].startswith(
        single_run.err.split("Epoch 1 of 3")[1][:99]
    )
    assert main.err.split("left 1 of the answers empty")[0].count("/broken.png") == 4


def test_rank_crash_stops_training_and_keeps_checkpoint(
    rank_runs, single_run, dataset_directory, capsys, monkeypatch
):
    distributed_jobs.patch_for_fast_training(monkeypatch, dataset_directory)
    assert "Process 0 lost its connection to another" in rank_runs[0].err
    distributed_jobs.train_paper_model(
        dataset_directory, output_directory := rank_runs[0].directory / "stopped"
    )
    stderr = capsys.readouterr().err
    assert ("Epoch 1 " in stderr, "Epoch 2 " in stderr) == (False, True)
    assert_same_weights(
        *(p / "network.safetensors" for p in (output_directory, single_run.directory / "paper")),
        1e-4,
    )


def test_torchrun_runs_predict(dataset_directory, tiny_fast_model, tmp_path):
    launch_options = [
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        find_free_port(),
    ]
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        *launch_options,
        "-m",
        "vkmn",
        "predict",
    ]
    command += [
        dataset_directory / "table.csv",
        "--images",
        dataset_directory,
        "--out",
        tmp_path / "answers.csv",
    ]
    command += ["--model", tiny_fast_model, "--no-bundled-facts", "--device", "cpu"]
    result = subprocess.run(
        command, env=os.environ | LOOPBACK_ENVIRONMENT, timeout=400, **CAPTURE_OPTIONS
    )
    assert (result.returncode, result.stderr.count("14 answers written")) == (1, 1), result.stderr
    is_answered = [bool(row["answer"]) for row in read_rows(tmp_path / "answers.csv")]
    assert is_answered == [True, False] + [True] * 12


def test_mismatched_inputs_across_ranks_raise(monkeypatch):
    monkeypatch.setattr(distributed, "all_gather_object", lambda value: [value, "other"])
    with pytest.raises(VkmnError, match="differ in their facts"):
        distributed.check_equal_across_processes("own", "their facts")


def test_single_process_imports_neither_accelerate_nor_torch():
    code = (
        "import sys; from vkmn.utils import distributed as d\n"
        "with d.init_process_group('auto'):\n"
        "    print(*d.map_distributed(abs, [-1], ''), d.run_on_main_process(int), d.barrier())\n"
        "print({'accelerate', 'torch'} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", code], **CAPTURE_OPTIONS)
    assert result.stdout == "1 0 None\nset()\n"
