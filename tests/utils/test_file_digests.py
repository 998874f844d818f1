import os
import shutil
from unittest.mock import Mock

import pytest

from vkmn.runtime.backend import StageSpec, hash_stage
from vkmn.utils import file_digests

STAGE = StageSpec("stage", "stage.onnx", (), Mock())


@pytest.fixture
def model_directory(tmp_path):
    (directory := tmp_path / "model").mkdir()
    (directory / "config.json").write_text("{}")
    (directory / "model.safetensors").write_bytes(bytes(2_000_000))
    os.utime(directory / "model.safetensors", (1000.5, 1000.5))
    return directory


def compute_key(directory):
    return hash_stage(STAGE, directory, (), {})


def test_key_survives_copy(model_directory, tmp_path):
    copy = shutil.copytree(model_directory, tmp_path / "copy", copy_function=shutil.copyfile)
    assert compute_key(copy) == compute_key(model_directory)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_key_changes_with_one_byte(model_directory, name):
    keys = {compute_key(model_directory)}
    for byte in (b"a", b"b"):
        with (model_directory / name).open("r+b") as file:
            file.write(byte)
        keys.add(compute_key(model_directory))
    assert len(keys) == 3


def test_large_file_is_not_read_again_after_tar_truncates_mtime(model_directory, monkeypatch):
    path = model_directory / "model.safetensors"
    digest = file_digests.compute_file_digest(path)
    os.utime(path, (1000, 1000))
    file_digests._get_memoized_digest.cache_clear()
    monkeypatch.setattr(file_digests, "_hash_content", pytest.fail)
    assert file_digests.compute_file_digest(path) == digest
