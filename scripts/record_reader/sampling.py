"""Random cells, operands and subjects in the spellings that people use."""

import datetime
import re
import string
from collections.abc import Iterable, Sequence
from random import Random

from record_reader.example import PLAIN, Segment
from record_reader.tables import Column
from vkmn.reasoning.labels import Tag

ORDERED_TYPES = {"count", "number", "money", "date", "year"}
_FLAGS = ["yes", "no", "Y", "N", "TRUE", "FALSE", "true", "false", "True", "False", "1", "0", "Yes"]
_NUMBER_WORDS = ["two", "three", "five", "ten", "twelve", "twenty", "fifty", "a hundred", "a dozen"]
_MONEY_FORMATS = ["£{}", "${}", "€{}", "{} dollars", "{} pounds", "{} euros", "{} kr", "{}", "{}p"]
_DATE_FORMATS = ["%Y-%m-%d", "%d %b %Y", "%b %d, %Y", "%d/%m/%Y", "%d %B %Y", "%B %d %Y"]
_PERIOD_FORMATS = ["%B", "%B %Y", "%Y", "%d %B", "%B %dth", "the end of %B", "the start of %Y"]
_RELATIVE_DATES = ["today", "tomorrow", "next week", "next month", "last year", "this year"]
_MEASURES = ["half a kilo", "a kilo", "500 g", "2 kg", "a pound", "1 litre", "30 cm", "a metre"]
_GENERIC_NOUNS = ["one", "item", "thing", "product", "object", "piece"]


def sample_value(random: Random, column: Column) -> str:
    if column.type == "flag":
        return random.choice(_FLAGS)
    if column.type == "list":
        return join_items(random, sample_items(random, column.values))
    if column.type == "date" and random.random() < 0.4:
        return _sample_date(random, _DATE_FORMATS)
    if column.type == "count" and random.random() < 0.2:
        return "0"
    value = random.choice(column.values)
    return _perturb_digits(random, value) if random.random() < 0.5 else value


def sample_items(random: Random, values: Sequence[str]) -> list[str]:
    return random.sample(values, random.randint(1, min(len(values), 4)))


def join_items(random: Random, items: Iterable[str]) -> str:
    return random.choice([", ", ", ", "; ", " | ", "/"]).join(items)


def sample_operand(random: Random, column: Column) -> str:
    """Return a value to compare an ordered `column` with."""
    value = _perturb_digits(random, random.choice(column.values))
    number = str(random.choice([1, 2, 3, 5, 8, 10, 12, 20, 50, 100, 250, 1.5, "9.99", "10,000"]))
    match column.type:
        case "date":
            dates = [_sample_date(random, formats) for formats in (_DATE_FORMATS, _PERIOD_FORMATS)]
            options = [*dates, *dates, random.choice(_RELATIVE_DATES)]
        case "year":
            year = random.randint(1500, 2030)
            periods = [f"the {year // 10}0s", f"the {year // 100}th century"]
            options = [str(year)] * 4 + [random.choice(periods)]
        case "money":
            amounts = [number, number, random.choice([*_NUMBER_WORDS, "half a million"])]
            options = [value, *(random.choice(_MONEY_FORMATS).format(a) for a in amounts[:2])]
            options.append(f"{amounts[2]} {random.choice(['dollars', 'pounds', 'quid', 'euros'])}")
        case "count":
            options = [value, str(random.randint(1, 60)), random.choice(_NUMBER_WORDS)]
        case _:
            options = [value, value, number, re.sub(r"\d[\d.,]*", number, value, count=1)]
            options += [random.choice(_MEASURES)] * bool(re.search(r"\d ?(k?g|c?m|m?l)\b", value))
    return random.choice(options)


def sample_id(random: Random) -> str:
    letters = "".join(random.choices(string.ascii_uppercase, k=random.randint(1, 3)))
    number = random.randint(1, 10 ** random.randint(1, 5))
    dotted = f"{random.randint(10, 2020)}.{random.randint(1, 400)}.{random.randint(1, 60)}"
    return random.choice([f"{letters}-{number}", f"{letters}{number}"] * 2 + [dotted])


def sample_subject(
    random: Random, nouns: Sequence[str], names: Sequence[str], proper_only: bool = False
) -> list[Segment]:
    """Return the segments that refer to the thing in a question."""
    draw = random.uniform(0.78, 1) if proper_only else random.random()
    noun = random.choice(nouns) if nouns else ""
    if draw < 0.42:
        return [(random.choice(["this", "it"]), PLAIN)]
    if draw < 0.52 or (draw < 0.78 and not noun):
        determiner = random.choice(["this", "this", "that", "the"])
        return [(f"{determiner} {random.choice(_GENERIC_NOUNS)}", PLAIN)]
    if draw < 0.66:
        determiner = random.choice(["this ", "this ", "that "])
        return [(determiner, PLAIN), (noun, (Tag.DEMONSTRATIVE_NOUN,))]
    if draw < 0.78:
        return [(random.choice(["the "] * 4 + ["my "]), PLAIN), (noun, (Tag.DEFINITE_NOUN,))]
    if draw < 0.93:
        prefix, name = random.choice(["", "", "the "]), random.choice(names)
    else:
        prefix, name = random.choice(["", "", "", "item ", "SKU "]), sample_id(random)
    return [(prefix, PLAIN)] * bool(prefix and not proper_only) + [(name, (Tag.NAME,))]


def _sample_date(random: Random, formats: Sequence[str]) -> str:
    date = datetime.date(2018, 1, 1) + datetime.timedelta(random.randrange(4500))
    return date.strftime(random.choice(formats)).lstrip("0")


def _perturb_digits(random: Random, value: str) -> str:
    return re.sub(r"\d(?!\d)", lambda _: str(random.randint(1, 9)), value)
