"""The paper's bag-of-words Φ: an entry's embedding is the mean of its word vectors."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vkmn.inputs.text import normalize_relation, normalize_text, tokenize_words
from vkmn.knowledge.embeddings.graph import KnowledgeGraph
from vkmn.knowledge.embeddings.word_tables import read_glove, read_word_table
from vkmn.knowledge.entry_vectors import EntryVectors
from vkmn.knowledge.facts import Fact
from vkmn.runtime.hub import MINILM, ModelSource
from vkmn.utils.errors import VkmnError
from vkmn.utils.progress import show_spinner

WORD_TABLE_SOURCE = "word table"  # stored in the record of saved vectors


def mean_word_vectors(
    facts: Sequence[Fact], source: Path | ModelSource | None = None
) -> EntryVectors:
    """Return mean word vectors from a GloVe-format file or a pretrained model's word table.

    Words that `source` lacks are omitted from the mean. An entry with no known word gets zeros.
    """
    source = source or MINILM
    graph = KnowledgeGraph.from_facts(facts)
    phrases = [tokenize_words(name) for name in graph.entities] + _tokenize_relations(facts, graph)
    vocabulary = {word for phrase in phrases for word in phrase}
    with show_spinner("Reading word vectors"):
        if isinstance(source, ModelSource):
            model_directory = source.resolve_directory()
            vectors_by_word = read_word_table(model_directory, vocabulary)
            name = source.name
            file = model_directory / "model.safetensors"
            source_type = WORD_TABLE_SOURCE
        else:
            vectors_by_word = read_glove(source, vocabulary)
            name, file, source_type = source.name, source, "file"
    if not vectors_by_word:
        raise VkmnError(f"{name} has no word of the facts. Give word vectors for their language.")
    vectors = np.zeros((len(phrases), len(next(iter(vectors_by_word.values())))), dtype=np.float32)
    for row, phrase in enumerate(phrases):
        if word_vectors := [vectors_by_word[word] for word in phrase if word in vectors_by_word]:
            vectors[row] = np.mean(word_vectors, axis=0)
    record = {
        "method": "words",
        "settings": {"source": source_type, "name": name, "sha256": _compute_sha256(file)},
        **graph.compute_fingerprint(),
        "without_vector": int((~vectors.any(1)).sum()),
    }
    entities, relations = np.split(vectors, [len(graph.entities)])
    return EntryVectors(graph.entities, graph.relations, entities, relations, record)


def _tokenize_relations(facts: Sequence[Fact], graph: KnowledgeGraph) -> list[list[str]]:
    """Return each relation's words, from its longest spelling: `usedfor` hides `UsedFor`'s two."""
    spellings = {
        (normalize_text(name), normalize_relation(name))
        for name in {fact.relation for fact in facts}
    }
    longest_spellings = dict(sorted(spellings, key=lambda pair: (len(pair[1]), pair)))
    return [tokenize_words(longest_spellings[name]) for name in graph.relations]


def _compute_sha256(path: Path) -> str | None:
    if not path.is_file():  # a pipe cannot be read twice
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
