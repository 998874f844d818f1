import importlib
from collections import Counter
from pathlib import Path

import pytest

from vkmn.bundled import STARTER_FACTS
from vkmn.knowledge.formats import read_facts
from vkmn.training.data.catalogs import (
    CatalogGenerator,
    read_relation_templates,
    read_thing_templates,
)
from vkmn.training.data.episodes import ImageSubject


@pytest.fixture(scope="module")
def starter_episodes():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "scripts")
        return importlib.import_module("pretraining.starter_episodes")


def generate_examples(starter_episodes, seed):
    things = read_thing_templates()
    subjects = [
        ImageSubject(Path(name), thing, frozenset(), frozenset([name]))
        for name, thing in things.items()
    ]
    relations = read_relation_templates("objects", "field")[::10]
    catalog_generator = CatalogGenerator(things, relations, read_relation_templates("further"))
    generator = starter_episodes.StarterEpisodeGenerator(catalog_generator, subjects, seed)
    starter_facts = read_facts(STARTER_FACTS).facts
    starter_relations = starter_episodes.read_starter_relations()[::10]
    return [
        *generator.generate_catalog_examples(1),
        *generator.generate_starter_examples(starter_relations, starter_facts),
    ]


@pytest.fixture(scope="module")
def examples(starter_episodes):
    return generate_examples(starter_episodes, "a")


def test_episodes_are_deterministic_for_a_seed(starter_episodes, examples):
    assert generate_examples(starter_episodes, "a") == examples
    assert generate_examples(starter_episodes, "b") != examples


def test_episodes_cover_every_kind_with_filled_templates(examples):
    assert Counter(example.kind for example in examples).keys() == {
        *["value", "thing", "relation", "claim", "chain", "orphan", "not covered"],
        *["starter", "no starter fact", "override"],
    }
    assert not [example.question for example in examples if "{" in example.question]


def test_catalog_has_supporting_facts_and_no_conflicting_value(examples):
    for example in examples:
        if example.kind != "starter":
            cells = {fact[:2] for fact in example.supporting_facts}
            cell_facts = [fact for fact in example.catalog if fact[:2] in cells]
            assert sorted(cell_facts) == sorted(example.supporting_facts)


def test_true_claim_contains_supporting_value(examples):
    claims = [
        example for example in examples if example.kind == "claim" and "yes" in example.answers
    ]
    assert claims
    assert all(example.supporting_facts[0].object in example.question for example in claims)


def test_templates_cover_starter_facts(starter_episodes):
    relations = starter_episodes.read_starter_relations()
    starter_facts = read_facts(STARTER_FACTS).facts
    assert {r.names[0] for r in relations} == {fact.relation for fact in starter_facts}
    assert read_thing_templates().keys() <= {fact.subject.lower() for fact in starter_facts}
