import numpy as np
import pytest

from vkmn.inputs.boxes import Box

BOX = Box(0.2, 0.4, 0.6, 1.0)


def test_enclose_clips_to_the_image():
    assert Box.enclose(np.array([[0.6, 1.5], [0.2, 0.4], [0.3, 0.5]])) == BOX


def test_scale_keeps_the_center_and_clips_to_the_image():
    assert BOX.scale(0.5) == Box(0.3, 0.55, 0.5, 0.85)
    assert BOX.scale(2) == Box(0, 0.1, 0.8, 1)


def test_crop_mappings_are_inverses():
    inner, outer = Box(0.25, 0, 1, 0.5), Box(0.3, 0.4, 0.6, 0.7)
    assert (BOX.map_from_crop(inner), BOX.map_to_crop(outer)) == (outer, inner)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (Box(0.3, 0.5, 0.4, 0.6), 1),
        (Box(0.5, 0.5, 0.7, 0.6), 0.5),
        (Box(0.7, 0, 0.9, 0.2), 0),  # both sides of the intersection are negative
        (Box(0.3, 0.5, 0.3, 0.5), 0),
    ],
)
def test_overlap_is_a_fraction_of_the_smaller_box(other, expected):
    assert BOX.compute_overlap(other) == other.compute_overlap(BOX) == pytest.approx(expected)
