"""Parsing of image ids from COCO file names."""

import re

_COCO_FILENAME = re.compile(r"(?:coco_[a-z-]+\d{4}_)?(\d{12})\.(\w+)")
# An image directory may also hold label files, such as 000000000042.txt.
_IMAGE_EXTENSIONS = ("jpg", "jpeg", "png")


def parse_coco_id(name: str, *, allow_any_extension: bool = False) -> int | None:
    """Return the id in the lowercase base name `name`, if it follows any COCO release's pattern."""
    match = _COCO_FILENAME.fullmatch(name)
    return (
        int(match[1]) if match and (allow_any_extension or match[2] in _IMAGE_EXTENSIONS) else None
    )
