"""Fitting of the reference image recognizer on galleries sampled from training images.

A thing is either an instance, queried with augmentations of its image, or a category with several
images.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.optim.lr_scheduler import LambdaLR

from vkmn.encoders.encoder_statistics import EncoderStatistics
from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.images import read_image
from vkmn.retrieval.gallery import (
    RECOGNITION_FEATURE_COUNT,
    Gallery,
    ImageDescriptor,
    compute_image_descriptor,
)
from vkmn.runtime.backend import Array
from vkmn.training.data.image_augmentation import IMAGE_SIDE, augment_image, encode_augmented_image
from vkmn.training.optimization import minimize_loss
from vkmn.utils.progress import track_progress

_HIDDEN_SIZE, _STEP_COUNT, _BATCH_SIZE, _LEARNING_RATE = 32, 4000, 1024, 0.03
_GROUP_IMAGE_RATIO = 0.35  # composite images per training image
_HARD_NEGATIVE_COUNT = 6  # the most similar absent things, kept as negatives
# A category is much harder to recognize than an instance, yet five reference dogs should match a
# sixth. So a false negative has this weight for categories.
_CATEGORY_POSITIVE_WEIGHT = 8.0


class RecognitionQuery(NamedTuple):
    """A query image. Things in neither `positives` nor `ignored` are negatives."""

    descriptor: ImageDescriptor
    positives: Sequence[Path | str]
    ignored: Sequence[Path | str] = ()


def fit_recognizer(
    encoders: FeatureExtractor,
    images_by_category: Mapping[str, Sequence[Path]],
    visible_names_by_image: Mapping[Path, frozenset[str]],
    gallery_count: int = 1000,
) -> dict[str, Array]:
    """Return `EncoderStatistics.recognizer_weights`: a whitening matrix and a two-layer MLP."""
    image_paths = sorted(visible_names_by_image)
    # Whitening is fitted on half of the images, so that it is out of sample for the other half.
    statistics = replace(
        encoders.statistics,
        recognizer_weights={"steady": _fit_whitening(image_paths[::2], encoders)},
    )
    sampler = GallerySampler(
        encoders, statistics, image_paths[1::2], images_by_category, visible_names_by_image
    )
    feature_groups = [
        sampler.generate_labeled_features(*sampler.sample_gallery())
        for _ in track_progress(range(gallery_count), "Catalogues")
    ]
    features, labels, weights = (
        torch.from_numpy(np.concatenate(part)).float()
        for part in zip(*(rows for group in feature_groups for rows in group), strict=True)
    )
    torch.manual_seed(0)
    layers = nn.Linear(RECOGNITION_FEATURE_COUNT, _HIDDEN_SIZE), nn.Linear(_HIDDEN_SIZE, 1)
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1])

    def compute_loss(indices: torch.Tensor) -> torch.Tensor:
        logits = network(features[indices])[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(
            logits, labels[indices], weights[indices]
        )

    optimizer = torch.optim.AdamW(network.parameters(), _LEARNING_RATE, weight_decay=0.01)
    batches = (torch.randint(len(labels), (_BATCH_SIZE,)) for _ in range(_STEP_COUNT))
    minimize_loss(compute_loss, batches, LambdaLR(optimizer, lambda step: 1 - step / _STEP_COUNT))
    hidden_layer, output_layer = (
        torch.vstack([x.weight.T, x.bias]).detach().numpy() for x in layers
    )
    return statistics.recognizer_weights | {"first": hidden_layer, "last": output_layer[:, 0]}


def _fit_whitening(image_paths: Sequence[Path], encoders: FeatureExtractor) -> Array:
    """Return (D, D), which shrinks the directions of augmentation and of overall variance."""
    originals = np.array([encoders.get_cached_regions(image_path)[0] for image_path in image_paths])
    augmented = np.array(
        [
            encode_augmented_image(image_path, encoders)[0]
            for image_path in track_progress(image_paths, "Retakes")
        ]
    )
    differences = np.vstack(
        [originals - augmented, originals - encoders.statistics.mean_image_embedding]
    )
    eigenvalues, eigenvectors = np.linalg.eigh(differences.T @ differences)
    return np.asarray(
        eigenvectors / np.sqrt(eigenvalues / eigenvalues.mean() + 1), dtype=np.float32
    )


class GallerySampler:
    def __init__(
        self,
        encoders: FeatureExtractor,
        statistics: EncoderStatistics,
        image_paths: Sequence[Path],
        images_by_category: Mapping[str, Sequence[Path]],
        visible_names_by_image: Mapping[Path, frozenset[str]],
    ) -> None:
        self.random = Random(0)
        self.image_paths = list(image_paths)
        self.visible_names_by_image = visible_names_by_image
        self.images_by_category = {
            name: list(paths) for name, paths in images_by_category.items() if len(paths) > 2
        }
        self.original_descriptors = {
            image_path: compute_image_descriptor(
                encoders.get_cached_regions(image_path), statistics
            )
            for image_path in visible_names_by_image
        }
        self.augmented_descriptors = {
            image_path: [
                compute_image_descriptor(
                    encode_augmented_image(image_path, encoders, seed_suffix), statistics
                )
                for seed_suffix in ("", "2")
            ]
            for image_path in track_progress(image_paths, "Retakes")
        }
        self.group_queries = []
        for index in track_progress(
            range(round(_GROUP_IMAGE_RATIO * len(image_paths))), "Group photos"
        ):
            random = Random(f"group {index}")
            background, *positives = random.sample(self.image_paths, random.randint(1, 4))
            image = compose_group_image(
                list(map(read_image, positives)), read_image(background), random
            )
            ignored: list[Path | str] = [background]
            ignored += [
                noun for path in (background, *positives) for noun in visible_names_by_image[path]
            ]
            self.group_queries.append(
                RecognitionQuery(
                    compute_image_descriptor(encoders.get_cached_regions(image), statistics),
                    positives,
                    ignored,
                )
            )
        global_embeddings = np.array(
            [
                self.original_descriptors[image_path].whitened_embeddings[0]
                for image_path in image_paths
            ]
        )
        self.neighbor_indices = np.argsort(-global_embeddings @ global_embeddings.T)

    def sample_gallery(
        self,
    ) -> tuple[dict[Path | str, list[ImageDescriptor]], list[RecognitionQuery]]:
        """Return the reference descriptors of each sampled thing, and queries."""
        random, draw = self.random, self.random.random()
        things: dict[Path | str, list[ImageDescriptor]] = {}
        queries = random.sample(self.group_queries, min(4, len(self.group_queries)))
        if draw < 0.7 or not self.images_by_category:
            queries += self._sample_instances(things, queries[:2])
        if draw > 0.6 and self.images_by_category:
            queries += self._sample_categories(things)
        return things, queries

    def generate_labeled_features(
        self, things: dict[Path | str, list[ImageDescriptor]], queries: list[RecognitionQuery]
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield features, labels and weights of each query's positives and hard negatives."""
        gallery, keys = Gallery(list(things.values())), list(things)
        is_category = np.array([isinstance(key, str) for key in keys])
        for query in queries:
            features = gallery.compute_features(query.descriptor)
            is_positive = np.array([key in query.positives for key in keys])
            negatives = np.flatnonzero(~is_positive & [key not in query.ignored for key in keys])
            ranked_negatives = negatives[
                np.argsort(-features[negatives, 3] - features[negatives, 9] / 3)
            ]
            indices = [
                *np.flatnonzero(is_positive),
                *ranked_negatives[:_HARD_NEGATIVE_COUNT],
                *ranked_negatives[_HARD_NEGATIVE_COUNT:][-1:],
            ]
            # False positives grow with the gallery. This weight on negatives keeps the false
            # acceptance rate about equal at every size.
            negative_weight = 0.25 * len(keys) ** 0.65
            weights = np.where(
                is_category,
                np.where(is_positive, _CATEGORY_POSITIVE_WEIGHT, 1),
                np.where(is_positive, 1, negative_weight),
            )
            yield features[indices], is_positive[indices], weights[indices]

    def _sample_instances(
        self, things: dict[Path | str, list[ImageDescriptor]], group_queries: list[RecognitionQuery]
    ) -> list[RecognitionQuery]:
        """Add up to 512 instances to `things`, and return in-set and out-of-set queries."""
        random = self.random
        count = min(round(2 ** random.uniform(0, 9)), len(self.image_paths) // 2)
        pool = self.image_paths
        if random.random() < 0.3:
            pool = [
                pool[i] for i in self.neighbor_indices[random.randrange(len(pool)), : 2 * count + 8]
            ]
        pool = random.sample(pool, len(pool))
        gallery_images, out_of_set_images = pool[:count], pool[count:][:8]
        reference_count = 1 + (random.random() < 0.3)
        for image_path in [
            *gallery_images,
            *(p for group in group_queries for p in group.positives),
        ]:
            assert isinstance(image_path, Path)
            things[image_path] = [
                self.original_descriptors[image_path],
                self.augmented_descriptors[image_path][1],
            ][:reference_count]
        return [
            *(
                RecognitionQuery(
                    self.augmented_descriptors[p][0], [p], [*self.visible_names_by_image[p]]
                )
                for p in gallery_images[:8]
            ),
            *(
                RecognitionQuery(
                    self.augmented_descriptors[p][0], [p], [*self.visible_names_by_image[p]]
                )
                for p in out_of_set_images[::2]
            ),
            *(
                RecognitionQuery(
                    self.original_descriptors[p], [p], [*self.visible_names_by_image[p]]
                )
                for p in out_of_set_images[1::2]
            ),
        ]

    def _sample_categories(
        self, things: dict[Path | str, list[ImageDescriptor]]
    ) -> list[RecognitionQuery]:
        random, queries = self.random, []
        count = round(2 ** random.uniform(0, 5.3))
        names = random.sample(
            sorted(self.images_by_category), min(count + 12, len(self.images_by_category))
        )
        for index, name in enumerate(names):
            query_path, *reference_paths = random.sample(
                self.images_by_category[name], len(self.images_by_category[name])
            )
            if index < count:
                things[name] = [
                    self.original_descriptors[image_path]
                    for image_path in reference_paths[: random.randint(2, 7)]
                ]
            if not 12 <= index < count:
                queries.append(
                    RecognitionQuery(
                        self.original_descriptors[query_path],
                        [name],
                        [query_path, *self.visible_names_by_image[query_path]],
                    )
                )
        return queries


def compose_group_image(
    images: Sequence[Image.Image], background: Image.Image, random: Random
) -> Image.Image:
    """Paste augmentations of up to four `images` into separate quadrants of `background`."""
    composite = background.resize((IMAGE_SIDE, IMAGE_SIDE), Image.Resampling.BICUBIC)
    half = IMAGE_SIDE // 2
    for image, quadrant in zip(images, random.sample(range(4), len(images)), strict=True):
        side = round(IMAGE_SIDE * random.uniform(0.28, 0.5))
        position = [start * half + random.randint(0, half - side) for start in divmod(quadrant, 2)]
        composite.paste(
            augment_image(image, random).resize((side, side)), (position[0], position[1])
        )
    return composite
