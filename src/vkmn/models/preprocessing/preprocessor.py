"""The interface of the steps before the network: encoding, retrieval and candidate generation."""

from collections.abc import Collection, Sequence
from typing import Protocol

from vkmn.inputs.images import ImageInput
from vkmn.inputs.questions import Question
from vkmn.knowledge.facts import IndexContents
from vkmn.linking.matches import Recognition
from vkmn.linking.recognized_things import ImageAnnotation
from vkmn.models.preprocessing.model_input import ModelInput
from vkmn.runtime.backend import Array, InferenceBackend


class Preprocessor[Index](Protocol):
    backend: InferenceBackend
    precision: str  # of the encoders
    question_words: Collection[str] | None  # the input module's vocabulary; None if it is open

    def build_index(self, contents: IndexContents) -> Index:
        """Build the retrieval index of one knowledge base."""

    def build_inputs(
        self,
        image: ImageInput,
        questions: Sequence[Question],
        indexes: Sequence[Index],
        thing: str,
        include_records: bool,
        recognition: Recognition | None,
    ) -> tuple[list[ModelInput], ImageAnnotation | None]:
        """Return one input for each question, and the recognized things if the model supports that.

        `thing`, if not empty, is the name or id that the user gave for the thing in `image`.
        Without `include_records`, the facts that the record reader answers from are excluded.
        `recognition` is None if the recognizer did not run.
        """

    def phi(self, entities: Sequence[str], relations: Sequence[str]) -> Array:
        """Return Φ of `entities`, then `relations`: embeddings (U, D) or table indices (U,)."""
