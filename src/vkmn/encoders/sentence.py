"""The sentence encoders, which embed arbitrary text."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vkmn.encoders.pretrained_encoder import PretrainedEncoder
from vkmn.runtime.backend import Array, InferenceBackend, StageSpec
from vkmn.runtime.hub import ModelSource

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage

_MAX_TOKENS = 128  # the sequence length that the model was trained on
_TOKENS_PER_BATCH = 1024
_MAX_CACHED_TEXTS = 10_000


def _build_sentence_stage(directory: Path) -> Stage:
    from vkmn.encoders.stages.sentence import SentenceStage

    return SentenceStage(directory)


def _build_relation_stage(directory: Path) -> Stage:
    from vkmn.encoders.stages.sentence import RelationStage

    return RelationStage(directory)


_SENTENCE_STAGE = StageSpec(
    "sentence_stages.SentenceStage", "SentenceStage.onnx", ("tokens", "mask"), _build_sentence_stage
)
_RELATION_STAGE = StageSpec(
    "sentence_stages.ParaphraseStage",
    "ParaphraseStage.onnx",
    ("tokens", "mask"),
    _build_relation_stage,
)


class SentenceEncoder(PretrainedEncoder):
    """Computes Φ for an entry and t for a question. It is small enough to embed all facts."""

    stages = (_SENTENCE_STAGE,)
    export_name = "sentences"
    has_image_input = False

    def __init__(self, pretrained: ModelSource, backend: InferenceBackend) -> None:
        super().__init__(pretrained, backend)
        self.embedding_dim: int = self.config["hidden_size"]
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(_MAX_TOKENS)

    def encode_texts(self, texts: Sequence[str]) -> Array:
        """Return unit-length embeddings (N, D) of `texts`."""
        vectors = np.empty((len(texts), self.embedding_dim), dtype=np.float32)
        if not texts:
            return vectors
        tokens, mask = self.tokenize(texts)
        stage, lengths = self.get_stage(self.stages[0]), mask.sum(1).astype(int)
        pending = np.argsort(-lengths, kind="stable")  # length bucketing minimizes padding
        while len(pending):
            max_length = lengths[pending[0]]
            batch_size = min(
                _TOKENS_PER_BATCH // max_length, int((lengths[pending] * 2 >= max_length).sum())
            )
            rows, pending = pending[:batch_size], pending[batch_size:]
            vectors[rows] = stage(tokens[rows, :max_length], mask[rows, :max_length])[0]
        return vectors


class RelationEncoder(SentenceEncoder):
    """A larger encoder, for questions and relations only.

    Matching `Who looks after its teeth?` to the relation `dentist` is the hardest part of fact
    selection, and a knowledge base has few relations.
    """

    stages = (_RELATION_STAGE,)
    export_name = "paraphrases"


class InMemoryEmbeddingCache:
    """Memoizes an encoder without writing to disk. Questions share most of their words."""

    def __init__(self, encode: Callable[[Sequence[str]], Array], embedding_dim: int) -> None:
        self._encode, self._embedding_dim = encode, embedding_dim
        self._embeddings_by_text: dict[str, Array] = {}

    def __call__(self, texts: Sequence[str]) -> Array:
        if len(self._embeddings_by_text) > _MAX_CACHED_TEXTS:
            self._embeddings_by_text = {}
        missing = [text for text in dict.fromkeys(texts) if text not in self._embeddings_by_text]
        self._embeddings_by_text.update(zip(missing, self._encode(missing), strict=True))
        return np.array([self._embeddings_by_text[t] for t in texts], np.float32).reshape(
            -1, self._embedding_dim
        )
