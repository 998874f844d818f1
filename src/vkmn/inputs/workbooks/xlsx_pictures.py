"""Extraction of an .xlsx workbook's pictures: those placed in cells, and those over cells."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from xml.etree.ElementTree import Element, fromstring

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.xml.constants import REL_NS

from vkmn.inputs.table_parsers import Picture

_EMU_PER_POINT = 12_700


def read_relationships(
    archive: zipfile.ZipFile, part: str, type_suffix: str = ""
) -> dict[str, str]:
    """Return by id the targets of the relationships of `part` whose type ends in `type_suffix`."""
    try:
        relationships = get_dependents(archive, get_rels_path(part))
    except KeyError:  # the part has no relationships
        return {}
    return {item.Id: item.Target for item in relationships if item.Type.endswith(type_suffix)}


class PictureReader:
    """Reads each image part once, however many cells display it."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._parts = set(archive.namelist())
        self._read_part = cache(archive.read)

    def read_cell_picture(self, cell: Element) -> bytes:
        """Return the picture that Excel's "Place in Cell" stored in `cell`, or b""."""
        part = self._image_parts_by_metadata_index.get(cell.get("vm", ""))
        return self._read_part(part) if part in self._parts else b""

    def read_floating_pictures(
        self, sheet_part: str, row_heights: Mapping[int, float], default_height: float
    ) -> Iterator[Picture]:
        """Yield the pictures in the drawings of `sheet_part`. Heights are in points."""
        for drawing in read_relationships(self._archive, sheet_part, "/drawing").values():
            image_parts = read_relationships(self._archive, drawing)
            for anchor in self._parse_part(drawing).iterfind(".//{*}from/.."):
                row_number = _get_integer(anchor, "from", "row") + 1
                row_height = row_heights.get(row_number, default_height) * _EMU_PER_POINT
                row_number += _is_mostly_below_row(anchor, row_height)
                for image in anchor.iterfind(".//{*}pic//{*}blip"):
                    part = image_parts.get(image.get(f"{{{REL_NS}}}embed", ""), "")
                    if part in self._parts:  # a linked picture is outside the workbook
                        column = _get_integer(anchor, "from", "col")
                        yield Picture(row_number, column, self._read_part(part))

    def _parse_part(self, part: str) -> Element:
        return fromstring(self._archive.read(part)) if part in self._parts else Element("absent")

    @cached_property
    def _image_parts_by_metadata_index(self) -> dict[str, str]:
        """Resolve the chain from a cell's `vm` to a metadata block, a rich value and an image."""
        metadata = self._parse_part("xl/metadata.xml")
        blocks = metadata.findall("{*}futureMetadata[@name='XLRICHVALUE']//{*}rvb")
        rich_values = self._parse_part("xl/richData/rdrichvalue.xml")
        structures = self._parse_part("xl/richData/rdrichvaluestructure.xml")
        relationships = self._parse_part("xl/richData/richValueRel.xml")
        targets = read_relationships(self._archive, "xl/richData/richValueRel.xml")
        parts = {}
        for index, record in enumerate(metadata.iterfind("{*}valueMetadata/{*}bk/{*}rc"), 1):
            with suppress(LookupError, ValueError):  # a rich value of another type
                value = rich_values[int(blocks[int(record.attrib["v"])].attrib["i"])]
                keys = [key.get("n") for key in structures[int(value.attrib["s"])]]
                identifier = value[keys.index("_rvRel:LocalImageIdentifier")].text or ""
                relationship = relationships[int(identifier)]
                parts[str(index)] = targets[relationship.attrib[f"{{{REL_NS}}}id"]]
        return parts


def _get_integer(anchor: Element, marker: str, field: str) -> int:
    return int(anchor.findtext(f"{{*}}{marker}/{{*}}{field}") or 0)


def _is_mostly_below_row(anchor: Element, row_height: float) -> bool:
    """Return whether only the top edge of a picture overlaps the row that it is anchored to."""
    top = _get_integer(anchor, "from", "rowOff")
    if (extent := anchor.find("{*}ext")) is not None:
        height = float(extent.get("cy", 0))
    else:
        row_span = _get_integer(anchor, "to", "row") - _get_integer(anchor, "from", "row")
        bottom = row_span * row_height + _get_integer(anchor, "to", "rowOff")
        height = bottom - top if row_span < 2 else math.inf
    return row_height - top < min(row_height, height) / 2
