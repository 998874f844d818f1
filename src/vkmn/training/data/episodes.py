"""Synthetic episodes: an image, a catalog, and a question that the catalog may or may not answer.

Each question is paired with several catalogs, so examples that must and must not use a fact differ
only in their facts. This is also cheap, since encoding the question dominates the cost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.text import compute_answer_key, normalize_text
from vkmn.knowledge.facts import Fact
from vkmn.models.slots import Basis, format_record_candidate
from vkmn.runtime.backend import Array
from vkmn.training.data.catalogs import (
    CatalogGenerator,
    RelationTemplate,
    ThingTemplate,
    generate_name,
    generate_value,
)
from vkmn.training.example import TrainingExample

POSSIBLY_VISIBLE_TOP_K = 6  # how many of the top-ranked things an image may contain
_REFERENCE_TEMPLATES = [
    *["this", "it", "this {called}", "the {called}", "this {name}", "the {name}"] * 2,
    *["this one", "that {called}", "the {called} in the photo", "the {called} shown here"],
    *["the {called} in this picture", "the pictured {called}", "this thing", "my {name}"],
]
_RELATION_QUESTION_TEMPLATES = [
    "What does {value} have to do with {it}?",
    "How is {it} related to {value}?",
    "What is the link between {it} and {value}?",
    "What is {value} to {it}?",
]
_RECORD_QUESTION_TEMPLATES = [
    *["Tell me about {it}.", "Tell me more about {it}", "What do you know about {it}?"],
    *["What can you tell me about {it}?", "Show me the record for {it}.", "Details, please."],
    *["Give me all the details of {it}.", "What do we have on file for {it}?", "Look {it} up."],
    *["Any information on {it}?", "I'd like to know everything about {it}.", "Tell me more."],
    *["Pull up the entry for {it}.", "What does the catalogue say about {it}?", "Info on {it}"],
    *["List the facts about {it}.", "Summarise what is known of {it}.", "Describe {it} in full."],
    *["What's the story with {it}?", "Can you give me an overview of {it}?", "Tell me about it."],
    *["Read me the notes on {it}.", "What are the particulars of {it}?", "Tell me about this."],
]
_NAME_QUESTION_TEMPLATES = [
    *["What is this?", "What is {it} called?", "Which one is this?", "Who is this?"],
    *["Identify {it}.", "What's the name of {it}?", "Which of my things is this?"],
    *["Do you recognise {it}?", "Which item is this?", "What is its name?"],
]


@dataclass(frozen=True)
class ImageSubject:
    """An image, and a thing that it shows."""

    image_path: Path
    thing: ThingTemplate
    more_salient_names: frozenset[str]  # things that the image shows more clearly
    possibly_visible_names: frozenset[str]  # all things that it may show, including `thing`


def rank_by_image_similarity(
    names: list[str], siglip_text_embeddings: Array, image_path: Path, encoders: FeatureExtractor
) -> list[str]:
    """Return `names`, embedded as `siglip_text_embeddings`, by descending image similarity."""
    return [
        names[index]
        for index in np.argsort(
            -(siglip_text_embeddings @ encoders.get_cached_regions(image_path)[0])
        )
    ]


class EpisodeGenerator:
    def __init__(
        self, catalog_generator: CatalogGenerator, subjects: Sequence[ImageSubject], seed: str
    ) -> None:
        self.catalog_generator, self.subjects = catalog_generator, subjects
        # Separate generators, so that changing the catalogs leaves the encoded questions valid.
        self.question_random, self.catalog_random = Random(seed), Random(f"{seed} catalogues")

    def generate_catalog_examples(self, repeat_count: int) -> Iterator[TrainingExample]:
        """Yield examples of every template. `repeat_count` scales value, claim and two-hop ones."""
        for relation in self.catalog_generator.relations:
            subjects = [s for s in self.subjects if s.thing.kind in relation.kinds]
            for template in relation.questions * repeat_count:
                yield from self._generate_value_examples(
                    relation, template, self.question_random.choice(subjects)
                )
            for template in relation.reverse:
                yield from self._generate_reverse_examples(
                    relation, template, self.question_random.choice(subjects)
                )
            for template in [*relation.claims] * repeat_count:
                yield from self._generate_claim_examples(
                    relation, template, self.question_random.choice(subjects)
                )
            for referent in [*relation.referents] * 3 * repeat_count:
                yield from self._generate_two_hop_examples(
                    relation, referent, self.question_random.choice(subjects)
                )
            yield from self._generate_relation_examples(
                relation, self.question_random.choice(subjects)
            )

    def generate_record_examples(self, repeat_count: int) -> Iterator[TrainingExample]:
        """Yield requests for a thing's whole record, and for its name."""
        for template in [*_RECORD_QUESTION_TEMPLATES, *_NAME_QUESTION_TEMPLATES] * repeat_count:
            subject = self.question_random.choice(self.subjects)
            question = template.format(it=self._sample_reference(subject.thing))
            name = subject.thing.name
            kind = "name" if template in _NAME_QUESTION_TEMPLATES else "record"
            for _ in range(5):
                facts = self.catalog_generator.generate_catalog(
                    self.catalog_random, [subject.thing], subject.more_salient_names
                )
                row = [fact for fact in facts if fact.subject == name]
                answers = {name if kind == "name" else format_record_candidate(name): 1.0}
                yield self._create_example(
                    kind, subject, question, answers, Basis.FACTS, row, facts
                )
            if kind == "record":
                facts = self.catalog_generator.generate_catalog(
                    self.catalog_random, [], subject.possibly_visible_names
                )
                yield self._create_example(
                    "no record", subject, question, {}, Basis.UNKNOWN, [], facts
                )

    def _generate_value_examples(
        self, relation: RelationTemplate, template: str, subject: ImageSubject
    ) -> Iterator[TrainingExample]:
        question = template.format(it=self._sample_reference(subject.thing))
        for _ in range(2):
            value = generate_value(self.catalog_random, relation)
            yield self._perturb_cell(
                self._create_supported_example("value", subject, question, value, relation, value),
                relation,
            )
        if self.catalog_random.random() < 0.5:
            yield from self._generate_unanswerable_examples(subject, question, relation)
        if self.catalog_random.random() < 0.6:
            facts = self.catalog_generator.generate_catalog(
                self.catalog_random, [subject.thing], excluded_relations=[relation]
            )
            yield self._create_example("not covered", subject, question, {}, Basis.PHOTO, [], facts)

    def _perturb_cell(
        self, example: TrainingExample, relation: RelationTemplate
    ) -> TrainingExample:
        """Give 8% of supporting cells several values, and 8% a value atypical of their column."""
        (fact,), draw = example.supporting_facts, self.catalog_random.random()
        if draw < 0.08:
            values = [
                generate_value(self.catalog_random, relation)
                for _ in range(self.catalog_random.randint(1, 3))
            ]
            facts = list(dict.fromkeys([fact, *(fact._replace(object=v) for v in values)]))
        elif draw < 0.16:
            facts = [fact._replace(object=generate_name(self.catalog_random))]
        else:
            return example
        catalog = [*(other for other in example.catalog if other != fact), *facts]
        answers = {cell_fact.object: 1.0 for cell_fact in facts}
        return replace(example, answers=answers, supporting_facts=facts, catalog=catalog)

    def _generate_reverse_examples(
        self, relation: RelationTemplate, template: str, subject: ImageSubject
    ) -> Iterator[TrainingExample]:
        value = self.question_random.choice(relation.values)
        question = template.format(value=value)
        yield self._create_supported_example(
            "thing", subject, question, subject.thing.name, relation, value
        )

    def _generate_relation_examples(
        self, relation: RelationTemplate, subject: ImageSubject
    ) -> Iterator[TrainingExample]:
        value, template = map(
            self.question_random.choice, (relation.values, _RELATION_QUESTION_TEMPLATES)
        )
        question = template.format(it=self._sample_reference(subject.thing), value=value)
        example = self._create_supported_example("relation", subject, question, "", relation, value)
        yield replace(example, answers={example.supporting_facts[0].relation: 1.0})

    def _generate_claim_examples(
        self, relation: RelationTemplate, template: str, subject: ImageSubject
    ) -> Iterator[TrainingExample]:
        claimed_value = self.question_random.choice(relation.values)
        question = template.format(it=self._sample_reference(subject.thing), value=claimed_value)
        yield self._create_supported_example(
            "claim", subject, question, "yes", relation, claimed_value
        )
        value = generate_value(self.catalog_random, relation)
        if compute_answer_key(value) != compute_answer_key(claimed_value):
            yield self._create_supported_example("claim", subject, question, "no", relation, value)
        if self.catalog_random.random() < 0.25:
            yield from self._generate_unanswerable_examples(subject, question, relation)

    def _generate_two_hop_examples(
        self, relation: RelationTemplate, referent: str, subject: ImageSubject
    ) -> Iterator[TrainingExample]:
        candidates = [
            r for r in self.catalog_generator.second_hop_relations if relation.value_kind in r.kinds
        ]
        if not candidates:
            return
        second_relation = self.question_random.choice(candidates)
        bridge_phrase = referent.format(it=self._sample_reference(subject.thing))
        question = self.question_random.choice(second_relation.questions).format(it=bridge_phrase)
        for _ in range(2):
            value = self.catalog_random.choice(relation.values)
            example = self._create_supported_example(
                "chain", subject, question, "", relation, value
            )
            first_fact = example.supporting_facts[0]
            heading = self.catalog_random.choice(second_relation.names)
            values = {f.object: 0 for f in example.catalog if f.relation == first_fact.relation}
            second_hop_facts = {
                v: Fact(v, heading, generate_value(self.catalog_random, second_relation), "")
                for v in values
            }
            facts = [fact for fact in example.catalog if fact.subject not in values]
            if self.catalog_random.random() < 0.6:
                kinds = dict.fromkeys(values, relation.value_kind)
                distractors = self.catalog_generator.generate_second_hop_facts(
                    self.catalog_random, kinds
                )
                facts += [
                    fact for fact in distractors if fact.relation not in second_relation.names
                ]
            yield replace(
                example,
                answers={second_hop_facts[value].object: 1.0},
                supporting_facts=[first_fact, second_hop_facts[value]],
                catalog=[*facts, *second_hop_facts.values()],
            )

    def _create_supported_example(
        self,
        kind: str,
        subject: ImageSubject,
        question: str,
        answer: str,
        relation: RelationTemplate,
        value: str,
    ) -> TrainingExample:
        """Return an example whose catalog states that `subject` has `value` for `relation`."""
        thing, heading = subject.thing, self.catalog_random.choice(relation.names)
        # A more salient thing may have a row only if the question names the subject.
        excluded_names = (
            () if thing.name in normalize_text(question) else subject.more_salient_names
        )
        facts = self.catalog_generator.generate_catalog(
            self.catalog_random, [thing], excluded_names, (relation, heading)
        )
        fact = Fact(thing.name, heading, value, "")
        facts = [fact, *(other for other in facts if other[:2] != fact[:2])]
        return self._create_example(
            kind, subject, question, {answer: 1.0}, Basis.FACTS, [fact], facts
        )

    def _generate_unanswerable_examples(
        self, subject: ImageSubject, question: str, relation: RelationTemplate
    ) -> Iterator[TrainingExample]:
        """Yield an example whose catalog has the column, but not the subject's cell or row."""
        column = (relation, self.catalog_random.choice(relation.names))
        facts = self.catalog_generator.generate_catalog(
            self.catalog_random, [subject.thing], subject.possibly_visible_names, column
        )
        removes_row = self.catalog_random.random() < 0.75
        facts = [
            fact
            for fact in facts
            if fact.subject != subject.thing.name or not (removes_row or fact.relation == column[1])
        ]
        if any(fact.relation == column[1] for fact in facts):
            yield self._create_example("orphan", subject, question, {}, Basis.UNKNOWN, [], facts)

    def _create_example(
        self,
        kind: str,
        subject: ImageSubject,
        question: str,
        answers: dict[str, float],
        basis: Basis,
        supporting_facts: list[Fact],
        catalog: list[Fact],
    ) -> TrainingExample:
        # For non-synthetic questions, the large knowledge base often has a second correct answer.
        has_large_knowledge_base = (
            kind not in {"override", "not covered"} and self.catalog_random.random() < 0.1
        )
        has_starter_facts = self.catalog_random.random() < 0.85
        self.catalog_random.shuffle(catalog)
        return TrainingExample(
            kind,
            subject.image_path,
            question,
            answers,
            basis,
            supporting_facts,
            catalog,
            has_large_knowledge_base,
            has_starter_facts,
            subject_name=subject.thing.name,
        )

    def _sample_reference(self, thing: ThingTemplate) -> str:
        template = self.question_random.choice(_REFERENCE_TEMPLATES)
        return template.format(name=thing.name, called=self.question_random.choice(thing.hypernyms))
