"""The bundled memory networks' training examples, with relevant and with irrelevant facts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from random import Random

from pretraining.starter_episodes import StarterEpisodeGenerator, read_starter_relations
from vkmn.datasets import Example, ImageDirectory
from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.text import (
    compute_answer_key,
    compute_stem_set,
    normalize_question,
    normalize_relation,
    normalize_text,
    tokenize_words,
)
from vkmn.knowledge.facts import Fact, format_relation_value
from vkmn.models.slots import Basis
from vkmn.training.data.catalogs import (
    CatalogGenerator,
    RelationTemplate,
    ThingTemplate,
    find_mentioned_relations,
    read_relation_templates,
    read_thing_templates,
)
from vkmn.training.data.episodes import (
    POSSIBLY_VISIBLE_TOP_K,
    ImageSubject,
    rank_by_image_similarity,
)
from vkmn.training.data.reference_images import ReferenceImageAugmenter
from vkmn.training.example import TrainingExample, compute_answer_credits
from vkmn.utils.cache import compute_digest
from vkmn.utils.progress import track_progress

_VALIDATION_MODULUS = 6  # one in this many images and relations is held out
_IMAGES_PER_THING = 14
_SUBJECT_TOP_K = 4  # a thing is an image's subject only if SigLIP ranks it this high
# Between a column and a question. A more similar column may be a correct answer.
_HARD_NEGATIVE_SIMILARITY_RANGE = (0.22, 0.45)


def is_validation_name(name: str) -> bool:
    """Return whether the image or relation `name` is held out, by a hash of the name."""
    return int.from_bytes(compute_digest(name)) % _VALIDATION_MODULUS == 0


@dataclass(frozen=True)
class QuestionSources:
    """Human-written questions about training images."""

    images: ImageDirectory
    visual: Sequence[Example]  # answerable from the image
    knowledge: Sequence[Example]  # need knowledge, which may not be among the facts
    supported: Sequence[Example]  # labeled with a supporting fact; the image is optional


class DatasetMixture:
    def __init__(
        self, sources: QuestionSources, encoders: FeatureExtractor, starter_facts: Sequence[Fact]
    ) -> None:
        self.sources, self.encoders, self.starter_facts = sources, encoders, starter_facts
        self.things = read_thing_templates()
        self._siglip_text_embeddings = encoders.siglip_text_embeddings(list(self.things))
        self._names_by_key = {compute_answer_key(name): name for name in self.things}
        self._ranked_names_by_image: dict[Path, list[str]] = {}
        self.visual_examples_by_image: dict[Path, list[Example]] = defaultdict(list)
        for example in sources.visual:
            self.visual_examples_by_image[sources.images.find_image(example)].append(example)
        self.subjects = self._find_subjects()

    def generate_examples(self, is_validation: bool) -> list[TrainingExample]:
        """Return one split. The splits share no images and no synthetic relations."""
        relations, second_hop_relations = (
            [
                r
                for r in read_relation_templates(*files)
                if is_validation_name(r.names[0]) == is_validation
            ]
            for files in (["objects", "field"], ["further"])
        )
        catalog_generator = CatalogGenerator(self.things, relations, second_hop_relations)
        seed = f"validation={is_validation}"
        subjects = [
            s for s in self.subjects if is_validation_name(s.image_path.name) == is_validation
        ]
        episode_generator = StarterEpisodeGenerator(catalog_generator, subjects, seed)
        human_examples = [
            *self._generate_visual_examples(),
            *self._generate_knowledge_examples(),
            *self._generate_supported_examples(),
        ]
        human_examples = [
            example
            for example in human_examples
            if is_validation_name(example.image_path.name) == is_validation
        ]
        random = Random(seed)
        examples = [
            *episode_generator.generate_catalog_examples(repeat_count=2),
            *episode_generator.generate_starter_examples(
                self._load_starter_relations(is_validation), self.starter_facts
            ),
            *(
                variant
                for example in human_examples
                for variant in self._add_distractor_variants(example, catalog_generator, random)
            ),
            *(
                self._add_unrelated_catalog(original, catalog_generator, random)
                for original in human_examples
                if not original.has_large_knowledge_base
            ),
            *episode_generator.generate_record_examples(repeat_count=2 if is_validation else 7),
        ]
        return list(ReferenceImageAugmenter(self.subjects, seed).augment_examples(examples))

    def group_images_by_thing(
        self, is_validation: bool
    ) -> tuple[dict[str, list[Path]], dict[Path, frozenset[str]]]:
        """Return the images of each thing, and all the things that each image may show."""
        images_by_name, visible_names_by_image = defaultdict(list), {}
        for subject in self.subjects:
            if is_validation_name(subject.image_path.name) == is_validation:
                images_by_name[subject.thing.name].append(subject.image_path)
                visible_names_by_image[subject.image_path] = subject.possibly_visible_names
        return images_by_name, visible_names_by_image

    @staticmethod
    def _load_starter_relations(is_validation: bool) -> list[RelationTemplate]:
        """Split the question templates, since training covers every starter relation."""
        question_slice = slice(-2, None) if is_validation else slice(-2)
        return [
            replace(
                r, questions=r.questions[question_slice], reverse=() if is_validation else r.reverse
            )
            for r in read_starter_relations()
        ]

    def _generate_visual_examples(self) -> Iterator[TrainingExample]:
        for image_path in dict.fromkeys(subject.image_path for subject in self.subjects):
            for example in self.visual_examples_by_image[image_path]:
                yield TrainingExample(
                    "visual",
                    image_path,
                    example.question,
                    compute_answer_credits(example),
                    Basis.PHOTO,
                )

    def _generate_knowledge_examples(self) -> Iterator[TrainingExample]:
        for example in self.sources.knowledge:
            image_path = self.sources.images.find_image(example)
            yield TrainingExample(
                "knowledge", image_path, example.question, compute_answer_credits(example)
            )

    def _generate_supported_examples(self) -> Iterator[TrainingExample]:
        """Yield fact-labeled examples. A missing image is replaced by one of its entities."""
        random, images_by_key = Random(0), defaultdict(list)
        for subject in self.subjects:
            images_by_key[compute_answer_key(subject.thing.name)].append(subject.image_path)
        for example in self.sources.supported:
            assert example.fact
            fact = Fact(*example.fact, "")
            entities = [example.answers[0], fact.subject, fact.object]
            unmentioned_entities = [
                entity
                for entity in entities
                if not compute_stem_set(entity) <= compute_stem_set(example.question)
            ]
            if example.has_image:
                kind, image_path = "supported", self.sources.images.find_image(example)
            elif image_paths := next(
                filter(
                    None, (images_by_key.get(compute_answer_key(e)) for e in unmentioned_entities)
                ),
                None,
            ):
                kind, image_path = "supported, borrowed photo", random.choice(image_paths)
            else:
                continue
            answers = compute_answer_credits(example)
            yield TrainingExample(
                kind,
                image_path,
                example.question,
                answers,
                None,
                [fact],
                has_large_knowledge_base=True,
            )

    def _add_distractor_variants(
        self, example: TrainingExample, catalog_generator: CatalogGenerator, random: Random
    ) -> Iterator[TrainingExample]:
        """Yield `example`, then copies with distractor facts about the things in its image."""
        yield example
        if example.has_large_knowledge_base:
            yield replace(example, has_starter_facts=random.random() < 0.5)
            return
        names = dict.fromkeys(
            [
                *self._find_mentioned_things(example.question),
                *self._rank_visible_things(example.image_path)[:2],
            ]
        )
        mentioned_relations = find_mentioned_relations(
            example.question, catalog_generator.relations
        )
        things = [self.things[name] for name in names]
        for _ in range(2):
            facts = catalog_generator.generate_catalog(
                random, things[random.random() < 0.3 :], excluded_relations=mentioned_relations
            )
            kind = f"{example.kind}, tempted"
            subject_name = facts[0].subject if facts else ""
            has_starter_facts = random.random() < 0.85
            yield replace(
                example,
                kind=kind,
                catalog=facts,
                has_starter_facts=has_starter_facts,
                subject_name=subject_name,
            )
        if example.kind == "visual" and (
            hard_negatives := self._find_hard_negative_relations(
                example, things[0], catalog_generator, mentioned_relations
            )
        ):
            column = random.choice(hard_negatives)
            facts = catalog_generator.generate_catalog(
                random, things[:1], (), (column, column.names[0]), mentioned_relations
            )
            yield replace(example, kind="visual, near", catalog=facts, subject_name=things[0].name)
        if example.kind == "knowledge" or random.random() < 0.3:
            yield replace(
                example, kind=f"{example.kind}, large base", has_large_knowledge_base=True
            )

    def _find_hard_negative_relations(
        self,
        example: TrainingExample,
        thing: ThingTemplate,
        catalog_generator: CatalogGenerator,
        mentioned_relations: list[RelationTemplate],
    ) -> list[RelationTemplate]:
        """Return relations similar to the question, which random catalogs rarely contain."""
        candidates = [
            r
            for r in catalog_generator.relations
            if thing.kind in r.kinds and r not in mentioned_relations
        ]
        columns = [
            format_relation_value(normalize_relation(r.names[0]), normalize_text(r.values[0]))
            for r in candidates
        ]
        question_embedding, *column_embeddings = self.encoders.relation_embeddings(
            [normalize_question(example.question), *columns]
        )
        low, high = _HARD_NEGATIVE_SIMILARITY_RANGE
        return [
            r
            for r, c in zip(candidates, column_embeddings, strict=True)
            if low < c @ question_embedding < high
        ]

    def _add_unrelated_catalog(
        self, example: TrainingExample, catalog_generator: CatalogGenerator, random: Random
    ) -> TrainingExample:
        """Return `example` with a catalog of absent things, which must not cause `unknown`."""
        visible_names = [
            *self._find_mentioned_things(example.question),
            *self._rank_visible_things(example.image_path)[:POSSIBLY_VISIBLE_TOP_K],
        ]
        mentioned_relations = find_mentioned_relations(
            example.question, catalog_generator.relations
        )
        facts = catalog_generator.generate_catalog(
            random, [], visible_names, excluded_relations=mentioned_relations
        )
        return replace(example, kind=f"{example.kind}, other things", catalog=facts)

    def _find_subjects(self) -> list[ImageSubject]:
        """Return the things that questions and answers mention, if SigLIP also ranks them high."""
        mentions = {
            image_path: [
                name
                for example in examples
                if example.answers[0] != "no"
                for name in self._find_mentioned_things(f"{example.question} {example.answers[0]}")
            ]
            for image_path, examples in sorted(self.visual_examples_by_image.items())
        }
        images_by_name = defaultdict(list)
        for image_path, names in mentions.items():
            for name in dict.fromkeys(names):
                images_by_name[name].append(image_path)
        candidates = [
            (image_path, name)
            for name, paths in images_by_name.items()
            for image_path in sorted(paths, key=lambda p: -mentions[p].count(name))[
                : _IMAGES_PER_THING + len(paths) // 20
            ]
        ]
        subjects = []
        for image_path, name in track_progress(candidates, "Looking at photos"):
            ranked = self._rank_visible_things(image_path)
            if (rank := ranked.index(name)) < _SUBJECT_TOP_K:
                visible_names = frozenset([*ranked[:POSSIBLY_VISIBLE_TOP_K], *mentions[image_path]])
                subjects.append(
                    ImageSubject(
                        image_path, self.things[name], frozenset(ranked[:rank]), visible_names
                    )
                )
        return subjects

    def _rank_visible_things(self, image_path: Path) -> list[str]:
        if image_path not in self._ranked_names_by_image:
            self._ranked_names_by_image[image_path] = rank_by_image_similarity(
                list(self.things), self._siglip_text_embeddings, image_path, self.encoders
            )
        return self._ranked_names_by_image[image_path]

    def _find_mentioned_things(self, text: str) -> list[str]:
        words = tokenize_words(text)
        bigrams = [
            bigram
            for bigram in pairwise(words)
            if compute_answer_key(" ".join(bigram)) in self._names_by_key
        ]
        # "hot dog" is not "dog"
        unigrams = [word for word in words if not any(word in bigram for bigram in bigrams)]
        keys = map(compute_answer_key, [*map(" ".join, bigrams), *unigrams])
        return [self._names_by_key[key] for key in keys if key in self._names_by_key]
