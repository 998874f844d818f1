"""Pillow's process-wide pixel limit, raised to `MAX_PIXELS` only while vkmn needs it."""

import threading
from contextlib import AbstractContextManager

from PIL import Image

from vkmn.inputs.limits import MAX_PIXELS


class _PixelLimitOverride(AbstractContextManager[None]):
    """Reference-counted, so that overlapping threads restore the application's limit once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active_count = 0
        self._original_limit: int | None = None

    def __enter__(self) -> None:
        with self._lock:
            if self._active_count == 0:
                self._original_limit = Image.MAX_IMAGE_PIXELS
                if self._original_limit is not None:
                    Image.MAX_IMAGE_PIXELS = max(self._original_limit, MAX_PIXELS)
            self._active_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._active_count -= 1
            if self._active_count == 0:
                Image.MAX_IMAGE_PIXELS = self._original_limit


_OVERRIDE = _PixelLimitOverride()


def allow_large_images() -> AbstractContextManager[None]:
    """Return a context in which Pillow opens, decodes and crops images of up to `MAX_PIXELS`.

    Pillow has no per-call limit. By default it warns above 89 million pixels and refuses twice
    that.
    """
    return _OVERRIDE
