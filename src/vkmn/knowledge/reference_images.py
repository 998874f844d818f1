"""Locating reference image files and encoding them as JPEG for storage."""

import hashlib
import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image

from vkmn.datasets import ImageDirectory
from vkmn.inputs.image_files import IMAGE_EXTENSION_PATTERN, is_visible_image
from vkmn.inputs.images import ImageInput, ImageReadError, read_image
from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError

# A separator counts only after an extension, since `vase; blue, 2.jpg` is a valid filename.
_FILENAME_SEPARATOR_PATTERN = re.compile(
    rf"({IMAGE_EXTENSION_PATTERN})(?:\s*[;|,]\s*|\s+)", re.IGNORECASE
)
_URL_PATTERN = re.compile(r"[a-z][a-z0-9+.-]+://|data:|www\.", re.IGNORECASE)
_DEFAULT_DIRECTORY_NAMES = ("images", "photos")
# Lowering either limit would re-encode exported images on import, and change their digests.
_MAX_SHORT_SIDE_PIXELS, _MAX_LONG_SIDE_PIXELS, _JPEG_QUALITY = 768, 8192, 92
_JPEG_COMMENT = b"vkmn"
# The comment segment, directly followed by the quantization table marker.
_JPEG_SIGNATURE = b"\xff\xfe\x00\x06" + _JPEG_COMMENT + b"\xff\xdb"
_JPEG_SIGNATURE_OFFSET = 20  # after the JFIF header


def compute_image_digest(jpeg: bytes) -> str:
    return hashlib.sha256(jpeg).hexdigest()[:32]


def encode_reference_jpeg(image_input: ImageInput) -> bytes:
    """Return `image_input` as stored: a JPEG, EXIF-rotated, downscaled and without metadata."""
    image = read_image(image_input, min_side=_MAX_SHORT_SIDE_PIXELS)
    scale = min(_MAX_SHORT_SIDE_PIXELS / min(image.size), _MAX_LONG_SIDE_PIXELS / max(image.size))
    if scale < 1:
        width, height = (max(1, round(side * scale)) for side in image.size)
        image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    elif jpeg := _read_if_reference_jpeg(image_input):
        return jpeg
    image.info.clear()
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY, comment=_JPEG_COMMENT)
    return buffer.getvalue()


def encode_reference_jpegs(images: Sequence[ImageInput]) -> list[bytes | ImageReadError]:
    """Return each image's JPEG, or the error from reading it."""

    def try_encode(image_input: ImageInput) -> bytes | ImageReadError:
        try:
            return encode_reference_jpeg(image_input)
        except ImageReadError as error:
            return error

    # `read_image` changes the warning filters, which is not thread-safe, so restore them.
    with warnings.catch_warnings(), ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list(pool.map(try_encode, images))


def expand_image_inputs(images: ImageInput | Iterable[ImageInput]) -> list[ImageInput]:
    """Return one or more images as a list, with each directory replaced by its images."""
    if isinstance(images, str | bytes | np.ndarray) or not isinstance(images, Iterable):
        images = [images]
    expanded: list[ImageInput] = []
    for image_input in images:
        if isinstance(image_input, str | os.PathLike) and os.path.isdir(image_input):  # noqa: PTH112
            expanded += _list_images(Path(image_input))
        else:
            expanded.append(image_input)
    if not expanded:
        raise VkmnError("There is no photo to teach. Give photos, or a directory of photos.")
    return expanded


def get_filename(image_input: ImageInput) -> str:
    """Return the last component of a path, or "" for an image in memory."""
    if not isinstance(image_input, str | os.PathLike):
        return ""
    return os.fsencode(Path(image_input).name).decode(errors="replace")  # SQLite rejects surrogates


def load_reference_images(images: ImageInput | Iterable[ImageInput]) -> list[bytes]:
    """Return the JPEGs of one image, several, or a directory. Raise if any is unreadable."""
    jpegs = encode_reference_jpegs(expand_image_inputs(images))
    for jpeg in jpegs:
        if isinstance(jpeg, ImageReadError):
            raise jpeg
    return [jpeg for jpeg in jpegs if isinstance(jpeg, bytes)]


def is_url(cell: str) -> bool:
    return bool(_URL_PATTERN.match(cell))


def split_filenames(cell: str) -> list[str]:
    """Return the filenames listed in `cell`."""
    return [
        name
        for line in _FILENAME_SEPARATOR_PATTERN.sub("\\1\n", cell).splitlines()
        if (name := line.strip())
    ]


class ReferenceImageFinder:
    """Resolves a table's image filenames in `table_directory` first, then in `image_directory`.

    For an upload, `table_directory` is None and no path outside `image_directory` is resolved.
    A table in an archive may also refer to any file in `archive_directory`, and to no other.
    """

    def __init__(
        self,
        image_directory: Path | None,
        table_directory: Path | None,
        archive_directory: Path | None = None,
    ) -> None:
        self._image_directories = [
            ImageDirectory(directory)
            for directory in (archive_directory, image_directory)
            if directory
        ]
        self._archive_directory = archive_directory
        self._table_directory = table_directory
        self._listings_by_directory: dict[Path, dict[str, Path]] = {}
        self.embedded_images: dict[str, bytes] = {}  # a workbook's pictures, by filename

    def find_images(self, name: str) -> Sequence[Path | bytes]:
        """Return the embedded image or the file `name`, or the images in the directory `name`."""
        if name in self.embedded_images:
            return [self.embedded_images[name]]
        if is_url(name):
            raise ImageReadError("URLs are not fetched. Download the photo, and give its path.")
        for path in self._iter_candidate_paths(name.replace("\\", "/")):
            with suppress(OSError, ValueError):  # the path is too long or invalid
                if path.is_file():
                    return [path]
                if path.is_dir() and (image_paths := _list_images(path)):
                    return image_paths
        is_confined = self._archive_directory or not self._table_directory
        remedy = (
            "add the photo with the table" if is_confined else "give its directory with --images"
        )
        raise ImageReadError(f"There is no such photo. Correct the cell, or {remedy}.")

    def _iter_candidate_paths(self, name: str) -> Iterator[Path]:
        parsed_path = PureWindowsPath(name)  # parses both POSIX and Windows absolute paths
        if ".." in parsed_path.parts and (self._archive_directory or not self._table_directory):
            if self._archive_directory and self._table_directory and not parsed_path.anchor:
                path = Path(os.path.normpath(self._table_directory / name))
                if path.is_relative_to(self._archive_directory):
                    yield path
            return
        table_roots = (
            [self._table_directory, *(images.directory for images in self._default_directories)]
            if self._table_directory
            else []
        )
        roots = [*table_roots, *(images.directory for images in self._image_directories)]
        if parsed_path.anchor:
            if self._table_directory and not self._archive_directory:
                yield Path(name)
            # The path may be from another machine, so try each of its suffixes.
            for start in range(1, len(parsed_path.parts)):
                yield from (root.joinpath(*parsed_path.parts[start:]) for root in roots)
            return
        yield from (root / name for root in roots)
        yield from (images.find_by_name(name) for images in self._image_directories)
        # The table may be in a home directory, so its directory is not searched recursively.
        if self._table_directory:
            yield self._resolve_case_insensitive(self._table_directory, parsed_path.parts)
        yield from (images.find_by_name(name) for images in self._default_directories)

    def _resolve_case_insensitive(self, path: Path, parts: Sequence[str]) -> Path:
        for part in parts:
            path = self._list_directory(path).get(normalize_text(part), path / part)
        return path

    def _list_directory(self, directory: Path) -> dict[str, Path]:
        if directory not in self._listings_by_directory:
            self._listings_by_directory[directory] = {}
            with suppress(OSError, ValueError):
                self._listings_by_directory[directory] = {
                    normalize_text(path.name): path for path in sorted(directory.iterdir())
                }
        return self._listings_by_directory[directory]

    @cached_property
    def _default_directories(self) -> list[ImageDirectory]:
        listing = self._list_directory(self._table_directory) if self._table_directory else {}
        return [
            ImageDirectory(listing[name])
            for name in _DEFAULT_DIRECTORY_NAMES
            if name in listing and listing[name].is_dir()
        ]


def _list_images(directory: Path) -> list[Path]:
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        raise ImageReadError(
            f"Cannot read {directory}: {error.strerror}. Check the path."
        ) from error
    return [path for path in paths if is_visible_image(Path(path.name))]


def _read_if_reference_jpeg(image_input: ImageInput) -> bytes:
    """Return the bytes of an image that `encode_reference_jpeg` produced, or b"" for any other.

    Reusing them keeps digests stable when an export is imported.
    """
    with suppress(OSError):
        if isinstance(image_input, str | os.PathLike) and Path(image_input).is_file():
            image_input = Path(image_input).read_bytes()
    return (
        image_input
        if isinstance(image_input, bytes)
        and image_input.startswith(_JPEG_SIGNATURE, _JPEG_SIGNATURE_OFFSET)
        else b""
    )
