"""The proposer's training data: answered questions whose image features remain on disk."""

import math
import weakref
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate, batched
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np
import torch

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.siglip import GRID_SIZE
from vkmn.inputs.images import ImageReadError
from vkmn.inputs.text import normalize_question, normalize_text
from vkmn.models.preprocessing.batch import Batch
from vkmn.models.preprocessing.model_input import OTHER_INDEX, UNKNOWN_INDEX
from vkmn.models.preprocessing.proposal_generator import FIRST_ANSWER_INDEX
from vkmn.models.proposer import Proposer
from vkmn.runtime.backend import Array
from vkmn.training.data.catalogs import read_sheets
from vkmn.training.targets import Target
from vkmn.utils.cache import create_cache_write_error, get_cache_directory
from vkmn.utils.distributed import map_distributed

_REGION_COUNT = 10
_IMAGES_PER_CHUNK, _QUESTIONS_PER_CHUNK = 32, 4096  # per process


class ProposerExample(NamedTuple):
    question: str  # normalized
    answers: dict[str, float]  # each answer's credit; empty if only a catalog could answer
    image_paths: Sequence[Path]  # its image, or proxies for an unavailable one
    weight: float = 1  # occurrences per epoch
    has_patch_features: bool = True  # training is three times as fast without them


class ImageFeatureStore:
    """The SigLIP features of each readable image, in a temporary file to bound memory use.

    The file is not memory-mapped, since every page read would count as resident memory. Each
    process encodes a shard of the images and stores all results, so hosts need no shared directory.
    """

    def __init__(
        self,
        image_paths: Sequence[Path],
        encoders: FeatureExtractor,
        on_skip: Callable[[ImageReadError], None],
    ) -> None:
        def encode_image(image_path: Path) -> bytes | ImageReadError:
            try:
                return np.vstack(
                    encoders.get_cached_image_features(image_path), dtype=np.float16
                ).tobytes()
            except ImageReadError as error:
                return error

        self._embedding_dim = len(encoders.statistics.mean_image_embedding)
        self.offsets: dict[Path, int] = {}  # in the file, in bytes
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        self._file = TemporaryFile(dir=get_cache_directory())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        results = map_distributed(encode_image, image_paths, "Looking at photos", _IMAGES_PER_CHUNK)
        for image_path, result in zip(image_paths, results, strict=True):
            if isinstance(result, ImageReadError):
                on_skip(result)
            else:
                self.offsets[image_path] = self._file.tell()
                self._append_features(result)

    def read_region_embeddings(self, image_paths: Sequence[Path]) -> Array:
        """Return (N, R, D)."""
        return self._read_rows(image_paths, 0, _REGION_COUNT)

    def read_patch_features(self, image_paths: Sequence[Path]) -> Array:
        """Return (N, GRID_SIZE², D)."""
        return self._read_rows(image_paths, _REGION_COUNT, GRID_SIZE**2)

    def _append_features(self, features: bytes) -> None:
        try:
            self._file.write(features)
            self._file.flush()
        except OSError as error:
            raise create_cache_write_error(get_cache_directory(), error) from error

    def _read_rows(self, image_paths: Sequence[Path], first_row: int, row_count: int) -> Array:
        features = np.empty((len(image_paths), row_count, self._embedding_dim), np.float16)
        for image_path, rows in zip(image_paths, features, strict=True):
            self._file.seek(self.offsets[image_path] + first_row * rows.strides[0])
            self._file.readinto(rows.data)
        return features


class ProposerDataset:
    is_sharded_by_row = True

    def __init__(
        self,
        examples: Sequence[ProposerExample],
        feature_store: ImageFeatureStore,
        proposer: Proposer,
        encoders: FeatureExtractor,
        batch_size: int,
    ) -> None:
        self.examples, self.feature_store = examples, feature_store
        self._answer_indices, self._batch_size = proposer.answer_indices, batch_size
        self._text_embeddings = encoders.text_embeddings
        questions = sorted({example.question for example in examples})
        chunks = list(batched(questions, _QUESTIONS_PER_CHUNK, strict=False))
        chunk_embeddings = map_distributed(self._text_embeddings, chunks, "Encoding questions")
        for chunk, embeddings in zip(chunks, chunk_embeddings, strict=True):
            self._text_embeddings.add_embeddings(chunk, embeddings)

    def sample_epoch_indices(self, random: np.random.Generator) -> Array:
        """Return full batches, in each of which all examples or none have patch features."""
        weights = np.array([example.weight for example in self.examples])
        has_patches = np.array([example.has_patch_features for example in self.examples])
        batches = []
        for group in (has_patches, ~has_patches):
            count = math.ceil(weights[group].sum() / self._batch_size)
            indices = np.resize(
                sample_weighted_indices(np.flatnonzero(group), weights, random),
                count * self._batch_size,
            )
            batches += list(indices.reshape(count, self._batch_size))
        return random.permutation(batches).ravel()

    def split_batch(self, indices: Array) -> list[Array]:
        return [indices]

    def load_batch(
        self, indices: Array, draws: Array, device: torch.device
    ) -> tuple[Batch, list[Target]]:
        """Load `indices`, sampling each label from its answers in proportion to their credit."""
        examples, image_paths = [self.examples[index] for index in indices.tolist()], []
        credits = np.zeros(
            (len(examples), FIRST_ANSWER_INDEX + len(self._answer_indices)), dtype=np.float32
        )
        for example, credit, draw in zip(examples, credits, draws.tolist(), strict=True):
            label = UNKNOWN_INDEX
            if cumulative_credits := list(accumulate(example.answers.values())):
                answer = list(example.answers)[
                    bisect_left(cumulative_credits, draw * cumulative_credits[-1])
                ]
                label = self._answer_indices.get(normalize_text(answer), OTHER_INDEX)
            credit[label] = 1
            image_paths.append(example.image_paths[int(1000 * draw) % len(example.image_paths)])
        return self._build_batch(examples, image_paths, device), list(map(Target, credits))

    def compute_accuracy(self, proposer: Proposer) -> float:
        """Return the mean credit of the most probable answer, from 0 to 100."""

        @torch.inference_mode()
        def sum_credit(examples: Sequence[ProposerExample]) -> float:
            batch = self._build_batch(
                examples,
                [example.image_paths[0] for example in examples],
                proposer.answer_table.device,
            )
            log_probs = proposer(batch).answer_log_probs
            predictions = log_probs[:, FIRST_ANSWER_INDEX:].argmax(1) + FIRST_ANSWER_INDEX
            total = 0.0
            for example, predicted_index in zip(examples, predictions.tolist(), strict=True):
                credits = (
                    c
                    for a, c in example.answers.items()
                    if self._answer_indices.get(normalize_text(a)) == predicted_index
                )
                total += max(credits, default=0)
            return total

        batches = list(batched(self.examples, self._batch_size, strict=False))
        return 100 * sum(map_distributed(sum_credit, batches, "Checking")) / len(self.examples)

    def _build_batch(
        self, examples: Sequence[ProposerExample], image_paths: list[Path], device: torch.device
    ) -> Batch:
        """Return a batch of features only, since the proposer takes no facts."""
        arrays = {"meaning": self._text_embeddings([example.question for example in examples])}
        arrays["scene"] = self.feature_store.read_region_embeddings(image_paths)
        if examples[0].has_patch_features:
            arrays["cells"] = self.feature_store.read_patch_features(image_paths)
        features = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        return Batch(features, *[torch.zeros(len(examples), 0, device=device)] * 6)


def create_catalog_examples(
    image_paths: Sequence[Path], total_weight: float, max_count: int = 10**9
) -> list[ProposerExample]:
    """Return catalog questions on random `image_paths`, as examples that an image cannot answer."""
    columns = (column for sheet in read_sheets() for column in sheet["columns"])
    questions = sorted({normalize_question(q) for column in columns for q in column["questions"]})
    random = np.random.default_rng(0)
    question_indices = random.permutation(len(questions))[:max_count]
    proxy_indices = random.integers(len(image_paths), size=(len(question_indices), 8))
    return [
        ProposerExample(
            questions[index],
            {},
            [image_paths[i] for i in image_indices],
            total_weight / len(question_indices),
        )
        for index, image_indices in zip(question_indices, proxy_indices, strict=True)
    ]


def sample_weighted_indices(indices: Array, weights: Array, random: np.random.Generator) -> Array:
    """Return `indices` shuffled, each repeated by its weight with stochastic rounding."""
    shuffled = random.permutation(indices)
    counts = np.diff(np.floor(np.cumsum([0, *weights[shuffled]]))).astype(int)
    return random.permutation(shuffled.repeat(counts))
