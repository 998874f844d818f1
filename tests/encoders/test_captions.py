import json
import os
import shutil

import pytest
from PIL import Image

from vkmn.bundled import DEMO_PHOTO
from vkmn.encoders.captions import create_caption_source
from vkmn.encoders.smolvlm import SMOLVLM, Captioner
from vkmn.runtime.hub import IMAGE_MODEL_FILES, TEXT_MODEL_FILES
from vkmn.utils.errors import VkmnError


@pytest.fixture
def create_caption_file(tmp_path, monkeypatch):
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path / "cache"))

    def write_and_load(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return create_caption_source(str(tmp_path / name))

    return write_and_load


def test_table_lookup_matches_file_name(create_caption_file):
    get_caption = create_caption_file(
        "c.csv", "Photo,Caption\nMug.jpg,A mug.\nmug.jpg,It is red.\nb/j.png,Jug"
    )
    assert get_caption("/photos/mug.JPG") == "A mug. It is red."
    assert get_caption("j.png") == "Jug"
    assert get_caption("vase.jpg") == get_caption("") == get_caption(b"bytes") == ""


def test_duplicate_file_names_are_resolved_by_directory(create_caption_file):
    get_caption = create_caption_file("c.csv", "image,caption\na/1.jpg,A cat.\nb\\1.jpg,A dog.")
    assert [get_caption(f"x/{directory}/1.jpg") for directory in "abc"] == ["A cat.", "A dog.", ""]


@pytest.mark.parametrize(
    "document",
    [
        {"annotations": [{"image_id": 42, "id": 7, "caption": "A bus. "}]},
        {
            "images": [{"id": 1, "file_name": "COCO_train2014_000000000042.jpg"}],
            "annotations": [{"image_id": 1, "caption": "A bus."}],
        },
        [{"image_id": 42, "caption": "A bus."}],
    ],
)
def test_coco_lookup_accepts_any_release_file_name(create_caption_file, document):
    get_caption = create_caption_file("c.json", document)
    assert (
        get_caption("val/COCO_val2014_000000000042.jpg")
        == get_caption("000000000042.jpg")
        == "A bus."
    )
    assert get_caption("42.jpg") == ""  # Visual Genome's 42.jpg is a different image


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.csv", "image,text\na.jpg,A cat.", 'one "caption"'),
        ("c.json", {"annotations": [{"image_id": 1}]}, "not COCO's captions JSON"),
        ("c.json", '{"annotations": [', "not COCO's captions JSON"),
    ],
)
def test_invalid_file_is_rejected(create_caption_file, name, content, message):
    with pytest.raises(VkmnError, match=message):
        create_caption_file(name, content)


def test_missing_file_is_rejected():
    with pytest.raises(VkmnError, match="Give a file of captions, or auto"):
        create_caption_source("Auto")


def test_captions_are_cached_by_content(tmp_path, monkeypatch):
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path))
    numbers = iter("12")
    monkeypatch.setattr(Captioner, "generate_reply", lambda *_: f"café {next(numbers)}")
    images = [DEMO_PHOTO, shutil.copy(DEMO_PHOTO, tmp_path / "copy.jpg"), Image.new("RGB", (9, 9))]
    assert [create_caption_source("auto")(image) for image in images] == [
        "café 1",
        "café 1",
        "café 2",
    ]


@pytest.mark.real
def test_smolvlm_captions_demo_image(tmp_path, monkeypatch):
    try:
        SMOLVLM.resolve_directory(files=[*TEXT_MODEL_FILES, *IMAGE_MODEL_FILES])
    except VkmnError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path))
    caption = create_caption_source("auto")(DEMO_PHOTO)
    assert "cup" in caption
    assert caption.index(".") == len(caption) - 1
