"""Application state and the dependencies that routes share."""

from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import Annotated

from fastapi import Depends, Query, Request

from vkmn.pipeline.answerer import Answerer
from vkmn.server.access import AccessPolicy, Role
from vkmn.server.batching import QuestionBatcher
from vkmn.server.editor import KnowledgeBaseEditor
from vkmn.server.middleware import RequestLimits
from vkmn.server.staging import UploadStagingArea


class Service:
    """Per-application state. `read_only_reason` is empty if editing is enabled."""

    def __init__(
        self, answerer: Answerer, access: AccessPolicy, limits: RequestLimits, read_only_reason: str
    ) -> None:
        self.access, self.limits, self.read_only_reason = access, limits, read_only_reason
        self.staging_area = UploadStagingArea(limits)
        self._executor = ThreadPoolExecutor(1, "answering")
        self._bind_answerer(answerer)
        self.public_view = copy(self)
        self.public_view._bind_answerer(answerer.create_public_view())

    def _bind_answerer(self, answerer: Answerer) -> None:
        self.batcher = QuestionBatcher(answerer, self._executor)
        self.knowledge_collection = answerer.knowledge_collection
        self.editor = KnowledgeBaseEditor(self.knowledge_collection)
        self.knowledge_base = answerer.knowledge


async def _get_service(request: Request) -> Service:
    """Only the owner gets the service that has private facts, so no route can leak one."""
    service: Service = request.app.state.service
    return service if request.scope["vkmn.role"] is Role.EDITOR else service.public_view


ServiceDependency = Annotated[Service, Depends(_get_service)]
LimitQuery = Annotated[int, Query(ge=1, le=500)]
OffsetQuery = Annotated[int, Query(ge=0, le=100_000)]
