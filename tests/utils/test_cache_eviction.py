"""Cache eviction, and the `vkmn cache` command."""

import math
import os
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from vkmn import VkmnError
from vkmn.cli import app
from vkmn.utils import cache_eviction
from vkmn.utils.cache import DiskCache, compute_digest
from vkmn.utils.cache_eviction import create_entry_lock, evict_cache_entries, list_cache_entries

DIGEST = "0123456789abcdef" * 2
GRAPH_PATH = f"graphs/{DIGEST}-2026.5.1"


@pytest.fixture
def cache_root(monkeypatch, tmp_path):
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path))
    monkeypatch.setenv("VKMN_CACHE_LIMIT", "0.001")
    monkeypatch.setattr(cache_eviction, "_last_eviction_time", -math.inf)
    return tmp_path


def create_file(path, kilobytes=100, days_ago=9):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(kilobytes * 1000))
    return set_file_age(path, days_ago)


def set_file_age(path, days_ago):
    os.utime(path, (time.time() - days_ago * 86400,) * 2)
    return path


def list_entry_kinds(directory):
    return sorted(entry.kind for entry in list_cache_entries(directory))


def test_write_evicts_least_recently_used_entry(cache_root):
    create_file(cache_root / f"grids-{DIGEST}-224.sqlite", 400, days_ago=3)
    create_file(cache_root / f"indexes/{DIGEST}.safetensors", 400, days_ago=1)
    create_file(cache_root / GRAPH_PATH / "graph.bin", 400, days_ago=2)
    DiskCache(f"phrases-{DIGEST}").get_or_compute([compute_digest("a")], lambda _: [b"a"])
    assert list_entry_kinds(cache_root) == ["graphs", "indexes", "phrases"]


def test_read_updates_last_used_time(cache_root):
    cache = DiskCache(f"phrases-{DIGEST}")
    cache.get_or_compute([compute_digest("a")], lambda _: [bytes(600_000)])
    set_file_age(cache.path, 5)
    create_file(cache_root / f"grids-{DIGEST}.sqlite", 600, days_ago=1)
    cache.get_or_compute([compute_digest("a")], pytest.fail)
    assert time.time() - cache.path.stat().st_mtime < 60
    evict_cache_entries(cache_root)
    assert list_entry_kinds(cache_root) == ["phrases"]


def test_oversized_entry_in_use_is_retained_and_evicts_nothing(cache_root):
    oversized_path = create_file(cache_root / f"grids-{DIGEST}.sqlite", 2000, days_ago=0)
    create_file(cache_root / GRAPH_PATH / "graph.bin")
    evict_cache_entries(cache_root)
    assert list_entry_kinds(cache_root) == ["graphs", "grids"]
    set_file_age(oversized_path, 1)
    evict_cache_entries(cache_root)
    assert list_entry_kinds(cache_root) == ["graphs"]


def test_default_limit_is_30_gigabytes(monkeypatch):
    monkeypatch.delenv("VKMN_CACHE_LIMIT", raising=False)
    assert cache_eviction.get_cache_limit_bytes() == 30e9


@pytest.mark.parametrize("limit", ["lots", "-1", "nan", "500MB"])
def test_invalid_limit_deletes_nothing(cache_root, monkeypatch, limit):
    monkeypatch.setenv("VKMN_CACHE_LIMIT", limit)
    create_file(cache_root / f"grids-{DIGEST}.sqlite")
    with pytest.raises(VkmnError, match="number of gigabytes"):
        evict_cache_entries(cache_root)
    assert list_entry_kinds(cache_root) == ["grids"]


def test_cache_command_lists_and_clears_entries(cache_root):
    for name in (
        f"grids-{DIGEST}-160.sqlite",
        f"grids-{DIGEST}-224.sqlite",
        f"{GRAPH_PATH}/graph.bin",
    ):
        create_file(cache_root / name, 300)
    output_lines = CliRunner().invoke(app, ["cache"]).stdout.splitlines()
    assert [" ".join(line.split()) for line in output_lines[1:]] == [
        *["grids 0.6 MB", "graphs 0.3 MB", "in all 0.9 MB", "limit 1.0 MB"]
    ]
    assert "no 'grid'" in str(CliRunner().invoke(app, ["cache", "clear", "grid"]).exception)
    assert CliRunner().invoke(app, ["cache", "clear", "grids"]).stdout == "Freed 0.6 MB.\n"
    assert list_entry_kinds(cache_root) == ["graphs"]
    assert CliRunner().invoke(app, ["cache", "clear"]).stdout == "Freed 0.3 MB.\n"
    assert list_entry_kinds(cache_root) == []


def test_user_files_in_cache_directory_are_never_deleted(cache_root):
    names = ["shop.kb", "notes.sqlite", f"photo-{DIGEST}.jpg", f"{DIGEST}.bin", "graphs/sales.xml"]
    names += [f"run-{DIGEST}/model.json", f"run-{DIGEST}/network.safetensors", "far/graph.bin"]
    names += [f"models/{DIGEST}.safetensors", f"backup-{DIGEST}.sqlite", f"features-{DIGEST}.npy"]
    names += [f"best-{DIGEST}/network.safetensors", ".tmpvB4ZzQ"]
    user_paths = [create_file(cache_root / name, 300) for name in names]
    (cache_root / GRAPH_PATH).symlink_to(cache_root / "far")
    evict_cache_entries(cache_root)
    assert CliRunner().invoke(app, ["cache", "clear"]).stdout == "Freed 0.0 MB.\n"
    assert all(path.exists() for path in user_paths)


def test_clear_removes_temporary_file_of_killed_process(cache_root):
    script = """if True:
        import pathlib, resource, signal, sys
        import numpy, safetensors.numpy
        from vkmn.utils.files import write_atomically
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        with write_atomically(pathlib.Path(sys.argv[1])) as temporary:
            safetensors.numpy.save_file({"a": numpy.zeros(1000)}, temporary)"""
    (index_directory := cache_root / "indexes").mkdir()
    subprocess.run([sys.executable, "-c", script, index_directory / f"{DIGEST}.safetensors"])
    assert list_entry_kinds(cache_root) == ["indexes"]
    CliRunner().invoke(app, ["cache", "clear", "indexes"])
    assert not list(index_directory.iterdir())


def test_clear_skips_locked_graph(cache_root):
    create_file(cache_root / f"{GRAPH_PATH}.unfinished-1a2b" / "graph.bin")
    with create_entry_lock(cache_root / GRAPH_PATH):
        assert CliRunner().invoke(app, ["cache", "clear"]).exit_code == 1
        assert list_entry_kinds(cache_root) == ["graphs"]
    assert CliRunner().invoke(app, ["cache", "clear"]).exit_code == 0
    assert list_entry_kinds(cache_root) == []


def test_required_cache_retries_after_concurrent_clear(cache_root, monkeypatch):
    cache = DiskCache(f"grids-{DIGEST}", is_required=True)
    run_transaction, calls = DiskCache._run_transaction, []

    def run_transaction_with_clear(self, operation):
        def clear_then_run(database):
            calls.append(1)
            if len(calls) == 2:
                self.clear()
            operation(database)

        run_transaction(self, clear_then_run)

    monkeypatch.setattr(DiskCache, "_run_transaction", run_transaction_with_clear)
    assert cache.get_or_compute([compute_digest("a")], lambda _: [b"a"]) == [b"a"]
    assert cache.get_or_compute([compute_digest("a")], pytest.fail) == [b"a"]


def test_unusable_directory_raises_only_for_required_cache(cache_root, monkeypatch):
    monkeypatch.setenv("VKMN_CACHE", str(create_file(cache_root / "file") / "cache"))
    assert DiskCache("any").get_or_compute([compute_digest("a")], lambda _: [b"a"]) == [b"a"]
    with pytest.raises(VkmnError, match="set VKMN_CACHE"):
        DiskCache("any", is_required=True).get_or_compute([compute_digest("a")], lambda _: [b"a"])
