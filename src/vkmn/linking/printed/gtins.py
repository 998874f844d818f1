"""Parsing and normalizing GTINs.

A GTIN (Global Trade Item Number) is the number of a retail barcode: EAN, UPC or ISBN. Its key is
the zero-padded 14-digit form.
"""

import re
from collections.abc import Iterator

from vkmn.inputs.text import normalize_text

GTIN_KEY_LENGTH = 14
_DIGIT_VALUES = bytes.maketrans(b"0123456789", bytes(range(10)))
MIN_GTIN_DIGITS = 5  # in a GTIN column: a retailer's own EAN-8 loses several leading zeros
# Elsewhere. One number in ten has a valid check digit, so a short SKU is not read as a GTIN.
MIN_UNAMBIGUOUS_DIGITS = 11

_GTIN_SEPARATOR = re.compile(r"[,;|/&\n]| and | or ")
THOUSANDS_GROUPS = re.compile(r"[0-9]{1,3}(?:,[0-9]{3})+(?:\.0+)?")
SCIENTIFIC_NOTATION = re.compile(r"[0-9][.,][0-9]+e\+?[0-9]+|[0-9]e\+[0-9]+", re.IGNORECASE)
_GTIN_TEXT = re.compile(
    r"""[\s'"=\[]*(?:(?:ean|upc|gtin|isbn)(?:-?(?:8|1[0234]|[ae])(?=[ :]))?[ :]*)?"""
    r"""([0-9][0-9 \-‐-–]*x?)(?:\.0+)?[\s'"\]]*(?:\([^()]*\)\s*)?"""
)


def normalize_gtin(digits: str) -> str:
    """Return the key of `digits`, or "" unless they end in a valid GS1 check digit."""
    if not (digits.isascii() and digits.isdigit() and digits.strip("0")):
        return ""
    key = digits.zfill(GTIN_KEY_LENGTH)
    is_valid = len(key) == GTIN_KEY_LENGTH and key[-1] == _compute_check_digit(key[:-1])
    return key if is_valid else ""


def parse_gtins(cell: str, min_digits: int = MIN_GTIN_DIGITS, is_isbn: bool = False) -> list[str]:
    """Return the key of every valid interpretation of the codes in `cell`.

    Eight digits may be both an EAN-8 and a UPC-E. With `is_isbn`, an ISBN-10 may have lost more
    than one leading zero.
    """
    if len(cell) < min_digits or sum(map(str.isdigit, cell)) < min_digits - 1:  # 1 for ISBN's X
        return []
    keys = []
    for digits in _split_numbers(cell):
        if len(digits) < min_digits:
            continue
        keys.append(normalize_gtin(digits))
        if len(digits) in (7, 8) and digits.isdigit():
            keys.append(normalize_gtin(_expand_upc_e(digits.zfill(8))))
        if len(digits) in (9, 10) or (is_isbn and len(digits) < 9):
            keys.append(_convert_isbn10(digits.zfill(10)))
    return [key for key in dict.fromkeys(keys) if key]


def _split_numbers(cell: str) -> Iterator[str]:
    if cell.isascii() and cell.isdigit():
        yield cell
        return
    if THOUSANDS_GROUPS.fullmatch(cell):
        cell = cell.replace(",", "")
    for part in _GTIN_SEPARATOR.split(SCIENTIFIC_NOTATION.sub("?", cell)):
        if match := _GTIN_TEXT.fullmatch(normalize_text(part)):
            groups = [re.sub(r"\W", "", group) for group in match[1].split()]
            if len(joined := "".join(groups)) <= GTIN_KEY_LENGTH:
                yield joined
            else:  # spaces separate codes, and not the groups of one code
                yield from (group for group in groups if len(group) >= 7)


def _compute_check_digit(digits: str) -> str:
    values = digits.encode().translate(_DIGIT_VALUES)
    return str(-(3 * sum(values[::-2]) + sum(values[-2::-2])) % 10)


def _expand_upc_e(digits: str) -> str:
    """Return the UPC-A form of eight `digits`, or "" if their number system is not 0 or 1."""
    system, body, mode, check = digits[0], digits[1:6], digits[6], digits[7]
    if system not in "01":
        return ""
    if mode in "012":
        return f"{system}{body[:2]}{mode}0000{body[2:]}{check}"
    if mode in "34":
        return f"{system}{body[: int(mode)]}00000{body[int(mode) :]}{check}"
    return f"{system}{body}0000{mode}{check}"


def _convert_isbn10(isbn: str) -> str:
    values = [10 if character == "x" else int(character) for character in isbn]
    if not any(values) or sum((10 - i) * value for i, value in enumerate(values)) % 11:
        return ""
    return f"0978{isbn[:9]}{_compute_check_digit('978' + isbn[:9])}"
