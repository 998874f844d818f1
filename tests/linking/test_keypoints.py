"""Keypoint matching and alignment, on synthetic textures."""

from functools import cache

import numpy as np
import pytest
from PIL import Image
from synthetic_images import compose_scene, create_texture

from vkmn.linking.visual.alignment import align_thumbnails
from vkmn.linking.visual.keypoints import detect_keypoints, match_keypoints
from vkmn.linking.visual.view import THUMBNAIL_SIDE

TEXTURE = create_texture(0)


@cache
def get_reference_keypoints():
    return detect_keypoints(TEXTURE)


def match_image(image):
    return match_keypoints(get_reference_keypoints(), detect_keypoints(image))


def create_thumbnail(image):
    return np.array(image.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX), np.float32) / 255


def align_image(image):
    return align_thumbnails(create_thumbnail(TEXTURE), create_thumbnail(image), *match_image(image))


def test_matches_are_rotation_invariant():
    source, target = match_image(TEXTURE.transpose(Image.Transpose.ROTATE_90))
    errors = np.abs(target - np.stack([source[:, 1], 1 - source[:, 0]], axis=1)).max(axis=1)
    assert len(source) > 100
    assert np.quantile(errors, 0.95) < 0.01


def test_different_texture_has_no_verified_matches_or_alignment():
    assert len(match_image(create_texture(1))[0]) < 5
    assert align_image(create_texture(1)) is None


@pytest.mark.parametrize("size", [(1, 1), (64, 48), (20000, 10)])
def test_blank_image_has_no_keypoints(size):
    keypoints = detect_keypoints(Image.new("RGB", size, "white"))
    assert (keypoints.positions.shape, keypoints.descriptors.shape) == ((0, 2), (0, 128))
    for pair in ((keypoints, get_reference_keypoints()), (get_reference_keypoints(), keypoints)):
        assert [points.shape for points in match_keypoints(*pair)] == [(0, 2), (0, 2)]


def test_alignment_maps_reference_to_query():
    alignment = align_image(compose_scene((TEXTURE, (0.3, 0.1, 0.8, 0.9))))
    corners = np.array([[0, 0, 1], [1, 1, 1]]) @ alignment.transform.T
    np.testing.assert_allclose(corners[:, :2] / corners[:, 2:], [[0.3, 0.1], [0.8, 0.9]], atol=0.02)
    assert alignment.hull_area > 0.5


def test_alignment_detects_different_artwork_or_colors():
    darkened_alignment = align_image(TEXTURE.point(lambda value: 0.8 * value))
    variant = TEXTURE.copy()
    variant.paste(create_texture(1).crop((0, 160, 320, 320)), (0, 160))
    recolored = Image.merge("RGB", TEXTURE.split()[::-1])
    assert darkened_alignment.correlation > align_image(variant).correlation + 0.08
    assert align_image(recolored).color_difference > 4 * darkened_alignment.color_difference
