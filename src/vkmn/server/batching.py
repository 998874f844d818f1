"""The inference queue. It runs on a dedicated thread, so other requests are never blocked."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import NamedTuple

from vkmn.inputs.questions import Question
from vkmn.linking.matches import Identification
from vkmn.pipeline.answer import Answer, UsedFact
from vkmn.pipeline.answerer import Answerer
from vkmn.utils.errors import VkmnError


class _BatchKey(NamedTuple):
    image: bytes | None
    thing: str
    facts_only: bool


class _Batch(NamedTuple):
    questions: list[str]
    choices: list[Sequence[str]]
    answers: Future[list[Answer]]


class QuestionBatcher:
    """Groups queued questions with the same image, `thing` and `facts_only` into one batch."""

    def __init__(self, answerer: Answerer, executor: Executor) -> None:
        """`executor` has one thread, and is the queue of every batcher of one model."""
        self._answerer, self._executor = answerer, executor
        self._pending_batches: dict[_BatchKey, _Batch] = {}
        self._lock = threading.Lock()

    async def ask(
        self,
        image: bytes | None,
        question: str,
        choices: Sequence[str] = (),
        thing: str = "",
        facts_only: bool = False,
    ) -> Answer:
        # Validate first, so that an invalid question does not fail its whole batch.
        Question.from_user_input(question, choices)
        batch_key = _BatchKey(image, thing, facts_only)
        with self._lock:
            if batch_key not in self._pending_batches:
                self._pending_batches[batch_key] = _Batch(
                    [], [], self._executor.submit(self._answer_batch, batch_key)
                )
            batch = self._pending_batches[batch_key]
            index = len(batch.questions)
            batch.questions.append(question)
            batch.choices.append(choices)
        return (await asyncio.shield(asyncio.wrap_future(batch.answers)))[index]

    async def retrieve_facts(
        self, image: bytes | None, question: str, thing: str = ""
    ) -> list[UsedFact]:
        future = self._executor.submit(
            self._retry_on_revision_change,
            lambda: self._answerer.spot(image, question, thing=thing),
        )
        return await asyncio.wrap_future(future)

    def submit_identify(self, image: bytes) -> Future[list[Identification]]:
        return self._executor.submit(
            self._retry_on_revision_change, lambda: self._answerer.identify(image)
        )

    def _answer_batch(self, batch_key: _BatchKey) -> list[Answer]:
        with self._lock:
            questions, choices, _ = self._pending_batches.pop(batch_key)
        return self._retry_on_revision_change(
            lambda: self._answerer.ask_many(
                batch_key.image,
                questions,
                choices,
                thing=batch_key.thing,
                facts_only=batch_key.facts_only,
            )
        )

    def _retry_on_revision_change[T](self, operation: Callable[[], T]) -> T:
        """Run `operation`, and retry once if it fails after the knowledge base revision changed.

        A concurrent edit can delete a reference image while it is being encoded.
        """
        revision = self._answerer.knowledge.revision
        try:
            return operation()
        except VkmnError:
            if self._answerer.knowledge.revision == revision:
                raise
            return operation()
