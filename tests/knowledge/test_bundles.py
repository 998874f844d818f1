import io
import zipfile

import pytest
from PIL import Image

from vkmn.knowledge.formats import bundles, read_fact_files, read_upload, read_uploaded_files
from vkmn.knowledge.store import KnowledgeBase
from vkmn.utils.errors import VkmnError


def create_png(width):
    Image.new("L", (width, 8)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def create_zip(contents_by_name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SHOP = {
    "north/stock.csv": "name,price,photo\nJug,5,jug.png\nUrn,6,../shared/urn.png",
    "north/jug.png": create_png(8),
    "south/stock.csv": "name,price,photo\nPot,7,café.png",
    "shared/urn.png": create_png(9),
    "shared/café.png": create_png(10),
    "__MACOSX/north/._stock.csv": "\0",
    "README.txt": "Stock lists",
}


@pytest.mark.parametrize("kind", ["archive", "directory", "upload"])
def test_bundle_imports_every_table_with_photos(tmp_path, kind):
    (tmp_path / "shop.ZIP").write_bytes(content := create_zip(SHOP))
    with zipfile.ZipFile(tmp_path / "shop.ZIP") as archive:
        archive.extractall(tmp_path / "shop")
    files = (
        read_uploaded_files("shop.zip", content)
        if kind == "upload"
        else read_fact_files(tmp_path / ("shop.ZIP" if kind == "archive" else "shop"))
    )
    with KnowledgeBase() as knowledge_base:
        assert knowledge_base.update(files).warnings == ()
        assert len(knowledge_base.sources()) == 2
        assert {
            thing.id: Image.open(io.BytesIO(knowledge_base.photo(*thing.photos))).width
            for thing in knowledge_base.things()
        } == {"Jug": 8, "Urn": 9, "Pot": 10}


def test_archive_resolves_no_outside_path(tmp_path):
    (outside_path := tmp_path / "outside.png").write_bytes(create_png(8))
    text = f"name,photo\nJug,{outside_path}\nUrn,{'../' * 9}{outside_path}"
    file = read_upload("a.zip", create_zip({"a.csv": text}))
    assert not file.jpegs_by_digest
    assert "2 photos could not be read" in file.image_warning
    assert "--" not in file.image_warning


def test_unlisted_photos_are_reported():
    file = read_upload("a.zip", create_zip({"a.csv": "name,price\nJug,5", "a.png": create_png(8)}))
    assert "1 photo that no table lists" in file.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK", "^a.zip is not a complete ZIP"),
        (create_zip({"../a.csv": "name,price\nJug,5"}), "outside the output directory"),
        (create_zip({"a.png": ""}), "^a.zip has no table"),
        (create_zip({"a.csv": "name,price\n,5"}), r"^a.zip.a.csv, row 2"),
        (create_zip(SHOP), "has 2 tables"),
        (create_zip({f"{i}.png": "" for i in range(21)}), "20 files"),
        (create_zip({"a.csv": bytes(21_000_000)}), "200 times its size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_archive_raises(monkeypatch, content, message):
    monkeypatch.setattr(bundles, "MAX_BUNDLE_FILES", 20)
    with pytest.raises(VkmnError, match=message):
        read_upload("a.zip", content)
