"""EXIF orientation, applied even if other tags are malformed."""

import struct
from contextlib import suppress

from PIL import ExifTags, Image

_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_IFD_ENTRY_BYTES = 12


def apply_orientation(image: Image.Image) -> Image.Image:
    """Return an upright copy of `image`, whose `info` still has the original orientation.

    `ImageOps.exif_transpose` also serializes the other tags, and raises if one is malformed.
    """
    method = None
    with suppress(Exception):  # the parser raises many types on corrupt data
        method = _TRANSPOSE_BY_ORIENTATION.get(image.getexif()[ExifTags.Base.Orientation])
    if method is None and isinstance(exif := image.info.get("exif"), bytes):
        method = _TRANSPOSE_BY_ORIENTATION.get(_scan_for_orientation(exif))
    return image.copy() if method is None else image.transpose(method)


def _scan_for_orientation(exif: bytes) -> int:
    """Return the first IFD's orientation, or 1. Pillow stops at a tag with an invalid offset."""
    data = exif.removeprefix(b"Exif\0\0")
    byte_order = "<" if data.startswith(b"II") else ">"
    with suppress(struct.error):
        (ifd_offset,) = struct.unpack_from(f"{byte_order}I", data, 4)
        (entry_count,) = struct.unpack_from(f"{byte_order}H", data, ifd_offset)
        for index in range(entry_count):
            entry_offset = ifd_offset + 2 + index * _IFD_ENTRY_BYTES
            tag, value = struct.unpack_from(f"{byte_order}H6xH", data, entry_offset)
            if tag == ExifTags.Base.Orientation:
                return int(value)
    return 1
