"""Routes that list and edit facts, and undo edits."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel

from vkmn.knowledge.facts import Fact
from vkmn.retrieval.collection import StoredFact
from vkmn.server.schemas import (
    EditResponse,
    ExistingFact,
    ListedFact,
    NewFact,
    Page,
    paginate_items,
)
from vkmn.server.service import LimitQuery, OffsetQuery, Service, ServiceDependency
from vkmn.utils.errors import VkmnError

router = APIRouter(tags=["Facts"])

OverwriteQuery = Annotated[
    bool, Query(description="If false, refuse to replace the value of another cell of a table.")
]


class ReplaceFactRequest(BaseModel):
    old: ExistingFact
    new: NewFact


class FactEditResponse(EditResponse):
    fact: ListedFact


@router.get("/facts")
def list_facts(
    service: ServiceDependency,
    q: Annotated[str, Query(description="Words that a fact must contain.")] = "",
    about: Annotated[str, Query(description="A name or id at either end of a fact.")] = "",
    limit: LimitQuery = 50,
    offset: OffsetQuery = 0,
) -> Page[ListedFact]:
    """List your facts, editable ones first. Bundled facts are not listed."""
    if q and about:
        raise VkmnError("Both `q` and `about` were given. Omit one.")
    collection, fetch_count = service.knowledge_collection, offset + limit + 1
    stored_facts = (
        collection.get_facts_about(about, fetch_count)
        if about
        else collection.search_facts(q, fetch_count)
    )
    items, next_offset = paginate_items(stored_facts, limit, offset)
    return Page(items=[ListedFact.from_match(item, collection) for item in items], next=next_offset)


@router.post("/facts")
def add_fact(
    service: ServiceDependency, new: NewFact, overwrite: OverwriteQuery = True
) -> FactEditResponse:
    """Add a fact. The next answer can use it."""
    fact = service.editor.validate_fact(new.to_fact())
    return _build_edit_response(service, fact, service.editor.add_fact(fact, overwrite))


@router.put("/facts")
def replace_fact(
    service: ServiceDependency, change: ReplaceFactRequest, overwrite: OverwriteQuery = True
) -> FactEditResponse:
    """Replace the fact `old` with `new`."""
    fact = service.editor.validate_fact(change.new.to_fact())
    undo_key = service.editor.replace_fact(change.old.to_fact(change.old.source), fact, overwrite)
    return _build_edit_response(service, fact, undo_key)


@router.delete("/facts")
def delete_fact(service: ServiceDependency, old: ExistingFact) -> EditResponse:
    """Delete one fact. The same fact of another thing with that name is unaffected."""
    return EditResponse(undo=service.editor.remove_fact(old.to_fact(old.source)))


@router.post("/undo/{key}", status_code=204)
def undo_edit(service: ServiceDependency, key: str) -> None:
    """Undo one of the last 100 edits or imports. Undo the most recent first."""
    service.editor.undo_edit(key)


def _build_edit_response(service: Service, fact: Fact, undo_key: str | None) -> FactEditResponse:
    listed_fact = ListedFact.from_match(StoredFact(fact, True), service.knowledge_collection)
    return FactEditResponse(undo=undo_key, fact=listed_fact)
