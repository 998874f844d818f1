"""Question ids. They are compared as strings, because a table cannot distinguish 7 from "7"."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from vkmn.datasets.example import Dataset
from vkmn.utils.errors import VkmnError

_MAX_LISTED_IDS = 3


def format_id_list(ids: Sequence[int | str]) -> str:
    """Format the first `_MAX_LISTED_IDS` of `ids` for an error message."""
    listed_ids = ", ".join(map(repr, ids[:_MAX_LISTED_IDS]))
    return (
        f"{listed_ids} and {len(ids) - _MAX_LISTED_IDS:,} more"
        if len(ids) > _MAX_LISTED_IDS
        else listed_ids
    )


def check_unique_ids(ids: Iterable[int | str], path: Path) -> None:
    """Raise if `ids`, read from `path`, contain duplicates."""
    duplicate_ids = [parse_id(key) for key, count in Counter(map(str, ids)).items() if count > 1]
    if duplicate_ids:
        raise VkmnError(
            f"{path} has duplicate question ids: {format_id_list(duplicate_ids)}. Keep one of each."
        )


def align_to_dataset[Value](
    pairs: Sequence[tuple[str, Value]], path: Path, dataset: Dataset, description: str
) -> list[Value]:
    """Return the values of the (id, value) `pairs` in `dataset` order. Ids must match one-to-one.

    `description` names the values in errors, such as "answer to" in "has no answer to questions 3".
    """
    check_unique_ids((key for key, _ in pairs), path)
    values_by_id = dict(pairs)
    expected_ids = dict.fromkeys(str(example.id) for example in dataset.examples)
    if missing_ids := [parse_id(key) for key in expected_ids if key not in values_by_id]:
        raise VkmnError(
            f"{path} has no {description} questions {format_id_list(missing_ids)}. "
            f"Use a file that covers every question of {dataset.path}."
        )
    if extra_ids := [parse_id(key) for key in values_by_id if key not in expected_ids]:
        raise VkmnError(
            f"{path} has questions that are not in {dataset.path}: {format_id_list(extra_ids)}. "
            "Use a file that was created for that dataset."
        )
    return [values_by_id[key] for key in expected_ids]


def parse_id(text: str) -> int | str:
    """Convert `text` to int if lossless, as the VQA results format requires. `007` stays a str."""
    if text.isdecimal() and len(text) < 20 and str(int(text)) == text:
        return int(text)
    return text
