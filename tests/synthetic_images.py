"""Seeded images that have keypoints, and rendered labels."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def create_texture(seed, size=(320, 320)):
    """Return random overlapping triangles."""
    generator, image = np.random.default_rng(seed), Image.new("RGB", size, "gray")
    draw = ImageDraw.Draw(image)
    for _ in range(200):
        corners = generator.random(2) * size + generator.normal(0, 0.06, (3, 2)) * size
        draw.polygon(corners.ravel().tolist(), tuple(generator.integers(0, 256, 3).tolist()))
    return image


def compose_scene(*placements, size=(640, 400)):
    """Paste each (image, box) onto a plain background. A box is in fractions of `size`."""
    scene = Image.new("RGB", size, "gray")
    for image, box in placements:
        left, top, right, bottom = (np.array(box) * (size * 2)).round().astype(int).tolist()
        scene.paste(image.resize((right - left, bottom - top)), (left, top))
    return scene


def render_label(*lines, size=(800, 600), background="white"):
    """Return centered lines of black text. Each of `lines` is (text, font size)."""
    image = Image.new("RGB", size, background)
    for index, (text, font_size) in enumerate(lines, 1):
        center = size[0] / 2, size[1] * index / (len(lines) + 1)
        font = ImageFont.load_default(font_size)
        ImageDraw.Draw(image).text(center, text, "black", font, anchor="mm")
    return image
