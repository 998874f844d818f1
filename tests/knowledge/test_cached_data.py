import numpy as np
import pytest

from vkmn.encoders.embedding_cache import EmbeddingCache
from vkmn.knowledge.cached_data import compute_base_key, compute_descriptor_key, delete_cached_data
from vkmn.retrieval.records.addressing import format_column
from vkmn.utils.cache import DiskCache

FINGERPRINT = "0" * 32


@pytest.fixture(autouse=True)
def _use_empty_cache(_isolate_cache, monkeypatch, tmp_path):
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path))


@pytest.mark.parametrize("value", ["4.20", "Note: Bought  from a Neighbor, " * 4 + "in 1999"])
def test_every_embedding_of_removed_value_is_deleted(value):
    normalized, encoded = " ".join(value.lower().split()), []
    removed = [normalized, f"cost: {normalized}", f"cost: {normalized[:80]}"]
    removed.append(format_column(["Maker", "Cost"], value))

    def encode(phrases):
        encoded.extend(phrases)
        return np.ones((len(phrases), 2))

    EmbeddingCache(encode, FINGERPRINT, 2, 8)([*removed, "urn", "cost: 9"])
    encoded.clear()
    delete_cached_data(None, [value])
    EmbeddingCache(encode, FINGERPRINT, 2, 8)([*removed, "urn", "cost: 9"])
    assert set(encoded) == set(removed)


def test_text_of_removed_image_leaves_cache_file():
    cache = DiskCache(f"features-{FINGERPRINT}")
    for index in range(40):
        key = compute_descriptor_key("text", str(index))
        cache.get_or_compute([key], lambda _, index=index: [b"<label %d>" % index * 50])
    delete_cached_data(None, image_digests=["7"])
    assert b"<label 7>" not in cache.path.read_bytes()
    assert b"<label 8>" in cache.path.read_bytes()


def test_only_index_and_checkpoint_of_edited_base_are_deleted(tmp_path):
    (tmp_path / "indexes").mkdir()
    paths = []
    for base in ("edited.kb", "other.kb"):
        name = f"{FINGERPRINT}-{compute_base_key(tmp_path / base)}"
        paths += [tmp_path / f"indexes/{base}-0-a.safetensors", tmp_path / f"answers-{name}.sqlite"]
    for path in paths:
        path.touch()
    delete_cached_data(tmp_path / "edited.kb", ["urn"], index_prefix="edited.kb-1")
    assert [path.exists() for path in paths] == [False, False, True, True]
