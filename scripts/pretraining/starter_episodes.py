"""Generated episodes about the starter facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.facts import Fact
from vkmn.models.slots import Basis
from vkmn.training.data.catalogs import RelationTemplate, read_relation_templates
from vkmn.training.data.episodes import EpisodeGenerator, ImageSubject
from vkmn.training.example import TrainingExample

DATA_DIRECTORY = Path(__file__).parent / "data"


def read_starter_relations() -> list[RelationTemplate]:
    """Return the model-written question templates for each relation of the starter facts."""
    return read_relation_templates("everyday", directory=DATA_DIRECTORY)


class StarterEpisodeGenerator(EpisodeGenerator):
    def generate_starter_examples(
        self, relations: Sequence[RelationTemplate], starter_facts: Sequence[Fact]
    ) -> Iterator[TrainingExample]:
        """Yield questions that `starter_facts` answer, unless a user's fact overrides them."""
        facts_by_relation: dict[str, dict[str, list[Fact]]] = defaultdict(lambda: defaultdict(list))
        for fact in starter_facts:
            facts_by_relation[fact.relation][normalize_text(fact.subject)].append(fact)
        for relation in relations:
            facts_by_subject = facts_by_relation[relation.names[0]]
            if not (subjects := [s for s in self.subjects if s.thing.name in facts_by_subject]):
                continue
            values = [fact.object for facts in facts_by_subject.values() for fact in facts]
            kinds = sorted({subject.thing.kind for subject in subjects})
            column = replace(relation, values=values, kinds=kinds)
            uncovered_subjects = [
                s
                for s in self.subjects
                if s.thing.kind in kinds and not s.possibly_visible_names & facts_by_subject.keys()
            ]
            for template in relation.questions * (1 + len(subjects) // 400):
                subject = self.question_random.choice(subjects)
                yield from self._generate_starter_variants(
                    column, template, subject, facts_by_subject[subject.thing.name]
                )
                if uncovered_subjects and self.question_random.random() < 0.3:
                    other = self.question_random.choice(uncovered_subjects)
                    question = template.format(it=self._sample_reference(other.thing))
                    yield TrainingExample(
                        "no starter fact", other.image_path, question, {}, Basis.PHOTO
                    )
            for template in relation.reverse:
                subject = self.question_random.choice(subjects)
                fact = self.question_random.choice(facts_by_subject[subject.thing.name])
                question = template.format(value=fact.object)
                answers = {fact.subject: 1.0}
                yield TrainingExample(
                    "starter", subject.image_path, question, answers, Basis.FACTS, [fact]
                )

    def _generate_starter_variants(
        self, relation: RelationTemplate, template: str, subject: ImageSubject, facts: list[Fact]
    ) -> Iterator[TrainingExample]:
        question = template.format(it=self._sample_reference(subject.thing))
        answers = {fact.object: 1.0 for fact in facts}
        example = TrainingExample(
            "starter", subject.image_path, question, answers, Basis.FACTS, facts
        )
        yield example
        # the catalog has this column, but only for other things
        if self.catalog_random.random() < 0.5:
            column = (relation, self.catalog_random.choice(relation.names))
            catalog = self.catalog_generator.generate_catalog(
                self.catalog_random, [], subject.possibly_visible_names, column
            )
        else:
            catalog = self.catalog_generator.generate_catalog(self.catalog_random, [subject.thing])
        yield replace(example, catalog=catalog)
        value = self.catalog_random.choice(relation.values)
        yield self._create_supported_example("override", subject, question, value, relation, value)
