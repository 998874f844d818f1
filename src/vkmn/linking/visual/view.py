"""An image with the descriptors that recognition compares, each computed when first needed."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import safetensors.numpy
from PIL import Image

from vkmn.encoders.dinov2 import Dinov2
from vkmn.encoders.embedding_cache import to_float32
from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.ocr import read_label_text
from vkmn.inputs.boxes import Box, TextLine
from vkmn.inputs.images import ImageInput, read_image
from vkmn.knowledge.cached_data import DescriptorName, compute_descriptor_key
from vkmn.linking.visual.keypoints import Keypoints, detect_keypoints
from vkmn.retrieval.gallery import ImageDescriptor, compute_image_descriptor, l2_normalize
from vkmn.runtime.backend import Array
from vkmn.utils.cache import DiskCache

THUMBNAIL_SIDE = 96
_DECODED_SIDE = 768
_CENTER_REGION = 5  # of SigLIP's regions: the whole image, then 3 x 3 windows by row


class View:
    """With a `cache_key`, which only reference images have, descriptors are cached on disk."""

    def __init__(
        self,
        image: ImageInput,
        region_embeddings: Array,
        encoders: FeatureExtractor,
        instance_encoder: Dinov2,
        cache_key: str = "",
        read_text: Callable[[], list[TextLine]] | None = None,
    ) -> None:
        """`region_embeddings` (R, D) are SigLIP's for `image`. `read_text` replaces its OCR."""
        self._read_text = read_text or partial(read_label_text, image)
        self.region_embeddings, self.encoders = region_embeddings, encoders
        self._source, self._instance_encoder, self._cache_key = image, instance_encoder, cache_key

    @cached_property
    def image(self) -> Image.Image:
        image = read_image(self._source, min_side=_DECODED_SIDE)
        return image.reduce(max(min(image.size) // _DECODED_SIDE, 1))

    @cached_property
    def descriptor(self) -> ImageDescriptor:
        return compute_image_descriptor(self.region_embeddings, self.encoders.statistics)

    @cached_property
    def center_embedding(self) -> Array:
        """(D,): SigLIP's embedding, weighted toward the center of the image."""
        return l2_normalize(self.region_embeddings[0] + self.region_embeddings[_CENTER_REGION])

    @cached_property
    def tokens(self) -> Array:
        """DINOv2's unit vectors (1 + patch_count, D)."""

        def compute() -> dict[str, Array]:
            return {"tokens": self._instance_encoder.encode_image(self.image).astype(np.float16)}

        return to_float32(self._load_or_compute("tokens", compute)["tokens"])

    @cached_property
    def keypoints(self) -> Keypoints:
        return Keypoints(
            **self._load_or_compute("keypoints", lambda: detect_keypoints(self.image)._asdict())
        )

    @cached_property
    def thumbnail(self) -> Array:
        """(THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3) float32 RGB, from 0 to 1."""
        size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
        return np.array(self.image.resize(size, Image.Resampling.BOX), np.float32) / 255

    @cached_property
    def text_lines(self) -> list[TextLine]:
        def compute() -> dict[str, Array]:
            lines = self._read_text()
            encoded = json.dumps([(line.text, line.box, line.confidence) for line in lines])
            return {"json": np.frombuffer(encoded.encode(), np.uint8)}

        rows = json.loads(self._load_or_compute("text", compute)["json"].tobytes())
        return [TextLine(text, Box(*box), confidence) for text, box, confidence in rows]

    def crop(self, box: Box) -> View:
        corners = (np.array(box) * (self.image.size * 2)).round().astype(int)
        left, top, right, bottom = corners.tolist()
        image = self.image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))

        def read_text() -> list[TextLine]:
            lines = (line for line in self.text_lines if box.contains_point(line.box.center))
            return [replace(line, box=box.map_to_crop(line.box)) for line in lines]

        regions = self.encoders.siglip.encode_image(image)
        return View(image, regions, self.encoders, self._instance_encoder, read_text=read_text)

    def _load_or_compute(
        self, name: DescriptorName, compute: Callable[[], dict[str, Array]]
    ) -> dict[str, Array]:
        if not self._cache_key:
            return compute()
        cache = DiskCache(f"features-{self._instance_encoder.fingerprint}")
        key = compute_descriptor_key(name, self._cache_key)
        (stored,) = cache.get_or_compute([key], lambda _: [safetensors.numpy.save(compute())])
        return safetensors.numpy.load(stored)
