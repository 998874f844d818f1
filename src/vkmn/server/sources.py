"""Sources as clients see them: with an opaque id and a filename, but never a full path."""

import hashlib
import os
from typing import Self

from pydantic import BaseModel, Field

from vkmn.knowledge.storage.queries import UPLOAD_PREFIX
from vkmn.knowledge.store import KnowledgeBase, Source
from vkmn.server.wording import get_source_filename
from vkmn.utils.errors import NotFoundError


class ListedSource(BaseModel):
    id: str
    name: str = Field(description="The file name, without its directory.")
    facts: int
    uploaded: bool
    editable: bool

    @classmethod
    def from_source(cls, source: Source, is_editable: bool = True) -> Self:
        return cls(
            id=compute_source_id(source.name),
            name=get_source_filename(source.name),
            facts=source.facts,
            uploaded=os.fsencode(source.name).startswith(UPLOAD_PREFIX),
            editable=is_editable,
        )


def compute_source_id(source_name: str) -> str:
    return hashlib.sha256(os.fsencode(source_name)).hexdigest()[:16]


def get_source_name(knowledge_base: KnowledgeBase, id: str) -> str:
    for source in knowledge_base.sources():
        if compute_source_id(source.name) == id:
            return source.name
    raise NotFoundError("The editable knowledge base has no such source. Look it up again.")
