"""Replay examples that prevent fine-tuning from making the memory network ignore facts.

On the user's table alone, it would learn that the image always answers. So episodes with synthetic
catalogs are generated on the user's images and mixed in.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from random import Random

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.training.data.catalogs import (
    CatalogGenerator,
    find_mentioned_relations,
    read_relation_templates,
    read_thing_templates,
)
from vkmn.training.data.episodes import (
    POSSIBLY_VISIBLE_TOP_K,
    EpisodeGenerator,
    ImageSubject,
    rank_by_image_similarity,
)
from vkmn.training.data.reference_images import ReferenceImageAugmenter
from vkmn.training.example import TrainingExample

USER_TABLE_KIND = "table"  # the `TrainingExample.kind` of the user's examples
_MAX_IMAGES = 150
_QUESTIONS_PER_RELATION = 60  # table questions per sampled relation, which yields about 70 examples
_MIN_RELATION_COUNT, _RECORD_EXAMPLE_STRIDE = 8, 3
# Each episode has a new catalog to encode, which dominates the time for a small table. The limit is
# never reached by a large one, which gets about one episode per question.
_MAX_EPISODES_PER_QUESTION, _MIN_EPISODE_LIMIT = 3, 60
_DISTRACTOR_FRACTION = 0.3  # of the table's questions, repeated with an irrelevant catalog


def add_replay_examples(
    table_examples: Sequence[TrainingExample],
    encoders: FeatureExtractor,
    seed: str,
    training_question_count: int,
) -> list[TrainingExample]:
    """Return `table_examples`, copies with distractor facts, and episodes on their images.

    `training_question_count` is the size of the training split, which bounds the episode count.
    """
    random, things = Random(seed), read_thing_templates()
    image_paths = sorted({example.image_path for example in table_examples})
    names, siglip_text_embeddings = list(things), encoders.siglip_text_embeddings(list(things))
    subjects: dict[Path, ImageSubject] = {}
    for image_path in image_paths:
        # The thing template that SigLIP ranks first is the subject, even if it is wrong.
        ranked_names = rank_by_image_similarity(
            names, siglip_text_embeddings, image_path, encoders
        )[:POSSIBLY_VISIBLE_TOP_K]
        subjects[image_path] = ImageSubject(
            image_path, things[ranked_names[0]], frozenset(), frozenset(ranked_names)
        )
    sampled_subjects = random.sample(list(subjects.values()), min(_MAX_IMAGES, len(subjects)))
    kinds = {subject.thing.kind for subject in sampled_subjects}
    candidate_relations = [
        r for r in read_relation_templates("objects", "field") if kinds & set(r.kinds)
    ]
    relation_count = min(
        max(len(table_examples) // _QUESTIONS_PER_RELATION, _MIN_RELATION_COUNT),
        len(candidate_relations),
    )
    catalog_generator = CatalogGenerator(
        things,
        random.sample(candidate_relations, relation_count),
        read_relation_templates("further"),
    )
    covered_kinds = {kind for relation in catalog_generator.relations for kind in relation.kinds}
    episode_generator = EpisodeGenerator(
        catalog_generator, [s for s in sampled_subjects if s.thing.kind in covered_kinds], seed
    )
    examples = [
        *episode_generator.generate_catalog_examples(repeat_count=1),
        *list(episode_generator.generate_record_examples(repeat_count=1))[::_RECORD_EXAMPLE_STRIDE],
    ]
    episode_limit = max(_MAX_EPISODES_PER_QUESTION * training_question_count, _MIN_EPISODE_LIMIT)
    examples = _sample_episodes(examples, episode_limit, random)
    for example in random.sample(table_examples, round(_DISTRACTOR_FRACTION * len(table_examples))):
        thing = subjects[example.image_path].thing
        mentioned_relations = find_mentioned_relations(
            example.question, catalog_generator.relations
        )
        facts = catalog_generator.generate_catalog(
            random, [thing], excluded_relations=mentioned_relations
        )
        examples.append(
            replace(
                example, kind=f"{USER_TABLE_KIND}, tempted", catalog=facts, subject_name=thing.name
            )
        )
    return [
        *table_examples,
        *ReferenceImageAugmenter(sampled_subjects, seed).augment_examples(examples),
    ]


def _sample_episodes(
    examples: list[TrainingExample], limit: int, random: Random
) -> list[TrainingExample]:
    """Return about `limit` of `examples`, keeping each question's contrasting catalogs together."""
    if len(examples) <= limit:
        return examples
    groups = [list(group) for _, group in groupby(examples, lambda example: example.question)]
    sampled_groups = random.sample(groups, max(len(groups) * limit // len(examples), 1))
    return [example for group in sampled_groups for example in group]
