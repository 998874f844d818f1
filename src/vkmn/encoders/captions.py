"""A caption for each photo: made by a model, or looked up in a file."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from pydantic import BaseModel, ValidationError

from vkmn.inputs.coco import parse_coco_id
from vkmn.inputs.images import ImageInput
from vkmn.inputs.table_parsers import get_file_extension, read_text
from vkmn.inputs.tables import read_table
from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError

AUTO_CAPTIONS = "auto"

_IMAGE_COLUMNS = ("image", "photo", "image_id")


def create_caption_source(source: str | Path, device: str = "auto") -> Callable[[ImageInput], str]:
    """Photo -> caption: by SmolVLM if `source` is the string `auto`, or else from that file."""
    if source == AUTO_CAPTIONS:
        from vkmn.encoders.smolvlm import Captioner  # a file of captions needs no PyTorch

        return Captioner(device)
    return CaptionFile(Path(source))


class CaptionFile:
    """A table with image and caption columns, or COCO's captions JSON.

    A photo's several captions are joined. One that the file lacks, or that is no path, gives "".
    """

    def __init__(self, path: Path) -> None:
        listed: dict[str | int, list[str]] = defaultdict(list)
        for name, caption in _read_captions(path):
            listed[_get_lookup_keys(name)[0]].append(caption.strip())
        exact = {key: " ".join(filter(None, dict.fromkeys(own))) for key, own in listed.items()}
        # `a/1.jpg` is also found as `1.jpg`, unless there is a `b/1.jpg` to mistake it for.
        shortened: dict[str | int, list[str]] = defaultdict(list)
        for key, caption in exact.items():
            for shorter in _get_lookup_keys(str(key))[1:]:
                shortened[shorter].append(caption)
        self._captions = {key: own[0] for key, own in shortened.items() if len(own) == 1} | exact

    def __call__(self, photo: ImageInput) -> str:
        if not isinstance(photo, str | os.PathLike):
            return ""
        keys = _get_lookup_keys(os.fspath(photo))
        return next((self._captions[key] for key in keys if key in self._captions), "")


def _get_lookup_keys(name: str) -> list[str | int]:
    """A photo's COCO id, or else its path with ever fewer of its folders."""
    parts = PurePosixPath(normalize_text(name.replace("\\", "/"))).parts or ("",)
    if (image_id := parse_coco_id(parts[-1])) is not None:
        return [image_id]
    if re.fullmatch(r"\d{1,12}", parts[-1]):
        return [int(parts[-1])]
    return ["/".join(parts[start:]) for start in range(len(parts))]


class _CocoImage(BaseModel):
    id: int
    file_name: str


class _CocoCaption(BaseModel):
    image_id: int
    caption: str


class _CocoFile(BaseModel):
    images: list[_CocoImage] = []
    annotations: list[_CocoCaption]


def _read_captions(path: Path) -> list[tuple[str, str]]:
    """Pairs of a photo's name or COCO id, and a caption."""
    if not path.is_file():
        raise VkmnError(f"There is no file {path}. Give a file of captions, or {AUTO_CAPTIONS}.")
    if get_file_extension(path) == ".json" and (text := read_text(path)).lstrip().startswith("{"):
        return _read_coco_captions(path, text)
    table = read_table(path, expected_columns=(*_IMAGE_COLUMNS, "caption"))
    image, caption = table.find_column(*_IMAGE_COLUMNS), table.find_column("caption")
    if image is None or caption is None:
        raise VkmnError(
            f"{path} is not a table of captions: its columns are {table.columns}. "
            'Name one of them "image" and one "caption".'
        )
    return [(row.cells[image], row.cells[caption]) for row in table.rows if row.cells[image]]


def _read_coco_captions(path: Path, text: str) -> list[tuple[str, str]]:
    try:
        file = _CocoFile.model_validate_json(text)
    except ValidationError as error:
        raise VkmnError(
            f"{path} is not COCO's captions JSON ({error.errors()[0]['msg']}). "
            "It needs a list of annotations, each with an image_id and a caption."
        ) from error
    names = {image.id: image.file_name for image in file.images}
    return [(names.get(a.image_id, str(a.image_id)), a.caption) for a in file.annotations]
