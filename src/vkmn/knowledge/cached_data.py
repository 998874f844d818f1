"""The cache keys of data derived from a knowledge base, and the deletion of that data.

An index and a prediction checkpoint hold facts as text. A reference image has embeddings, keypoints
and OCR text. A phrase has an embedding under its digest, from which a short value can be guessed.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from vkmn.inputs.text import normalize_relation, normalize_text
from vkmn.utils.cache import DiskCache, compute_digest, get_cache_directory

DescriptorName = Literal["regions", "tokens", "keypoints", "text"]

# A value is truncated to one of these lengths when it is embedded with its relation or column.
MAX_RELATION_VALUE_LENGTH, MAX_COLUMN_VALUE_LENGTH = 80, 40
_DESCRIPTORS_VERSION = "1"  # increment it when a cached descriptor is computed differently
_VALUE_PREFIX_BYTES = 8
# An index cached by an earlier version, which may belong to any knowledge base.
_UNPREFIXED_INDEX_STEM = re.compile(r"[0-9a-f]{32}")


def compute_base_key(path: Path) -> str:
    """Return the part of a cache file's name that identifies the knowledge base `path`."""
    return compute_digest(os.fsencode(path.resolve())).hex()[:12]


def compute_descriptor_key(name: DescriptorName, image_digest: str) -> bytes:
    if name == "regions":
        return compute_digest("example", image_digest)
    return compute_digest(_DESCRIPTORS_VERSION, name, image_digest)


def compute_phrase_cache_key(phrase: str) -> bytes:
    """Return a 16-byte key. `value` and every `relation: value` share a prefix, for deletion."""
    key = compute_digest(phrase)
    _, separator, value = phrase.rpartition(": ")
    if not separator:
        return key
    return compute_digest(value)[:_VALUE_PREFIX_BYTES] + key[_VALUE_PREFIX_BYTES:]


def get_index_directory() -> Path:
    return get_cache_directory() / "indexes"


def delete_cached_data(
    base_path: Path | None,
    texts: Iterable[str] = (),
    image_digests: Iterable[str] = (),
    index_prefix: str = "",
) -> None:
    """Delete what the cache derived from `texts` and `image_digests`, after their removal commits.

    `texts` are the subjects, relations, objects and names that are no longer in use. With
    `index_prefix`, the knowledge base's indexes are deleted too, even those from before it moved.
    Anything that is still needed is recomputed.
    """
    directory, texts, image_digests = get_cache_directory(), set(texts), set(image_digests)
    if not (texts or image_digests or index_prefix):
        return
    stale_paths: list[Path] = []
    if base_path:
        stale_paths += directory.glob(f"answers-*-{compute_base_key(base_path)}*")
    if base_path and index_prefix:
        identity = index_prefix.partition("-")[0]
        stale_paths += (
            path
            for path in get_index_directory().glob("*.safetensors")
            if path.name.startswith(f"{identity}-") or _UNPREFIXED_INDEX_STEM.fullmatch(path.stem)
        )
    for path in stale_paths:
        with suppress(OSError):  # Windows cannot delete a memory-mapped file
            path.unlink()
    if paths := list(directory.glob("phrases-*.sqlite")):
        phrases = {form for text in texts for form in _get_embedded_forms(text)}
        prefixes = sorted(compute_phrase_cache_key(p)[:_VALUE_PREFIX_BYTES] for p in phrases)
        for path in paths:
            DiskCache(path.stem).delete_by_prefix(prefixes)
    names = get_args(DescriptorName)
    keys = [compute_descriptor_key(name, digest) for digest in image_digests for name in names]
    for path in directory.glob("features-*.sqlite"):
        DiskCache(path.stem).delete_by_prefix(keys)


def _get_embedded_forms(text: str) -> tuple[str, ...]:
    normalized = normalize_text(text)
    truncated = normalized[:MAX_RELATION_VALUE_LENGTH], normalized[:MAX_COLUMN_VALUE_LENGTH]
    return normalized, *truncated, normalize_relation(text)
