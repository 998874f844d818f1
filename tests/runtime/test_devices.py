from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from vkmn import VkmnError
from vkmn.runtime.devices import select_device
from vkmn.runtime.torch_backend import TorchBackend


def test_gpu_without_kernels_is_skipped_or_refused(monkeypatch):
    def create_ones(size, device):
        if device != "cpu":
            raise RuntimeError("no kernel image is available")
        return torch.zeros(size)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", create_ones)
    assert select_device("auto") == "cpu"
    with pytest.raises(VkmnError, match="no kernel image"):
        select_device("cuda")


def test_stage_uses_gpu_that_was_current_when_backend_was_created(monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
    backend = TorchBackend({}, "cuda")
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    module = Mock()
    monkeypatch.setattr("vkmn.runtime.torch_modules.build_stage", lambda *_: module)
    backend.load_stage(Mock(), Path())
    module.to.assert_called_once_with("cuda:1")
