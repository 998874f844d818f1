"""Routes that show a source as a table with a row for each thing, and set its cells."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.facts import MANUAL_SOURCE
from vkmn.knowledge.store import KnowledgeBase
from vkmn.retrieval.collection import KnowledgeBaseCollection
from vkmn.server.schemas import BoundedText, EditResponse, Page, PrivateFlag
from vkmn.server.service import LimitQuery, ServiceDependency
from vkmn.server.sources import compute_source_id
from vkmn.utils.errors import NotFoundError

router = APIRouter(tags=["Grid"])


class GridColumn(BaseModel):
    relation: str
    private: PrivateFlag = False


class GridRow(BaseModel):
    id: str = Field(description="The thing's id, or else its name.")
    name: str
    cells: list[list[str]] = Field(description="The values in each column, from every source.")


class GridResponse(Page[GridRow]):
    columns: list[GridColumn]
    total: int = Field(description="The number of rows that match `q`.")


class SetCellRequest(BaseModel):
    id: BoundedText = Field(description="A thing's id, or a name unique to it.")
    relation: BoundedText
    old: list[BoundedText] = Field(description="The values that the edit is based on.")
    value: BoundedText = Field(description="Empty to clear the cell.")


@router.get("/grid")
def list_grid_rows(
    service: ServiceDependency,
    source: Annotated[str, Query(description="A source's id, or `added` for typed facts.")],
    q: Annotated[str, Query(description="Words that a row must contain.")] = "",
    limit: LimitQuery = 50,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> GridResponse:
    """List a source's things, with its columns in their order and then those of typed facts."""
    knowledge_base, name = _find_source(service.knowledge_collection, source)
    relations, rows, row_count = knowledge_base.get_grid_page(name, q, limit, offset)
    private_keys = knowledge_base.get_private_relations()
    return GridResponse(
        columns=[
            GridColumn(relation=relation, private=normalize_text(relation) in private_keys)
            for relation in relations
        ],
        items=[GridRow(**row._asdict()) for row in rows],
        next=offset + limit if offset + limit < row_count else None,
        total=row_count,
    )


@router.put("/cell")
def set_cell(service: ServiceDependency, body: SetCellRequest) -> EditResponse:
    """Give a cell one value, or none. If it no longer holds `old`, the status is 409."""
    return EditResponse(undo=service.editor.set_cell(body.id, body.relation, body.old, body.value))


def _find_source(collection: KnowledgeBaseCollection, id: str) -> tuple[KnowledgeBase, str | None]:
    if id == MANUAL_SOURCE:
        return collection.editable_knowledge_base, None
    for knowledge_base in collection.knowledge_bases:
        for source in knowledge_base.sources():
            if compute_source_id(source.name) == id:
                return knowledge_base, source.name
    raise NotFoundError("There is no such source. It was removed, or replaced by another file.")
