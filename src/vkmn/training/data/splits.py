"""Splits by image: for validation, and for the proposer's out-of-fold predictions."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from vkmn.datasets import Dataset, ImageDirectory
from vkmn.utils.cache import compute_digest
from vkmn.utils.errors import VkmnError

_VALIDATION_FRACTION, _MAX_VALIDATION_IMAGES = 0.15, 1000


def get_relative_image_name(image_path: Path, images: ImageDirectory) -> str:
    """Return the path relative to `images`. A file name alone may repeat across subdirectories."""
    is_inside = image_path.is_relative_to(images.directory)
    return (image_path.relative_to(images.directory) if is_inside else image_path).as_posix()


def assign_fold(name: str, fold_count: int) -> int:
    return compute_digest("fold", name)[0] % fold_count


def split_by_image(
    datasets: Sequence[Dataset], images: ImageDirectory, readable_paths: Collection[Path], seed: int
) -> tuple[list[Dataset], list[Dataset]]:
    """Return the training and validation parts of `datasets`. No image is in both."""
    labeled_paths = {
        images.find_image(e) for dataset in datasets for e in dataset.examples if e.answers
    }
    shuffled_paths = sorted(
        labeled_paths.intersection(readable_paths),
        key=lambda p: compute_digest(str(seed), get_relative_image_name(p, images)),
    )
    if len(shuffled_paths) < 2:
        raise VkmnError(
            "Training needs questions on at least two readable photos, one of them for validation. "
            "Add photos, or give --validate."
        )
    validation_paths = set(
        shuffled_paths[
            : min(max(round(_VALIDATION_FRACTION * len(shuffled_paths)), 1), _MAX_VALIDATION_IMAGES)
        ]
    )

    def select_split(dataset: Dataset, is_validation: bool) -> Dataset:
        examples = (
            e
            for e in dataset.examples
            if e.answers and (images.find_image(e) in validation_paths) == is_validation
        )
        return replace(dataset, examples=tuple(examples), table=None)

    training, validation = (
        [select_split(d, is_validation) for d in datasets] for is_validation in (False, True)
    )
    return [d for d in training if d.examples], [d for d in validation if d.examples]
