"""Decoding of any supported image input to upright 8-bit sRGB."""

import io
import os
import warnings
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from vkmn.inputs.color_profiles import convert_to_srgb
from vkmn.inputs.limits import MAX_PIXELS
from vkmn.inputs.orientation import apply_orientation
from vkmn.inputs.pixel_limit import allow_large_images
from vkmn.utils.errors import VkmnError

type ImageInput = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]

# An allowlist, because Pillow would otherwise pass PostScript files to an external program.
_ALLOWED_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "PPM", "HEIF", "AVIF")

# Scanners and scientific cameras store 8, 10 or 12 bits in 16, which would decode as black.
_WHITE_LEVELS = (255, 1023, 4095, 65535)

# Called on the first decode, so that importing vkmn leaves Pillow's plugins alone.
_register_heif_opener = cache(pi_heif.register_heif_opener)


class ImageReadError(VkmnError):
    """An image cannot be read. Batch operations skip it and continue."""


class _InvalidImageError(Exception):
    """The cause and remedy of a read failure, to which `read_image` adds the image's name."""


_TOO_LARGE_MESSAGE = f"it has more than {MAX_PIXELS:,} pixels. Save a smaller copy."


def read_image(source: ImageInput, min_side: int | None = None) -> Image.Image:
    """Return the first frame of `source` as a new, upright, 8-bit RGB image, composited on white.

    With `min_side`, a JPEG may be decoded at 1/2, 1/4 or 1/8 scale, which is much faster, provided
    that both sides keep at least `min_side` pixels.
    """
    try:
        with allow_large_images():
            if isinstance(source, Image.Image):
                return _convert_to_upright_rgb(source)
            if isinstance(source, np.ndarray):
                return _convert_to_upright_rgb(_convert_array_to_image(source))
            with _open_source(source) as file:
                return _decode_image(file, min_side)
    except _InvalidImageError as error:
        raise ImageReadError(f"Cannot read {_describe_source(source)}: {error}") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageReadError(
            f"Cannot read {_describe_source(source)}: {_TOO_LARGE_MESSAGE}"
        ) from error
    except Exception as error:  # decoders raise many types on damaged data
        raise ImageReadError(
            f"Cannot read {_describe_source(source)}: it is damaged or truncated "
            f"({' '.join(str(error).split())}). Copy or export it again."
        ) from error


def _describe_source(source: ImageInput) -> str:
    return (
        f"the photo {os.fspath(source)}" if isinstance(source, str | os.PathLike) else "the photo"
    )


def _open_source(source: str | os.PathLike[str] | bytes) -> BinaryIO:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    if not isinstance(source, str | os.PathLike):
        raise _InvalidImageError(
            f"it is of type {type(source).__name__}. Pass a path, bytes, a PIL image or an array."
        )
    # `Path` collapses the two slashes of a URL into one.
    if os.fspath(source).lower().startswith(("http:", "https:")):
        raise _InvalidImageError("URLs are not fetched. Download it, and pass the file.")
    path = Path(source)
    try:
        if path.is_dir():
            raise _InvalidImageError("it is a directory. Pass one of the photos in it.")
        return path.open("rb")
    except FileNotFoundError as error:
        raise _InvalidImageError("there is no such file. Check the path.") from error
    except OSError as error:
        raise _InvalidImageError(
            f"{error.strerror}. Check the path and its permissions."
        ) from error


def _decode_image(file: BinaryIO, min_side: int | None) -> Image.Image:
    if not file.read(1):
        raise _InvalidImageError("the file is empty. Copy or export it again.")
    _register_heif_opener()
    try:
        # Suppress Pillow's size and metadata warnings: both cases are handled below.
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(file, formats=_ALLOWED_FORMATS)
    except UnidentifiedImageError as error:
        raise _InvalidImageError(
            "it is not a supported image, or its header is damaged. "
            "Use a JPEG, PNG, WebP, HEIC, GIF or TIFF file."
        ) from error
    _check_pixel_count(*image.size)  # before `draft` reduces the reported size
    if min_side:
        image.draft(None, (min_side, min_side))
    return _convert_to_upright_rgb(image)


def _check_pixel_count(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _InvalidImageError(_TOO_LARGE_MESSAGE)
    if width * height == 0:
        raise _InvalidImageError("it has no pixels. Check how it was cropped.")


def _convert_array_to_image(pixels: NDArray[Any]) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (3, 4))):
        raise _InvalidImageError(
            f"the array has shape {pixels.shape}. Pass height x width x 1, 3 or 4 channels."
        )
    _check_pixel_count(pixels.shape[1], pixels.shape[0])
    return Image.fromarray(_scale_to_uint8(pixels))


def _scale_to_uint8(pixels: NDArray[Any], bit_depth: int = 0) -> NDArray[np.uint8]:
    """Rescale `pixels` to uint8. Pillow's conversion clips instead, which yields a white image."""
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind not in "buif" or not 0 <= pixels.min() <= pixels.max() <= 65535:
        raise _InvalidImageError(
            "its pixel values are out of range. Scale them to 0-255, or to 0.0-1.0."
        )
    max_value = pixels.max()
    if 8 < bit_depth < 16:
        white_level = 2**bit_depth - 1
    elif max_value < 2 and pixels.dtype.kind in "bf":  # resampling can overshoot 1
        white_level = 1
    else:
        white_level = next(level for level in _WHITE_LEVELS if max_value <= level)
    scaled = np.minimum(pixels.astype(np.float32) * (255 / white_level), 255)
    return np.asarray(np.rint(scaled), dtype=np.uint8)


def _convert_to_upright_rgb(image: Image.Image) -> Image.Image:
    _check_pixel_count(*image.size)
    image.load()
    icc_profile, bit_depth = image.info.get("icc_profile"), _get_tiff_bit_depth(image)
    image = apply_orientation(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_scale_to_uint8(np.asarray(image), bit_depth))
    elif bit_depth == 16 and image.mode == "RGB" and (pixels := np.asarray(image)).max() < 16:
        image = Image.fromarray(pixels * 17)  # 12-bit values, of which Pillow keeps the high byte
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = convert_to_srgb(image, icc_profile)
    image.info = {}  # else reading the result would apply the orientation and the profile again
    return image


def _get_tiff_bit_depth(image: Image.Image) -> int:
    """Return the bits per sample that a TIFF declares, or 0 for another format."""
    return int(max(getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (0,))))
