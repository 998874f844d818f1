import re
from pathlib import Path

from answer_fixtures import create_answer, create_used_fact

from vkmn.cli.output.answer_text import format_answer, format_selection_hint, is_thing_unresolved
from vkmn.knowledge.facts import RecognizedThing
from vkmn.models.slots import Basis
from vkmn.pipeline.answer import ReasonCode, ThingReference


def strip_ansi_styles(text):
    return re.sub(r"\x1b\[\d+m", "", text)


def format_lines(answer):
    return [line.strip() for line in strip_ansi_styles(format_answer(answer)).splitlines()]


def test_answer_lists_all_values_and_omits_id_equal_to_name():
    facts = [
        create_used_fact("sold in", "Leeds"),
        create_used_fact("sold in", "York", subject="mug", id="mug"),
    ]
    assert format_lines(create_answer("Leeds", facts, values=["Leeds", "York"])) == [
        "Leeds; York  (confidence 90%, from facts)",
        "fact: Vase [V-1] | sold in | Leeds  (shop.csv:2)",
        "fact: mug | sold in | York  (shop.csv:2)",
    ]


def test_record_does_not_repeat_id_or_shared_source():
    facts = [create_used_fact("id", "V-1"), create_used_fact(), create_used_fact("room", "Hall")]
    text = "Vase (id: V-1; maker: Amber; room: Hall)"
    assert format_lines(create_answer(text, facts, record_of="Vase")) == [
        "Vase [V-1]  (confidence 90%, from facts)",
        "maker: Amber",
        "room:  Hall",
        "(all from shop.csv:2)",
    ]
    facts[2] = create_used_fact("room", "Hall", "added")
    assert format_lines(create_answer(text, facts, record_of="Vase"))[1:] == [
        "maker: Amber  (shop.csv:2)",
        "room:  Hall  (added)",
    ]


def test_value_resembling_record_is_formatted_as_fact():
    output_lines = format_lines(create_answer("Vase (maker: Amber)", [create_used_fact()]))
    assert output_lines[1] == "fact: Vase [V-1] | maker | Amber  (shop.csv:2)"


def test_question_is_echoed_only_if_corrected():
    assert (
        format_lines(create_answer(question="Who mdae it", read_as="who made it?"))[1]
        == "read as: who made it?"
    )
    assert len(format_lines(create_answer(question="WHO MADE IT", read_as="who made it?"))) == 1


def test_candidates_are_omitted_if_thing_is_recognized():
    closest = [RecognizedThing("Vase", 0.4, "V-1"), RecognizedThing("Zorb", 0.1, "Zorb")]
    unrecognized = create_answer("unknown", reason="none", closest=closest)
    recognized = create_answer("unknown", reason="none", closest=closest, seen=closest[:1])
    assert format_lines(unrecognized)[1:] == ["closest: Vase [V-1] 40%, Zorb 10%"]
    assert (
        is_thing_unresolved(unrecognized),
        is_thing_unresolved(recognized),
        format_lines(recognized)[1:],
    ) == (
        True,
        False,
        [],
    )


def test_hint_without_image_omits_teach_command():
    assert is_thing_unresolved(create_answer("unknown", reason_code=ReasonCode.THING_NOT_SPECIFIED))
    assert strip_ansi_styles(format_selection_hint("add --thing", None, None)).endswith(
        "add --thing NAME_OR_ID"
    )


def test_teach_command_is_shell_quoted():
    hint = strip_ansi_styles(
        format_selection_hint("add --thing", Path("$(a) b.jpg"), Path("my shop.kb"))
    )
    assert hint.endswith("vkmn kb teach 'my shop.kb' NAME_OR_ID '$(a) b.jpg'")


def test_answer_includes_reason_operation_and_things():
    things = [ThingReference(id="V-1", name="Vase"), ThingReference(id="Urn", name="Urn")]
    answer = create_answer(
        "2", basis=Basis.FACTS, operation="price < 20", reason="a caveat", things=things
    )
    assert format_lines(answer) == [
        "2  (confidence 90%, from facts)",
        "note: a caveat",
        "computed: price < 20",
        "things: Vase [V-1], Urn",
    ]


def test_ambiguous_column_values_include_headings():
    facts = [create_used_fact("Price", "29.90"), create_used_fact("Cost", "12")]
    answer = create_answer(
        "29.90", facts, values=["29.90", "12"], reason_code=ReasonCode.AMBIGUOUS_COLUMN
    )
    assert format_lines(answer)[0] == "Price: 29.90; Cost: 12  (confidence 90%, from facts)"


def test_known_answer_with_reason_is_not_unresolved():
    answer = create_answer(
        "may contain nuts",
        [create_used_fact()],
        reason="not recognised",
        closest=[RecognizedThing("Urn", 0.4, "U")],
    )
    assert not is_thing_unresolved(answer)
