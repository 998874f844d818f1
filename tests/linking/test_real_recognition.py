"""Recognition with the real encoders and OCR."""

import pytest
from PIL import Image
from synthetic_images import create_texture, render_label

import vkmn
from vkmn.bundled import DEMO_PHOTO

pytestmark = [pytest.mark.real, pytest.mark.usefixtures("real_models")]

QUESTION = "Who made this?"
RECORDS = """id,name,maker
C-1,Zorb,Amber Pottery
LT-1036,Laptop,Holt
LT-1038,Laptop,Ono
B-1,Winter Harbour,Kestrel Press
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("recognition") / "records.csv").write_text(RECORDS)
    model = vkmn.load(facts=path)
    model.knowledge.teach("Zorb", DEMO_PHOTO)
    return model


def test_second_view_is_recognized_and_other_images_are_not(model):
    with Image.open(DEMO_PHOTO) as reference:
        view = reference.rotate(10, Image.Resampling.BICUBIC).crop((60, 30, 540, 380))
    assert model.ask(view, QUESTION).answer == "Amber Pottery"
    assert "keypoints match" in model.identify(view)[0].evidence[0]
    for image in (create_texture(0), Image.new("RGB", (640, 480), "white")):
        assert model.ask(image, QUESTION).facts == []


def test_printed_id_or_title_selects_thing_without_reference_images(model):
    label = render_label(("Asset tag", 40), ("LT-1038", 70))
    assert model.ask(label, QUESTION).answer == "Ono"
    cover = render_label(("WINTER", 90), ("HARBOUR", 90), size=(600, 800), background="tan")
    identification = model.identify(cover)[0]
    assert (identification.id, identification.evidence) == (
        "B-1",
        ["its name is printed in the photo"],
    )
