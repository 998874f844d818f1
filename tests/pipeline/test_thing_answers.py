"""Answers about things with ids and reference images, with tiny encoders and a scripted reader."""

import pytest
from model_fixtures import create_image
from model_stubs import stub_name_margins, stub_slot_scores
from scripted_reader import RELEVANT_LOGIT

from vkmn import KnowledgeBase, VkmnError
from vkmn.knowledge.facts import Fact, IndexContents
from vkmn.reasoning.labels import Intent
from vkmn.retrieval.index.fact_index import FactIndex

VASES_CSV = "id,name,maker,room\n" + "".join(f"V-{n},Vase,Maker {n},Hall\n" for n in range(5))


def test_indistinguishable_homonyms_return_unknown(load_records):
    answer = load_records(VASES_CSV).ask(create_image(0), "Who made this?")
    assert (answer.answer, answer.facts) == ("unknown", [])
    assert answer.reason.startswith("5 things are called Vase")
    assert [thing.id for thing in answer.closest] == [f"V-{n}" for n in range(5)]


def test_value_shared_by_all_homonyms_is_answered(load_records):
    assert load_records(VASES_CSV).ask(create_image(0), "Which room is it in?").answer == "Hall"


def test_thing_is_selected_by_argument_or_id_in_question(load_records):
    model = load_records(VASES_CSV)
    answer = model.ask(create_image(0), "Who made this?", thing="v-3")
    assert (answer.answer, answer.facts[0].id) == ("Maker 3", "V-3")
    assert model.ask(create_image(0), "Who made V-2?").answer == "Maker 2"


@pytest.mark.parametrize(("thing", "message"), [("vase", "5 things .* V-0"), ("urn", "no thing")])
def test_thing_argument_must_match_exactly_one_thing(load_records, thing, message):
    with pytest.raises(VkmnError, match=message):
        load_records(VASES_CSV).ask(create_image(0), "Who made this?", thing=thing)


def test_selected_thing_never_returns_fact_of_another_thing(load_records):
    model = load_records("name,maker,price\nmug,,12\nbowl,Holt,9\n")
    answer = model.ask(create_image(0), "Who made this?", thing="Mug")
    assert (answer.answer, answer.reason[:18]) == ("unknown", "your facts give no")
    assert model.ask(create_image(0), "Who made this?", thing="bowl").answer == "Holt"


def test_recognition_distinguishes_things_and_rejects_out_of_set_image(load_records):
    model = load_records(VASES_CSV)
    for number in range(5):
        model.knowledge.teach(f"V-{number}", create_image(number))
    answer = model.ask(create_image(4), "Who made this?")
    assert (answer.answer, answer.seen[0].id) == ("Maker 4", "V-4")
    out_of_set = model.ask(create_image(20), "Who made this vase?")
    assert (out_of_set.answer, out_of_set.seen, len(out_of_set.closest)) == ("unknown", [], 4)
    assert model.spot(create_image(20), "Who made this?") == []
    assert {fact.id for fact in model.spot(create_image(1), "Who made this?")} == {"V-1"}


@pytest.mark.parametrize(
    ("facts", "name_or_id"),
    [(VASES_CSV, "V-3"), ("name,maker\nZorb,Maker 3\nQuill,Holt\n", "zorb")],
)
def test_reference_images_link_to_facts_in_another_knowledge_base(
    load_records, tmp_path, facts, name_or_id
):
    with KnowledgeBase(tmp_path / "photos.kb", create=True) as knowledge_base:
        knowledge_base.teach(name_or_id, create_image(3))
        knowledge_base.teach("Quill", create_image(4))
    model = load_records(facts, bases=[knowledge_base.path])
    assert model.ask(create_image(3), "Who made this?").answer == "Maker 3"
    assert model.ask(create_image(20), "Who made this?").answer == "unknown"


def test_recognized_thing_without_facts_returns_its_name(
    load_records, scripted_reader, monkeypatch
):
    stub_name_margins(monkeypatch)
    scripted_reader.set_script(relevance={"name": RELEVANT_LOGIT})
    model = load_records("name,maker\nbowl,Holt\n")
    model.knowledge.teach("Zorb", create_image(1))
    assert model.ask(create_image(1), "What is this?").answer == "Zorb"


def test_named_thing_needs_no_recognition(load_records):
    model = load_records("name,aliases,maker\nZorb,Old Blue,Holt\n")
    model.knowledge.teach("Zorb", create_image(1))
    assert model.ask(create_image(20), "Who made Old Blue?").answer == "Holt"
    assert model.ask(create_image(20), "Who made this?").answer == "unknown"


def test_record_contains_only_facts_of_selected_thing(load_records, scripted_reader):
    scripted_reader.set_script(intent=Intent.RECORD)
    answer = load_records(VASES_CSV).ask(create_image(0), "Tell me about this", thing="V-1")
    assert answer.answer == "Vase (id: V-1; maker: Maker 1; room: Hall)"
    assert {fact.source for fact in answer.facts} == {"facts.csv:3"}


def test_multivalued_relation_returns_every_value(load_records):
    text = "subject,relation,object\nmug,sold in,Leeds\nmug,Sold in,York\nmug,maker,Holt\n"
    answer = load_records(text).ask(create_image(0), "Where is it sold?")
    assert (
        sorted(answer.values) == sorted(fact.object for fact in answer.facts) == ["Leeds", "York"]
    )
    assert (answer.values[0], answer.alternatives) == (answer.answer, [])
    assert answer.confidence == pytest.approx(1, abs=0.01)


def test_id_value_links_to_referenced_thing(load_records):
    model = load_records("name,maker\nmug,M-2\n", "id,name,town\nM-1,Holt,Leeds\nM-2,Holt,York\n")
    answer = model.ask(create_image(0), "Which town is its maker in?", thing="mug")
    assert [fact.object for fact in answer.facts] == ["M-2", "York"]


def test_facts_only_disables_image_only_answers(load_tiny_model):
    for answer in (
        load_tiny_model(facts_only=True).ask(create_image(0), "What is this?"),
        load_tiny_model().ask(create_image(0), "What is this?", facts_only=True),
    ):
        assert (answer.values, answer.basis, answer.alternatives) == (["unknown"], "unknown", [])


@pytest.mark.parametrize(
    ("block", "expected_values"),
    [("object", ["Leeds", "York"]), ("record", ["mug (sold in: Leeds; Sold in: York)"])],
)
def test_general_facts_return_every_value_or_record(
    load_records, monkeypatch, block, expected_values
):
    # With this limit, two subjects count as general facts and not as a catalog.
    monkeypatch.setattr("vkmn.retrieval.index.fact_index._MAX_SIGLIP_SUBJECTS", 1)
    stub_slot_scores(monkeypatch, lambda fact: fact.relation == "sold in", block)
    text = "subject,relation,object\nmug,sold in,Leeds\nmug,Sold in,York\nurn,maker,Holt\n"
    answer = load_records(text).ask(create_image(0), "Where is the mug sold?")
    assert (sorted(answer.values), answer.reason_code) == (expected_values, "general_fact")
    assert sorted(fact.object for fact in answer.facts) == ["Leeds", "York"]


def test_file_above_subject_limit_is_not_catalog(encoders, monkeypatch):
    monkeypatch.setattr("vkmn.retrieval.index.fact_index._MAX_SIGLIP_SUBJECTS", 2)
    facts = [Fact(name, "is a", "thing", f"sense.tsv:{n}") for n, name in enumerate("abc")]
    facts += [Fact("a", "maker", "Holt", "shop.csv:2"), Fact("d", "maker", "Ono", "added")]
    assert FactIndex(IndexContents(facts), encoders).is_in_catalog.tolist() == [0, 0, 0, 1, 1]
