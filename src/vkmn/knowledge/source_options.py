"""The read options that a source keeps between imports."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from vkmn.knowledge.fact_file import Columns, FactFile, Selection

NO_SOURCE = "none"  # the value of `replaces` that adds a file as a separate source
_CUMULATIVE_FIELDS = ("skip", "private", "rename")


class SourceOptions(NamedTuple):
    columns: Columns = Columns()
    selection: Selection = Selection()
    images: str = ""  # the absolute path of the image directory
    sheet: str = ""  # the sheet that was read, even if `columns` names none
    missing_headings: tuple[str, ...] = ()  # skipped or private, and absent from the last import

    def to_json(self) -> str:
        fields = {
            "columns": _get_specified_fields(self.columns),
            "selection": _get_specified_fields(self.selection),
        }
        return json.dumps(self._asdict() | fields, default=dict)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text, object_hook=_convert_lists)
        fields["columns"] = Columns(**fields.get("columns", {}))
        fields["selection"] = Selection(**fields.get("selection", {}))
        return cls(**fields)

    def merge(self, given: SourceOptions) -> SourceOptions:
        """Return these options, overridden by the fields of `given` that are not defaults."""
        columns = _get_specified_fields(given.columns)
        for field in columns.keys() & _CUMULATIVE_FIELDS:
            old, new = getattr(self.columns, field), columns[field]
            columns[field] = (
                {**old, **new} if isinstance(new, Mapping) else tuple(dict.fromkeys([*old, *new]))
            )
        return SourceOptions(
            self.columns._replace(**columns),
            self.selection._replace(**_get_specified_fields(given.selection)),
            given.images or self.images,
            given.sheet or self.sheet,
        )


class ParsedSource(NamedTuple):
    """A file that is ready to store."""

    file: FactFile
    options: SourceOptions | None = None  # None if unknown
    replaces: str | None = None  # the user's choice: a source's name, or NO_SOURCE
    identified_as: str | None = None  # the source whose stored options it was read with
    resets_options: bool = False
    similar_sources: tuple[str, ...] = ()  # those it may replace, judged with their stored options


def _get_specified_fields(options: Columns | Selection) -> dict[str, Any]:
    defaults = options._field_defaults
    return {
        field: value
        for field, value in options._asdict().items()
        if value != defaults[field] and value != []
    }


def _convert_lists(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}
