"""`Answerer`, the public entry point: it takes an image and a question, and returns an `Answer`.

`Answerer.ask_many` is the pipeline. Each part of a question goes through these stages:

1. Records (`pipeline.records`): link it to one of the user's things, and read that record.
2. Memory network (`models.memory`), if no record decided it: answer from the image or general
   facts. `models.preprocessing` encodes the image and retrieves the facts.
3. Scene text (`pipeline.text_answers`), if it asks for text that no fact provided.
4. `pipeline.decision` applies the choices and the minimum confidence, and joins the parts.
"""

import logging
import os
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from vkmn.encoders.discovery import load_all_stages
from vkmn.encoders.ocr import is_ocr_installed
from vkmn.inputs.images import ImageInput
from vkmn.inputs.question_preprocessing import PreprocessedQuestion, preprocess_question
from vkmn.inputs.questions import Question
from vkmn.knowledge.facts import Fact
from vkmn.linking.identification import identify_things
from vkmn.linking.image_linker import ImageLinker
from vkmn.linking.matches import Identification
from vkmn.models.compiled_model import CompiledModel
from vkmn.models.inference_model import InferenceModel
from vkmn.models.manifest import ModelManifest, load_manifest
from vkmn.models.memory.output import ModelOutput
from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor
from vkmn.models.preprocessing.preprocessor import Preprocessor
from vkmn.pipeline import decision
from vkmn.pipeline.answer import Answer, UsedFact
from vkmn.pipeline.answer_builders import NetworkResult, convert_facts
from vkmn.pipeline.records import PartAnswer, RecordStage, answer_from_records
from vkmn.pipeline.text_answers import TextAnswerer
from vkmn.pipeline.text_generator import TextGenerator
from vkmn.record_reader.reader import RecordReader
from vkmn.retrieval.collection import KnowledgeBaseCollection
from vkmn.retrieval.lexicon import AnyFactIndex, KnowledgeBaseLexicon
from vkmn.runtime.backend import Array
from vkmn.runtime.backend_factory import create_backend
from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.linking.visual.recognizer import Recognizer

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


class Answerer:
    """A model and its knowledge bases. It is thread-safe: a lock serializes inference.

    `close()`, or the end of a `with` block, releases the knowledge bases.

    Args:
        model: A bundled model's name, or the directory of a trained or exported model.
        facts: One or more knowledge bases or fact files.
        bundled_facts: Whether to also load the facts distributed with the model.
        min_confidence: An answer with a lower confidence becomes `unknown`.
        facts_only: Whether an answer that cites no fact becomes `unknown`.
        images: The directory of the images that a fact file refers to.
        device: `auto`, or a device such as `cpu` or `cuda`.
        precision: `auto`, or `float32` for the reference computation, without int8 or float16.
        captions: For the `paper` preset: `auto`, or a caption file.
    """

    def __init__(
        self,
        model: PathLike = "default",
        facts: PathLike | Iterable[PathLike] | None = None,
        *,
        bundled_facts: bool = True,
        min_confidence: float = 0.0,
        facts_only: bool = False,
        images: PathLike | None = None,
        device: str = "auto",
        precision: str = "auto",
        captions: str | Path | None = None,
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise VkmnError(f"The minimum confidence is {min_confidence}. Give one from 0 to 1.")
        self.min_confidence, self._captions_name = min_confidence, captions and Path(captions).name
        fact_paths = _validate_fact_paths(facts)
        manifest = load_manifest(model)
        is_compiled = _should_use_graphs(model, manifest, device, precision)
        self.model: InferenceModel = (
            CompiledModel(manifest) if is_compiled else _load_pytorch_model(model)
        )
        # Load the facts before the encoders, so that an invalid file fails before any download.
        self.knowledge_collection = KnowledgeBaseCollection(
            fact_paths, self.model.fact_paths if bundled_facts else (), images
        )
        self.knowledge = self.knowledge_collection.editable_knowledge_base
        self.facts_only = facts_only
        self.warnings = self.knowledge_collection.warnings  # from parsing the fact files
        self.preprocessor: Preprocessor[Any] = self.model.create_preprocessor(
            device, precision, captions
        )
        # Words accepted in addition to English. None disables spelling and language checks.
        self.training_vocabulary = _get_training_vocabulary(self.model, self.preprocessor)
        self.is_fine_tuned = "started_from" in self.model.metadata
        self._lock = threading.Lock()
        # NumPy's and PyTorch's threads busy-wait after each small matrix product, and compete for
        # cores with OpenVINO's or ONNX Runtime's. Without a limit, latency is about 50% higher.
        self._thread_pools = ThreadpoolController()
        is_pytorch = self.preprocessor.precision != "int8" and not is_compiled
        self._thread_limit = None if is_pytorch else 1
        # A paper model has only the memory network.
        self._records: RecordStage | None = None
        self._text_generator: TextGenerator | None = None
        backend = self.preprocessor.backend
        if isinstance(self.preprocessor, OpenVocabularyPreprocessor):
            self._records = RecordStage(self.preprocessor, manifest, precision)
            # `fast` does not use the generator, and an export has no graph for it.
            if self.preprocessor.settings.encoders.blip is not None and not manifest.is_exported:
                self._text_generator = TextGenerator(backend.device, self._thread_pools)
        logger.info(
            "Loaded the model in %s: device=%s, precision=%s, compiled=%s",
            manifest.directory,
            backend.device,
            self.preprocessor.precision,
            is_compiled,
        )

    def create_public_view(self) -> Self:
        """Return an answerer that never reads a private fact. It shares the models and the lock."""
        view = copy(self)
        view.knowledge_collection = self.knowledge_collection.get_public_view()
        view.knowledge = view.knowledge_collection.editable_knowledge_base
        # Each of these caches data that is derived from the indexes.
        view.preprocessor = copy(self.preprocessor)
        if self._records and isinstance(view.preprocessor, OpenVocabularyPreprocessor):
            view._records = self._records.create_copy(view.preprocessor)
        vars(view).pop("_text_answerer", None)
        return view

    def close(self) -> None:
        """Release the knowledge bases, after any question in progress. Edits are already saved."""
        with self._lock:
            for knowledge_base in self.knowledge_collection.knowledge_bases:
                knowledge_base.close()
            if self._records:
                self._records.encoders.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(
        self,
        photo: ImageInput | None,
        question: str,
        choices: Iterable[str] = (),
        *,
        thing: str | None = None,
        facts_only: bool = False,
    ) -> Answer:
        """Answer one question. Consecutive questions about the same `photo` reuse its encoding.

        `thing` is the name or id of the thing in `photo`, and disables recognition. With
        `photo=None`, `thing` or a name or id in the question selects the record.
        """
        return self.ask_many(photo, [question], [choices], thing=thing, facts_only=facts_only)[0]

    def ask_many(
        self,
        photo: ImageInput | None,
        questions: Sequence[str],
        choices: Sequence[Iterable[str]] | None = None,
        *,
        thing: str | None = None,
        facts_only: bool = False,
    ) -> list[Answer]:
        """Answer several questions about one `photo`. `choices` has one list for each question."""
        validated_questions = _validate_questions(questions, choices)
        parts, results, indexes = self._run_pipeline(photo, questions, validated_questions, thing)
        facts_only = facts_only or self.facts_only
        network_answers = [
            decision.decide_from_memory(result, self.model, facts_only) for result in results
        ]
        records = self._records
        if records and not records.can_load_reader:
            cites_facts = any(answer.facts for answer in network_answers)
            if cites_facts and any(index.has_records for index in indexes):
                records.require_reader()  # only image-only answers are valid without it
        memory_answers, answers = iter(network_answers), []
        for text, question, question_parts in zip(
            questions, validated_questions, parts, strict=True
        ):
            part_answers = []
            for part in question_parts:
                answer = part.answer or next(memory_answers)
                if photo is not None and not facts_only and not question.choices:
                    answer = self._read_scene_text(photo, part.text, answer)
                part_answers.append(answer)
            answer = decision.finalize_answer(
                text, part_answers, question.choices, self.min_confidence
            )
            logger.debug("Answered: basis=%s, reason_code=%s", answer.basis, answer.reason_code)
            answers.append(answer)
        return answers

    def spot(
        self, photo: ImageInput | None, question: str, *, thing: str | None = None
    ) -> list[UsedFact]:
        """Return the facts retrieved for `question`, by descending weight."""
        validated_questions = _validate_questions([question], None)
        (parts,), results, _ = self._run_pipeline(photo, [question], validated_questions, thing)
        weights: dict[Fact, float] = {}
        for preprocessed, inputs, output, _ in results:
            fact_weights = (
                [] if preprocessed.is_foreign else np.exp(output.slot_log_probs[0]).sum(1).tolist()
            )
            for retrieved, weight in zip(inputs.facts, fact_weights, strict=False):
                for fact in () if retrieved.rejection_reason else retrieved.facts:
                    weights[fact] = weights.get(fact, 0) + weight
        for used_fact in (
            fact for _, answer in parts if answer for fact in answer.considered + answer.facts
        ):
            weights[
                Fact(
                    used_fact.subject,
                    used_fact.relation,
                    used_fact.object,
                    used_fact.source,
                    used_fact.id,
                )
            ] = used_fact.weight
        return sorted(convert_facts(weights), key=lambda fact: -fact.weight)

    def identify(self, photo: ImageInput) -> list[Identification]:
        """Return the things recognized in `photo`, then the most probable other candidates."""
        records = self._get_record_stage()
        records.require_reader()
        with self._lock_inference():
            linker = records.create_linker(
                photo, self.knowledge_collection.get_indexes(self.preprocessor.build_index)
            )
            records.encoders.image_contexts.get_context(photo)  # reject an unreadable image
            return identify_things(linker) if linker else []

    def run_memory_network(
        self,
        image: ImageInput,
        questions: Sequence[str],
        choices: Sequence[Iterable[str]] | None = None,
        thing: str | None = None,
    ) -> list[tuple[ModelInput, ModelOutput[Array]]]:
        """Return the memory network's input and output for each question, over all loaded facts."""
        validated_questions = _validate_questions(questions, choices)
        pairs = [
            (text, question.choices)
            for text, question in zip(questions, validated_questions, strict=True)
        ]
        thing, records = str(thing or "").strip(), self._records
        with self._lock_inference():
            indexes = self.knowledge_collection.get_indexes(self.preprocessor.build_index)
            linker = records.create_linker(image, indexes) if records and not thing else None
            results = self._run_network(image, pairs, indexes, thing, linker, True)
        return [(result.inputs, result.output) for result in results]

    @property
    def reader(self) -> RecordReader:
        return self._get_record_stage().reader

    @property
    def recognizer(self) -> Recognizer:
        return self._get_record_stage().recognizer

    def load_stages(self) -> None:
        """Download, convert and load every stage that a question could need."""
        load_all_stages(self.preprocessor)
        if self._text_generator:
            self._text_generator.download_weights()
        if self._records:
            self._records.load_graphs()

    def _run_pipeline(
        self,
        image: ImageInput | None,
        texts: Sequence[str],
        questions: Sequence[Question],
        thing: str | None,
    ) -> tuple[list[list[PartAnswer]], list[NetworkResult], Sequence[Any]]:
        """Run stages 1 and 2.

        Return each question's parts, the network's result for each part that no record answered,
        and the fact indexes that were used.
        """
        thing = str(thing or "").strip()
        with self._lock_inference():
            indexes = self.knowledge_collection.get_indexes(self.preprocessor.build_index)
            logger.debug("Synchronized %d fact indexes", len(indexes))
            context = None
            if self._records:
                context = self._records.create_context(image, thing, indexes, self.is_fine_tuned)
            elif image is None:
                raise VkmnError("A paper model needs a photo. Use default or fast without one.")
            parts = [
                answer_from_records(text, context, image is not None, bool(question.choices))
                for text, question in zip(texts, questions, strict=True)
            ]
            pending = [
                (text, question.choices)
                for question, part_answers in zip(questions, parts, strict=True)
                for text, answer in part_answers
                if answer is None
            ]
            linker = context.linker if context else None
            results = self._run_network(image, pending, indexes, thing, linker)
        return parts, results, indexes

    def _run_network(
        self,
        image: ImageInput | None,
        questions: Sequence[tuple[str, Sequence[str]]],
        indexes: Sequence[Any],
        thing: str,
        linker: ImageLinker | None,
        include_records: bool = False,
    ) -> list[NetworkResult]:
        """Run the memory network on `questions`, which are pairs of raw text and choices."""
        if image is None or not questions:
            return []
        preprocessed_questions = [
            self._preprocess_question(Question.from_user_input(*pair), pair[0], indexes)
            for pair in questions
        ]
        network_questions = [preprocessed.question for preprocessed in preprocessed_questions]
        if self._records and not self._records.can_load_reader:
            include_records = True
        recognition = linker.recognition if linker and not thing else None
        model_inputs, annotation = self.preprocessor.build_inputs(
            image, network_questions, indexes, thing, include_records, recognition
        )
        logger.debug(
            "Running the memory network on %s facts", [len(inputs.facts) for inputs in model_inputs]
        )
        return [
            NetworkResult(
                preprocessed,
                inputs,
                self.model.run_inference(inputs, self.preprocessor.phi),
                annotation,
            )
            for preprocessed, inputs in zip(preprocessed_questions, model_inputs, strict=True)
        ]

    def _preprocess_question(
        self, question: Question, raw_text: str, indexes: Sequence[AnyFactIndex]
    ) -> PreprocessedQuestion:
        if self.training_vocabulary is None:
            return PreprocessedQuestion(question)
        return preprocess_question(
            question,
            raw_text,
            KnowledgeBaseLexicon(question.text, indexes),
            self.training_vocabulary,
        )

    def _read_scene_text(self, image: ImageInput, question: str, answer: Answer) -> Answer:
        """Return `answer` itself unless `question` asks for text and no fact answered it."""
        if not (text_answerer := self._text_answerer):
            return answer
        with self._lock_inference():
            candidates = text_answerer.find_candidates(image, question, answer)
        if candidates is None:
            return answer
        logger.debug("Ranked %d spans of scene text", len(candidates.ranked))
        return decision.decide_from_text(answer, candidates, text_answerer.config)

    @cached_property
    def _text_answerer(self) -> TextAnswerer | None:
        records, generator = self._records, self._text_generator
        if not records or not is_ocr_installed():
            return None
        return TextAnswerer(
            lambda image: records.encoders.image_contexts.get_context(image).key,
            records.mentions_thing,
            self.is_fine_tuned,
            generator.generate_reply if generator else None,
        )

    def _get_record_stage(self) -> RecordStage:
        if self._records is None:
            raise VkmnError("A paper model cannot identify things. Use default or fast.")
        return self._records

    @contextmanager
    def _lock_inference(self) -> Iterator[None]:
        with self._lock, self._thread_pools.limit(limits=self._thread_limit):
            yield

    def get_provenance(self) -> dict[str, Any]:
        """Return the version, settings and options that determine the answers, for reports."""
        return {
            "vkmn": version("vkmn"),
            "settings": self.model.settings.model_dump(),
            "trained": {key: value for key, value in self.model.metadata.items() if key != "words"},
            "base": self.knowledge_collection.compute_fingerprint(),
            "device": self.preprocessor.backend.device,
            "precision": self.preprocessor.precision,
            "captions": self._captions_name,
            "min_confidence": self.min_confidence,
            "facts_only": self.facts_only,
        }


load = Answerer  # the documented constructor, `vkmn.load(...)`


def _should_use_graphs(
    model: PathLike, manifest: ModelManifest, device: str, precision: str
) -> bool:
    """Return whether to run compiled graphs, which avoid importing PyTorch at startup.

    A trained model runs in PyTorch, because it may be used too rarely to amortize the conversion.
    """
    is_bundled = manifest.directory != Path(model)
    return manifest.is_exported or (
        is_bundled and create_backend({}, device, precision).precision == "int8"
    )


def _load_pytorch_model(model: PathLike) -> InferenceModel:
    from vkmn.models.torch_model import load_model  # imports PyTorch

    return load_model(model)


def _get_training_vocabulary(
    model: InferenceModel, preprocessor: Preprocessor[Any]
) -> Collection[str] | None:
    if preprocessor.question_words is not None:
        return preprocessor.question_words
    words = model.metadata.get("words", None if "started_from" in model.metadata else ())
    return None if words is None else frozenset(words)


def _validate_fact_paths(facts: object) -> list[PathLike]:
    if facts is None:
        return []
    # Iterating a DataFrame or a mapping yields strings, which are not paths.
    is_scalar = isinstance(facts, str | bytes | Mapping) or hasattr(facts, "columns")
    paths: list[PathLike] = []
    for path in facts if isinstance(facts, Iterable) and not is_scalar else [facts]:
        if not isinstance(path, str | os.PathLike):
            raise VkmnError(
                f"`facts` takes file paths, not a value of type {type(path).__name__}. Save the "
                "table as a CSV file, or call model.knowledge.add(subject, relation, object)."
            )
        paths.append(path)
    return paths


def _validate_questions(
    questions: Sequence[str], choices: Sequence[Iterable[str]] | None
) -> list[Question]:
    if isinstance(questions, str) or not isinstance(questions, Collection):
        raise VkmnError("ask_many takes a list of questions. For one, use ask.")
    if invalid_types := [type(text).__name__ for text in questions if not isinstance(text, str)]:
        raise VkmnError(
            f"A question must be a str, not a value of type {invalid_types[0]}. "
            "For several questions, pass a list of them to ask_many."
        )
    if choices and len(choices) != len(questions):
        raise VkmnError(
            f"ask_many got {len(choices)} lists of choices for {len(questions)} questions. "
            "Give one list of choices for each question, or none."
        )
    pairs = zip(questions, choices or [()] * len(questions), strict=True)
    return [Question.from_user_input(*pair) for pair in pairs]
