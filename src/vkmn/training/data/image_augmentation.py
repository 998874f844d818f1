"""Image augmentation that simulates a second photograph of the same object."""

from pathlib import Path
from random import Random

from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.images import read_image
from vkmn.runtime.backend import Array

IMAGE_SIDE = 448


def augment_image(image: Image.Image, random: Random) -> Image.Image:
    """Return `image` rotated, cropped, warped, color-jittered and blurred, at a random strength."""
    strength = random.uniform(0.2, 1)

    def sample_jitter(center: float, spread: float) -> float:
        return center + strength * random.uniform(-spread, spread)

    image = image.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BICUBIC)
    fill_color = tuple([random.choice([0, 0, 128, 255])] * 3)
    image = image.rotate(sample_jitter(0, 20), Image.Resampling.BICUBIC, fillcolor=fill_color)
    width, height = (IMAGE_SIDE * (1 - strength * random.uniform(0.1, 0.45)) for _ in range(2))
    left, top = random.uniform(0, IMAGE_SIDE - width), random.uniform(0, IMAGE_SIDE - height)
    corners = left, top, left, top + height, left + width, top + height, left + width, top
    jittered_corners = [sample_jitter(coordinate, 0.08 * IMAGE_SIDE) for coordinate in corners]
    image = image.transform(
        image.size, Image.Transform.QUAD, jittered_corners, Image.Resampling.BICUBIC
    )
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(sample_jitter(1, 0.45))
    channel_gains = [sample_jitter(1, 0.12) for _ in range(3)]
    image = image.point(
        [min(255, round(level * gain)) for gain in channel_gains for level in range(256)]
    )
    image = image.filter(ImageFilter.GaussianBlur(max(0, sample_jitter(0, 2))))
    return ImageOps.mirror(image) if random.random() < 0.2 else image


def encode_augmented_image(
    image_path: Path, encoders: FeatureExtractor, seed_suffix: str = ""
) -> Array:
    """Return region embeddings (R, D) of an augmentation seeded by file name and `seed_suffix`."""
    return encoders.get_cached_regions(
        augment_image(read_image(image_path), Random(image_path.name + seed_suffix))
    )
