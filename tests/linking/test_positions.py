from unittest.mock import Mock

import pytest

from vkmn.inputs.boxes import Box
from vkmn.knowledge.facts import Fact, IndexContents
from vkmn.linking.positions import Position, extract_position, select_boxes
from vkmn.record_reader.config import PositionConfig
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.retrieval.records.catalog import Catalog
from vkmn.retrieval.thing_registry import ThingRegistry

ROW = [Box(0.7, 0.3, 0.9, 0.7), Box(0.1, 0.3, 0.3, 0.7), Box(0.4, 0.3, 0.6, 0.7)]
GRID = [Box(x, y, x + 0.3, y + 0.3) for y in (0.1, 0.6) for x in (0.1, 0.6)]


@pytest.fixture(scope="module")
def catalog():
    facts = [Fact("The House on the Left", "director", "Craven", "films.csv:2")]
    return Catalog(ThingRegistry([FactIndex(IndexContents(facts), Mock())], Mock(), {}))


@pytest.mark.parametrize(
    ("phrase", "side"),
    [
        ("the one on the left", "left"),
        ("this one on the right", "right"),
        ("the item on the right-hand side", "right"),
        ("the one on the left of the photo", "left"),
        ("the Leftmost one", "left"),
        ("the thing in the middle", "middle"),
        ("the one at the top left", "top left"),
        ("the lower-right one", "bottom right"),
    ],
)
def test_position_phrase_without_noun_is_replaced_by_this(catalog, phrase, side):
    expected = "Who made this?", Position(side, True)
    assert extract_position(f"Who made {phrase}?", catalog) == expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Who made the mug on the right?", Position("right", False)),
        ("Who made the blue mug on the right?", Position("right", False)),
        ("Who made this mug on the right?", Position("right", False)),
        ("What is on the right?", Position("right", False)),
        ("Who made the left mug?", Position("left", False)),
        ("Who made the right mug?", Position("right", False, "mug")),
        ("Who made the second one from the left?", Position("", False)),
        ("Who made the one to the left of the vase?", Position("", False)),
        ("Who made the mug next to the left one?", Position("", True)),
        ("Who made the left one, and who made the right one?", Position("", True)),
        ("How many are left?", None),
        ("Who holds the copyright?", None),
        ("Is this the right one?", Position("right", False, "one")),
        ("Is it kept in the drawer on the left?", None),
        ("Is this stored on the top shelf?", None),
        ("Who directed The House on the Left?", None),
    ],
)
def test_other_phrases_leave_question_unchanged(catalog, question, expected):
    assert extract_position(question, catalog) == (question, expected)


@pytest.mark.parametrize(
    ("boxes", "side", "expected"),
    [
        (ROW, "left", [1]),
        (ROW, "right", [0]),
        (ROW, "centre", [2]),
        (ROW, "top", []),
        (ROW, "", []),
        (ROW[:2], "middle", []),
        (ROW[:1], "left", []),
        ([], "left", []),
        ([Box(0.31, 0.3, 0.57, 0.7), ROW[0]], "left", []),
        (GRID, "left", [0, 2]),
        (GRID, "bottom right", [3]),
        (GRID[:3], "bottom right", []),
    ],
)
def test_select_boxes_returns_indices_at_position(boxes, side, expected):
    assert select_boxes(boxes, Position(side, True), PositionConfig()) == expected
