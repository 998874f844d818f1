"""The index from GTINs, ids and other codes in the records to their subjects."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vkmn.inputs.text import normalize_text, tokenize_words
from vkmn.knowledge.facts import Thing
from vkmn.knowledge.records.id_columns import PRIMARY_ID_HEADING_PATTERN
from vkmn.linking.printed.barcodes import UNREADABLE_BARCODE, Barcode
from vkmn.linking.printed.gtins import (
    MIN_GTIN_DIGITS,
    MIN_UNAMBIGUOUS_DIGITS,
    SCIENTIFIC_NOTATION,
    THOUSANDS_GROUPS,
    parse_gtins,
)
from vkmn.retrieval.index.fact_index import NO_THING, FactIndex
from vkmn.retrieval.records.catalog import Catalog, Subject
from vkmn.runtime.backend import Array

_MIN_ID_LENGTH = 3
_MIN_NUMERIC_CODE_LENGTH = 7  # outside a code column: above row numbers, prices and counts
_SAMPLE_SIZE = 200  # cells per column, to classify it
_MIN_SHORT_GTIN_COUNT = 3
_MIN_DISTINCT_FRACTION = 0.9

_CELL_SEPARATOR = re.compile(r"[,;|\n]")
_ZERO_FRACTION = re.compile(r"(?<=[0-9])\.0+$")
_HOME_PAGE_URL = re.compile(r"https?://[^/?#\s]+(?:/[a-z]{2}(?:-[a-z]{2})?)?/?", re.IGNORECASE)
_ALPHANUMERIC_CODE = re.compile(r"(?=.*[a-z])(?=.*[0-9])[a-z0-9_\-/.:]{6,}", re.IGNORECASE)
_QUANTITY = re.compile(r"[0-9][0-9.x\-/]*[a-z]{1,3}", re.IGNORECASE)

# These match a heading's words.
_BARCODE_HEADING = re.compile(
    r"(?:(?:additional|alt|alternate|alternative|article|case|item|manufacturer|old|other|outer"
    r"|pack|primary|product|retail|secondary|supplier|unit|variant) )?"
    r"(?:(?:(?:ean|upc|gtin|isbn|jan)(?: ?(?:code|nummer))?|bar ?code|qr ?(?:code)?|data ?matrix"
    r"|strichcode|streepjescode|streckkod|code (?:à )?barres?|c[oó]digo de barras|codice a barre"
    r")s?(?: ?[0-9]{1,2}| [ae])?(?: or)? ?)+(?:no|number|value)?"
)
_ID_HEADING = re.compile(
    f"{PRIMARY_ID_HEADING_PATTERN.pattern}|code|serial|microchip(?: no| number)?|(?:asset|ear) tag"
)
# A column of other things' codes, of codes that groups of things share, or of measurements.
_EXCLUDED_HEADING = re.compile(
    r"\b(?:accessor|alternative|aisle|batch|bin\b|box\b|brand|bundle|compatib|component|contain"
    r"|cost|customer|date|fax|fits|for\b|invoice|location|lot\b|maker|manufacturer|order|owner"
    r"|parent|phone|postcode|predecessor|price|qty|quantity|refill|related|replac|room|see also"
    r"|shelf|similar|spare|stock|substitut|successor|supersed|supplier|tel\b|telephone|vendor"
    r"|with\b|zip)"
)


class BarcodeMatch(NamedTuple):
    """What the codes in one image imply about the records."""

    subjects: Sequence[Subject] = ()
    has_unknown_gtin: bool = False  # whether it has retail codes, and no record has any of them
    is_unreadable: bool = False


def _normalize_code(text: str) -> str:
    """Normalize `text` as an id, except that a URL's path is case-sensitive."""
    return text.strip() if "://" in text else normalize_text(text)


def _is_distinctive(text: str) -> bool:
    """Return whether `text` is too specific to be a word, an amount or a site's home page."""
    if "://" in text:
        return not _HOME_PAGE_URL.fullmatch(text)
    if text.isdigit():
        return len(text) >= _MIN_NUMERIC_CODE_LENGTH
    return bool(_ALPHANUMERIC_CODE.fullmatch(text)) and not _QUANTITY.fullmatch(text)


class _ColumnKind(Enum):
    BARCODE = auto()  # by its heading
    ID = auto()  # by its heading, or because it holds the things' ids
    INFERRED_GTIN = auto()  # by its values
    INFERRED_TEXT = auto()  # by its values, such as serial numbers or product pages


class _CodeColumn(NamedTuple):
    fact_index: FactIndex
    rows: Array
    heading: str
    kind: _ColumnKind
    has_gtins: bool  # whether most of its values are GTINs


type _Postings = dict[str, list[Subject]]


class BarcodeIndex:
    """Maps codes to subjects. It keeps no reference to `catalog`, which is its weak cache key."""

    def __init__(self, catalog: Catalog) -> None:
        self._subjects_by_thing_index: dict[int, Subject] = {}
        self._by_gtin: _Postings = {}
        self._by_text: _Postings = {}
        self._by_inferred_text: _Postings = {}
        self._gtin_subjects: set[Subject] = set()
        columns = list(_find_code_columns(catalog))
        self._has_barcode_column = any(column.kind is _ColumnKind.BARCODE for column in columns)
        gtin_headings = [
            column.heading
            for column in columns
            if column.kind is _ColumnKind.BARCODE
            or (column.kind is _ColumnKind.ID and column.has_gtins)
        ]
        for column in columns:
            # Beside a column headed `EAN`, one headed `Charger` has another product's GTIN.
            if column.kind is not _ColumnKind.INFERRED_GTIN or not any(
                catalog.compute_cooccurrence(column.heading, heading) for heading in gtin_headings
            ):
                self._add_column(catalog, column)
        for fact_index in catalog.registry.indexes:
            if fact_index.is_user_defined and fact_index.things.size:
                global_indices = catalog.registry.things.get_global_indices(
                    fact_index.things
                ).tolist()
                for local_index, thing in fact_index.things.items():
                    self._add_thing(catalog, global_indices[local_index], thing)
        for fact_index in catalog.indexes:
            self._add_unlinked_names(catalog, fact_index)

    @property
    def is_empty(self) -> bool:
        return not (self._by_gtin or self._by_text or self._by_inferred_text)

    @property
    def has_only_ids(self) -> bool:
        """Whether the records have no GTIN and no column with a barcode heading."""
        return not (self._by_gtin or self._has_barcode_column)

    def has_gtin(self, subject: Subject) -> bool:
        return _get_subject_key(subject) in self._gtin_subjects

    def match_barcodes(self, barcodes: Sequence[Barcode]) -> BarcodeMatch:
        """Return the subjects that have all the known codes, or else those that have any."""
        if UNREADABLE_BARCODE in barcodes:
            return BarcodeMatch(is_unreadable=True)
        retail = [barcode for barcode in barcodes if barcode.is_retail]
        is_known = any(self._by_gtin.get(b.gtin) or self._find_by_text(b.text) for b in retail)
        has_unknown_gtin = bool(retail) and not is_known
        groups = []
        for barcode in barcodes:
            by_gtin, by_text = self._by_gtin.get(barcode.gtin, []), self._find_by_text(barcode.text)
            by_text = [
                subject for subject in by_text if not (has_unknown_gtin and self.has_gtin(subject))
            ]
            # A GS1 payload with a serial number is more specific than its GTIN. A spelling is not.
            groups += [by_gtin + by_text] if barcode.text.isdigit() else [by_gtin, by_text]
        if not (groups := [group for group in groups if group]):
            return BarcodeMatch((), has_unknown_gtin)
        by_key = {_get_subject_key(subject): subject for group in groups for subject in group}
        common = set(by_key).intersection(*(map(_get_subject_key, group) for group in groups))
        subjects = [subject for key, subject in by_key.items() if not common or key in common]
        return BarcodeMatch(subjects, has_unknown_gtin)

    def match_printed_code(self, text: str) -> list[Subject]:
        """Return the subjects with this code, or with this number under their barcode."""
        gtins = parse_gtins(text, MIN_UNAMBIGUOUS_DIGITS) if text.isdigit() else []
        by_gtin = [subject for gtin in gtins for subject in self._by_gtin.get(gtin, [])]
        return by_gtin or self._find_by_text(text)

    def _find_by_text(self, text: str) -> list[Subject]:
        key = _normalize_code(text)
        inferred = self._by_inferred_text.get(key, [])
        return self._by_text.get(key) or (inferred if len(inferred) == 1 else [])

    def _add_column(self, catalog: Catalog, column: _CodeColumn) -> None:
        is_barcode = column.kind is _ColumnKind.BARCODE
        min_digits = MIN_GTIN_DIGITS if is_barcode or column.has_gtins else MIN_UNAMBIGUOUS_DIGITS
        is_isbn = "isbn" in column.heading
        owners = catalog.registry.fact_owners.get(
            column.fact_index, column.fact_index.thing_indices
        )
        for row, thing_index in zip(
            column.rows.tolist(), owners[column.rows].tolist(), strict=True
        ):
            cell = column.fact_index.facts[row].object
            subject = self._subjects_by_thing_index.get(thing_index) or catalog.get_subject(
                column.fact_index, row
            )
            if thing_index != NO_THING:
                self._subjects_by_thing_index[thing_index] = subject
            if column.kind is not _ColumnKind.INFERRED_TEXT:
                self._add_gtins(subject, parse_gtins(cell, min_digits, is_isbn))
            if is_barcode or column.kind is _ColumnKind.ID:
                for code in _split_codes(cell):
                    if is_barcode or len(code) >= _MIN_ID_LENGTH:
                        _add_posting(self._by_text, _normalize_code(code), subject)
            elif _is_distinctive(cell):
                _add_posting(self._by_inferred_text, _normalize_code(cell), subject)

    def _add_thing(self, catalog: Catalog, thing_index: int, thing: Thing) -> None:
        """Index what no column has: an id that is not a fact, and a GTIN used as a name."""
        texts = {thing.id, *thing.names}
        gtins = [key for text in texts for key in parse_gtins(text, MIN_UNAMBIGUOUS_DIGITS)]
        # Without an id column, an id is the name, `Vase #2`, a row number, or `tools:1`.
        is_generated = thing.id in thing.names or re.search(r"^\d+$| #\d+$|:\d+$", thing.id)
        is_code = _is_distinctive(thing.id) if is_generated else len(thing.id) >= _MIN_ID_LENGTH
        if gtins or is_code:
            subject = self._subjects_by_thing_index.get(thing_index) or catalog.get_thing(
                thing_index
            )
            self._add_gtins(subject, gtins)
            if is_code and not SCIENTIFIC_NOTATION.fullmatch(thing.id):
                _add_posting(self._by_text, _normalize_code(thing.id), subject)

    def _add_unlinked_names(self, catalog: Catalog, fact_index: FactIndex) -> None:
        rows = np.flatnonzero(fact_index.is_record & (fact_index.thing_indices == NO_THING))
        entities, first_indices = np.unique(fact_index.subject_ids[rows], return_index=True)
        for entity, row in zip(entities.tolist(), rows[first_indices].tolist(), strict=True):
            if gtins := parse_gtins(fact_index.entity_names[entity], MIN_UNAMBIGUOUS_DIGITS):
                self._add_gtins(catalog.get_subject(fact_index, row), gtins)

    def _add_gtins(self, subject: Subject, gtins: Sequence[str]) -> None:
        for gtin in gtins:
            _add_posting(self._by_gtin, gtin, subject)
            self._gtin_subjects.add(_get_subject_key(subject))


_indexes_by_catalog: WeakKeyDictionary[Catalog, BarcodeIndex] = WeakKeyDictionary()


def get_barcode_index(catalog: Catalog) -> BarcodeIndex:
    """Return the index of `catalog`, which is built at the first call."""
    if catalog not in _indexes_by_catalog:
        _indexes_by_catalog[catalog] = BarcodeIndex(catalog)
    return _indexes_by_catalog[catalog]


def _get_subject_key(subject: Subject) -> Subject:
    """Return a key for `subject`, in which a bare name is normalized."""
    return (
        Subject(NO_THING, normalize_text(subject.name))
        if subject.thing_index == NO_THING
        else subject
    )


def _add_posting(postings: _Postings, key: str, subject: Subject) -> None:
    """Append `subject` unless it repeats the last one. `match_barcodes` drops other duplicates."""
    subjects = postings.setdefault(key, [])
    if not subjects or subjects[-1] != subject:
        subjects.append(subject)


def _split_codes(cell: str) -> list[str]:
    """Return `cell`, and each code in it without a spreadsheet's apostrophe or `.0`."""
    if cell.replace("-", "").isalnum():
        return [cell]
    if SCIENTIFIC_NOTATION.fullmatch(cell):
        return []
    parts = [part.strip() for part in _CELL_SEPARATOR.split(SCIENTIFIC_NOTATION.sub("", cell))]
    # Separators are also the content of a vCard, a sentence or `1,250`.
    if "://" in cell or THOUSANDS_GROUPS.fullmatch(cell) or any(" " in part for part in parts):
        return [cell]
    codes = [_ZERO_FRACTION.sub("", part.removeprefix("'")) for part in parts]
    return [cell, *(code for code in codes if any(map(str.isdigit, code)))]


def _find_code_columns(catalog: Catalog) -> Iterator[_CodeColumn]:
    for fact_index, groups in catalog.rows_by_relation.items():
        for heading, rows in zip(fact_index.relations, groups, strict=True):
            if len(rows) and (column := _classify_column(fact_index, rows, heading)):
                yield column


def _classify_column(fact_index: FactIndex, rows: Array, heading: str) -> _CodeColumn | None:
    heading_words = " ".join(tokenize_words(heading.replace("#", " no")))
    # A fact has a row for each name of its thing.
    sample = {fact_index.facts[row] for row in rows[:: len(rows) // _SAMPLE_SIZE + 1].tolist()}
    values = {fact.object for fact in sample}
    gtin_values = [value for value in values if parse_gtins(value, min_digits=7)]
    has_gtins = 2 * len(gtin_values) > len(values) and (
        len(gtin_values) >= _MIN_SHORT_GTIN_COUNT
        or any(parse_gtins(value, MIN_UNAMBIGUOUS_DIGITS) for value in gtin_values)
    )
    if _BARCODE_HEADING.fullmatch(heading_words):
        kind = _ColumnKind.BARCODE
    elif _ID_HEADING.fullmatch(heading_words) or all(
        f.object == f.thing != f.subject for f in sample
    ):
        kind = _ColumnKind.ID
    elif _EXCLUDED_HEADING.search(heading_words):
        return None
    elif has_gtins:
        kind = _ColumnKind.INFERRED_GTIN
    elif len(values) >= _MIN_DISTINCT_FRACTION * len(sample) and (
        2 * sum(map(_is_distinctive, values)) > len(values)
    ):
        kind = _ColumnKind.INFERRED_TEXT
    else:
        return None
    return _CodeColumn(fact_index, rows, heading, kind, has_gtins)
