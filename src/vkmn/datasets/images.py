"""Resolution of examples to image files in a directory."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import filterfalse
from pathlib import Path, PurePosixPath

from vkmn.datasets.example import Dataset, Example
from vkmn.inputs.coco import parse_coco_id
from vkmn.inputs.image_files import is_hidden_name
from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError


def check_trainable(dataset: Dataset) -> None:
    """Raise if a labeled example has no image. Call it before loading any model."""
    if ids := [
        example.id for example in dataset.examples if example.answers and not example.has_image
    ]:
        raise VkmnError(
            f"{dataset.path}: question {ids[0]!r} names no photo ({len(ids):,} in all), and "
            "training needs one. Fill in the image column, or remove those rows."
        )


class ImageDirectory:
    """An image directory, including subdirectories. It is scanned lazily, at most once."""

    def __init__(self, directory: Path) -> None:
        if not directory.is_dir():
            raise VkmnError(f"{directory} is not a directory. Pass the directory of the photos.")
        self.directory = directory

    def find_image(self, example: Example) -> Path:
        """Return the image's path, or if it is missing, the expected path for error messages."""
        if example.image:
            return self.find_by_name(example.image)
        if example.image_id is None:
            raise VkmnError(
                f"Question {example.id!r} names no photo. Put a file name in its image column."
            )
        return (
            self._find_by_coco_id(example.image_id)
            or self.directory / f"{example.image_id:012d}.jpg"
        )

    def find_by_name(self, name: str) -> Path:
        """Like `find_image`, for a relative path or file name in any case, with `/` or `\\`."""
        name = name.replace("\\", "/")
        expected_path = self.directory / name
        if os.path.isfile(expected_path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
            return expected_path
        key = normalize_text(str(PurePosixPath(name)))
        matching_paths = self._paths_by_key.get(key, [])
        if len(matching_paths) == 1:  # an ambiguous name could select the wrong image
            return matching_paths[0]
        image_id = parse_coco_id(PurePosixPath(key).name)
        return (None if image_id is None else self._find_by_coco_id(image_id)) or expected_path

    def _find_by_coco_id(self, image_id: int) -> Path | None:
        # A COCO id denotes the same image in every release, so any copy is valid.
        paths = self._paths_by_key.get(image_id)
        return paths[0] if paths else None

    @cached_property
    def _paths_by_key(self) -> dict[str | int, list[Path]]:
        """File paths keyed by normalized relative path, normalized file name and COCO id."""
        paths_by_key: dict[str | int, list[Path]] = defaultdict(list)
        for directory, filenames in self._walk_directories():
            directory_key = normalize_text(directory.relative_to(self.directory).as_posix())
            for filename in filenames:
                path, key = directory / filename, normalize_text(filename)
                paths_by_key[key].append(path)
                if directory != self.directory:
                    paths_by_key[f"{directory_key}/{key}"].append(path)
                if (image_id := parse_coco_id(key)) is not None:
                    paths_by_key[image_id].append(path)
        return paths_by_key

    def _walk_directories(self) -> Iterator[tuple[Path, list[str]]]:
        # Large image sets are often symlinked, so follow links but visit each directory once.
        visited = set()
        for directory, subdirectories, filenames in os.walk(self.directory, followlinks=True):
            resolved_path = Path(directory).resolve()
            if resolved_path in visited:
                subdirectories.clear()
                continue
            visited.add(resolved_path)
            subdirectories[:] = sorted(filterfalse(is_hidden_name, subdirectories))
            yield Path(directory), sorted(filenames)
