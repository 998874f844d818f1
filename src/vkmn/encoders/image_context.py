"""Memoized decoding and encoding of the current image, and prefetching of the next."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from PIL import Image

from vkmn.encoders.blip import Blip
from vkmn.encoders.pretrained_encoder import CachedImageDecoder
from vkmn.encoders.siglip import Siglip
from vkmn.inputs.images import ImageInput, ImageReadError
from vkmn.runtime.backend import Array


class ImageContext:
    """One image, whose encodings are computed lazily and memoized."""

    def __init__(self, key: bytes, image: Image.Image, siglip: Siglip) -> None:
        self.key = key
        self.presence_log_odds: dict[str, float] = {}
        self.get_blip_tokens: Callable[[Blip], Array] = cache(lambda blip: blip.encode_image(image))
        self.get_siglip_features: Callable[[], tuple[Array, Array]] = cache(
            lambda: siglip.encode_image_with_patches(image)
        )


class ImageContextCache:
    """Holds the last `ImageContext`. `image_size` is the largest input side of any encoder."""

    def __init__(self, siglip: Siglip, image_size: int) -> None:
        self._next_path: Path | None = None
        self._siglip, self._image_size = siglip, image_size
        self._decoder = CachedImageDecoder(image_size)
        self._last_context: ImageContext | None = None
        self._prefetched: dict[Path, Future[tuple[CachedImageDecoder, ImageContext]]] = {}
        self._executor = ThreadPoolExecutor(1)

    def get_context(self, image_input: ImageInput) -> ImageContext:
        if isinstance(image_input, Path) and image_input in self._prefetched:
            with suppress(ImageReadError):  # the file is read again, and may have changed
                self._decoder, self._last_context = self._prefetched.pop(image_input).result()
        key, image = self._decoder.decode_and_hash_image(image_input)
        if self._last_context is None or self._last_context.key != key:
            self._last_context = ImageContext(key, image, self._siglip)
        return self._last_context

    def schedule_prefetch(self, path: Path | None) -> None:
        """Set the file that `prefetch_image` loads once the current image is encoded."""
        self._next_path = path

    def prefetch_image(self) -> None:
        """Start encoding the scheduled image, since most work on a question leaves cores idle."""
        path, self._next_path = self._next_path, None
        if path and path not in self._prefetched:
            self._prefetched = {path: self._executor.submit(self._load_context, path)}

    def close(self) -> None:
        """Stop the prefetch thread, and release the decoded images."""
        self._executor.shutdown(cancel_futures=True)
        self._executor = ThreadPoolExecutor(1)  # it starts no thread until it is used
        self._decoder = CachedImageDecoder(self._image_size)
        self._last_context = None
        self._next_path = None
        self._prefetched = {}

    def _load_context(self, path: Path) -> tuple[CachedImageDecoder, ImageContext]:
        decoder = CachedImageDecoder(self._image_size)
        context = ImageContext(*decoder.decode_and_hash_image(path), self._siglip)
        context.get_siglip_features()
        return decoder, context
