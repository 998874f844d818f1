"""Parsers from JSON and JSON Lines to rows of cells. The keys become row 0."""

import io
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from vkmn.inputs.decoding import decode_text, read_decompressed_bytes, replace_surrogates
from vkmn.inputs.table_headers import normalize_column_name
from vkmn.inputs.table_parsers import RawTable, Row, check_cell_count, get_file_extension
from vkmn.utils.errors import VkmnError

# Airtable, JSON:API, GeoJSON and GraphQL nest a record's own fields under these keys.
_ENVELOPE_KEYS = ("fields", "attributes", "properties", "node")
_VALUE_SEPARATOR = "; "


def read_json_tables(path: Path, encoding: str, list_columns: Collection[str]) -> list[RawTable]:
    """Return a table for each list of objects, at the top level or nested in objects.

    Nested keys are joined with spaces, and list items with semicolons. A list in one of
    `list_columns` is stored in its cell as JSON.
    """
    text, encoding = decode_text(path, read_decompressed_bytes(path), encoding)
    list_keys = set(map(normalize_column_name, list_columns))
    is_list_column = cache(lambda key: normalize_column_name(key) in list_keys)

    def build_table(description: str, records: Iterable[tuple[int, object]], key: str) -> RawTable:
        rows = _convert_records_to_rows(path, records, is_list_column)
        return RawTable(description, rows, key, is_json=True, encoding=encoding)

    try:
        if get_file_extension(path) != ".json":
            lines = enumerate(io.StringIO(text, newline=None), 1)
            records = (
                (n, _parse_json(path, line.rstrip(), n)) for n, line in lines if line.strip()
            )
            return [build_table("JSON Lines", records, "")]
        if isinstance(document := _parse_json(path, text, 1), list):
            return [build_table("JSON", enumerate(document, 1), "")]
        raw_tables = [
            build_table(f"JSON list {key!r}", enumerate(items, 1), key)
            for key, items in _find_object_lists(document, "")
        ]
    except RecursionError as error:
        raise VkmnError(f"{path} is nested too deeply. Write one flat object per row.") from error
    if not raw_tables:
        raise VkmnError(
            f'{path} has no list of objects. Write one object per row: [{{"name": "mug"}}, ...].'
        )
    return raw_tables


def _parse_json(path: Path, text: str, first_line: int) -> object:
    try:
        # Numbers stay text, so that 1.50 keeps its zero. NaN is how pandas writes an empty cell.
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise VkmnError(
            f"{path}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg}). "
            "Fix it; a file with one object per line must end in .jsonl."
        ) from error


def _find_object_lists(value: object, key_path: str) -> Iterator[tuple[str, list[object]]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _find_object_lists(child, f"{key_path}.{key}" if key_path else key)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        yield replace_surrogates(key_path), value


def _convert_records_to_rows(
    path: Path, records: Iterable[tuple[int, object]], is_list_column: Callable[[str], bool]
) -> list[Row]:
    objects = [(n, _flatten_record(path, n, record, is_list_column)) for n, record in records]
    keys = list(dict.fromkeys(key for _, cells in objects for key in cells))
    check_cell_count(path, len(objects), len(keys))
    # `"supplier": null` is no column beside `supplier phone`: skipping it would exclude nothing.
    parent_keys = {key[:i] for key in keys for i, character in enumerate(key) if character == " "}
    keys = [
        key for key in keys if key not in parent_keys or any(cells.get(key) for _, cells in objects)
    ]
    rows = [Row(number, [cells.get(key, "") for key in keys]) for number, cells in objects]
    return [row for row in [Row(0, keys), *rows] if any(row.cells)]


def _flatten_record(
    path: Path, number: int, record: object, is_list_column: Callable[[str], bool]
) -> dict[str, str]:
    if not isinstance(record, dict):
        raise VkmnError(f'{path}, row {number}: not an object. Write {{"column": "value", ...}}.')
    values_by_key: dict[str, list[str]] = {}

    def add_value(key: str, value: object) -> None:
        if isinstance(value, dict):
            for child_key, child in value.items():
                is_own_field = key in _ENVELOPE_KEYS and child_key not in record
                add_value(child_key if is_own_field else f"{key} {child_key}", child)
        elif isinstance(value, list) and not is_list_column(key):
            for item in value:
                add_value(key, item)
        else:
            values = values_by_key.setdefault(replace_surrogates(key.strip()), [])
            if value is not None:
                text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                values.append(replace_surrogates(text.strip()))

    for key, value in record.items():
        add_value(key, value)
    return {key: _VALUE_SEPARATOR.join(filter(None, texts)) for key, texts in values_by_key.items()}
