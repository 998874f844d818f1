"""Detection of image files by name, without opening them."""

import re
from pathlib import PurePath

IMAGE_EXTENSION_PATTERN = r"\.(?:jpe?g|png|webp|hei[cf]|avif|gif|tiff?|bmp|ppm)"
_IMAGE_FILENAME = re.compile(f"{IMAGE_EXTENSION_PATTERN}$", re.IGNORECASE)
_SYSTEM_DIRECTORY_NAMES = frozenset(
    {"@eadir", "#recycle", "#snapshot"}  # Synology
    | {"@__thumb", "@recycle", "@recently-snapshot"}  # QNAP
    | {"$recycle.bin", "system volume information", "__macosx"}
)


def has_image_extension(filename: str) -> bool:
    return bool(_IMAGE_FILENAME.search(filename))


def is_hidden_name(name: str) -> bool:
    """Return whether a file or directory `name` holds thumbnails, metadata or deleted files."""
    return name.startswith(".") or name.lower() in _SYSTEM_DIRECTORY_NAMES


def is_visible_image(relative_path: PurePath) -> bool:
    """Return whether `relative_path` has an image extension and no hidden component."""
    is_hidden = any(map(is_hidden_name, relative_path.parts))
    return has_image_extension(relative_path.name) and not is_hidden
