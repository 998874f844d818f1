"""The record stage: link the image and the question to a thing, and read that thing's record."""

import logging
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from vkmn.inputs.images import ImageInput
from vkmn.inputs.questions import Question
from vkmn.linking.image_linker import ImageLinker
from vkmn.linking.mentions import find_exact_matches
from vkmn.linking.positions import extract_position
from vkmn.models.manifest import ModelManifest
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor
from vkmn.pipeline.answer import Answer
from vkmn.pipeline.decision import RecordContext, RecordDecision, decide_without_records
from vkmn.pipeline.question_parts import parse_question
from vkmn.record_reader.reader import DEFAULT_READER, RecordReader, load_reader
from vkmn.retrieval.entity_linker import find_selected_things
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.retrieval.records.catalog import Catalog
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.linking.visual.recognizer import Recognizer

logger = logging.getLogger(__name__)


class PartAnswer(NamedTuple):
    """One part of a compound question."""

    text: str
    answer: Answer | None  # None if the memory network must answer


class RecordStage:
    """Owns the record reader and the recognizer. Not thread-safe."""

    def __init__(
        self, preprocessor: OpenVocabularyPreprocessor, manifest: ModelManifest, precision: str
    ) -> None:
        self._preprocessor = preprocessor
        self.encoders = preprocessor.encoders
        self._precision = precision
        self._directory, self._reader_name = manifest.directory, preprocessor.settings.reader
        is_default_reader = self._reader_name == DEFAULT_READER
        self._is_export_without_reader = is_default_reader and manifest.is_exported
        self._catalog: Catalog | None = None
        self._model_owner: RecordStage | None = None

    def create_copy(self, preprocessor: OpenVocabularyPreprocessor) -> Self:
        """Return a stage with its own catalog, which shares the reader and the recognizer."""
        stage = copy(self)
        stage._preprocessor, stage._catalog, stage._model_owner = preprocessor, None, self
        return stage

    @cached_property
    def reader(self) -> RecordReader:
        """The record reader, loaded on the first question that has records to read."""
        if self._model_owner:
            return self._model_owner.reader
        self.require_reader()
        logger.info("Loading the record reader %r", self._reader_name)
        device = self._preprocessor.backend.device
        return load_reader(self._reader_name, self._directory, device, self._precision)

    @cached_property
    def recognizer(self) -> Recognizer:
        """The recognizer, loaded on the first comparison of an image with reference images."""
        if self._model_owner:
            return self._model_owner.recognizer
        from vkmn.linking.visual.recognizer import load_recognizer  # OpenCV is slow to import

        logger.info("Loading the recognizer %r", self._reader_name)
        return load_recognizer(self._reader_name, self._directory, self.encoders)

    @cached_property
    def can_load_reader(self) -> bool:
        return not self._is_export_without_reader or find_spec("torch") is not None

    def require_reader(self) -> None:
        if not self.can_load_reader:
            raise VkmnError(
                f"The export in {self._directory} has no record reader, and preparing "
                "one needs PyTorch. Export the model again, or install vkmn with its dependencies."
            )

    def load_graphs(self) -> None:
        if not self._is_export_without_reader:
            for encoder in (self.reader, self.recognizer.instance_encoder):
                encoder.get_stage(encoder.stages[0])

    def mentions_thing(self, text: str) -> bool:
        """Return whether `text` contains the name or id of a thing in the most recent catalog."""
        return bool(self._catalog and any(find_exact_matches(text, self._catalog)))

    def create_linker(self, image: ImageInput, indexes: Sequence[FactIndex]) -> ImageLinker | None:
        """Create the linker for `image`, or return None if there is no record to link to."""
        if not self.can_load_reader:
            return None
        catalog = self._get_catalog(indexes)
        if not catalog.indexes:
            return None
        config = self.reader.settings.linking
        return ImageLinker(image, self.encoders, catalog, config, lambda: self.recognizer)

    def create_context(
        self,
        image: ImageInput | None,
        thing: str,
        indexes: Sequence[FactIndex],
        is_fine_tuned: bool,
    ) -> RecordContext | None:
        """Create the context of one call, or return None if there is no record to read."""
        if image is not None and not self.can_load_reader:
            return None
        catalog, subject = self._get_catalog(indexes), None
        if thing:
            indices = find_selected_things(catalog.registry, thing)
            subject = catalog.get_thing(indices[0]) if indices else catalog.find_subjects(thing)[0]
        elif not catalog.indexes:
            return None
        encoders, linker = self.encoders, None
        if image is not None:
            # Reject an unreadable image even if no stage encodes it.
            encoders.image_contexts.get_context(image)
            linker = self.create_linker(image, indexes)

        def is_trained_question(text: str) -> bool:
            if image is None or not is_fine_tuned:
                return False
            (features,) = encoders.extract_features(image, [Question.from_user_input(text)])
            proposals = self._preprocessor.proposal_generator.generate_proposals(features)
            return bool(np.exp(proposals.catalog_question_log_prob) < 0.5)

        return RecordContext(catalog, self.reader, encoders, subject, linker, is_trained_question)

    def _get_catalog(self, indexes: Sequence[FactIndex]) -> Catalog:
        registry = self._preprocessor.get_registry(indexes)
        if self._catalog is None or self._catalog.registry is not registry:
            self._catalog = Catalog(registry)
        return self._catalog


def answer_from_records(
    question: str, context: RecordContext | None, has_image: bool, has_choices: bool
) -> list[PartAnswer]:
    """Split `question` into its parts, and answer those that a record decides."""
    if context is None:
        return [PartAnswer(question, None if has_image else decide_without_records(question))]
    needs_subject = not has_image and not context.selected_subject
    text, position = question, None
    if has_image:
        text, position = extract_position(question, context.catalog)
    parts = parse_question(
        text, context.reader, context.catalog, needs_subject, can_split=not has_choices
    )
    answers = [RecordDecision(part, context, position).decide_answer() for part in parts]
    logger.debug("Records decided %d of %d parts", sum(map(bool, answers)), len(parts))
    if not any(answers):
        return [PartAnswer(question, None)]
    pairs = zip(parts, answers, strict=True)
    return [PartAnswer(part.analysis.text, answer) for part, answer in pairs]
