"""The bundled proposer's training data: human-written questions, mostly without their images."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import torch

from pretraining.mixture import is_validation_name
from pretraining.proxy_images import ProxyImageSelector
from vkmn.datasets import Example, ImageDirectory
from vkmn.datasets.normalization import normalize_vqa_answer
from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.images import ImageReadError
from vkmn.inputs.text import normalize_question, normalize_text
from vkmn.knowledge.mining import photo_name
from vkmn.models.proposer import Proposer
from vkmn.models.settings import ProposerSettings
from vkmn.training.data.proposer_dataset import (
    ImageFeatureStore,
    ProposerExample,
    create_catalog_examples,
)
from vkmn.training.example import compute_answer_credits

# Occurrences per epoch of a question with its image, and of a visual or knowledge question without.
_WITH_IMAGE_WEIGHT, _VISUAL_WEIGHT, _KNOWLEDGE_WEIGHT = 1.5, 0.25, 2.5
_MIN_ANSWER_COUNT = 4  # to enter the vocabulary; knowledge questions count twice


class ProposerCorpus:
    """`visual` and `knowledge` need only image ids. Training uses no validation image."""

    def __init__(
        self,
        examples_with_images: Sequence[Example],
        visual: Sequence[Example],
        knowledge: Sequence[Example],
        images: ImageDirectory,
        encoders: FeatureExtractor,
    ) -> None:
        self.encoders, image_paths = encoders, list(map(images.find_image, examples_with_images))
        self.feature_store = ImageFeatureStore(sorted(set(image_paths)), encoders, _raise_error)
        image_examples = [
            _create_example(e, [image_path], _WITH_IMAGE_WEIGHT)
            for e, image_path in zip(examples_with_images, image_paths, strict=True)
        ]
        self.validation_examples = [
            e for e in image_examples if is_validation_name(e.image_paths[0].name)
        ]
        self._image_examples = [
            e for e in image_examples if not is_validation_name(e.image_paths[0].name)
        ]

        pairs_by_name = defaultdict(list)
        for example in visual:
            pairs_by_name[photo_name(example)].append(_get_question_answer_pair(example))
        paths_by_name = dict(zip(map(photo_name, examples_with_images), image_paths, strict=True))
        pairs_by_path = {
            p: pairs_by_name[n]
            for n, p in paths_by_name.items()
            if pairs_by_name[n] and not is_validation_name(p.name)
        }
        proxy_selector = ProxyImageSelector(pairs_by_path, self.feature_store, encoders)
        missing_names = [name for name in pairs_by_name if name not in paths_by_name]
        proxies_by_name = dict(
            zip(
                missing_names,
                proxy_selector.find_nearest_images(
                    [pairs_by_name[name] for name in missing_names], 2
                ),
                strict=True,
            )
        )
        self._proxy_image_examples = [
            _create_example(example, proxies_by_name[name], _VISUAL_WEIGHT)._replace(
                has_patch_features=False
            )
            for example in visual
            if (name := photo_name(example)) in proxies_by_name
        ]
        # Knowledge questions are few, so each gets a separate search for images of its answer.
        knowledge_without_images = [
            example for example in knowledge if photo_name(example) not in paths_by_name
        ]
        queries = [
            pairs_by_name[photo_name(example)] + [_get_question_answer_pair(example)] * 2
            for example in knowledge_without_images
        ]
        for example, proxies in zip(
            knowledge_without_images, proxy_selector.find_nearest_images(queries, 6), strict=True
        ):
            self._proxy_image_examples.append(_create_example(example, proxies, _KNOWLEDGE_WEIGHT))
        catalog_examples = create_catalog_examples(
            list(pairs_by_path), len(self._image_examples) / 6
        )
        self._proxy_image_examples += [
            *catalog_examples,
            *(e._replace(has_patch_features=False) for e in catalog_examples),
        ]

        counts: Counter[str] = Counter()
        for item in self.get_training_examples():
            counts.update(dict.fromkeys(item.answers, 1 + (item.weight == _KNOWLEDGE_WEIGHT)))
        self.answers = [
            answer for answer, count in counts.most_common() if count >= _MIN_ANSWER_COUNT
        ]

    def get_training_examples(
        self, is_excluded: Callable[[Path], bool] = lambda _: False
    ) -> list[ProposerExample]:
        return [
            *(
                example
                for example in self._image_examples
                if not is_excluded(example.image_paths[0])
            ),
            *self._proxy_image_examples,
        ]

    def create_proposer(self, settings: ProposerSettings) -> Proposer:
        proposer = Proposer(settings, self.answers, self.encoders.statistics)
        image_paths = list(self.feature_store.offsets)[::16]
        patch_features = (
            torch.from_numpy(self.feature_store.read_patch_features(image_paths))
            .float()
            .flatten(0, 1)
        )
        proposer.patch_mean_std[:] = torch.stack([patch_features.mean(0), patch_features.std(0)])
        return proposer.to(self.encoders.backend.device).bind_encoders(self.encoders)


_normalize_question = cache(normalize_question)


@cache
def _normalize_answer(answer: str) -> str:
    return normalize_text(normalize_vqa_answer(answer) or answer)


def _get_question_answer_pair(example: Example) -> tuple[str, str]:
    return _normalize_question(example.question), _normalize_answer(example.answers[0])


def _create_example(
    example: Example, image_paths: Sequence[Path], weight: float
) -> ProposerExample:
    answers = {
        _normalize_answer(answer): credit
        for answer, credit in compute_answer_credits(example).items()
    }
    return ProposerExample(_normalize_question(example.question), answers, image_paths, weight)


def _raise_error(error: ImageReadError) -> None:
    raise error
