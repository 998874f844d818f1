import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from vkmn.knowledge.formats import read_facts, read_upload
from vkmn.knowledge.reference_images import encode_reference_jpeg, load_reference_images
from vkmn.knowledge.store import KnowledgeBase
from vkmn.utils.errors import VkmnError


@pytest.fixture(autouse=True)
def _create_image_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["near.jpg", "Images/deep/b; c, d.PNG", "far/a.jpg", "far/mug/1.jpg", "far/mug/2.jpg"]
    for shade, path in enumerate(map(Path, names)):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 40 * shade).save(path)
    Path("far/mug/._1.jpg").write_text("metadata")
    Path("empty.jpg").touch()


def build_csv(*cells):
    return "\n".join(["name,maker,photo", *(f'Mug,Amber,"{cell}"' for cell in cells)])


def read_csv(*cells):
    Path("shop.csv").write_text(build_csv(*cells))
    return read_facts(Path("shop.csv"), images=Path("far"))


def test_table_directory_takes_precedence_over_image_directory():
    expected = read_csv("near.jpg").jpegs_by_digest
    Image.new("RGB", (30, 30), "pink").save("far/near.jpg")
    assert read_csv("near.jpg").jpegs_by_digest == expected


def test_reference_jpeg_is_rotated_downscaled_and_without_metadata():
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Camera maker"
    Image.new("RGB", (1800, 900)).save("big.jpg", exif=exif, comment="At home")
    jpeg = encode_reference_jpeg("big.jpg")
    assert Image.open(io.BytesIO(jpeg)).size == (768, 1536)
    assert not any(text in jpeg for text in (b"Exif", b"Camera", b"At home"))
    assert encode_reference_jpeg(jpeg) == jpeg
    assert Image.open(io.BytesIO(encode_reference_jpeg("near.jpg"))).size == (8, 8)


def test_load_accepts_image_iterable_or_directory():
    pixels = np.zeros((4, 4, 3), np.uint8)
    inputs = [pixels, "near.jpg", Path("far/mug"), iter([pixels, "far/mug"])]
    assert [len(load_reference_images(images)) for images in inputs] == [1, 1, 2, 3]
    with pytest.raises(VkmnError, match="no photo to teach"):
        load_reference_images("Images")


@pytest.mark.parametrize(
    ("cell", "image_count"),
    [
        ("a.jpg; NEAR.JPG|mug\\1.jpg,2.jpg", 4),
        ("a.jpg\nnear.jpg", 2),
        ("b; c, d.png", 1),
        ("images/DEEP/b; c, d.png", 1),
        ("C:\\Users\\ann\\mug\\2.jpg", 1),
        ("mug/", 2),
    ],
)
def test_cell_filenames_are_resolved(cell, image_count):
    file = read_csv(cell)
    assert (len(file.jpegs_by_digest), file.image_warning) == (image_count, "")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("lost.jpg", "--images"),
        ("jug/1.jpg", "no such photo"),
        ("a" * 5000, "no such photo"),
        ("empty.jpg", "the file is empty"),
        ("https://example.invalid/a.jpg", "not fetched"),
    ],
    ids=lambda text: text[:20],
)
def test_unreadable_image_warns_and_facts_are_imported(cell, message):
    file = read_csv("a.jpg", cell, cell)
    assert len(file.facts) == 3
    assert "1 photo read, and 2 not, first in row 3" in file.description
    assert message in file.image_warning


def test_upload_resolves_paths_only_in_image_directory(tmp_path):
    content = build_csv("a.jpg", "../near.jpg", tmp_path / "near.jpg", "near.jpg").encode()
    assert len(read_upload("shop.csv", content, images=Path("far")).jpegs_by_digest) == 1
    assert not read_upload("shop.csv", content).jpegs_by_digest


def get_image_sizes(knowledge_base):
    return {
        thing.id: sorted(
            Image.open(io.BytesIO(knowledge_base.photo(digest))).size for digest in thing.photos
        )
        for thing in knowledge_base.things()
    }


@pytest.fixture
def legacy_knowledge_base(monkeypatch):
    """Yield a knowledge base whose images were stored with the earlier 448-pixel short side."""
    for name, color in [("a", "red"), ("b", "blue"), ("taught", "green")]:
        Image.new("RGB", (1000, 1000), color).save(f"{name}.jpg")
    Path("vases.csv").write_text("name,maker,photo\nVase,Amber,a.jpg\nVase,Birch,b.jpg\n")
    with KnowledgeBase() as knowledge_base:
        with monkeypatch.context() as patch:
            patch.setattr("vkmn.knowledge.reference_images._MAX_SHORT_SIDE_PIXELS", 448)
            knowledge_base.add_files(["vases.csv"])
            knowledge_base.teach("Vase #2", "taught.jpg")
        knowledge_base.add("Vase #2", "room", "Hall")
        yield knowledge_base


def test_export_preserves_digests_of_smaller_images(legacy_knowledge_base):
    legacy_knowledge_base.export("out.csv")
    with KnowledgeBase() as imported:
        imported.add_files(["out.csv"])
        assert imported.things() == legacy_knowledge_base.things()
        assert get_image_sizes(imported)["Vase #2"] == [(448, 448)] * 2


def test_reimport_reencodes_only_readable_images_of_that_file(legacy_knowledge_base):
    facts = legacy_knowledge_base.facts()
    Path("a.jpg").unlink()
    legacy_knowledge_base.add_files(["vases.csv"])
    assert legacy_knowledge_base.facts() == facts
    assert get_image_sizes(legacy_knowledge_base) == {
        "Vase #1": [(448, 448)],
        "Vase #2": [(448, 448), (768, 768)],
    }
