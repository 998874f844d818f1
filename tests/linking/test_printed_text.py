"""Printed words, codes and titles, with stubbed OCR lines."""

from types import SimpleNamespace
from unittest.mock import Mock

import model_fixtures
import numpy as np
import pytest
from model_stubs import stub_name_margins

from vkmn.inputs.boxes import Box, TextLine
from vkmn.knowledge.facts import Fact, IndexContents
from vkmn.linking.printed.text_matching import find_printed_codes, find_printed_title
from vkmn.linking.visual.recognizer_config import PrintedWordsConfig
from vkmn.linking.visual.text_comparison import find_conflicting_lines, find_distinctive_word
from vkmn.record_reader.config import PrintedNamesConfig
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.retrieval.records.catalog import Catalog
from vkmn.retrieval.thing_registry import ThingRegistry

QUESTION = "Who made this?"
LAPTOPS = "id,name,maker\nLT-1036,Laptop,Holt\nLT-1038,Laptop,Ono\n"


def create_lines(*rows):
    """Return a line for each row: a text, (text, height) or (text, height, confidence)."""
    lines = []
    for index, row in enumerate(rows):
        text, *values = (row,) if isinstance(row, str) else row
        height, confidence = *values, *(0.1, 0.99)[len(values) :]
        top = 0.2 + 0.15 * index
        lines.append(TextLine(text, Box(0.3, top, 0.7, top + height), confidence))
    return lines


def create_pair(reference_rows, query_rows, name="Tea"):
    return SimpleNamespace(
        name=name,
        reference=SimpleNamespace(text_lines=create_lines(*reference_rows)),
        query=SimpleNamespace(text_lines=create_lines(*query_rows)),
        alignment=SimpleNamespace(transform=np.eye(3)),
    )


def create_catalog(*triples):
    facts = [Fact(*triple, f"facts.csv:{row}") for row, triple in enumerate(triples)]
    return Catalog(ThingRegistry([FactIndex(IndexContents(facts), Mock())], Mock(), {}))


@pytest.mark.parametrize(
    ("expected", "actual", "is_conflict"),
    [
        ("JASMINE", "ROOIBOS", True),
        ("DECAF", "MOCHA", True),
        ("500 ml", "750 ml", True),
        ("JASMINE", "JASM1NE", False),
        ("JASMINE TEA", "Jasmine", False),
        ("Lot 204811", "Lot 991230", False),
        ("JASMINE", ("ROOIBOS", 0.1, 0.9), False),
    ],
)
def test_aligned_lines_conflict_only_if_confidently_different(expected, actual, is_conflict):
    conflict = find_conflicting_lines(create_pair([expected], [actual]), PrintedWordsConfig())
    assert conflict == ((expected, actual) if is_conflict else None)


def test_distinctive_word_is_absent_from_competitors():
    query = ["NORDWERK", "Jasmine"]
    jasmine, rooibos = (create_pair(["NORDWERK", word], query) for word in ("JASMINE", "ROOIBOS"))
    assert find_distinctive_word(jasmine, [rooibos], PrintedWordsConfig()) == "Jasmine"
    assert find_distinctive_word(rooibos, [jasmine], PrintedWordsConfig()) == ""
    competitor = create_pair([], query, "Nordwerk jasmine")
    assert find_distinctive_word(jasmine, [competitor], PrintedWordsConfig()) == ""


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("LT-1038", ["laptop"]),
        ("Asset: #lt-1038.", ["laptop"]),
        ("4 006381 333931", ["pen"]),
        ("LT-10381", []),
        ("XLT-1038", []),
        ("2019", []),
        ("500ml", []),
        (("LT-1038", 0.1, 0.7), []),
    ],
)
def test_printed_code_must_be_complete_and_distinctive(row, expected):
    codes = {"laptop": "LT-1038", "diary": "2019", "bottle": "500ml"}
    triples = [(name, "sku", code) for name, code in codes.items()]
    catalog = create_catalog(*triples, ("pen", "barcode", "4006381333931"))
    subjects = find_printed_codes(create_lines(row), catalog, PrintedNamesConfig())
    assert [subject.name for subject in subjects] == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["DUNE", "FRANK HERBERT"], ["Dune"]),
        (["DUNE", ("A novel", 0.03)], ["Dune"]),
        (["DUNE", ("W", 0.3, 0.6)], ["Dune"]),
        (["CHILDREN OF", "DUNE"], ["Children of Dune"]),
        (["DUNE", "MESSIAH"], []),
        (["DUNE", ("CHRONICLES", 0.1, 0.7)], []),
        (["FRANK HERBERT", ("Dune", 0.03)], []),
        ([("DUNE", 0.1, 0.7)], []),
        ([], []),
    ],
)
def test_printed_title_must_cover_all_prominent_words(rows, expected):
    catalog = create_catalog(
        ("Dune", "author", "Frank Herbert"),
        ("Dune", "sequel", "Dune Messiah"),
        ("Children of Dune", "author", "Frank Herbert"),
    )
    subjects = find_printed_title(create_lines(*rows), catalog, PrintedNamesConfig())
    assert [subject.name for subject in subjects] == expected


@pytest.fixture
def ocr_stub(monkeypatch):
    monkeypatch.setattr("vkmn.encoders.ocr.read_text_lines", stub := Mock(return_value=[]))
    return stub


def test_printed_id_disambiguates_homonyms_with_one_ocr_run(load_records, ask_scripted, ocr_stub):
    model, ocr_stub.return_value = load_records(LAPTOPS), create_lines("Asset LT-1038")
    answer = ask_scripted(model, QUESTION, model_fixtures.create_image(0))
    assert (answer.answer, answer.facts[0].id) == ("Ono", "LT-1038")
    (identification,) = model.identify(model_fixtures.create_image(0))
    assert identification.evidence == ["its code LT-1038 is printed in the photo"]
    assert ocr_stub.call_count == 1
    ocr_stub.return_value = create_lines("LT-1036", "LT-1038")
    assert (
        ask_scripted(model, QUESTION, model_fixtures.create_image(1)).reason_code
        == "ambiguous_thing"
    )


def test_printed_title_overrides_name_match(load_records, ask_scripted, ocr_stub, monkeypatch):
    stub_name_margins(monkeypatch, dune=0)
    model = load_records("name,maker\nDune,Holt\nDune Messiah,Ono\n")
    ocr_stub.return_value = create_lines("DUNE", "MESSIAH")
    assert ask_scripted(model, QUESTION, model_fixtures.create_image(0)).answer == "Ono"
    # With this reference image, image 0 is another edition.
    model.knowledge.teach("Dune Messiah", model_fixtures.create_image(1))
    assert (
        ask_scripted(model, QUESTION, model_fixtures.create_image(0)).reason_code
        == "thing_not_recognised"
    )


@pytest.mark.parametrize(
    ("name", "rows", "expected"),
    [
        ("Dune", ["DUNE", "MESSIAH"], "unknown"),
        ("Article 7", ["Article 9"], "unknown"),
        ("Dune", ["DUNE", ("A classic novel", 0.07)], "Holt"),
        ("Dune", ["LIBRARY COPY"], "Holt"),
    ],
)
def test_variant_title_rejects_name_match(
    load_records, ask_scripted, ocr_stub, monkeypatch, name, rows, expected
):
    stub_name_margins(monkeypatch, **{name.lower(): 0})
    model, ocr_stub.return_value = load_records(f"name,maker\n{name},Holt\n"), create_lines(*rows)
    assert ask_scripted(model, QUESTION, model_fixtures.create_image(0)).answer == expected


def test_identical_reference_image_skips_ocr(load_records, ask_scripted, ocr_stub):
    model = load_records(LAPTOPS)
    model.knowledge.teach("LT-1036", model_fixtures.create_image(0))
    assert ask_scripted(model, QUESTION, model_fixtures.create_image(0)).answer == "Holt"
    ocr_stub.assert_not_called()
