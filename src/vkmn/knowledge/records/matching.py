"""Matching an edited file's records to those of its previous import.

Ambiguous records stay unmatched, since a wrong match would give one thing's images to another.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from vkmn.knowledge.fact_file import NAME_CELL_KEY, ROW_NUMBER_SCOPE
from vkmn.knowledge.records.digests import FIRST_WORD_DIGITS, compute_text_digest

_IndexMap = dict[int, int]  # new index -> old index
_IndexGroup = tuple[list[int], list[int]]  # (old indices, new indices)
_MAX_COLUMNS_PER_VALUE = 8  # keeps the search for renamed columns linear


class _Row(NamedTuple):
    cells: tuple[str, ...]
    checksum: int  # the sum of the cells' hashes, from which one can be subtracted in O(1)


_KeyFunction = Callable[[_Row], Hashable]


class MatchKey(NamedTuple):
    """The normalized fields by which a record is matched."""

    id: str  # "" if the file has none
    scope: str
    cells: Mapping[str, str]  # digests of the values
    can_match_by_name: bool = True  # False if it has ever had a homonym

    @property
    def name(self) -> str:
        return self.cells.get(NAME_CELL_KEY, "")

    @property
    def explicit_id(self) -> str:
        return "" if self.scope == ROW_NUMBER_SCOPE else self.id


def match_records(old: Sequence[MatchKey], new: Sequence[MatchKey]) -> tuple[_IndexMap, bool]:
    """Return {new index: old index}, and whether the rows appear to have been renumbered."""
    old_index_by_id = {key.id: index for index, key in enumerate(old) if key.id}
    same_id_pairs = {
        index: old_index_by_id[key.id] for index, key in enumerate(new) if key.id in old_index_by_id
    }
    explicit_pairs = {
        n: o for n, o in same_id_pairs.items() if new[n].explicit_id or old[o].explicit_id
    }
    if len(explicit_pairs) == len(new) or not old:
        return explicit_pairs, False
    pairs = _CellMatcher(old, new, explicit_pairs).pairs
    is_renumbered = _is_renumbered(old, new, pairs, same_id_pairs)
    if not is_renumbered:
        id_pairs = {
            n: o for n, o in same_id_pairs.items() if _has_common_cell(old[o], new[n])
        } | explicit_pairs
        matched_old_indices = set(id_pairs.values())
        pairs = {
            n: o
            for n, o in pairs.items()
            if o not in matched_old_indices and not _are_row_numbered(old[o], new[n])
        } | id_pairs
    # Different explicit ids mean different things, unless the old id is now in another column.
    return {
        n: o
        for n, o in pairs.items()
        if not (old[o].explicit_id and new[n].explicit_id)
        or old[o].id == new[n].id
        or compute_text_digest(old[o].id) in new[n].cells.values()
    }, is_renumbered


def find_renamed_columns(old: Sequence[MatchKey], new: Sequence[MatchKey]) -> dict[str, str]:
    """Return {dropped column: added column} where most rows have the same value in both."""
    old_columns, new_columns = (
        set[str]().union(*(key.cells for key in side)) for side in (old, new)
    )
    dropped, added = old_columns - new_columns, new_columns - old_columns
    if not (dropped and added):
        return {}
    columns_by_value = defaultdict[tuple[str, str], dict[str, None]](dict)
    for key in new:
        for column in added & key.cells.keys():
            if (
                len(columns := columns_by_value[key.name, key.cells[column]])
                < _MAX_COLUMNS_PER_VALUE
            ):
                columns[column] = None
    votes, sizes = Counter[tuple[str, str]](), Counter[str]()
    for key in old:
        for column in dropped & key.cells.keys():
            sizes[column] += 1
            votes.update(
                (column, c) for c in columns_by_value.get((key.name, key.cells[column]), ())
            )
    renamed: dict[str, str] = {}
    for (old_column, new_column), count in sorted(votes.items(), key=lambda v: (-v[1], v[0])):
        if 2 * count > sizes[old_column] and old_column not in renamed and new_column in added:
            renamed[old_column] = new_column
            added.remove(new_column)
    return renamed


def match_restored_records(deleted: Sequence[MatchKey], new: Sequence[MatchKey]) -> _IndexMap:
    """Return {new index: deleted index} for records restored unchanged, or with id and name."""

    def get_identity(record: MatchKey) -> Hashable:
        return (
            (record.id, record.name)
            if record.explicit_id
            else (record.id, frozenset(record.cells.items()))
        )

    return _match_unique_keys(map(get_identity, deleted), map(get_identity, new))


def _are_row_numbered(old: MatchKey, new: MatchKey) -> bool:
    return old.scope == new.scope == ROW_NUMBER_SCOPE


def _count_differing_cells(old: MatchKey, new: MatchKey) -> int:
    return sum(old.cells[key] != new.cells[key] for key in old.cells.keys() & new.cells.keys())


def _has_common_cell(old: MatchKey, new: MatchKey) -> bool:
    return len(old.cells.keys() & new.cells.keys()) < 2 or bool(
        old.cells.items() & new.cells.items()
    )


def _is_renumbered(
    old: Sequence[MatchKey], new: Sequence[MatchKey], pairs: _IndexMap, same_id_pairs: _IndexMap
) -> bool:
    # Swapping two rows' prices looks like swapping their numbers, so allow one differing cell if no
    # row was added or removed.
    max_differing_cells = 1 if len(old) == len(new) == len(same_id_pairs) else 0
    return any(
        _are_row_numbered(old[o], new[n])
        and (
            n not in same_id_pairs
            or _count_differing_cells(old[same_id_pairs[n]], new[n]) > max_differing_cells
        )
        for n, o in pairs.items()
        if old[o].id != new[n].id
    )


def _group_by_key(old: Mapping[int, Hashable], new: Mapping[int, Hashable]) -> list[_IndexGroup]:
    """Return (old indices, new indices) for each key that occurs on both sides."""
    groups: dict[Hashable, _IndexGroup] = defaultdict(lambda: ([], []))
    for side, keys in enumerate((old, new)):
        for index, key in keys.items():
            groups[key][side].append(index)
    return [group for group in groups.values() if all(group)]


def _match_unique_keys(old: Iterable[Hashable], new: Iterable[Hashable]) -> _IndexMap:
    groups = _group_by_key(dict(enumerate(old)), dict(enumerate(new)))
    return {
        new_indices[0]: old_indices[0]
        for old_indices, new_indices in groups
        if len(old_indices) == len(new_indices) == 1
    }


class _CellMatcher:
    """Extends `initial_pairs` into `pairs`: by unique name, then equal cells, then small edits."""

    def __init__(
        self, old: Sequence[MatchKey], new: Sequence[MatchKey], initial_pairs: _IndexMap
    ) -> None:
        self.pairs, self._matched_old_indices = dict(initial_pairs), set(initial_pairs.values())
        self._old_keys, self._new_keys = old, new
        common_columns = {key for o in old for key in o.cells} & {
            key for n in new for key in n.cells
        }
        # Columns that were added or dropped are not compared.
        self._columns = [NAME_CELL_KEY, *sorted(common_columns - {NAME_CELL_KEY})]
        self._old_rows, self._new_rows = (
            [_create_row([record.cells.get(key, "") for key in self._columns]) for record in side]
            for side in (old, new)
        )
        for step in (
            self._match_by_name,
            self._match_by_cells,
            self._match_by_stable_columns,
            self._match_edited_rows,
            self._match_last_homonym,
            self._match_homonyms_by_order,
        ):
            if len(self.pairs) not in (len(old), len(new)):
                for o, n in list(step()):
                    self.pairs[n] = o
                    self._matched_old_indices.add(o)

    def _match_by_name(self) -> Iterator[tuple[int, int]]:
        for o, n in self._find_unique_pairs(_select_cell(0)):
            if self._old_keys[o].can_match_by_name and self._old_keys[o].name:
                yield o, n

    def _match_by_cells(self) -> Iterator[tuple[int, int]]:
        for old_indices, new_indices in self._group_unmatched_rows(lambda row: row.cells):
            # Identical rows can only be matched by their order.
            old_cells = [self._old_keys[o].cells for o in old_indices]
            are_identical = old_cells == [self._new_keys[n].cells for n in new_indices]
            if are_identical or (
                len(old_indices) == len(new_indices) == 1 and len(self._columns) > 1
            ):
                yield from zip(old_indices, new_indices, strict=True)

    def _match_by_stable_columns(self) -> Iterator[tuple[int, int]]:
        """Match homonyms by the columns that kept their values, such as sizes in a price rise."""
        for old_indices, new_indices in self._group_unmatched_rows(_select_cell(0)):
            sides = (
                [self._old_rows[o].cells for o in old_indices],
                [self._new_rows[n].cells for n in new_indices],
            )
            smaller, larger = sorted(sides, key=len)
            if len(smaller) < 2:
                continue
            columns = [
                column
                for column in range(len(self._columns))
                if {row[column] for row in smaller} <= {row[column] for row in larger}
            ]
            old_keys, new_keys = ([tuple(row[c] for c in columns) for row in s] for s in sides)
            if len(pairs := _match_unique_keys(old_keys, new_keys)) == len(smaller):
                yield from ((old_indices[o], new_indices[n]) for n, o in pairs.items())

    def _match_last_homonym(self) -> Iterator[tuple[int, int]]:
        """Match the only unmatched homonym on each side, if a unique first word links them."""
        for all_old, all_new in _group_by_key(*self._get_names()):
            old_indices = [o for o in all_old if o not in self._matched_old_indices]
            new_indices = [n for n in all_new if n not in self.pairs]
            if not (len(old_indices) == len(new_indices) == 1 < len(all_old) == len(all_new)):
                continue
            pair = all_new.index(new_indices[0]), all_old.index(old_indices[0])
            for column in range(1, len(self._columns)):
                old_words = [self._old_rows[o].cells[column][:FIRST_WORD_DIGITS] for o in all_old]
                new_words = [self._new_rows[n].cells[column][:FIRST_WORD_DIGITS] for n in all_new]
                if old_words[pair[1]] and pair in _match_unique_keys(old_words, new_words).items():
                    yield old_indices[0], new_indices[0]
                    break

    def _match_homonyms_by_order(self) -> Iterator[tuple[int, int]]:
        """Match homonyms whose only other cell changed, if nothing suggests that they moved."""
        if len(self._columns) != 2:
            return
        old_names, new_names = self._get_names()
        is_order_unchanged = old_names == new_names and all(n == o for n, o in self.pairs.items())
        for old_indices, new_indices in _group_by_key(old_names, new_names):
            if not len(old_indices) == len(new_indices) > 1:
                continue
            pairs = zip(old_indices, new_indices, strict=True)
            edited = [(o, n) for o, n in pairs if self.pairs.get(n) != o]
            if (len(edited) == 1 or is_order_unchanged) and not any(
                o in self._matched_old_indices or n in self.pairs for o, n in edited
            ):
                yield from edited

    def _get_names(self) -> list[dict[int, str]]:
        """Return {index: name} for the old rows and for the new rows."""
        return [
            {index: row.cells[0] for index, row in enumerate(rows)}
            for rows in (self._old_rows, self._new_rows)
        ]

    def _match_edited_rows(self) -> Iterator[tuple[int, int]]:
        """Return the (old, new) pairs that differ by a small edit and have no other candidate."""
        candidate_groups: list[_IndexGroup] = []
        likely_pairs, compare_cells = set(), cache(self._compare_cells)
        for column in range(len(self._columns)):
            drop_column = _drop_cell(column)
            groups = self._group_unmatched_rows(drop_column)
            candidate_groups += groups
            # A renamed row matches only if its other cells are unique in both files.
            edited_pairs = (
                [(o[0], n[0]) for o, n in groups]
                if column
                else self._find_unique_pairs(drop_column)
            )
            likely_pairs |= {(o, n) for o, n in edited_pairs if compare_cells(o, n)[0] >= 2}
            # Up to a third of the cells may differ if one is unique, such as an image filename.
            for o, n in self._find_unique_pairs(_select_cell(column)):
                equal_count, cell_count = compare_cells(o, n)
                if self._old_rows[o].cells[column] and 3 * equal_count >= 2 * cell_count > 2:
                    candidate_groups.append(([o], [n]))
                    likely_pairs.add((o, n))
        candidates_by_old = defaultdict[int, set[int]](set)
        candidates_by_new = defaultdict[int, set[int]](set)
        for old_indices, new_indices in candidate_groups:
            for o in old_indices:
                candidates_by_old[o].update(new_indices[:2])
            for n in new_indices:
                candidates_by_new[n].update(old_indices[:2])
        return (
            (o, n)
            for o, n in likely_pairs
            if candidates_by_old[o] == {n} and candidates_by_new[n] == {o}
        )

    def _group_unmatched_rows(self, key: _KeyFunction) -> list[_IndexGroup]:
        old_keys = {
            o: key(row)
            for o, row in enumerate(self._old_rows)
            if o not in self._matched_old_indices
        }
        return _group_by_key(
            old_keys, {n: key(row) for n, row in enumerate(self._new_rows) if n not in self.pairs}
        )

    def _find_unique_pairs(self, key: _KeyFunction) -> list[tuple[int, int]]:
        """Return unmatched (old, new) pairs whose `key` is equal, and unique within each file."""
        unique_pairs = _match_unique_keys(map(key, self._old_rows), map(key, self._new_rows))
        return [
            (o, n)
            for n, o in unique_pairs.items()
            if o not in self._matched_old_indices and n not in self.pairs
        ]

    def _compare_cells(self, o: int, n: int) -> tuple[int, int]:
        """Return the numbers of equal cells and of cells that are filled on either side."""
        cells = zip(self._old_rows[o].cells, self._new_rows[n].cells, strict=True)
        is_equal = [old == new for old, new in cells if old or new]
        return sum(is_equal), len(is_equal)


def _create_row(cells: list[str]) -> _Row:
    return _Row(tuple(cells), sum(map(hash, enumerate(cells))))


def _select_cell(column: int) -> _KeyFunction:
    return lambda row: row.cells[column]


def _drop_cell(column: int) -> _KeyFunction:
    return lambda row: row.checksum - hash((column, row.cells[column]))
