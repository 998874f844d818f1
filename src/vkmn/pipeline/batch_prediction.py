"""Resumable prediction over a data set, in one or several processes."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from vkmn.datasets import Dataset, Example, ImageDirectory
from vkmn.encoders.discovery import find_encoders
from vkmn.inputs.images import ImageReadError
from vkmn.knowledge.cached_data import compute_base_key
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor
from vkmn.pipeline.answer import Answer
from vkmn.pipeline.answerer import Answerer
from vkmn.retrieval.entity_linker import ThingSelectionError
from vkmn.utils import distributed
from vkmn.utils.cache import DiskCache, compute_digest
from vkmn.utils.errors import VkmnError
from vkmn.utils.file_digests import compute_file_digest

SkipCallback = Callable[[VkmnError], None]

_IMAGES_PER_CHUNK = 16  # in each process
_MAX_BASE_KEYS = 10  # keeps the checkpoint's file name within the length limit
_BATCH_SIZE_WITHOUT_IMAGE = 32
_EMPTY_ATTENTION = np.zeros((0, 0), dtype=np.float32)
_ANSWER_LIST_ADAPTER = TypeAdapter(list[Answer], config=ConfigDict(arbitrary_types_allowed=True))


class _Batch(NamedTuple):
    """The unit of work for one process. Each of `groups` holds the example indices of one thing."""

    image_path: Path | None
    groups: list[list[int]]


class PredictionCheckpoint:
    """The answers of an unfinished run, cached under a digest of every input that affects them.

    `files` are the files that the model was loaded from.
    """

    def __init__(self, model: Answerer, dataset: Dataset, files: Iterable[Path]) -> None:
        self._model, provenance = model, model.get_provenance()
        run_digest = compute_digest(
            repr(provenance),
            _compute_package_fingerprint(),
            *(
                _compute_directory_fingerprint(encoder.directory)
                for encoder in find_encoders(model.preprocessor)
            ),
            *map(_hash_file, files),
            # The provenance fingerprint omits spelling, sources, things and reference images.
            *(
                repr((knowledge_base.facts(), knowledge_base.things()))
                for knowledge_base in model.knowledge_collection.knowledge_bases
            ),
            repr(dataset.examples),
        )
        # `delete_cached_data` finds the checkpoint by these keys, since its answers quote facts.
        base_keys = [
            compute_base_key(knowledge_base.path)
            for knowledge_base in model.knowledge_collection.knowledge_bases
            if knowledge_base.path
        ]
        self._cache = DiskCache(
            "-".join(["answers", run_digest.hex(), *base_keys[:_MAX_BASE_KEYS]])
        )
        self.is_resumed = self._cache.path.exists()
        # This is also a barrier, so that no process mistakes another's answers for a checkpoint.
        distributed.check_equal_across_processes(
            provenance, "their model, facts, device or options"
        )

    def get_or_predict_answers(
        self, image_path: Path | None, examples: Sequence[Example]
    ) -> list[Answer]:
        """Return the stored answers, or else predict and store them. `attention` is left empty."""
        # Another process may edit a knowledge base during the run.
        revisions = [
            knowledge_base.revision
            for knowledge_base in self._model.knowledge_collection.knowledge_bases
        ]
        image_key = (str(image_path.absolute()), _hash_file(image_path)) if image_path else ()
        key = compute_digest(*image_key, repr((examples, revisions)))

        def predict(_: object) -> list[bytes]:
            answers = _answer_examples(self._model, image_path, examples)
            return [
                json.dumps([asdict(answer) | {"attention": None} for answer in answers]).encode()
            ]

        (serialized,) = self._cache.get_or_compute([key], predict)
        try:
            return _deserialize_answers(serialized)
        except ValueError:  # a corrupt value, which SQLite does not detect
            self.discard()
            return _deserialize_answers(*self._cache.get_or_compute([key], predict))

    def discard(self) -> None:
        """Delete the checkpoint. Call it after the results have been written."""
        self._cache.clear()


def iterate_answers(
    model: Answerer,
    dataset: Dataset,
    images: ImageDirectory | None,
    on_skip: SkipCallback,
    checkpoint: PredictionCheckpoint | None = None,
) -> Iterator[tuple[int, Answer]]:
    """Yield each example's index and answer, grouped by image.

    An example with an unreadable image or an unknown thing is skipped and reported to `on_skip`, so
    that one invalid row does not abort a long run. In a distributed run the images are partitioned
    among the processes, and each process yields every answer. `images` may be None if no example
    has an image.
    """
    batches = _build_batches(dataset, images)
    predict = checkpoint.get_or_predict_answers if checkpoint else partial(_answer_examples, model)
    image_paths = [batch.image_path for batch in batches if batch.image_path]
    next_paths = dict(zip(image_paths, image_paths[distributed.get_world_size() :], strict=False))

    def predict_batch(batch: _Batch) -> tuple[list[tuple[int, Answer]], list[VkmnError]]:
        image_path = batch.image_path
        indexed_answers: list[tuple[int, Answer]] = []
        errors: list[VkmnError] = []
        if image_path and isinstance(model.preprocessor, OpenVocabularyPreprocessor):
            model.preprocessor.encoders.image_contexts.schedule_prefetch(next_paths.get(image_path))
        for indices in batch.groups:
            examples = [dataset.examples[index] for index in indices]
            try:
                indexed_answers += zip(indices, predict(image_path, examples), strict=True)
            except ImageReadError as error:
                return indexed_answers, [*errors, error]
            except ThingSelectionError as error:
                errors += [VkmnError(f"The thing column of question {examples[0].id!r}: {error}")]
        return indexed_answers, errors

    # Image paths may differ between hosts, but the grouping of the questions must not.
    if distributed.get_world_size() > 1:
        groups = [batch.groups for batch in batches]
        distributed.check_equal_across_processes(
            compute_digest(repr((dataset.examples, groups))), "their questions or photos"
        )
    for indexed_answers, errors in distributed.map_distributed(
        predict_batch, batches, "Answering", _IMAGES_PER_CHUNK
    ):
        for error in errors:
            on_skip(error)
        yield from indexed_answers


def predict_answers(
    model: Answerer,
    dataset: Dataset,
    images: ImageDirectory | None,
    on_skip: SkipCallback,
    checkpoint: PredictionCheckpoint | None = None,
) -> list[Answer | None]:
    """Return the answer to each example, or None if it was skipped.

    `attention`, `scores` and `considered` are left empty, because they dominate an answer's size.
    """
    answers: list[Answer | None] = [None] * len(dataset.examples)
    for index, answer in iterate_answers(model, dataset, images, on_skip, checkpoint):
        answers[index] = replace(answer, attention=_EMPTY_ATTENTION, scores={}, considered=[])
    return answers


def _build_batches(dataset: Dataset, images: ImageDirectory | None) -> list[_Batch]:
    """Return one batch for each image, then the batches of the examples without an image."""
    indices: dict[Path | None, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, example in enumerate(dataset.examples):
        if example.has_image and images is None:
            raise VkmnError(f"Question {example.id!r} has an image, but `images` is None.")
        image_path = images.find_image(example) if images and example.has_image else None
        indices[image_path][example.thing].append(index)
    without_image = indices.pop(None, {})
    # The batch size bounds the granularity of progress, checkpoints and work distribution.
    return [
        _Batch(image_path, list(by_thing.values())) for image_path, by_thing in indices.items()
    ] + [
        _Batch(None, [list(chunk)])
        for group in without_image.values()
        for chunk in batched(group, _BATCH_SIZE_WITHOUT_IMAGE, strict=False)
    ]


def _answer_examples(
    model: Answerer, image_path: Path | None, examples: Sequence[Example]
) -> list[Answer]:
    """Answer `examples`, which must all have the same `thing`."""
    questions = [example.question for example in examples]
    choices = [example.choices for example in examples]
    return model.ask_many(image_path, questions, choices, thing=examples[0].thing)


def _deserialize_answers(serialized: bytes) -> list[Answer]:
    return _ANSWER_LIST_ADAPTER.validate_python(
        [fields | {"attention": _EMPTY_ATTENTION} for fields in json.loads(serialized)]
    )


def _hash_file(path: Path) -> bytes:
    """Return the SHA-256 of `path`, or b"" if it is unreadable: its loader reports the error."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return b""


@cache
def _compute_package_fingerprint() -> bytes:
    """Fingerprint the code and the bundled models, since editing a checkout keeps its version."""
    return _compute_directory_fingerprint(Path(__file__).parents[1])


def _compute_directory_fingerprint(directory: Path) -> bytes:
    """Hash each file's relative path and content."""
    files = (
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    )
    return compute_digest(
        *(f"{path.relative_to(directory)} {compute_file_digest(path).hex()}" for path in files)
    )
