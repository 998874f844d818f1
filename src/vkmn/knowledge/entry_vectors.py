"""The entry embedding Φ as a lookup table: one vector per entity and per relation."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically

FORMAT_VERSION = 1
_METADATA_KEY = "vkmn.entry_vectors"

Vectors = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class EntryVectors:
    """Normalized names and their (name_count, embedding_dim) vectors.

    Entities and relations have separate tables, because a word such as `color` can be both.
    `record` holds the method, its settings and a fingerprint of the facts.
    """

    entities: list[str]
    relations: list[str]
    entity_vectors: Vectors
    relation_vectors: Vectors
    record: dict[str, Any]

    def __post_init__(self) -> None:
        for names, vectors in self._tables.values():
            if vectors.dtype != np.float32 or vectors.shape != (len(names), self.embedding_dim):
                raise ValueError(
                    f"expected float32 vectors of shape {(len(names), self.embedding_dim)}, "
                    f"one per distinct name; got {vectors.dtype} of shape {vectors.shape}"
                )

    @property
    def embedding_dim(self) -> int:
        return int(self.entity_vectors.shape[-1])

    def lookup(
        self, names: Iterable[str], kind: Literal["entity", "relation"] = "entity"
    ) -> Vectors:
        """Return (len(names), embedding_dim), ignoring case and spacing; zeros if unknown."""
        row_by_name, vectors = self._tables[kind]
        rows = np.array(
            [row_by_name.get(normalize_text(name), -1) for name in names], dtype=np.intp
        )
        embeddings = np.zeros((len(rows), self.embedding_dim), dtype=np.float32)
        embeddings[rows >= 0] = vectors[rows[rows >= 0]]
        return embeddings

    def save(self, path: Path) -> None:
        """Write the vectors atomically to the safetensors file `path`."""
        # Names are stored as a tensor, since many names would exceed the header's size limit.
        names = json.dumps([self.entities, self.relations]).encode()
        arrays: dict[str, NDArray[Any]] = {
            "entities": np.ascontiguousarray(self.entity_vectors),
            "relations": np.ascontiguousarray(self.relation_vectors),
            "names": np.frombuffer(names, dtype=np.uint8),
        }
        header = json.dumps({"format": FORMAT_VERSION, "record": self.record})
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(save(arrays, {_METADATA_KEY: header}))

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise VkmnError(f"There is no file {path}. Create it with `vkmn kb embed`.")
        try:
            with safe_open(path, framework="numpy") as file:
                header = json.loads(file.metadata()[_METADATA_KEY])
                if header["format"] > FORMAT_VERSION:
                    raise VkmnError(f"{path} was written by a newer vkmn. Upgrade vkmn.")
                entities, relations = json.loads(file.get_tensor("names").tobytes())
                vectors = file.get_tensor("entities"), file.get_tensor("relations")
            return cls(entities, relations, *vectors, header["record"])
        except OSError as error:
            raise VkmnError(f"Cannot read {path}: {error}. Check its permissions.") from error
        except (SafetensorError, LookupError, TypeError, ValueError) as error:
            raise VkmnError(
                f"{path} is damaged or has no entry vectors. Create it with `vkmn kb embed`."
            ) from error

    @cached_property
    def _tables(self) -> dict[str, tuple[dict[str, int], Vectors]]:
        return {
            "entity": ({name: i for i, name in enumerate(self.entities)}, self.entity_vectors),
            "relation": ({name: i for i, name in enumerate(self.relations)}, self.relation_vectors),
        }
