"""For any corruption of a file, its reader returns a result or raises a one-line `VkmnError`."""

import io
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vkmn.datasets import Dataset, Example, Format, read_dataset, read_results
from vkmn.encoders.captions import CaptionFile
from vkmn.inputs.images import read_image
from vkmn.knowledge.formats import read_facts
from vkmn.utils.errors import VkmnError

DATASET = Dataset(Path("asked.csv"), Format.TABLE, (Example(id=1, question="Who?"),))


def read_predictions(path):
    return read_results(path, DATASET)


def create_image_bytes(image_format):
    Image.new("RGB", (8, 8), "red").save(file := io.BytesIO(), image_format)
    return file.getvalue()


def create_workbook_bytes():
    workbook = openpyxl.Workbook()
    workbook.active.append(["name", "price"])
    workbook.active.append(["mug", 5])
    workbook.save(file := io.BytesIO())
    return file.getvalue()


FILES = {
    "triples.csv": (read_facts, b"subject,relation,object\nmug,maker,Amber\njug,price,5\n"),
    "things.csv": (read_facts, b"Stock\n\nid,name,aka,price\n1,mug,cup,5\n2,jug,,7\nTotal,,,12\n"),
    "things.jsonl": (read_facts, b'{"name": "mug", "price": 5}\n{"name": "jug", "new": true}\n'),
    "things.xlsx": (read_facts, create_workbook_bytes()),
    "things.ttl": (read_facts, b'<a:mug> <a:maker> "Amber"@en; <a:size> [ <a:height> 5 ] .'),
    "questions.csv": (read_dataset, b"id,image_id,question,choices\n1,42,Who?,\"['a', 'b']\"\n"),
    "questions.json": (read_dataset, b'[{"image": "a.jpg", "question": "Who?", "choices": [1]}]'),
    "results.csv": (read_predictions, b"id,question,answer,confidence\n1,Who?,Ann,0.5\n"),
    "results.json": (read_predictions, b'[{"question_id": 1, "answer": "Ann"}]'),
    "captions.csv": (CaptionFile, b"image,caption\na.jpg,A mug\n42,A jug\n"),
    **{
        f"photo.{format}": (read_image, create_image_bytes(format))
        for format in ["jpeg", "png", "gif"]
    },
}
INSERTIONS = st.sampled_from([b"", b"\xff", "²".encode(), *(bytes([c]) for c in b'\n\0,;"[{ 1')])
EDITS = st.lists(
    st.tuples(st.integers(0, 99), st.integers(0, 9), INSERTIONS), min_size=1, max_size=3
)


@pytest.mark.parametrize("name", FILES)
@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(edits=EDITS)
def test_corrupt_file_parses_or_raises_error_with_filename(tmp_path_factory, name, edits):
    read_file, data = FILES[name]
    for percent, removed_count, inserted in edits:
        offset = len(data) * percent // 100
        data = data[:offset] + inserted + data[offset + removed_count :]
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(data)
    message = name
    try:
        read_file(path)
    except VkmnError as error:
        message = str(error)
    assert name in message
    assert "\n" not in message
