import os

import pytest

from vkmn.bundled import DEMO_PHOTO
from vkmn.encoders.detr import DETR, Detection, ObjectDetector
from vkmn.runtime.hub import IMAGE_MODEL_FILES
from vkmn.utils.errors import VkmnError


@pytest.fixture(autouse=True)
def _use_empty_cache(_isolate_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path))


def test_area_is_fraction_of_image():
    assert Detection("cup", 0.9, (0.25, 0.5, 0.75, 0.75)).area == 0.125


def test_detections_are_cached_by_content(monkeypatch):
    cup = Detection("cup", 0.9, (0.25, 0.5, 0.75, 0.75))
    detections = iter([[cup], []])
    monkeypatch.setattr(ObjectDetector, "_detect_objects", lambda *_: next(detections))
    assert ObjectDetector()(DEMO_PHOTO) == ObjectDetector()(DEMO_PHOTO.read_bytes()) == [cup]


@pytest.mark.real
def test_detr_detects_objects_in_demo_image():
    try:
        DETR.resolve_directory(files=IMAGE_MODEL_FILES)
    except VkmnError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    detections = {detection.name: detection for detection in ObjectDetector()(DEMO_PHOTO)}
    assert set(detections) == {"cup", "spoon", "dining table"}
    assert detections["cup"].box == pytest.approx((0.28, 0.05, 0.69, 0.72), abs=0.03)
    assert detections["spoon"].area == pytest.approx(0.11, abs=0.02)
    assert detections["cup"].score > 0.95
