"""Staged uploads without a server: paths, limits, cleanup and image lookup."""

import io
import os
import tempfile
import zipfile

import pytest
from server_helpers import create_png

from vkmn import VkmnError
from vkmn.knowledge.formats import Columns, Selection
from vkmn.knowledge.reference_images import compute_image_digest, encode_reference_jpeg
from vkmn.server import staging
from vkmn.server.errors import TooLargeError
from vkmn.server.middleware import RequestLimits
from vkmn.server.staged_tables import partition_image_names, read_staged_table


@pytest.fixture(autouse=True)
def _isolate_temporary_directory(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def stage_files(files, **limits):
    upload = staging.StagedUpload(RequestLimits(**limits))
    for path, content in files.items():
        upload.write_chunk(path, len(content), 0, content)
    return upload


@pytest.mark.parametrize(
    "path", ["../a", "a/../../b", "{tmp}/a", "a\\..\\b", "", "a//b", "a\0", "a/" * 16 + "b"]
)
def test_invalid_path_writes_no_file(tmp_path, path):
    with pytest.raises(VkmnError, match="not a relative path"):
        stage_files({path.format(tmp=tmp_path): b"x"})
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize(
    "limits", [{"upload_bytes": 2}, {"archive_bytes": 2}, {"staged_bytes": 5}, {"staged_files": 1}]
)
def test_each_limit_is_enforced(limits):
    with pytest.raises(TooLargeError):
        stage_files({"a.csv": b"abc", "b.zip": b"abc"}, **limits)


def test_chunks_must_be_contiguous_and_within_declared_size():
    upload = stage_files({})
    upload.write_chunk("a.csv", 4, 0, b"ab")
    for size, offset, chunk in [(4, 3, b"d"), (4, 2, b"cde"), (4, 0, b"ab"), (9, 2, b"cdefghi")]:
        with pytest.raises(VkmnError):
            upload.write_chunk("a.csv", size, offset, chunk)
    with pytest.raises(VkmnError, match="no complete file"):
        upload.get_file("a.csv")
    upload.write_chunk("a.csv", 4, 2, b"cd")
    assert upload.get_file("a.csv").read_bytes() == b"abcd"


def test_uploads_are_private_and_deleted_on_eviction_expiry_and_shutdown(tmp_path):
    area = staging.UploadStagingArea(RequestLimits())
    ids = [area.create_upload() for _ in range(staging.MAX_OPEN_UPLOADS + 1)]
    with area.lock_upload(ids[1]) as upload:
        assert upload.directory.stat().st_mode & 0o777 == 0o700
    os.utime(upload.directory, (0, 0))
    staging.delete_expired_uploads()
    assert len(list(tmp_path.iterdir())) == staging.MAX_OPEN_UPLOADS - 1
    for id in ids[:2]:
        with pytest.raises(VkmnError, match="expired"), area.lock_upload(id):
            pass
    area.delete_all_uploads()
    assert list(tmp_path.iterdir()) == []


def test_each_table_uses_images_of_its_own_directory():
    csv_bytes = b"name,maker,photo\nMug,Holt,1.png\n"
    upload = stage_files(
        {f"{seed}/shop.csv": csv_bytes for seed in (1, 2)}
        | {f"{seed}/photos/1.png": create_png(seed) for seed in (1, 2)}
    )
    for seed in (1, 2):
        fact_file = read_staged_table(upload, f"{seed}/shop.csv", Columns(), Selection())
        expected_digest = compute_image_digest(encode_reference_jpeg(create_png(seed)))
        assert list(fact_file.jpegs_by_digest) == [expected_digest]


def test_archive_yields_each_table_with_its_images():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in ("a.csv", "b.csv", "__MACOSX/._a.csv"):
            archive.writestr(name, "name,maker,photo\nMug,Holt,img/1.png\n")
        archive.writestr("img/1.png", create_png())
    upload = stage_files({"shop.zip": buffer.getvalue(), "bad.zip": b"PK"})
    paths = upload.extract_archive("shop.zip")
    assert paths == ["shop (ZIP)/a.csv", "shop (ZIP)/b.csv"]
    assert len(read_staged_table(upload, paths[1], Columns(), Selection()).jpegs_by_digest) == 1
    with pytest.raises(VkmnError, match=r"^bad\.zip is not a complete ZIP"):
        upload.extract_archive("bad.zip")


def test_loose_image_matches_only_an_unambiguous_filename(tmp_path):
    (tmp_path / "outside.png").write_bytes(create_png())
    names = ["img/mug.png", "a/1.png", "b/1.png", "../outside.png", "bad.png"]
    csv_text = "name,maker,photo\n" + "".join(f"T{n},Holt,{x}\n" for n, x in enumerate(names))
    files = {"mug.png": create_png(1), "1.png": create_png(2), "bad.png": b"no image"}
    upload = stage_files(files | {"shop.csv": csv_text.encode()})
    fact_file = read_staged_table(upload, "shop.csv", Columns(), Selection())
    assert partition_image_names(fact_file) == (names[:1], names[1:])
