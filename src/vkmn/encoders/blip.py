"""BLIP as the input module: it encodes a question over an image, and proposes answers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from vkmn.encoders.pretrained_encoder import PretrainedEncoder
from vkmn.inputs.questions import Question
from vkmn.runtime.backend import Array, InferenceBackend, StageSpec
from vkmn.runtime.hub import ModelSource

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage

_BEAM_WIDTH = 5
_MIN_BEAM_LOG_PROB = np.log(0.02)  # less probable beams are pruned, except the best one
_MAX_ANSWER_TOKENS = 20  # as in BLIP's configuration
_FIRST_TOKEN_TOP_K = 256
_TOKENS_PER_BATCH, _PREFIXES_PER_BATCH = 128, 128  # attention cost is quadratic in each
# The tokenizer splits at punctuation, so `t-shirt` and `10:30` are decoded with spaces.
_SPACED_PUNCTUATION_PATTERN = re.compile(r" ?([-'/]) ?|(?<=\d) ?([:.,]) (?=\d)|(?<!\S)(\$) | (%)")


@dataclass(frozen=True)
class BlipOutput:
    """BLIP's outputs for one question about one image."""

    state: Array  # (D,) hidden state of the first question token, after cross-attention
    attention: Array  # (side, side) over the image patches; sums to 1
    proposals: dict[str, float]  # answer -> probability, in descending order
    first_token_log_probs: dict[int, float]  # token id -> log P, for the top-k first answer tokens


class _Beam(NamedTuple):
    log_probability: float
    question_index: int
    tokens: tuple[int, ...]


type _Prefix = tuple[int, tuple[int, ...]]  # (question index, leading token ids of an answer)
type _Decoder = Callable[[Sequence[_Prefix]], Array]


def _build_image_stage(directory: Path) -> Stage:
    from vkmn.encoders.stages.blip import BlipImageStage

    return BlipImageStage(directory)


def _build_question_stage(directory: Path) -> Stage:
    from vkmn.encoders.stages.blip import BlipQuestionStage

    return BlipQuestionStage(directory)


def _build_answer_stage(directory: Path) -> Stage:
    from vkmn.encoders.stages.blip import BlipAnswerStage

    return BlipAnswerStage(directory)


_IMAGE_STAGE = StageSpec(
    "blip_stages.PhotoStage", "PhotoStage.onnx", ("pixels",), _build_image_stage
)
_QUESTION_STAGE = StageSpec(
    "blip_stages.QuestionStage",
    "QuestionStage.onnx",
    ("tokens", "positions", "questions", "image"),
    _build_question_stage,
)
_ANSWER_STAGE = StageSpec(
    "blip_stages.AnswerStage",
    "AnswerStage.onnx",
    ("tokens", "follow", "answer", "ends", "questions"),
    _build_answer_stage,
)


class Blip(PretrainedEncoder):
    stages = (_IMAGE_STAGE, _QUESTION_STAGE, _ANSWER_STAGE)
    export_name = "blip"

    def __init__(self, pretrained: ModelSource, backend: InferenceBackend) -> None:
        super().__init__(pretrained, backend)
        text_config = self.config["text_config"]
        self.start_token_id = text_config["bos_token_id"]
        self.end_token_id = text_config["sep_token_id"]
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(text_config["max_position_embeddings"])
        self._first_tokens_by_answer: dict[str, tuple[int, ...]] = {}

    def encode_image(self, image: Image.Image) -> Array:
        """Return the image tokens (P, D). This is the costly step, shared by all questions."""
        return self.get_stage(_IMAGE_STAGE)(self.preprocess_image(image))[0]

    def answer_questions(
        self, image_tokens: Array, questions: Sequence[Question]
    ) -> list[BlipOutput]:
        token_ids = self._encode_token_ids([question.text for question in questions])
        batch_ids = np.cumsum([len(ids) for ids in token_ids]) // _TOKENS_PER_BATCH
        return [
            output
            for indices in (
                np.flatnonzero(batch_ids == batch_id).tolist() for batch_id in np.unique(batch_ids)
            )
            for output in self._answer_batch(
                image_tokens,
                [token_ids[i] for i in indices],
                [questions[i].choices for i in indices],
            )
        ]

    def get_first_tokens(self, answer: str) -> tuple[int, ...]:
        """Return the first token id of `answer` and, for a single word, of its plural."""
        if answer not in self._first_tokens_by_answer:
            word = answer.split()[0]
            forms = [word, word + "s"] if word == answer else [word]
            ids = (self.tokenizer.encode(form, add_special_tokens=False).ids for form in forms)
            self._first_tokens_by_answer[answer] = tuple(
                {token for form in ids for token in form[:1]}
            )
        return self._first_tokens_by_answer[answer]

    def _encode_token_ids(self, texts: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.tokenizer.encode_batch_fast(list(texts))]

    def _answer_batch(
        self, image_tokens: Array, token_ids: list[list[int]], choices: list[tuple[str, ...]]
    ) -> list[BlipOutput]:
        positions = np.concatenate([np.arange(len(ids)) for ids in token_ids])
        question_indices = np.cumsum(positions == 0) - 1
        states, attention = self.get_stage(_QUESTION_STAGE)(
            np.concatenate(token_ids), positions, question_indices, image_tokens
        )
        starts = np.flatnonzero(positions == 0)
        # BLIP uses low-norm background tokens as attention sinks, which add nothing to the output,
        # so attention is weighted by the squared token norm. Index 0 is the class token.
        patch_attention = (
            np.add.reduceat(attention, starts) * np.vecdot(image_tokens, image_tokens)
        )[:, 1:]
        side = round(patch_attention.shape[1] ** 0.5)
        grids = (patch_attention / patch_attention.sum(1, keepdims=True)).reshape(-1, side, side)
        decoder = partial(self._predict_next_tokens, states, question_indices)
        proposals, first_log_probs = self._run_beam_search(decoder, len(token_ids))
        for question_index, question_choices in enumerate(choices):
            if question_choices:
                proposals[question_index] = self._rank_choices(
                    decoder, question_index, question_choices
                )
        top_first_tokens = [_select_top_tokens(row, _FIRST_TOKEN_TOP_K) for row in first_log_probs]
        return list(
            map(BlipOutput, states[starts], grids, proposals, top_first_tokens, strict=True)
        )

    def _predict_next_tokens(
        self, states: Array, question_indices: Array, prefixes: Sequence[_Prefix]
    ) -> Array:
        """Return log P (E, V) of the token after each of the E `prefixes`.

        `question_indices` (T,) holds the question of each row of `states` (T, D).
        """
        nodes: dict[_Prefix, int] = {}
        paths = [
            [
                nodes.setdefault((question_index, tokens[: n + 1]), len(nodes))
                for n in range(len(tokens))
            ]
            for question_index, tokens in prefixes
        ]
        ancestor_mask = np.zeros((len(nodes), len(nodes)), dtype=np.float32)
        for path in paths:
            ancestor_mask[np.ix_(path, path)] = np.tri(len(path))
        node_questions, tokens = np.array(
            [(question_index, prefix[-1]) for question_index, prefix in nodes]
        ).T
        is_active = np.isin(question_indices, node_questions)
        end_indices = np.array([path[-1] for path in paths])
        question_mask = np.equal.outer(node_questions, question_indices[is_active]).astype(
            np.float32
        )
        stage = self.get_stage(_ANSWER_STAGE)
        return stage(tokens.copy(), ancestor_mask, question_mask, end_indices, states[is_active])[0]

    def _run_beam_search(
        self, decoder: _Decoder, question_count: int
    ) -> tuple[list[dict[str, float]], Array]:
        """Return each question's answers with probabilities, and the first token's log P (B, V)."""
        beams = [
            _Beam(0.0, question_index, (self.start_token_id,))
            for question_index in range(question_count)
        ]
        finished: list[list[_Beam]] = [[] for _ in beams]
        step_log_probs = []
        while beams:
            step_log_probs.append(decoder([beam[1:] for beam in beams]))
            extended_beams = [
                _Beam(beam.log_probability + score, beam.question_index, (*beam.tokens, token))
                for beam, scores in zip(beams, step_log_probs[-1], strict=True)
                for token, score in _select_top_tokens(scores, _BEAM_WIDTH).items()
            ]
            beams = []
            for question_index, finished_beams in enumerate(finished):
                candidates = sorted(
                    (beam for beam in extended_beams if beam.question_index == question_index),
                    reverse=True,
                )
                beams += self._prune_beams(candidates[:_BEAM_WIDTH], finished_beams)
        proposals = [self._decode_beams(finished_beams) for finished_beams in finished]
        return proposals, step_log_probs[0]

    def _rank_choices(
        self, decoder: _Decoder, question_index: int, choices: Sequence[str]
    ) -> dict[str, float]:
        """Return BLIP's probability of each of `choices`, normalized over them, highest first."""
        answers = [
            (self.start_token_id, *ids[1:_MAX_ANSWER_TOKENS])
            for ids in self._encode_token_ids(choices)
        ]
        steps = [
            (row, tokens, n) for row, tokens in enumerate(answers) for n in range(1, len(tokens))
        ]
        scores = np.zeros(len(choices))
        for batch in batched(steps, _PREFIXES_PER_BATCH, strict=False):
            next_log_probs = decoder([(question_index, tokens[:n]) for _, tokens, n in batch])
            for (row, tokens, n), log_probs in zip(batch, next_log_probs, strict=True):
                scores[row] += log_probs[tokens[n]]
        # A probability of 0 would exclude the choice.
        probabilities = np.exp(scores - np.logaddexp.reduce(scores)).clip(1e-9)
        return {
            choices[row]: float(probabilities[row])
            for row in np.argsort(-probabilities, kind="stable")
        }

    def _prune_beams(self, beams: list[_Beam], finished: list[_Beam]) -> list[_Beam]:
        """Append ended `beams` (sorted best first) to `finished`, and return those to extend."""
        active: list[_Beam] = []
        for rank, beam in enumerate(beams):
            is_best = rank == 0 and all(beam > other for other in finished)
            if is_best or beam.log_probability >= _MIN_BEAM_LOG_PROB:
                has_ended = (
                    beam.tokens[-1] == self.end_token_id or len(beam.tokens) > _MAX_ANSWER_TOKENS
                )
                (finished if has_ended else active).append(beam)
        return active

    def _decode_beams(self, beams: list[_Beam]) -> dict[str, float]:
        proposals: dict[str, float] = {}
        for beam in sorted(beams, reverse=True)[:_BEAM_WIDTH]:
            text = self.tokenizer.decode(list(beam.tokens[1:]), skip_special_tokens=True)
            if text := _SPACED_PUNCTUATION_PATTERN.sub(r"\1\2\3\4", text).strip():
                proposals.setdefault(text, float(np.exp(beam.log_probability)))
        return proposals


def _select_top_tokens(scores: Array, count: int) -> dict[int, float]:
    top_ids = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    return dict(zip(top_ids.tolist(), scores[top_ids].tolist(), strict=True))
