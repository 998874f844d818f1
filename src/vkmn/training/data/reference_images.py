"""Augmentation that identifies an example's things by reference images or by user selection."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.knowledge.facts import NAME_FACT_SOURCE, Fact, Thing
from vkmn.models.slots import format_record_candidate
from vkmn.runtime.backend import Array
from vkmn.training.data.catalogs import generate_name, read_thing_templates
from vkmn.training.data.episodes import ImageSubject
from vkmn.training.data.image_augmentation import encode_augmented_image
from vkmn.training.example import TrainingExample

_REFERENCE_IMAGE_FRACTION, _SELECTED_THING_FRACTION = 0.33, 0.05  # of the examples with a catalog
_AUGMENTED_IMAGE_PREFIX = "retake of "


def encode_reference_image(key: str, encoders: FeatureExtractor) -> Array:
    """Return region embeddings (R, D) for `key`, one of a training example's `Thing.photos`."""
    path = Path(key.removeprefix(_AUGMENTED_IMAGE_PREFIX))
    return (
        encode_augmented_image(path, encoders)
        if key.startswith(_AUGMENTED_IMAGE_PREFIX)
        else encoders.get_cached_regions(path)
    )


class ReferenceImageAugmenter:
    def __init__(self, subjects: Sequence[ImageSubject], seed: str) -> None:
        self.random, self.thing_templates = Random(f"{seed} teaching"), read_thing_templates()
        self.image_paths = dict.fromkeys(subject.image_path for subject in subjects)
        self._fallback_images = list(self.image_paths)
        self.images_by_thing: dict[str, list[Path]] = defaultdict(list)
        for subject in subjects:
            self.images_by_thing[subject.thing.name].append(subject.image_path)

    def augment_examples(self, examples: Iterable[TrainingExample]) -> Iterator[TrainingExample]:
        for example in examples:
            draw = self.random.random()
            if (
                not example.catalog
                or example.kind == "starter"
                or example.image_path not in self.image_paths
            ):
                yield example
            elif draw < _REFERENCE_IMAGE_FRACTION or example.kind == "name":
                yield self._add_reference_images(example)
            elif draw < _REFERENCE_IMAGE_FRACTION + _SELECTED_THING_FRACTION and any(
                f.subject == example.subject_name for f in example.catalog
            ):
                yield replace(
                    example, kind=f"{example.kind}, chosen", selected_thing=example.subject_name
                )
            else:
                yield example

    def _add_reference_images(self, example: TrainingExample) -> TrainingExample:
        """Give each thing a random name, and reference images of one instance or of a category."""
        random = self.random
        nouns = [
            *dict.fromkeys(f.subject for f in example.catalog if f.subject in self.thing_templates)
        ]
        if example.kind == "orphan" and example.subject_name not in nouns and random.random() < 0.3:
            nouns.append(example.subject_name)  # it has reference images, but no row
        as_categories, use_same_name = random.random() < 0.55, random.random() < 0.15
        things: dict[str, Thing] = {}
        for noun in nouns:
            other_images = [
                path for path in self.images_by_thing[noun] if path != example.image_path
            ]
            if as_categories and len(other_images) > 1:
                image_keys = [
                    *map(
                        str,
                        random.sample(other_images, min(random.randint(2, 6), len(other_images))),
                    )
                ]
            elif noun == example.subject_name:
                image_keys = [f"{_AUGMENTED_IMAGE_PREFIX}{example.image_path}"]
            else:
                image_keys = [str(random.choice(other_images or self._fallback_images))]
            name = "Item" if use_same_name else generate_name(random)
            things[noun] = Thing(f"T{len(things)}", (name,), tuple(image_keys))

        def rename_subject(fact: Fact) -> Fact:
            thing = things.get(fact.subject)
            return fact._replace(subject=thing.names[0], thing=thing.id) if thing else fact

        name = (
            things[example.subject_name].names[0]
            if example.subject_name in things
            else example.subject_name
        )
        renamed_answers = {
            example.subject_name: name,
            format_record_candidate(example.subject_name): format_record_candidate(name),
        }
        answers = example.answers
        supporting_facts = list(map(rename_subject, example.supporting_facts))
        if example.kind in {"thing", "name", "record"}:
            answers = {renamed_answers[answer]: credit for answer, credit in answers.items()}
        if example.kind == "name":
            supporting_facts = [
                Fact(name, "name", name, NAME_FACT_SOURCE, things[example.subject_name].id)
            ]
        return replace(
            example,
            kind=f"{example.kind}, taught {'sorts' if as_categories else 'scenes'}",
            answers=answers,
            supporting_facts=supporting_facts,
            catalog=list(map(rename_subject, example.catalog)),
            things=list(things.values()),
        )
