"""The record reader at inference: it analyzes a question, and scores cells against it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import batched, groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from vkmn.bundled import BUNDLED_DIRECTORY
from vkmn.encoders.embedding_cache import to_float32
from vkmn.encoders.pretrained_encoder import PretrainedEncoder
from vkmn.inputs.question_preprocessing import preprocess_question
from vkmn.inputs.questions import Question
from vkmn.reasoning.execution import CellScores
from vkmn.reasoning.labels import (
    OUTPUT_NAMES,
    SUBJECT_TAGS,
    Intent,
    Scope,
    Tag,
    Verdict,
    apply_negation,
)
from vkmn.reasoning.operators import Operator
from vkmn.record_reader.config import ReaderConfig
from vkmn.record_reader.inputs import MAX_CELL_TOKENS, MAX_QUESTION_TOKENS, pack_inputs
from vkmn.record_reader.lexical_features import (
    INTENT_KEY,
    OPERATOR_KEY,
    RELEVANCE_KEY,
    compute_feature_indices,
    compute_intent_indices,
    hash_question,
)
from vkmn.runtime.backend import Array, InferenceBackend, StageSpec
from vkmn.runtime.backend_factory import create_backend
from vkmn.runtime.weight_keys import WeightsFile, convert_to_attribute_paths
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage

DEFAULT_READER, EXPORTED_READER = "default", "reader"
READER_CONFIG_FILE, READER_WEIGHTS_FILE = "reader.json", "reader.safetensors"
LEXICAL_FILE, MATCHER_FILE = "lexical.safetensors", "matcher.safetensors"
_CELLS_PER_SEQUENCE = 24  # attention is quadratic in the length of the packed sequence


class Span(NamedTuple):
    start: int
    end: int
    tag: Tag
    probability: float


@dataclass(frozen=True)
class QuestionAnalysis:
    text: str
    intent: dict[Intent, float]
    scope: dict[Scope, float]
    is_english: bool
    tag_probabilities: Array  # (character_count, len(Tag))
    name_probability: float = 0.0  # that the question asks what the thing is called

    def get_tag_probabilities(self, start: int, end: int) -> dict[Tag, float]:
        return dict(zip(Tag, self.tag_probabilities[start:end].mean(0).tolist(), strict=True))

    def get_spans(self, *tags: Tag) -> list[Span]:
        """Return the maximal runs of characters whose most probable tag is one of `tags`."""
        spans, end = [], 0
        for index, run in groupby(self.tag_probabilities.argmax(1).tolist()):
            start, tag = end, list(Tag)[index]
            end += len(list(run))
            if tag in tags and self.text[start:end].strip():
                start += len(self.text[start:end]) - len(self.text[start:end].lstrip())
                spans.append(Span(start, end, tag, self.get_tag_probabilities(start, end)[tag]))
        return spans

    def get_predicate(self) -> str:
        """Return the question without the words that refer to its subject."""
        text = self.text
        for span in reversed(self.get_spans(*SUBJECT_TAGS)):
            text = f"{text[: span.start]}it{text[span.end :]}"
        return text

    def get_operands(self) -> list[str]:
        return [self.text[span.start : span.end] for span in self.get_spans(Tag.OPERAND)]


def _build_reader_stage(directory: Path) -> Stage:
    from vkmn.record_reader.stage import ReaderStage

    return ReaderStage(directory)


_READER_STAGE = StageSpec(
    ".models.reader_stage.ReaderStage",
    "ReaderStage.onnx",
    ("tokens", "positions", "segments", "cell_starts"),
    _build_reader_stage,
)


class RecordReader(PretrainedEncoder):
    stages = (_READER_STAGE,)
    export_name = "recordreader"
    has_image_input = False

    def __init__(
        self,
        config: ReaderConfig,
        backend: InferenceBackend,
        lexical_weights: dict[str, Array],
        matcher_weights: dict[str, Array],
    ) -> None:
        super().__init__(config.encoder, backend)
        self.settings, self.lexical_weights = config, lexical_weights
        self.matcher_weights = {
            name: to_float32(weights) for name, weights in matcher_weights.items()
        }
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(MAX_QUESTION_TOKENS)

    def analyze_question(self, text: str) -> QuestionAnalysis:
        encoding = self.tokenizer.encode(text)
        outputs = self._run_network(encoding.ids, [encoding.ids[:1] * 2])
        tags = np.tile(np.eye(len(Tag))[0], (len(text), 1))
        # A word takes the mean over its tokens, so that no span ends inside a number or a name.
        token_tags, previous_end = compute_softmax(outputs["tag"]), 0
        for indices in _group_tokens_by_word(text, encoding.offsets):
            end = encoding.offsets[indices[-1]][1]
            tags[previous_end:end], previous_end = token_tags[indices].mean(0), end
        table = self.lexical_weights[INTENT_KEY]
        logits = table[compute_intent_indices(text, len(table))].sum(0, float)
        *lexical_intent, name_probability = compute_softmax(logits).tolist()
        lexical_intent[list(Intent).index(Intent.CELL)] += name_probability
        # The mean of the two models, since the linear one has few non-English words.
        intent = (compute_softmax(outputs["intent"]) + lexical_intent) / 2
        return QuestionAnalysis(
            text=text,
            intent=dict(zip(Intent, intent.tolist(), strict=True)),
            scope=_get_distribution(Scope, outputs["scope"]),
            is_english=not preprocess_question(Question.from_user_input(text), text).is_foreign,
            tag_probabilities=tags,
            name_probability=name_probability,
        )

    def score_cells(self, question: str, cells: Sequence[str]) -> list[CellScores]:
        """Return the scores of each of `cells`, which come from `format_cell`."""
        question_tokens = self.tokenizer.encode(question).ids
        question_hashes = hash_question(question)
        encodings, scores = self.tokenizer.encode_batch_fast(list(cells)), []
        neural_weight, lexical_weight = self.settings.operator_weights
        for batch in batched(zip(cells, encodings, strict=True), _CELLS_PER_SEQUENCE, strict=False):
            outputs = self._run_network(question_tokens, [encoding.ids for _, encoding in batch])
            for index, (cell, encoding) in enumerate(batch):
                lexical = {
                    key: table[compute_feature_indices(question_hashes, cell, len(table))].sum(
                        0, float
                    )
                    for key, table in self.lexical_weights.items()
                    if key != INTENT_KEY
                }
                logits = (
                    neural_weight * outputs["operator"][index]
                    + lexical_weight * lexical[OPERATOR_KEY]
                )
                operators = _get_distribution(Operator, logits)
                scores.append(
                    CellScores(
                        relevance=float(outputs["relevance"][index]),
                        operators=operators,
                        verdicts=_compute_verdicts(outputs["verdict"][index], operators),
                        is_truncated=len(encoding.ids) >= MAX_CELL_TOKENS,
                        lexical_relevance=float(lexical[RELEVANCE_KEY]),
                    )
                )
        return scores

    def _run_network(self, question: list[int], cells: Sequence[list[int]]) -> dict[str, Array]:
        inputs = (np.array([values], dtype=np.int64) for values in pack_inputs(question, cells))
        outputs = self.get_stage(self.stages[0])(*inputs)
        return {name: output[0] for name, output in zip(OUTPUT_NAMES, outputs, strict=True)}


def get_reader_directory(name: str, model_directory: Path) -> Path:
    return BUNDLED_DIRECTORY / "reader" if name == DEFAULT_READER else model_directory / name


def load_reader(name: str, model_directory: Path, device: str, precision: str) -> RecordReader:
    """Load the bundled reader, or the directory `name`, relative to `model_directory`."""
    directory = get_reader_directory(name, model_directory)
    is_exported = name == EXPORTED_READER
    try:
        config = ReaderConfig.model_validate_json((directory / READER_CONFIG_FILE).read_bytes())
        weights = (
            {} if is_exported else safetensors.numpy.load_file(directory / READER_WEIGHTS_FILE)
        )
        weights = convert_to_attribute_paths(weights, WeightsFile.READER)
        lexical_weights = safetensors.numpy.load_file(directory / LEXICAL_FILE)
        matcher_weights = safetensors.numpy.load_file(directory / MATCHER_FILE)
    except (OSError, ValueError, SafetensorError) as error:
        cause = " ".join(str(error).split())[:200]
        raise VkmnError(
            f"The reader in {directory} is damaged ({cause}). Copy it again."
        ) from error
    layers = {f"{_READER_STAGE.id}/{key}": value for key, value in weights.items()}
    backend = create_backend(layers, device, precision, directory if is_exported else None)
    return RecordReader(config, backend, lexical_weights, matcher_weights)


def _group_tokens_by_word(text: str, offsets: Sequence[tuple[int, int]]) -> list[list[int]]:
    """Return token indices by word. Scripts without spaces keep one group per token."""
    groups: list[list[int]] = []
    for index, (start, end) in enumerate(offsets):
        boundary = text[start - 1 : start + 1] if start else ""
        is_inside_word = boundary.isalnum() and max(boundary) < "\u0900"
        # A bare word-start token shares its first character with the token after it.
        is_inside_word |= index > 0 and start < offsets[index - 1][1]
        if end > start and groups and is_inside_word:
            groups[-1].append(index)
        elif end > start:
            groups.append([index])
    return groups


def _compute_verdicts(logits: Array, operators: dict[Operator, float]) -> dict[Verdict, float]:
    match, mismatch, undecided = compute_softmax(logits).tolist()
    negation = operators[Operator.IS_NOT] / (
        operators[Operator.IS] + operators[Operator.IS_NOT] + 1e-12
    )
    return dict(zip(Verdict, [*apply_negation(match, mismatch, negation), undecided], strict=True))


def compute_softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _get_distribution[T: StrEnum](classes: type[T], logits: Array) -> dict[T, float]:
    return dict(zip(classes, compute_softmax(logits).tolist(), strict=True))
