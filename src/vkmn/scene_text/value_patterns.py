"""The printed form of each type of value."""

import re
from collections.abc import Sequence

from vkmn.scene_text.classifier import ValueType

_NUMBER = r"\d+(?:[.,]\d+)*"
_CURRENCY = r"(?:[$€£¥₹]|\b(?:usd|eur|gbp|chf|rs|rm)\.?)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d{1,2}(?:st|nd|rd|th)?", r"(?:\d{4}|\d{2})"
_CLOCK = r"(?:\d{1,2}(?:[:.]\d{2})? ?[ap]\.?m\b|\d{1,2}:\d{2}(?::\d{2})?)"
_CODE_PREFIX = r"(?-i:[A-Z]{1,4} (?=\d))"
_CODE_TOKEN = r"(?=[\w./:-]*\d)[^\W_](?:[\w./:-]*[^\W_])?"
_PATTERNS = {
    ValueType.NUMBER: rf"(?<![\w.,])[a-z]?{_NUMBER}[a-z]?(?![\w%])",
    ValueType.PLATE: r"^(?=.*\d)[a-z\d][a-z\d ·•-]{3,9}[a-z\d]$",
    # Further groups of digits belong to the code, unless they are a quantity or a date.
    ValueType.CODE: rf"{_CODE_PREFIX}?{_CODE_TOKEN}(?: \d+(?!\S)(?! [a-z]{{1,3}}\b))*",
    ValueType.PHONE: (
        r"(?<![\w.-])(?!\d{1,4}[./-]\d\d[./-]\d{2,4}\b)"  # not a date
        r"\+?\(?\d(?:[ ().-]{0,2}\d){6,14}"
    ),
    ValueType.URL: (
        r"(?<![\w@.-])(?:(?:https?://|www\.)[\w.-]+\w"
        r"|[\w.-]+\.(?:com|org|net|edu|gov|info|io|co|uk|de|fr|eu|au|ca))(?![\w@])(?:/\S*)?"
    ),
    ValueType.EMAIL: r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    ValueType.DATE: (
        rf"(?<!\d)(?:\d{{1,4}}(?P<mark>[./ -])\d{{1,2}}(?P=mark)\d{{2,4}}"
        rf"|{_DAY}[ ./-]?{_MONTH}(?:[ ,./-]*{_YEAR})?|\b{_MONTH} ?{_DAY},? \d{{4}}"
        rf"|\b{_MONTH}[ ./-]?(?:\d{{4}}|{_DAY})|(?:0?[1-9]|1[0-2])(?:[./-]20\d\d|/\d\d)"
        r"|20\d\d[./-](?:0[1-9]|1[0-2]))(?!\d)"
    ),
    ValueType.YEAR: r"(?<!\d)(?:1[5-9]|20)\d\d(?!\d)",
    ValueType.TIME: rf"(?<!\d){_CLOCK}(?: ?(?:-|–|to) ?{_CLOCK})?",
    ValueType.PRICE: (
        rf"{_CURRENCY} ?{_NUMBER}|{_NUMBER} ?(?:[$€£¢]|(?:p|c|eur|kr)\b)"
        r"|(?<![\w.,])\d+[.,]\d{2,3}(?![\w.,%]| (?:k?g|m?l|oz|lb)\b)"
    ),
    ValueType.PERCENT: rf"{_NUMBER} ?%",
}


def compile_value_pattern(value_type: ValueType, units: Sequence[str] = ()) -> re.Pattern[str]:
    """Return the pattern of `value_type`. Without `units`, any short word may be a unit."""
    if value_type is not ValueType.QUANTITY:
        return re.compile(_PATTERNS[value_type], re.IGNORECASE)
    names = "|".join(map(re.escape, sorted(units, key=len, reverse=True)))
    unit = f" ?(?:{names})" if units else "(?: ?°?[a-z]{1,4})?"
    pattern = rf"(?<![\w.,/-]){_NUMBER}(?: ?[-–/~] ?{_NUMBER})?{unit}(?![\w-])"
    return re.compile(pattern, re.IGNORECASE)
