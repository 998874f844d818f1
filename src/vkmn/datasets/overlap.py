"""Detection and removal of image overlap between training and test datasets."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from vkmn.datasets.example import Dataset, Example, Format
from vkmn.datasets.readers.visual_genome import IMAGE_DATA_FILE
from vkmn.inputs.coco import parse_coco_id
from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError


def shared_photos(train: Sequence[Dataset], test: Dataset) -> list[str]:
    """Return each training image that is also in `test`, as a file name or else as `COCO 42`."""
    test_keys = _collect_image_keys([test])
    shared_images = []
    for dataset in train:
        for example in dataset.examples:
            image_keys = _get_image_keys(example)
            if image_keys & test_keys:
                shared_images.append(example.image or f"COCO {example.image_id}")
                test_keys -= image_keys  # report each image once, even if it has several names
    return shared_images


def without_shared_photos(train: Dataset, held_out: Sequence[Dataset]) -> Dataset:
    """Return `train` without the examples whose image is in any `held_out` dataset."""
    held_out_keys = _collect_image_keys(held_out)
    has_coco_ids = any(isinstance(key, int) for key in held_out_keys)
    if has_coco_ids and train.format is Format.VISUAL_GENOME and not train.label_files:
        raise VkmnError(
            f"Cannot tell which photos of {train.path} are COCO's. "
            f"Put Visual Genome's {IMAGE_DATA_FILE} in the same directory."
        )
    examples = tuple(
        example for example in train.examples if held_out_keys.isdisjoint(_get_image_keys(example))
    )
    if not examples:
        raise VkmnError(f"Every photo of {train.path} is held out. Train on other photos.")
    return replace(train, examples=examples, table=None)  # table rows would be misaligned


def _collect_image_keys(datasets: Iterable[Dataset]) -> set[int | str]:
    return {
        key
        for dataset in datasets
        for example in dataset.examples
        for key in _get_image_keys(example)
    }


def _get_image_keys(example: Example) -> set[int | str]:
    """Return the image's COCO id and normalized path. `train/1.jpg` differs from `test/1.jpg`."""
    if not example.image:
        return set() if example.image_id is None else {example.image_id}
    path = PurePosixPath(normalize_text(example.image.replace("\\", "/")))
    return {
        key for key in (str(path), example.image_id, parse_coco_id(path.name)) if key is not None
    }
