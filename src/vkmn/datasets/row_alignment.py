"""Alignment of a results table without ids to its questions, since it may have been sorted."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence

from vkmn.datasets.example import Dataset
from vkmn.inputs.tables import Table, normalize_column_name
from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError

_IMAGE_COLUMNS = ("image", "photo", "image_id")
_KEY_COLUMNS = frozenset(map(normalize_column_name, ("question", "thing", *_IMAGE_COLUMNS)))


def align_rows(
    results: Table, dataset: Dataset, headings: Sequence[str], rows: Sequence[Sequence[str]]
) -> list[int]:
    """Return the example index of each row of `results`, by the columns that it repeats.

    `headings` and `rows` are `dataset` as a results table repeats it. A column whose values have
    been edited since is not used for matching. Rows with equal values keep their order.
    """
    example_keys, result_keys = [0] * len(rows), [0] * len(results.rows)
    edited_key_columns = []
    is_key_column = [normalize_column_name(heading) in _KEY_COLUMNS for heading in headings]
    for index in sorted(range(len(headings)), key=lambda index: not is_key_column[index]):
        if not headings[index] or (result_index := results.find_column(headings[index])) is None:
            continue
        expected = [normalize_text(row[index]) for row in rows]
        actual = [normalize_text(row.cells[result_index]) for row in results.rows]
        key_ids: dict[tuple[int, str], int] = {}
        refined_example_keys, refined_result_keys = (
            [key_ids.setdefault(pair, len(key_ids)) for pair in zip(keys, cells, strict=True)]
            for keys, cells in ((example_keys, expected), (result_keys, actual))
        )
        if Counter(refined_example_keys) == Counter(refined_result_keys):
            example_keys, result_keys = refined_example_keys, refined_result_keys
        elif is_key_column[index]:
            edited_key_columns.append((expected, actual))

    indices_by_key: dict[int, deque[int]] = defaultdict(deque)
    for index, key in enumerate(example_keys):
        indices_by_key[key].append(index)
    is_ambiguous = example_keys != result_keys and any(
        len({dataset.examples[index].answers for index in group}) > 1
        for group in indices_by_key.values()
    )
    indices = [indices_by_key[key].popleft() for key in result_keys]
    if is_ambiguous or any(_has_conflict(*column, indices) for column in edited_key_columns):
        raise VkmnError(
            f"The rows of {results.path} cannot be matched to those of {dataset.path}. "
            "Restore their original order, or give both files an id column."
        )
    return indices


def _has_conflict(expected: list[str], actual: list[str], indices: list[int]) -> bool:
    """Return whether a cell of `actual` has the value of an example other than its own."""
    known_values = set(expected) - {""}
    return any(
        value in known_values and value != expected[index]
        for value, index in zip(actual, indices, strict=True)
    )
