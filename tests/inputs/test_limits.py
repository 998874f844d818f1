import gzip
import json
import os
import random
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from vkmn.datasets.downloads import archives
from vkmn.inputs import limits
from vkmn.knowledge.formats import read_facts
from vkmn.utils.errors import VkmnError


def create_gzip_bomb(prefix, repeated):
    """Return a small gzip file that decompresses to 600 MB."""
    return gzip.compress(prefix) + gzip.compress(repeated * (2_000_000 // len(repeated))) * 300


def create_gzip_with_declared_size(size):
    data = gzip.compress(random.Random(0).randbytes(3_100_000), 0)
    return data[:-4] + size.to_bytes(4, "little")


def create_sparse_json():
    return json.dumps([{f"column {n}": "a"} for n in range(7100)]).encode()


OVERSIZED_FILES = {
    "cell.csv.gz": (
        lambda: create_gzip_bomb(b"name,note\nmug,", b"a"),
        "200 times its size",
    ),
    "cell.jsonl.gz": (
        lambda: create_gzip_bomb(b'{"name": "', b"a"),
        "200 times its size",
    ),
    "rows.csv.gz": (lambda: create_gzip_bomb(b"name,note\n", b"a,b\n"), "200 times its size"),
    "large.csv.gz": (lambda: create_gzip_with_declared_size(600_000_000), "more than 500 MB"),
    "conceptnet.csv.gz": (lambda: create_gzip_bomb(b"/a/[/r/IsA/]\t/r/IsA\t", b"a"), "row 1"),
    "sparse.json": (create_sparse_json, "50,000,000 cells"),
}


@pytest.mark.parametrize("name", OVERSIZED_FILES)
def test_oversized_file_is_rejected_with_bounded_memory(tmp_path, name):
    create_content, cause = OVERSIZED_FILES[name]
    (tmp_path / name).write_bytes(create_content())
    tracemalloc.start()
    try:
        with pytest.raises(VkmnError, match=cause):
            read_facts(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 200_000_000
    finally:
        tracemalloc.stop()


def test_file_over_max_bytes_is_rejected(tmp_path):
    (tmp_path / "large.csv").touch()
    os.truncate(tmp_path / "large.csv", limits.MAX_TABLE_BYTES + 1)
    with pytest.raises(VkmnError, match="more than 500 MB"):
        read_facts(tmp_path / "large.csv")


def test_workbook_over_compression_ratio_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"a" * 21_000_000)
    with pytest.raises(VkmnError, match="200 times its size"):
        read_facts(tmp_path / "t.xlsx")


def test_oversized_archive_extracts_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_EXTRACTED_BYTES", 15)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("first", "a" * 10)
        archive.writestr("second", "a" * 10)
    with pytest.raises(archives.InvalidArchiveError, match="holds more than"):
        archives.extract_archive(tmp_path / "a.zip", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_docs_list_every_limit():
    page = (Path(__file__).parents[2] / "docs/reference/file-formats.md").read_text(
        encoding="utf-8"
    )
    section = page.partition("## Limits")[2].partition("\n## ")[0]
    for value in (value for name, value in vars(limits).items() if name.startswith("MAX_")):
        formatted_values = f"{value:,}", f"{value / 10**6:g} MB", f"{value / 10**9:g} GB"
        assert any(f" {formatted} " in section for formatted in formatted_values), value
