import numpy as np
import pytest
from safetensors.numpy import save_file

from vkmn.knowledge import entry_vectors
from vkmn.knowledge.entry_vectors import EntryVectors
from vkmn.utils.errors import VkmnError

VECTORS = EntryVectors(
    ["color", "café mug"],
    ["color"],
    np.float32([[1, 2], [3, 4]]),
    np.float32([[5, 6]]),
    {"method": "transe", "settings": {"seed": 3}},
)


def test_lookup_normalizes_names_and_returns_zeros_for_unknown():
    embeddings = VECTORS.lookup(["CAFÉ  Mug", "vase", "color"])
    assert (embeddings.tolist(), embeddings.dtype) == ([[3, 4], [0, 0], [1, 2]], np.float32)
    assert VECTORS.lookup(["Color", "café mug"], "relation").tolist() == [[5, 6], [0, 0]]
    assert VECTORS.lookup([]).shape == (0, 2)


def test_save_and_load_round_trip(tmp_path):
    VECTORS.save(path := tmp_path / "v.safetensors")
    np.testing.assert_equal(vars(EntryVectors.load(path)), vars(VECTORS))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("mug 0.1 0.2\n"),
        lambda path: path.write_bytes(path.read_bytes()[:-3]),
        lambda path: path.write_bytes(path.read_bytes().replace(b'["color"]]', b"[]]       ")),
        lambda path: save_file({"entities": np.zeros(2)}, path),
        lambda path: path.unlink(),
    ],
    ids=["empty", "text", "truncated", "missing name", "other tensors", "missing file"],
)
def test_load_invalid_file_raises(tmp_path, corrupt):
    VECTORS.save(path := tmp_path / "v.safetensors")
    corrupt(path)
    with pytest.raises(VkmnError, match="vkmn kb embed"):
        EntryVectors.load(path)


def test_load_newer_format_raises(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(entry_vectors, "FORMAT_VERSION", 2)
        VECTORS.save(tmp_path / "v")
    with pytest.raises(VkmnError, match="Upgrade"):
        EntryVectors.load(tmp_path / "v")


def test_save_to_missing_directory_raises(tmp_path):
    with pytest.raises(VkmnError, match="Cannot write"):
        VECTORS.save(tmp_path / "absent" / "v")
