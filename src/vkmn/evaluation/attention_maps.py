"""Renders attention over an image. The attention grid spans the whole image."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageFilter

_UNATTENDED_BRIGHTNESS = 0.15
# Color stops from zero to maximum attention: RGB from 0 to 255, and opacity from 0 to 1.
_COLORMAP_RGBA = np.array(
    [(10, 12, 30, 0.4), (20, 70, 130, 0.3), (30, 210, 180, 0.4), (250, 250, 80, 0.5)]
)
_BLUR_KERNEL = np.outer([1, 2, 1], [1, 2, 1])
_CONTOUR_THRESHOLD = 0.6  # the tint alone is hard to see on a colorful image


def has_spatial_attention(attention: NDArray[Any]) -> bool:
    """Return False for the 1x1 grid of an answer for which no image model ran."""
    return attention.size > 1


def render_attention_mask(image: Image.Image, attention: NDArray[Any]) -> Image.Image:
    """Return `image` dimmed where `attention` is low."""
    weights = _upsample_attention(attention, image, Image.Resampling.BILINEAR)[..., None]
    brightness = _UNATTENDED_BRIGHTNESS + (1 - _UNATTENDED_BRIGHTNESS) * weights
    return Image.fromarray(np.rint(np.asarray(image) * brightness).astype(np.uint8))


def render_heatmap(image: Image.Image, attention: NDArray[Any]) -> Image.Image:
    """Return `image` tinted by `attention`, with a contour at `_CONTOUR_THRESHOLD`."""
    windows = sliding_window_view(np.pad(attention, 1, mode="edge"), (3, 3))
    heat = _upsample_attention(
        (windows * _BLUR_KERNEL).sum((2, 3)), image, Image.Resampling.BICUBIC
    )
    tint, opacity = np.split(apply_colormap(heat), [3], axis=-1)
    tinted = Image.fromarray((np.asarray(image) * (1 - opacity) + tint * opacity).astype(np.uint8))
    # A steep ramp instead of a hard threshold antialiases the contour.
    ramp = 255 * np.clip((heat - _CONTOUR_THRESHOLD) * 50, 0, 1)
    mask = Image.fromarray(ramp.astype(np.uint8))
    contour = np.asarray(mask.filter(ImageFilter.MaxFilter(3))) - np.asarray(mask)
    tinted.paste("white", mask=Image.fromarray(contour))
    return tinted


def apply_colormap(heat: NDArray[Any]) -> NDArray[Any]:
    """Map `heat` (...) in [0, 1] to RGBA (..., 4)."""
    stops = np.linspace(0, 1, len(_COLORMAP_RGBA))
    return np.stack([np.interp(heat, stops, channel) for channel in _COLORMAP_RGBA.T], axis=-1)


def _upsample_attention(
    attention: NDArray[Any], image: Image.Image, resampling: int
) -> NDArray[Any]:
    """Return (height, width) values in [0, 1]. The square root compresses sharp peaks."""
    grid = np.sqrt(attention / max(attention.max(), 1e-12)).astype(np.float32)
    return np.asarray(Image.fromarray(grid).resize(image.size, resampling)).clip(0, 1)
