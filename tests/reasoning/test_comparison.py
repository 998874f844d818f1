import datetime
import random
import subprocess
import sys

import pytest

from vkmn.reasoning.comparison import Column, evaluate_condition, infer_value_type
from vkmn.reasoning.operators import Operator

TODAY = datetime.date(2027, 1, 9)

# heading | cell; other cells | operator operand; operand | expected result
CONDITIONS = """
organic | yes | true | True
organic | N; Y; TRUE; 0 | true | False
organic | FALSE | false | True
organic | nej; ja | true | False
organic | ✔️ | true | True
organic | x | true | True
organic | x; ✓ | true | False
organic | x; yes; no | true | True
organic | x; yes | true | None
organic | yes | is no | False
organic | n/a | true | None
organic |  | false | None
facing | N; S; E; W | true | None
allergens | none | true | False
allergens | no nuts | true | None
stock | 0; 12 | true | False
stock | -2 | false | True
stock | 1; 0 | true | True
stock | 1; 0 | lt 5 units | True
stock | 12 | ge a dozen | True
stock | 12 | gt half a dozen | True
stock | 12 | gt two dozen | False
stock | 12 | gt 5 in stock | True
stock | 12 | lt twenty | True
stock | 12 | lt zwanzig | True
stock | 12 | gt twice 5 | None
stock | 12 | is more than 5 | None
stock | 12 | between 5 | None
stock | 12 | lt £20 | None
stock | 1900 | lt 19th century | None
stock | 1900 | past | None
stock | 12 bottles | gt 5 boxes | None
stock | 12 bottles | gt 5 bottles | True
price | 13.50 | lt than $20? | True
price | 13.50 | lt $20 cheap | True
price | 13.50 | le 13,50 € | True
price | 13.50 | lt two pounds | False
price | 13.50 | between 10; 15 dollars | True
price | 0.45 | lt 50p | True
price | $1.20 | lt 99 cents | False
price | 80p; £1.20 | lt a pound | True
price | 80p; £1.20 | lt 2 | None
price | £430,500 | lt half a million | True
price | £430,500 | gt 1.2 million | False
price | £430,500 | gt 400k | True
price | £1.2m | between 1; 2 million | True
price | £1.2m | lt one and a half million pounds | True
price | £430,500 | lt $500,000 | None
price | 3,50 € | lt EUR 4 | True
price | 1 234,50 | gt 1,000 | True
price | 1.234; 12,50 | gt 1000 | True
price | 1.234; 12.50 | gt 1000 | False
price | 1.299 kr | gt 1000 | None
price | 400 | lt 5 hundred | True
price | free | lt 5 | True
price | £50 per night | lt £60 a night | True
price | £50 per night | lt £60 per week | None
price | 10-20 | is 15 | None
Price (kr) | 25 | lt 30 SEK | True
Price (kr) | 25 | lt 30 euros | None
price per kg | 25 | lt 30 kg | None
Revenue (£m) | 25 | gt £1000 | None
weight | 885g | lt 1 kg | True
weight | 885g | lt half a kilo | False
weight | 885g | lt two pounds | True
weight | 885g | gt 500 | True
weight | 885g | lt 1 litre | None
weight | 885g | lt 1000 Gramm | True
weight | 1500 g | between 1; 2 kg | True
weight | 1500 g | between 500 g; 1 kg | False
weight | 1000 g | is a kilo | True
weight | 980 g | is about 1 kg | True
weight | 454 g | is 1 lb | None
weight | 2 lb 4 oz | is 36 ounces | True
weight | 885 | lt 1 kg | None
weight | 885 | lt two pounds | None
weight | ca 180g | lt 185 g | None
weight | ca 180g | lt 250 g | True
weight_kg | 2 | gt 1500 g | True
Variant Grams | 454 | lt 1 kg | True
Protein per 100g | 5 | lt 1 kg | None
Vitamin C | 5 | lt 10 °C | None
height | 5'10" | lt 6 feet | True
height | 180 cm | gt 5 foot 10 | True
height | 1 1/2 in. | lt 4 cm | True
width | 30 | lt 40 in | None
width | 30 | lt 3 furlongs | None
plot | 30 | lt 40 square yards | None
storage | -18°C | lt 32 °F | True
storage | -18°C | lt minus 10 degrees | True
abv | 5.2% | gt 5 percent | True
discount | 0.2; 0.5 | gt 10% | None
volume | 750ml | lt 1 l | True
volume | 500ml | gt a pint | None
volume | 6 x 330ml | gt 250 ml | True
volume | 6 x 330ml | gt 1 litre | None
size | pack of 6 | ge 6 | True
warranty | 24 months | ge 2 years | True
warranty | 30 days | lt a month | None
age | 3-5 years | is 4 | True
age | 3-5 years | is 6 years old | False
age | 3-5 years | lt 4 | None
age | 2+ years | gt 18 months | True
age | 2+ years | gt 5 | None
rating | 4.5 | gt 3 stars | True
rating | 4/5 | gt 3 | True
dimensions | 126 x 180 mm | lt 200 mm | None
dimensions | width: 2 inches, length: 8 inches | lt 9 inches | None
departure | 10:50 | lt noon | True
departure | 19:00 | lt 7:30 | True
departure | 5:30 pm | gt 17:00 | True
departure | 10:50 | between 9 am; 11 am | True
departure | 10:50 | lt 5 | None
price | 13.50 | lt this one | None
price | 13.50 | lt 5 dollars cheaper | None
population | 250000 | lt 1,2 Millionen | None
stock | 5 | gt 3+ | None
stock | 5 | between 3 and 8 | True
size | 6/8 | gt 5 | None
age | 3+ years | is a 4-year-old | True
power | 1200; 1400; 1600; 1800; 2000 | gt 900 | True
date | March 5-10 | past | None
date | 2027-01-12 | lt 1/2 | None
shelf | D-3 | lt 5 | None
best before | 2027-02-05 | past | False
best before | 2027-01-09 | past | False
best before | 2027-01-08T10:00:00Z | past | True
best before | 5 Feb 2027 | future | True
best before | Friday, February 5th, 2027 | is February | True
best before | 5. März 2027 | lt April 2027 | True
best before | 05-Feb-27 | is 2027-02-05 | True
best before | 01/2027 | past | None
best before | 01/02/2027 | past | None
best before | 01/02/2027 | is this year | True
best before | 01/02/2027; 25/03/2027 | past | False
best before | 01/02/2027; 03/25/2027 | past | True
best before | 31/02/2027 | past | None
best before | 2027-01-10 | is tomorrow | True
best before | 2027-01-11 | is next week | True
best before | 2027-01-10 | is this week | True
best before | 2027-01-20 | is this month | True
best before | 2027-01-31 | lt the end of the month | True
best before | 2027-02-05 | lt March | True
best before | 2028-02-05 | lt March | None
best before | 2027-02-05 | lt 3 weeks | False
best before | 2027-02-05 | is the next 30 days | True
best before | 2027-01-08 | lt 3 days | None
best before | 2027-02-05 | lt Christmas | None
best before | 2027-02-05 | lt Christmas 2027 | None
best before | 2027-02-05 | lt year | None
best before | 2027-02-05 | lt days | None
best before | 2027-02-05 | true | None
date | c.1873 | lt 1900 | True
date | c.1873 | lt 1875 | None
date | c.1873 | is the nineteenth century | True
date | c.1873 | is the 1800s | True
date | c.1873 | lt 100 years | True
date | c.1873 | is early 19th century | None
date | ca. 1765–70 | is 18th century | True
date | 1730–40 | lt 1735 | None
date | 1730–40 | between 1700; 1750 | True
date | 1850s | gt 1849 | True
date | 19th century | lt 1900 | True
date | 19th century | lt 1850 | None
date | 500 B.C. | lt 100 BC | True
date | 500 B.C. | lt 1st century | True
date | exhibited 1812 | lt 1813 | True
date | c. 1821, printed 1830 | lt 1850 | True
date | after 1886 | lt 1900 | None
date | date not known | lt 1900 | None
acquisitionYear | 1916 | is 20th century | True
year | 1965 | is the sixties | True
year | 1965 | gt nineteen fifty | True
year | 1965 | lt 100 | None
year | 1900 | is 19th century | None
year | 1927 | lt 100 years | None
"""


def split_row(row):
    heading, cells, *remainder = (field.strip() for field in row.split("|"))
    values = tuple(cells.split("; "))
    return values[0], Column(heading, values), *remainder


def evaluate_row(row):
    cell, column, condition, expected = split_row(row)
    operator, _, operands = condition.partition(" ")
    computation = evaluate_condition(Operator(operator), cell, column, operands.split("; "), TODAY)
    return computation, expected


@pytest.mark.parametrize("row", CONDITIONS.strip().splitlines())
def test_condition_returns_expected_result(row):
    computation, expected = evaluate_row(row)
    assert str(computation and computation.result) == expected


@pytest.mark.parametrize(
    "row",
    [
        "price | 13.50 | lt under 20? | price 13.50 < 20",
        "weight | 885 g | lt 1 kg | weight 885 g < 1 kg",
        "organic | no | true | organic = yes",
        "stock | 0 | true | stock 0 > 0",
        "best before | 2027-02-05 | past | best before 2027-02-05 < today (2027-01-09)",
        "year | 1873 | is the 1870s | year 1873 within 1870s (1870 to 1879)",
    ],
)
def test_description_states_evaluated_condition(row):
    computation, expected = evaluate_row(row)
    assert computation.description == expected


@pytest.mark.parametrize(
    "row",
    [
        "featured | 1; 0 | flag",
        "stock | 1; 0; 7; 12 | quantity",
        "price | 1900 | quantity",
        "stock | 1900; 1950; 2000; 1800; 1850 | quantity",
        "year | 1900 | date",
        "location | Room 5 | text",
        "contact | 707-769-8000 | text",
        "contact | +44 20 3805 1000 | text",
        "item | 7310865004703 | text",
        "zip | 90210 | text",
        "brand | 3M; Bosch; Makita | text",
        "fabric | 100% cotton | text",
        "version | 1.2.10 | text",
    ],
)
def test_value_type_is_inferred(row):
    cell, column, expected = split_row(row)
    assert infer_value_type(cell, column) == expected


def test_unit_conversion_agrees_with_integer_comparison():
    generator = random.Random(0)
    for _ in range(200):
        grams = generator.randrange(2, 5000)
        limit = grams + generator.choice([-1, 0, 1])
        for operator, expected in (("lt", grams < limit), ("is", grams == limit)):
            computation, _ = evaluate_row(f"weight | {grams}g | {operator} {limit / 1000} kg |")
            assert computation.result == expected


def test_random_input_does_not_raise():
    generator = random.Random(0)
    tokens = [*CONDITIONS.split(), *"-/.,:+'\"()%²", "0", "99999"]

    def generate_text():
        return generator.choice(["", " "]).join(
            generator.choices(tokens, k=generator.randint(1, 3))
        )

    rows = [split_row(row) for row in CONDITIONS.strip().splitlines()]
    for _ in range(1000):
        cell, column, *_ = generator.choice(rows)
        cell = generator.choice([cell, generate_text()])
        operands = [generate_text() for _ in range(generator.choice([1, 1, 2]))]
        evaluate_condition(generator.choice(list(Operator)), cell, column, operands, TODAY)


def test_flags_and_plain_numbers_import_neither_pint_nor_dateparser():
    script = """
import datetime, sys
from vkmn.reasoning.comparison import Column, Operator, evaluate_condition
for operator, cell in ((Operator.TRUE, "yes"), (Operator.LT, "13.50")):
    assert evaluate_condition(operator, cell, Column("price", ()), ["20"], datetime.date.min)
assert not {"pint", "dateparser"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
