"""Routes that answer questions, identify things, retrieve facts and preview images."""

import asyncio
import io
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, File, Form, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from vkmn.bundled import DEMO_PHOTO
from vkmn.inputs.boxes import Box, TextLine
from vkmn.inputs.images import read_image
from vkmn.knowledge.facts import RecognizedThing
from vkmn.linking.matches import Identification
from vkmn.models.slots import Basis
from vkmn.pipeline.answer import Alternative, Answer, ReasonCode, ThingReference, UsedFact
from vkmn.retrieval.collection import KnowledgeBaseCollection
from vkmn.server.citations import convert_used_fact, serialize_answer, serialize_fact
from vkmn.server.schemas import PrivateFlag
from vkmn.server.service import ServiceDependency

router = APIRouter(tags=["Asking"])

_IMAGE_FORMATS_DESCRIPTION = "JPEG, PNG, WebP, HEIC, AVIF, GIF, TIFF or BMP."
ImageUpload = Annotated[UploadFile, File(description=_IMAGE_FORMATS_DESCRIPTION)]
OptionalImageUpload = Annotated[
    UploadFile | None,
    File(description=f"{_IMAGE_FORMATS_DESCRIPTION} Omit it to answer from facts only."),
]
QuestionField = Annotated[str, Form()]
ThingField = Annotated[str, Form(description="The name or id of the thing that is asked about.")]
_PREVIEW_SIDE_PIXELS = 1600


class JpegResponse(Response):
    media_type = "image/jpeg"


class RetrievedFact(BaseModel):
    subject: str
    relation: str
    object: str
    weight: float
    source: str
    id: str
    private: PrivateFlag = False


class CitedFact(RetrievedFact):
    editable: bool | None = Field(default=None, description="With `explain`.")


class RecognizedThingResponse(BaseModel):
    name: str
    score: float
    id: str
    box: Box | None = Field(
        description="Left, top, right and bottom, in fractions of the upright photo, if known."
    )
    photo: str = Field(
        description="Its most similar example photo, for GET /photos/{digest}. Else empty."
    )
    photos: list[str] | None = Field(
        default=None, description="With `explain`: for GET /photos/{digest}."
    )


class AnswerResponse(BaseModel):
    question: str
    answer: str
    confidence: float
    basis: Basis
    values: list[str]
    facts: list[CitedFact]
    alternatives: list[Alternative]
    seen: list[RecognizedThingResponse]
    closest: list[RecognizedThingResponse]
    reason: str = Field(description="Why the answer is `unknown` or needs a caveat. Else empty.")
    reason_code: ReasonCode = Field(description="How the answer was decided. Always set.")
    operation: str = Field(description="What was computed, such as `price 13.50 < 20`. Else empty.")
    things: list[ThingReference] = Field(
        description="The members, if the answer is a set of things."
    )
    words: list[TextLine] = Field(description="The text that was read, with its boxes.")
    read_as: str = Field(description="The question in lower case, with typos corrected.")
    record_of: str = Field(description="The thing's name, if the answer is its whole record.")
    considered: list[CitedFact] | None = Field(default=None, description="With `explain`.")
    attention: list[list[float]] | None = Field(
        default=None,
        description="With `explain`: rows from the top, stretched over the whole photo. "
        "It is 1x1 if no image model ran.",
    )


class RetrievedFactsResponse(BaseModel):
    facts: list[RetrievedFact]


@router.post("/ask", response_model=AnswerResponse, response_model_exclude_unset=True)
async def answer_question(
    service: ServiceDependency,
    question: QuestionField,
    choices: Annotated[list[str], Form(default_factory=list, description="Repeat the field.")],
    image: OptionalImageUpload = None,
    thing: ThingField = "",
    facts_only: Annotated[bool, Form(description="Never answer from the photo alone.")] = False,
    explain: Annotated[bool, Form(description="Add the explanation fields.")] = False,
) -> dict[str, Any]:
    """Answer one question, with or without a photo."""
    image_bytes = await _read_upload(image)
    answer = await service.batcher.ask(image_bytes, question, choices, thing, facts_only)
    serialize = _serialize_with_explanation if explain else serialize_answer
    return await run_in_threadpool(serialize, answer, service.knowledge_collection)


@router.post("/identify")
async def identify_things(service: ServiceDependency, image: ImageUpload) -> list[Identification]:
    """List the recognized things, then the other candidates, with the evidence for each."""
    return await asyncio.wrap_future(service.batcher.submit_identify(await image.read()))


@router.post("/spot")
async def retrieve_facts(
    service: ServiceDependency,
    question: QuestionField,
    image: OptionalImageUpload = None,
    thing: ThingField = "",
    limit: Annotated[int, Form(ge=1)] = 20,
) -> RetrievedFactsResponse:
    """Retrieve the facts relevant to a question, best first, for use with another model."""
    facts = await service.batcher.retrieve_facts(await _read_upload(image), question, thing)
    collection = service.knowledge_collection
    items = await run_in_threadpool(
        lambda: [RetrievedFact(**serialize_fact(fact, collection)) for fact in facts[:limit]]
    )
    return RetrievedFactsResponse(facts=items)


@router.post("/preview", response_class=JpegResponse)
def preview_image(image: ImageUpload) -> JpegResponse:
    """Return the photo as the model receives it, as a JPEG: upright, on a white background."""
    preview, buffer = read_image(image.file.read(), min_side=_PREVIEW_SIDE_PIXELS), io.BytesIO()
    preview.thumbnail((_PREVIEW_SIDE_PIXELS, _PREVIEW_SIDE_PIXELS))
    preview.info.clear()
    preview.save(buffer, "JPEG", quality=88)
    return JpegResponse(buffer.getvalue())


@router.get("/example", response_class=JpegResponse)
async def get_example_image() -> FileResponse:
    """Return the demo photo, a cup of coffee."""
    return FileResponse(DEMO_PHOTO)


async def _read_upload(image: UploadFile | None) -> bytes | None:
    """Return the bytes, or None. A form with no file selected sends an empty, unnamed part."""
    if image is None or not (image.filename or image.size):
        return None
    return await image.read()


def _serialize_with_explanation(
    answer: Answer, collection: KnowledgeBaseCollection
) -> dict[str, Any]:
    def explain_fact(fact: UsedFact) -> dict[str, Any]:
        is_editable = collection.is_editable(convert_used_fact(fact))
        return serialize_fact(fact, collection) | {"editable": is_editable}

    def serialize_thing(recognized: RecognizedThing) -> dict[str, Any]:
        matches = collection.find_things(recognized.id) if recognized.id else []
        things = [match.thing for match in matches]
        digests = [
            digest for thing in things if recognized.name in thing.names for digest in thing.photos
        ]
        return asdict(recognized) | {"photos": digests}

    return answer.as_dict() | {
        "facts": list(map(explain_fact, answer.facts)),
        "considered": list(map(explain_fact, answer.considered)),
        "seen": list(map(serialize_thing, answer.seen)),
        "closest": list(map(serialize_thing, answer.closest)),
        "attention": answer.attention.astype(float).round(6).tolist(),
    }
