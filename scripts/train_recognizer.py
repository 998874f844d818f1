"""Rebuild the bundled recognizer.json from the `train` things of the data directory.

    python scripts/train_recognizer.py DATA_DIRECTORY

It takes about 12 minutes of one core. Descriptors are cached, so an interrupted run resumes.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
from recognizer import sources
from recognizer.fitting import Episode, FeatureKey, cross_validate

import vkmn
from vkmn.bundled import BUNDLED_DIRECTORY
from vkmn.encoders.dinov2 import Dinov2
from vkmn.knowledge.reference_images import compute_image_digest
from vkmn.linking.visual.noun_classifier import NounClassifier
from vkmn.linking.visual.recognizer_config import RECOGNIZER_FILE, RecognizerConfig
from vkmn.linking.visual.view import View
from vkmn.linking.visual.view_pair import ViewPair
from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor
from vkmn.retrieval.gallery import Gallery
from vkmn.runtime.hub import ModelSource
from vkmn.utils.progress import track_progress

ENCODER = ModelSource(
    name="facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056"
)
FOLD_COUNT, GALLERIES_PER_QUERY, CANDIDATE_COUNT = 4, 6, 11
SOURCE_WEIGHTS = {"dreambooth": 0.5, "same noun": 0.5, "same background": 0.4}
# A shop has far more variants of each product than these 25 groceries have.
OUT_OF_SET_WEIGHTS = {"grocery": 4.0}


class EpisodeSampler:
    def __init__(self, config: RecognizerConfig) -> None:
        self.config, self.random = config, Random(0)
        preprocessor = vkmn.load("fast").preprocessor
        assert isinstance(preprocessor, OpenVocabularyPreprocessor)
        self.encoders = preprocessor.encoders
        self.instance_encoder = Dinov2(config.encoder, self.encoders.backend)
        self.nouns, self.load_view = NounClassifier(self.encoders), cache(self._load_view)

    def _load_view(self, path: Path) -> View:
        key = compute_image_digest(path.read_bytes())
        (regions,) = self.encoders.encode_reference_images([key], lambda _: path)
        return View(path, regions, self.encoders, self.instance_encoder, key)

    def sample_episodes(
        self, name: str, source: sources.Source, reference_count: int
    ) -> Iterator[Episode]:
        """Yield galleries of two thirds of the things, and of one thing, often a near neighbor."""
        random, ids = self.random, list(source.references)
        views = [list(map(self.load_view, source.references[i][:reference_count])) for i in ids]
        gallery = Gallery([[view.descriptor for view in thing_views] for thing_views in views])
        for query_index, (path, target_id) in enumerate(track_progress(source.queries, name)):
            query, target = self.load_view(path), ids.index(target_id) if target_id in ids else -1
            ranked = gallery.select_candidates(query.descriptor, np.ones(len(ids), bool), len(ids))
            pairs = {
                thing_index: ViewPair(
                    query, views[thing_index][index], source.names[ids[thing_index]], self.nouns
                )
                for rank, (thing_index, index) in enumerate(ranked)
                if rank < CANDIDATE_COUNT or thing_index == target
            }
            for is_single in [False, True] * GALLERIES_PER_QUERY:
                gallery_indices = random.sample(range(len(ids)), round(len(ids) * 2 / 3))
                if is_single:
                    rank = min(int(random.expovariate(0.3)), len(pairs) - 1)
                    gallery_indices = [
                        target if target >= 0 and random.random() < 0.5 else list(pairs)[rank]
                    ]
                shortlist = [t for t in pairs if t in gallery_indices][: self.config.shortlist_size]
                weight = SOURCE_WEIGHTS.get(name, 1) / len(source.queries) / (1 + is_single)
                yield Episode(
                    [self._get_features(t, shortlist, pairs, len(views[t])) for t in shortlist],
                    shortlist.index(target) if target in shortlist else -1,
                    target in gallery_indices,
                    f"{name}, up to {reference_count} references" + ", one thing" * is_single,
                    (target if target >= 0 else query_index) % FOLD_COUNT,
                    weight * (1 if target in gallery_indices else OUT_OF_SET_WEIGHTS.get(name, 1)),
                )

    @staticmethod
    def _get_features(
        thing_index: int,
        shortlist: Sequence[int],
        pairs: Mapping[int, ViewPair],
        reference_count: int,
    ) -> dict[FeatureKey, float]:
        competitors = [pairs[other] for other in shortlist if other != thing_index]
        features = pairs[thing_index].compute_features(competitors, reference_count)
        return {(pairs[thing_index].route, name): value for name, value in features.items()}


def sample_all_episodes(
    data_directory: Path, run_directory: Path, config: RecognizerConfig
) -> Iterator[Episode]:
    images_by_noun = sources.find_images_by_noun(data_directory)
    sources_by_name = {
        name: sources.read_instances(data_directory, name, "train")
        for name in sources.INSTANCE_SOURCES
    }
    sources_by_name["same noun"] = sources.build_same_noun_source(images_by_noun, run_directory)
    sources_by_name["same background"] = sources.build_same_background_source(
        images_by_noun, run_directory
    )
    sampler = EpisodeSampler(config)
    for name, count in [*((name, 1) for name in sources_by_name), ("grocery", 5)]:
        yield from sampler.sample_episodes(name, sources_by_name[name], count)
    # These are the only real second images of objects on which keypoint matching often fails.
    source = sources_by_name["dreambooth"]
    references = {thing_id: paths[1:] for thing_id, paths in source.references.items()}
    yield from sampler.sample_episodes("dreambooth", source._replace(references=references), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    run_directory = Path(__file__).parents[1] / "runs" / "recognizer"
    parser.add_argument("--run-directory", type=Path, default=run_directory)
    parser.add_argument("--out", type=Path, default=BUNDLED_DIRECTORY / "reader" / RECOGNIZER_FILE)
    arguments = parser.parse_args()
    config = RecognizerConfig(encoder=ENCODER, weights={})
    episodes = list(sample_all_episodes(arguments.data, arguments.run_directory, config))
    weights = cross_validate(episodes, FOLD_COUNT, config.min_probability)
    config = RecognizerConfig(encoder=ENCODER, weights=weights)
    arguments.out.write_text(config.model_dump_json(indent=1, exclude_unset=True) + "\n")


if __name__ == "__main__":
    main()
