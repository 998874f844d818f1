"""The health check and server information routes."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from vkmn.server.access import Role
from vkmn.server.middleware import RequestLimits, get_edit_denial_reason
from vkmn.server.service import ServiceDependency

router = APIRouter(tags=["Status"])


class HealthResponse(BaseModel):
    status: str = "ok"


class InfoResponse(BaseModel):
    version: str
    is_owner: bool = Field(description="Whether this client may export, and GET /join.")
    can_edit: bool
    why_not: str = Field(description="Why this client may not edit. Empty if it may.")
    base: str | None = Field(description="The file name of the editable knowledge base.")
    facts: int = Field(description="The number of your facts, in knowledge bases and files.")
    private_relations: list[str] = Field(description="In lower case. Only for the owner.")
    revision: int = Field(description="Increases when any process changes a knowledge base.")
    limits: RequestLimits


@router.get("/health")
async def get_health() -> HealthResponse:
    """Report liveness. It needs no token and never blocks on the model or knowledge base."""
    return HealthResponse()


@router.get("/info")
def get_info(service: ServiceDependency, request: Request) -> InfoResponse:
    denial_reason = get_edit_denial_reason(request.scope["vkmn.role"], service.read_only_reason)
    collection = service.knowledge_collection
    path = service.knowledge_base.path
    return InfoResponse(
        version=request.app.version,
        is_owner=request.scope["vkmn.role"] is Role.EDITOR,
        can_edit=not denial_reason,
        why_not=denial_reason,
        base=path.name.encode(errors="replace").decode() if path else None,
        facts=collection.count_facts(),
        private_relations=sorted(collection.get_private_relations()),
        revision=collection.revision,
        limits=service.limits,
    )
