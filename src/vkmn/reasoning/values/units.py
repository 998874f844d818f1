"""Units and currencies.

Spellings are resolved here and Pint only converts, because its parser reads "pcs" as parsecs,
"kilos" as kiloseconds and "units" as micronits.
"""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from vkmn.reasoning.values.columns import MEASURE_HEADINGS, MONEY_HEADING, Column
from vkmn.reasoning.values.numerals import LANGUAGES

if TYPE_CHECKING:
    from pint import UnitRegistry

MONEY, COUNT = "money", "count"


@dataclass(frozen=True)
class Unit:
    dimension: str
    name: str  # Pint's name, for a physical unit
    currency_codes: frozenset[str] = frozenset()  # "$" and "kr" each denote several
    scale: float = 1  # 0.01 for a minor currency unit


# Each entry is a Pint name and its other spellings; a plural "s" is implied.
_SPELLINGS = {
    "mass": "gram g gr gm gramme|kilogram kg kilo|milligram mg|microgram mcg μg|pound lb|ounce oz"
    "|stone|tonne t|ton|carat",
    "length": "meter m metre|centimeter cm centimetre|millimeter mm millimetre|kilometer km"
    " kilometre|inch in inche \" ''|foot ft feet '|yard yd|mile mi",
    "volume": "liter l litre ltr|milliliter ml millilitre cc|centiliter cl|deciliter dl|pint"
    "|fluid_ounce floz fluidounce|gallon gal|quart qt|cup|teaspoon tsp|tablespoon tbsp|m**3 m3",
    "area": "m**2 m2 sqm squaremeter squaremetre|ft**2 ft2 sqft squarefeet squarefoot|acre"
    "|hectare ha|km**2 km2",
    "time": "second s sec|millisecond ms|minute min|hour h hr|day|week wk|month mo mth|year y yr",
    "temperature": "degC c °c celsius degreec degreesc degreescelsius"
    "|degF f °f fahrenheit degreef degreesf degreesfahrenheit|degree ° deg",
    "speed": "kph km/h kmh|mph|m/s",
    "energy": "kcal cal calorie kilocalorie|kJ|Wh|kWh",
    "power": "watt w|kilowatt kw|horsepower hp",
    "voltage": "volt v",
    "current": "ampere amp|milliampere ma",
    "charge": "mAh milliamphour|Ah",
    "frequency": "Hz hertz|kHz|MHz|GHz|rpm",
    "pressure": "psi|kPa",
    "data": "byte|kilobyte kb|megabyte mb|gigabyte gb gig|terabyte tb",
    "ratio": "percent % pct",
}
_DOLLARS = "USD CAD AUD NZD SGD HKD MXN"
_CURRENCIES = {
    _DOLLARS: "$ dollar buck",
    "USD": "us$ usdollar",
    "GBP": "£ quid sterling",
    "EUR": "€ euro",
    "SEK NOK DKK ISK": "kr krona kronor krone kroner crown",
    "JPY CNY": "¥",
    "JPY": "yen",
    "CNY": "yuan rmb",
    "INR": "₹ rs rupee",
    "CHF": "franc",
    "PLN": "zł zloty",
    "CZK": "kč",
    "BRL": "r$",
    "KRW": "₩",
    "RUB": "₽",
    "TRY": "₺",
}
_MINOR_CURRENCIES = {"GBP": "p pence penny", f"EUR {_DOLLARS}": "¢ cent"}
# Relative error of a conversion, where US and imperial sizes differ or the calendar varies.
_TOLERANCES = {"pint": 0.21, "quart": 0.21, "gallon": 0.21, "cup": 0.21, "ton": 0.13}
_TOLERANCES |= {"fluid_ounce": 0.04, "month": 0.02, "year": 0.02}
_GENERIC_COUNT_NOUNS = {"unit", "item", "piece", "pc", "count", "ct"}
_COUNT_NOUNS = {*_GENERIC_COUNT_NOUNS, "pack", "point", "bar", "portion", "night", "part", "star"}


def _build_units() -> dict[str, Unit]:
    units = {noun: Unit(COUNT, noun) for noun in _COUNT_NOUNS}
    for dimension, entries in _SPELLINGS.items():
        for spellings in map(str.split, entries.split("|")):
            units |= dict.fromkeys(map(str.lower, spellings), Unit(dimension, spellings[0]))
    for scale, table in ((1, _CURRENCIES), (0.01, _MINOR_CURRENCIES)):
        for codes, names in table.items():
            unit = Unit(MONEY, names.split()[0], frozenset(codes.split()), scale)
            units |= dict.fromkeys(names.split(), unit)
    for code in " ".join(_CURRENCIES).split():
        units[code.lower()] = Unit(MONEY, code, frozenset([code]))
    return units


_UNITS = _build_units()


@cache
def _load_cldr_units() -> dict[str, Unit]:
    """Return CLDR's currency codes, and its one-word unit names in LANGUAGES."""
    from babel import Locale

    codes = map(str, Locale("en").currencies)
    units = {code.lower(): Unit(MONEY, code, frozenset([code])) for code in codes}
    for word in ("all", "top", "pen", "bob", "mop", "gel", "sit", "std", "cop"):
        del units[word]
    for language in LANGUAGES:
        for identifier, lengths in Locale(language)._data["unit_patterns"].items():
            name = identifier.partition("-")[2]
            for pattern in lengths.get("long", {}).values():
                if match := re.fullmatch(r"\{0\}\s(\w{3,})", str(pattern).lower()):
                    # A unit missing from _SPELLINGS compares only with itself.
                    units.setdefault(match[1], _UNITS.get(name, Unit(identifier, name)))
    return units


def find_unit(text: str) -> Unit | None:
    """Return the unit, currency or common count noun that lower-case `text` spells."""
    key = re.sub(r"[ ._]", "", text)
    if unit := _UNITS.get(key) or (_UNITS.get(key.removesuffix("s")) if len(key) > 2 else None):
        return unit
    return _load_cldr_units().get(key) if len(key) > 2 else None


def find_heading_unit(column: Column) -> Unit | None:
    """Return the unit in a heading such as "Price (kr)", "weight_kg" or "Variant Grams"."""
    heading = re.sub(r"(?:\bper\b|(?<!km)/)[^()]*", "", column.normalize_heading())
    words = re.findall(r"km/h|[£$€¥₹%]|°?\w+", heading)
    candidates = [" ".join(words[-2:]), *words[-1:], *words[:1]]
    for text in [*re.findall(r"[(\[](?:in )?(.+?)[)\]]", heading), *candidates]:
        unit = find_unit(text)
        if unit is None or unit.dimension == COUNT or text in ("year", "month", "week", "day"):
            continue
        # "Vitamin C", "built in" and "price min" end in a unit's spelling by coincidence.
        if (len(text) == 1 and text.isalpha()) or text in ("in", "min", "second", "stone"):
            dimension_words = (MEASURE_HEADINGS | {MONEY: MONEY_HEADING}).get(unit.dimension)
            is_bracketed = len(text) == 1 and f"({text})" in heading
            is_suffix = text == words[-1] and column.match_heading(dimension_words or "$^")
            if not (is_bracketed or is_suffix):
                continue
        return unit
    return None


@cache
def _load_registry() -> UnitRegistry[Any]:
    from pint import UnitRegistry

    return UnitRegistry()


def convert_value(value: float, source: Unit, target: Unit) -> float | None:
    """Convert `value` from `source` to `target`; return None if they are incompatible."""
    if source.dimension != target.dimension:
        return None
    names = {source.name, target.name}
    if source.dimension == MONEY:
        if not source.currency_codes & target.currency_codes:
            return None
        value *= source.scale / target.scale
    elif source.dimension == COUNT:
        return value if len(names - _GENERIC_COUNT_NOUNS) <= 1 else None
    elif len(names) > 1 and "degree" not in names:
        value = _load_registry().Quantity(value, source.name).to(target.name).magnitude
    return round_value(value)


def round_value(value: float) -> float:
    """Remove floating-point error, so that 12 in equals 1 ft."""
    return round(float(f"{value:.13g}"), 9)


def get_conversion_tolerance(source: Unit, target: Unit) -> float:
    """Return the relative error of converting `source` to `target`."""
    errors = {_TOLERANCES.get(unit.name, 0) for unit in (source, target)}
    return max(errors) if len(errors) > 1 else 0
