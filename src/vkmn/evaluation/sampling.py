"""Samples a data set's images with a fixed seed, and maps a function over them."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from vkmn.datasets import Dataset, ImageDirectory
from vkmn.inputs.images import ImageReadError
from vkmn.utils.errors import VkmnError
from vkmn.utils.progress import track_progress


def sample_dataset_images(
    dataset: Dataset, image_directory: ImageDirectory, count: int | None = None
) -> dict[Path, list[int]]:
    """Return `count` image paths (all if None) in seeded order, each with its example indices.

    A smaller sample is a prefix of a larger one, so cached results stay usable.
    """
    if count is not None and count < 1:
        raise VkmnError(f"Cannot sample {count} photos. Ask for 1 or more.")
    indices_by_path = defaultdict(list)
    for index, example in enumerate(dataset.examples):
        indices_by_path[image_directory.find_image(example)].append(index)
    paths = sorted(indices_by_path)
    random.Random(0).shuffle(paths)
    return {path: indices_by_path[path] for path in paths[:count]}


def map_images[T](
    image_paths: Sequence[Path],
    function: Callable[[Path], T],
    description: str,
    on_skip: Callable[[ImageReadError], None],
) -> dict[Path, T]:
    """Return `function(path)` by path. Pass read errors to `on_skip`; raise if all images fail."""
    results = {}
    for path in track_progress(image_paths, description):
        try:
            results[path] = function(path)
        except ImageReadError as error:
            on_skip(error)
    if not results:
        raise VkmnError("None of the photos can be read. Check the --images directory.")
    return results


def index_by_example[T](
    sample: Mapping[Path, Sequence[int]], values_by_image: Mapping[Path, T]
) -> dict[int, T]:
    """Map each example index in `sample` to the value of its image."""
    return {index: value for path, value in values_by_image.items() for index in sample[path]}
