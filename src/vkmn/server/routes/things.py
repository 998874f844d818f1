"""Routes for things, their reference images and their graph neighbors.

An id may contain `/` or `#`, so it is never a path parameter.
"""

from contextlib import suppress
from typing import Annotated, Literal

from fastapi import APIRouter, File, Form, Query, UploadFile
from pydantic import BaseModel, Field

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.facts import MatchMode, Thing
from vkmn.knowledge.reference_images import compute_image_digest, load_reference_images
from vkmn.pipeline.reference_image_check import ReferenceImageCheck, sample_images
from vkmn.retrieval.collection import JoinedThing, StoredFact
from vkmn.server.errors import NameInUseError
from vkmn.server.routes.inference import JpegResponse
from vkmn.server.schemas import (
    BoundedText,
    EditResponse,
    ListedFact,
    MessageText,
    Page,
    paginate_items,
)
from vkmn.server.service import LimitQuery, OffsetQuery, Service, ServiceDependency
from vkmn.server.subjects import search_subjects
from vkmn.utils.errors import NotFoundError, VkmnError

router = APIRouter(tags=["Things"])

_THING_ID_DESCRIPTION = "A thing's id, or a name unique to it."
ThingIdQuery = Annotated[str, Query(description=_THING_ID_DESCRIPTION)]


class ListedThing(BaseModel):
    id: str
    names: list[str] = Field(description="The first is the display name.")
    photos: list[str] = Field(description="For GET /photos/{digest}.")
    editable: bool = Field(description="Whether any of it is in the editable knowledge base.")


class ThingEditResponse(EditResponse):
    thing: ListedThing


class AddImagesResponse(ThingEditResponse):
    digests: list[str] = Field(description="The digest of each photo that was sent.")
    warnings: list[MessageText] = Field(
        description="One for each photo that was recognized as another thing."
    )


class AddNameRequest(BaseModel):
    id: BoundedText = Field(description=_THING_ID_DESCRIPTION)
    name: BoundedText
    allow_shared: bool = Field(default=False, description="Allow a name that is in use.")


class RenameRequest(BaseModel):
    id: BoundedText = Field(description=_THING_ID_DESCRIPTION)
    name: BoundedText
    old: BoundedText = Field(default="", description="If given, it must be the current name.")


class MergeRequest(BaseModel):
    id: BoundedText = Field(description="The thing that keeps its id, name and values.")
    other: BoundedText = Field(description="The thing that is merged into it.")
    confirm: bool = Field(default=False, description="Allow removing values of `other`.")


class GraphNode(BaseModel):
    name: str
    id: str = Field(default="", description="Empty unless it matches exactly one thing.")
    photo: str | None = None


class Neighbor(GraphNode):
    direction: Literal["out", "in"] = Field(description="`out` if it is the fact's object.")
    fact: ListedFact


class NeighborsResponse(Page[Neighbor]):
    centre: GraphNode


@router.get("/things")
def list_things(
    service: ServiceDependency,
    q: Annotated[str, Query(description="Words that its id and names must contain.")] = "",
    subjects: Annotated[bool, Query(description="Append subjects that have only facts.")] = False,
    limit: LimitQuery = 50,
    offset: OffsetQuery = 0,
) -> Page[ListedThing]:
    """List things with an id, photos or aliases."""
    collection, fetch_count = service.knowledge_collection, offset + limit + 1
    things = collection.search_things(q, fetch_count)
    if subjects and len(things) < fetch_count:
        names = search_subjects(collection, q, fetch_count - len(things))
        things += [JoinedThing(Thing(name, (name,), ()), {}) for name in names]
    items, next_offset = paginate_items(things, limit, offset)
    return Page(
        items=[_build_listed_thing(service, joined_thing) for joined_thing in items],
        next=next_offset,
    )


@router.get("/thing")
def get_thing(service: ServiceDependency, id: ThingIdQuery) -> ListedThing:
    return _build_listed_thing(service, service.knowledge_collection.get_thing(id))


@router.delete("/thing")
def delete_thing(service: ServiceDependency, id: ThingIdQuery) -> EditResponse:
    """Delete a thing's names, photos and facts from the editable knowledge base."""
    return EditResponse(undo=service.editor.remove_thing(id))


@router.post("/thing/photos")
def add_reference_images(
    service: ServiceDependency,
    id: Annotated[
        str, Form(description=f"{_THING_ID_DESCRIPTION} An unknown name creates a thing.")
    ],
    photos: Annotated[list[UploadFile], File(description="Repeat the field.")],
    match_mode: Annotated[
        MatchMode | None, Form(description="Replaces the thing's typed `recognise as` fact.")
    ] = None,
    check: Annotated[bool, Form(description="Compare the photos with other things.")] = True,
    new: Annotated[bool, Form(description="Refuse an `id` that is in use.")] = False,
) -> AddImagesResponse:
    """Add example photos to a thing. If any photo cannot be read, none is added."""
    if new and _is_name_in_use(service, id):
        raise NameInUseError(
            f"There is already a thing called {id.strip()!r}. "
            "If these photos show another thing, give it another name."
        )
    jpegs = load_reference_images([upload.file.read() for upload in photos])
    filenames = [upload.filename or f"Photo {number}" for number, upload in enumerate(photos, 1)]
    sampled_images = sample_images(list(zip(filenames, jpegs, strict=True)))
    warnings = _check_reference_images(service, id, sampled_images) if check else []
    edit_response = _build_edit_response(
        service, *service.editor.add_reference_images(id, jpegs, match_mode)
    )
    digests = list(map(compute_image_digest, jpegs))
    return AddImagesResponse(**dict(edit_response), digests=digests, warnings=warnings)


@router.delete("/thing/photos")
def delete_image(service: ServiceDependency, id: ThingIdQuery, digest: str) -> EditResponse:
    return EditResponse(undo=service.editor.remove_image(id, digest))


@router.post("/thing/names")
def add_name(service: ServiceDependency, body: AddNameRequest) -> ThingEditResponse:
    """Add an alias to a thing, or to the subject of existing facts."""
    if not body.allow_shared and _is_name_of_other_thing(service, body.id, body.name):
        raise NameInUseError(
            f"Another thing is called {body.name.strip()!r}. "
            "Sharing the name can join the two, with all their facts."
        )
    return _build_edit_response(service, *service.editor.add_name(body.id, body.name))


@router.put("/thing/name")
def rename_thing(service: ServiceDependency, body: RenameRequest) -> ThingEditResponse:
    """Set a thing's display name. Its id changes too, if the id was its name."""
    if _is_name_of_other_thing(service, body.id, body.name):
        raise NameInUseError(
            f"Another thing is called {body.name.strip()!r}. "
            "Choose another name, or merge the two things."
        )
    return _build_edit_response(service, *service.editor.rename_thing(body.id, body.old, body.name))


@router.post("/thing/merge")
def merge_things(service: ServiceDependency, body: MergeRequest) -> ThingEditResponse:
    """Move the names, photos and facts of `other` to a thing."""
    return _build_edit_response(
        service, *service.editor.merge_things(body.id, body.other, body.confirm)
    )


@router.delete("/thing/names")
def delete_name(service: ServiceDependency, id: ThingIdQuery, name: str) -> EditResponse:
    """Delete an added alias. Names imported from a file cannot be deleted."""
    return EditResponse(undo=service.editor.remove_name(id, name))


@router.get("/photos/{digest}", response_class=JpegResponse)
def get_image(service: ServiceDependency, digest: str) -> JpegResponse:
    """Return an example photo, at most 768 pixels on its shorter side."""
    for knowledge_base in service.knowledge_collection.knowledge_bases:
        with suppress(VkmnError):
            return JpegResponse(
                knowledge_base.photo(digest), headers={"Cache-Control": "private, max-age=3600"}
            )
    raise NotFoundError("There is no such photo. It may have just been removed.")


@router.get("/neighbours")
def list_neighbors(
    service: ServiceDependency,
    of: Annotated[str, Query(description="A thing's id, or any subject or object.")],
    limit: LimitQuery = 20,
    offset: OffsetQuery = 0,
) -> NeighborsResponse:
    """List the nodes one fact away. To traverse, pass a neighbor's id, or else its name."""

    def build_node(name_or_id: str) -> GraphNode:
        matches = service.knowledge_collection.find_things(name_or_id)
        if len(matches) != 1:
            return GraphNode(name=name_or_id)
        id, names, digests = matches[0].thing
        return GraphNode(name=names[0], id=id, photo=next(iter(digests), None))

    def build_neighbor(stored_fact: StoredFact) -> Neighbor:
        subject = stored_fact.fact.thing or stored_fact.fact.subject
        is_outgoing = normalize_text(subject) in center_keys
        endpoint = stored_fact.fact.object if is_outgoing else subject
        # As in retrieval, a numeric value such as the price 12 does not link to the thing id 12.
        node = (
            GraphNode(name=endpoint) if is_outgoing and endpoint.isdigit() else build_node(endpoint)
        )
        return Neighbor(
            **dict(node),
            direction="out" if is_outgoing else "in",
            fact=ListedFact.from_match(stored_fact, service.knowledge_collection),
        )

    things = (
        thing
        for joined_thing in service.knowledge_collection.find_things(of)
        for thing in joined_thing.parts.values()
    )
    center_keys = {
        normalize_text(of),
        *(normalize_text(key) for thing in things for key in (thing.id, *thing.names)),
    }
    items, next_offset = paginate_items(
        service.knowledge_collection.get_facts_about(of, offset + limit + 1), limit, offset
    )
    return NeighborsResponse(
        centre=build_node(of), items=list(map(build_neighbor, items)), next=next_offset
    )


def _is_name_of_other_thing(service: Service, name_or_id: str, name: str) -> bool:
    match = service.knowledge_collection.find_unique_thing(name_or_id)
    own_names = (match.thing.id, *match.thing.names) if match else (name_or_id,)
    is_own_name = normalize_text(name) in map(normalize_text, own_names)
    return not is_own_name and _is_name_in_use(service, name)


def _is_name_in_use(service: Service, name: str) -> bool:
    """Return whether `name` is a thing's name or id, or the subject of a fact."""
    return any(
        knowledge_base.find_things(name, limit=1) or knowledge_base.count(subject=name)
        for knowledge_base in service.knowledge_collection.knowledge_bases
    )


def _check_reference_images(
    service: Service, name_or_id: str, images: list[tuple[str, bytes]]
) -> list[str]:
    joined_thing = service.knowledge_collection.find_unique_thing(name_or_id)
    check = ReferenceImageCheck(name_or_id, joined_thing.parts.values() if joined_thing else [])
    if not check.is_needed(service.knowledge_collection.knowledge_bases):
        return []
    try:
        return check.collect_warnings(
            images, lambda image: service.batcher.submit_identify(image).result()
        )
    except VkmnError as error:  # models trained as in the paper cannot identify things
        return [f"The photos were not compared with other things. {error}"]


def _build_listed_thing(service: Service, joined_thing: JoinedThing) -> ListedThing:
    return ListedThing(
        **joined_thing.thing._asdict(), editable=service.knowledge_base in joined_thing.parts
    )


def _build_edit_response(service: Service, part: Thing, undo_key: str | None) -> ThingEditResponse:
    """Return the joined thing, or only `part` if another client has changed it since the edit."""
    candidates = (
        candidate
        for candidate in service.knowledge_collection.find_things(part.id)
        if candidate.parts.get(service.knowledge_base) == part
    )
    joined_thing = next(candidates, JoinedThing(part, {service.knowledge_base: part}))
    return ThingEditResponse(undo=undo_key, thing=_build_listed_thing(service, joined_thing))
