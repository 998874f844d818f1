"""Request and response models shared by several routes."""

from collections.abc import Sequence
from operator import not_
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field

from vkmn.inputs.limits import MAX_FIELD_CHARACTERS
from vkmn.knowledge.facts import MANUAL_SOURCE, Fact
from vkmn.retrieval.collection import KnowledgeBaseCollection, StoredFact
from vkmn.server.wording import remove_command_hints

BoundedText = Annotated[str, Field(max_length=MAX_FIELD_CHARACTERS)]
MessageText = Annotated[str, AfterValidator(remove_command_hints)]
PrivateFlag = Annotated[
    bool, Field(exclude_if=not_, description="Present if only the owner's token can see it.")
]


class NewFact(BaseModel):
    subject: BoundedText
    relation: BoundedText
    object: BoundedText
    id: BoundedText = Field(default="", description="The subject's id, if it is a thing with one.")

    def to_fact(self, source: str = MANUAL_SOURCE) -> Fact:
        return Fact(self.subject, self.relation, self.object, source, self.id)


class ExistingFact(NewFact):
    """A fact as it was listed or cited. It is identified by its fields."""

    source: BoundedText = Field(default=MANUAL_SOURCE, description="Such as `shop.csv:4`.")


class ListedFact(ExistingFact):
    editable: bool = Field(description="Whether it is in the editable knowledge base.")
    private: PrivateFlag = False

    @classmethod
    def from_match(cls, stored_fact: StoredFact, collection: KnowledgeBaseCollection) -> Self:
        return cls(
            **stored_fact.fact._asdict(),
            id=stored_fact.fact.thing,
            editable=stored_fact.is_editable,
            private=collection.is_private(stored_fact.fact),
        )


class Page[T](BaseModel):
    items: list[T]
    next: int | None = Field(description="The offset of the next page, if there is one.")


class EditResponse(BaseModel):
    undo: str | None = Field(description="For POST /undo/{key}. Null if nothing changed.")


def paginate_items[T](
    items: Sequence[T], limit: int, offset: int
) -> tuple[Sequence[T], int | None]:
    """Return one page of `items`, and the next offset or None.

    `items` must extend beyond `offset + limit` if there is a next page.
    """
    end = offset + limit
    return items[offset:end], end if len(items) > end else None
