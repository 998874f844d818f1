"""Conversion from an embedded ICC profile to sRGB, which the encoders were trained on."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

# Cameras and editors embed many variants of sRGB under many names, so a profile is identified by
# its effect on these colors. They avoid the gamut boundary, where rounding errors are amplified.
_PROBE_COLORS = np.array([list(product((40, 128, 216), repeat=3))], dtype=np.uint8)
_SRGB_TOLERANCE_LEVELS = 8


def convert_to_srgb(image: Image.Image, icc_profile: object) -> Image.Image:
    """Return the opaque `image` in RGB mode. An sRGB, invalid or mismatched profile is ignored."""
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if isinstance(icc_profile, bytes) and (transform := _build_transform(icc_profile, image.mode)):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=8)
def _build_transform(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(icc_profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        converted = np.asarray(transform.apply(Image.fromarray(_PROBE_COLORS)), dtype=int)
        if np.abs(converted - _PROBE_COLORS).max() <= _SRGB_TOLERANCE_LEVELS:
            return None
    return transform
