import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import safetensors.numpy
from filelock import FileLock

from vkmn import VkmnError
from vkmn.models.settings import load_preset
from vkmn.runtime.hub import MINILM, ModelSource, translate_model_file_errors

FILES = {
    "config.json": b"{}",
    "tokenizer.json": b'{"a": 1}',
    "model.safetensors": safetensors.numpy.save({"weight": np.ones(100)}),
}
MODEL = ModelSource(name="some/model", revision="a" * 40)


@pytest.fixture
def snapshot(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    directory = tmp_path / "models--some--model/snapshots" / MODEL.revision
    directory.mkdir(parents=True)
    for name, content in FILES.items():
        (directory / name).write_bytes(content)
    return directory


@pytest.mark.parametrize("truncated_name", FILES)
def test_only_truncated_file_is_downloaded_again(snapshot, monkeypatch, truncated_name):
    downloads = []

    def fake_download(_, name, revision, force_download):
        downloads.append((name, force_download))
        (snapshot / name).write_bytes(FILES[name])
        return snapshot / name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fake_download)
    (snapshot / truncated_name).write_bytes(FILES[truncated_name][:-1])
    assert MODEL.resolve_directory() == MODEL.resolve_directory() == snapshot
    assert downloads == [(truncated_name, True)]


def test_model_file_error_names_repository_directory(snapshot):
    with (
        pytest.raises(VkmnError, match="models--some--model is damaged"),
        translate_model_file_errors(snapshot),
    ):
        raise KeyError("size")


@pytest.mark.parametrize("name", ["default", "fast"])
def test_minilm_matches_text_encoder_of_bundled_presets(name):
    assert load_preset(name).input.encoders.text == MINILM


def test_download_reaches_mirror_despite_huge_timeout():
    requested_paths = []

    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requested_paths.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_ETAG_TIMEOUT": "1500000000",
            "HF_HUB_OFFLINE": "0",
        }
        script = (
            "from vkmn.runtime.hub import ModelSource; ModelSource(name='a/b').resolve_directory()"
        )
        subprocess.run([sys.executable, "-c", script], env=os.environ | environment, check=False)
        server.shutdown()
    assert requested_paths == ["/a/b/resolve/main/config.json"]


def test_only_abandoned_partial_downloads_are_deleted(snapshot, tmp_path):
    (blobs := snapshot.parents[1] / "blobs").mkdir()
    for etag in ("killed", "locked", "recent"):
        (path := blobs / f"{etag}.0123abcd.incomplete").touch()
        os.utime(path, None if etag == "recent" else (0, 0))
    with FileLock(tmp_path / ".locks/models--some--model/locked.lock"):
        MODEL.resolve_directory()
    assert sorted(path.name.partition(".")[0] for path in blobs.iterdir()) == ["locked", "recent"]


def test_paper_preset_pins_its_word_embeddings():
    assert load_preset("paper").input.words == MINILM
