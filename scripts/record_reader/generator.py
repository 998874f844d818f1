"""An endless, seeded stream of training examples."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Any

from record_reader import published
from record_reader.example import (
    NO_CELL,
    PLAIN,
    UNLABELED,
    Example,
    Segment,
    Tags,
    add_noise,
    fill_template,
    is_validation,
)
from record_reader.sampling import (
    ORDERED_TYPES,
    join_items,
    sample_id,
    sample_items,
    sample_operand,
    sample_subject,
    sample_value,
)
from record_reader.tables import (
    DATA_DIRECTORY,
    Column,
    Table,
    read_json_lines,
    read_relations,
    read_table_file,
    read_tables,
)
from vkmn.bundled import CATEGORIES
from vkmn.inputs.text import compute_stem_set, normalize_relation
from vkmn.reasoning.labels import NAME_HEADING, Intent, Scope, Tag, Verdict, format_cell
from vkmn.reasoning.operators import Operator

type Samplers = dict[Callable[[Random], Example | None], float]  # with their weights

TEMPLATES = json.loads((DATA_DIRECTORY / "templates.json").read_bytes())
_REMOVAL_RATE = 0.22  # of examples whose answering column is removed
_VALIDATION_FRACTION = 0.06  # of the tables and readings
_COMMON_TABLE_RATE = 0.05  # a uniform sample has too few of the columns that most sheets have
_FREE_TEXT_RATE = 0.2  # of examples with an irrelevant note
_OPERAND: Tags = (Tag.OPERAND,)


class ExampleGenerator:
    """Samples one split. Validation holds out whole tables, readings and human questions."""

    def __init__(
        self,
        data_directory: Path,
        validation: bool = False,
        negative_count: int = 3,
        removal_rate: float = _REMOVAL_RATE,
    ) -> None:
        self.negative_count, self.removal_rate = negative_count, removal_rate
        common_path = DATA_DIRECTORY / "common_tables.jsonl"
        self.common_tables = [] if validation else read_table_file(common_path)

        def select[T](items: list[T], get_key: Callable[[T], str]) -> list[T]:
            return [
                i for i in items if is_validation(get_key(i), _VALIDATION_FRACTION) == validation
            ]

        self.tables = select(read_tables(), lambda table: table.table)
        self.english_tables = [table for table in self.tables if not table.multilingual]
        # Tables with typed columns and named things exercise more of the heads.
        weights = (len(t.columns) * (2.5 if t.names else 1) for t in self.tables)
        self.table_weights = list(accumulate(weights))
        self.columns = [column for table in self.english_tables for column in table.columns]
        self.relations = read_relations("objects") + read_relations("field")
        self.second_hops = read_relations("further")
        paths = sorted(DATA_DIRECTORY.glob("readings*.jsonl"))
        readings = [reading for path in paths for reading in read_json_lines(path)]
        self.readings = select(readings, lambda reading: reading["cell"])
        self.intents = json.loads((DATA_DIRECTORY / "intents.json").read_bytes())
        self.categories = json.loads(CATEGORIES.read_bytes())
        self.image_questions = published.read_image_questions(data_directory)
        self.fvqa_rows = published.read_fvqa_rows(data_directory)
        self.record_rows = {}
        for name in published.RECORD_SETS:
            rows = published.read_record_rows(data_directory, name)
            self.record_rows[name] = [row for row in rows if row["is_validation"] == validation]
        self.record_weights = {
            name: list(accumulate(row["weight"] for row in rows))
            for name, rows in self.record_rows.items()
        }
        self.names = [name for table in self.tables for name in table.names]
        self.nouns = [noun for table in self.english_tables for noun in table.nouns]

    def sample(self, random: Random) -> Example:
        samplers: Samplers = {
            self._sample_lookup: 30,
            self._sample_condition: 30,
            self._sample_near_miss: 13,
            self._sample_record_row: 10,
            self._sample_reading: 5,
            self._sample_category: 3,
            self._sample_chain: 3,
            self._sample_reverse: 2.5,
            self._sample_fvqa: 1,
            self._sample_image_question: 5,
            self._sample_intent: 4,
            self._sample_compound: 3,
            self._sample_negated_flag: 1.5,
        }
        example = self._sample_from(random, samplers)
        # Otherwise a column of free text is the target of almost every example that has one.
        if example.cells and random.random() < _FREE_TEXT_RATE:
            cell = random.choice(self.readings)["cell"]
            if not compute_stem_set(cell) & compute_stem_set(example.question):
                example.cells.append(format_cell((random.choice(TEMPLATES["notes"]),), cell))
        return example

    def sample_addressing_example(self, random: Random) -> Example:
        """Return a question about one record. Its cell, if there is one, is the target."""
        samplers: Samplers = {
            self._sample_lookup: 34,
            self._sample_condition: 22,
            self._sample_near_miss: 18,
            self._sample_record_row: 22,
            self._sample_reading: 2,
            self._sample_category: 1,
            self._sample_chain: 1.5,
            self._sample_image_question: 2,
            self._sample_intent: 1.5,
        }
        while True:
            example = self._sample_from(random, samplers)
            if example.cells:
                return example

    @staticmethod
    def _sample_from(random: Random, samplers: Samplers) -> Example:
        (sampler,) = random.choices(list(samplers), list(samplers.values()))
        example = None
        while example is None:  # a sampler rejects a column that has no suitable template
            example = sampler(random)
        return replace(example, segments=add_noise(random, example.segments))

    def _sample_table(self, random: Random) -> Table:
        if self.common_tables and random.random() < _COMMON_TABLE_RATE:
            weights = [len(table.columns) for table in self.common_tables]
            return random.choices(self.common_tables, weights)[0]
        if random.random() < 0.04:
            kind = random.choice(random.choice(self.relations).kinds)
            columns = random.sample(self.relations, 40)
            columns = [column for column in columns if kind in column.kinds][:8]
            return Table(kind, columns=columns or self.relations[:8])
        return random.choices(self.tables, cum_weights=self.table_weights)[0]

    def _fill_question(
        self,
        random: Random,
        table: Table,
        template: str,
        heading: str = "",
        default_tags: Tags = PLAIN,
        **operands: str,
    ) -> list[Segment]:
        names = table.names if table.names and random.random() < 0.6 else self.names
        subject = sample_subject(random, table.nouns or self.nouns, names, table.multilingual)
        if subject in ([("it", PLAIN)], [("this", PLAIN)]):
            template = template.replace("{it}'s", "its")
        slots = {name: [(value, _OPERAND)] for name, value in operands.items()}
        slots |= {"it": subject, "h": [(normalize_relation(heading), PLAIN)]}
        return fill_template(template, default_tags, **slots)

    def _sample_cell(self, random: Random, column: Column, value: str | None = None) -> str:
        is_foreign = column.foreign_headings and random.random() < 0.25
        heading = random.choice(column.foreign_headings if is_foreign else column.headings)
        return format_cell((heading,), sample_value(random, column) if value is None else value)

    def _sample_negatives(
        self, random: Random, table: Table, column: Column | None, question: str, count: int
    ) -> list[str]:
        """Return cells of other columns, favoring those with the same type or shared words."""
        stems = compute_stem_set(question) | (column.stems if column else set())

        def sample_priority(other: Column) -> float:
            shares_words = bool(stems & other.stems)
            is_same_type = column is not None and other.type == column.type
            # Price and cost always appear together, since only their ranking separates them.
            is_hard_negative = (
                is_same_type and other.type == "money" and table in self.common_tables
            )
            return random.random() + 0.6 * shares_words + 0.3 * is_same_type + is_hard_negative

        others = [other for other in table.columns if other is not column]
        others.sort(key=sample_priority, reverse=True)
        cells = [self._sample_cell(random, other) for other in others[:count]]
        if column and random.random() < 0.3:
            cells += self._sample_unrelated_cells(random, question, 1, column.type)
        if others and random.random() < 0.1:
            second_hop = random.choice(self.second_hops)
            headings = (random.choice(random.choice(others).headings), second_hop.headings[0])
            cells.append(format_cell(headings, sample_value(random, second_hop)))
        if random.random() < 0.25 and not (column and stems & {"name", "titl", "call"}):
            cells.append(format_cell((NAME_HEADING,), random.choice(table.names or self.names)))
        return cells

    def _build_example(
        self,
        random: Random,
        table: Table,
        column: Column | None,
        segments: list[Segment],
        cell: str | None,
        **labels: Any,
    ) -> Example:
        """Return an example with `cell` as its target, unless the target is removed."""
        example = Example(segments, **labels)
        count = self.negative_count - (example.operator != (Operator.NONE,))
        example.cells = self._sample_negatives(random, table, column, example.question, count)
        if column and column.visible:
            example.scope = (Scope.VISIBLE,)
        if cell is None or random.random() < self.removal_rate:
            return replace(example, operator=(), verdict=())
        return replace(example, cells=[cell, *example.cells], target=0)

    def _sample_lookup(self, random: Random) -> Example | None:
        table = self._sample_table(random)
        if table.unanswered and random.random() < 0.08:
            template = random.choice(table.unanswered)
            segments = self._fill_question(random, table, template, default_tags=UNLABELED)
            return self._build_example(random, table, None, segments, None)
        column = random.choice(table.columns)
        cell = self._sample_cell(random, column)
        if random.random() * (len(column.open) + len(column.ask)) < len(column.open):
            template = random.choice(column.open)
            segments = self._fill_question(random, table, template, default_tags=UNLABELED)
            return self._build_example(random, table, column, segments, cell)
        if not column.ask:
            return None
        is_generic = not table.multilingual and random.random() < 0.1
        template = random.choice(
            TEMPLATES["ask"] if is_generic else column.ask + column.foreign_ask
        )
        segments = self._fill_question(random, table, template, random.choice(column.headings))
        operator = () if column.type == "flag" else (Operator.NONE,)
        return self._build_example(random, table, column, segments, cell, operator=operator)

    def _sample_near_miss(self, random: Random) -> Example | None:
        """Ask about a column's topic, but for something that the column does not hold."""
        table = self._sample_table(random)
        column = random.choice(table.columns)
        if not column.near:
            return None
        segments = self._fill_question(
            random, table, random.choice(column.near), default_tags=UNLABELED
        )
        example = Example(segments, scope=() if column.visible else (Scope.SPECIFIC,))
        count = self.negative_count - 2
        example.cells = self._sample_negatives(random, table, column, example.question, count)
        example.cells.append(self._sample_cell(random, column))
        return example

    def _sample_test_template(
        self, random: Random, table: Table, column: Column
    ) -> tuple[Operator | None, str]:
        tests = column.tests
        group = {"year": "date", "money": "number", "count": "number"}.get(column.type, column.type)
        generic_rate = 0.2 if table.names else 0.5
        if (
            group in TEMPLATES["tests"]
            and not table.multilingual
            and random.random() < generic_rate
        ):
            tests = TEMPLATES["tests"][group]
        pairs = [
            (Operator(name), template)
            for name, templates in tests.items()
            for template in templates
        ]
        return random.choice(pairs) if pairs else (None, "")

    def _sample_condition(self, random: Random) -> Example | None:
        table = self._sample_table(random)
        column = random.choice(table.columns)
        operator, template = self._sample_test_template(random, table, column)
        if operator is None or (column.type == "text" and random.random() < 0.5):
            return None
        if column.type == "flag" and "{x}" in template:
            return None
        value = sample_value(random, column)
        operands: dict[str, str] = {}
        verdict: tuple[Verdict, ...] = ()
        is_membership = operator in (Operator.IS, Operator.IS_NOT)
        if column.type in ORDERED_TYPES:
            operands = {name: sample_operand(random, column) for name in "xy"}
            if not is_membership and "than {x}" in template and random.random() < 0.1:
                operands["x"] = random.choice([*table.names, sample_id(random)])
        elif "{x}" in template:
            value, operand, is_match = _sample_membership(random, column)
            operands = {"x": operand, "y": random.choice(column.values)}
            if is_membership:
                verdict = _get_verdict(is_match, operator)
        elif column.type == "list" and not is_membership and random.random() < 0.4:
            value = "none"
        heading = random.choice(column.headings)
        segments = self._fill_question(random, table, template, heading, PLAIN, **operands)
        cell = self._sample_cell(random, column, value)
        labels = {"operator": (operator,), "verdict": verdict}
        return self._build_example(random, table, column, segments, cell, **labels)

    def _sample_negated_flag(self, random: Random) -> Example | None:
        """Ask with the heading's word, with or without a negating prefix."""
        table = random.choice(self.english_tables)
        column = random.choice(table.columns)
        heading = random.choice(column.headings)
        word = re.sub(r"^is |\?$", "", normalize_relation(heading))
        if column.type != "flag" or not re.fullmatch(r"(?!un|non?\b)[a-z ]+(ed|ble|ant|ic)", word):
            return None
        prefix = random.choice(["", "", "", "non-", "non ", "not ", "un"])
        template = random.choice(["Is {it} {h}?", "{h}?", "Is {it} a {h} one?", "Is this one {h}?"])
        segments = self._fill_question(random, table, template, prefix + word)
        cell = format_cell((heading,), sample_value(random, column))
        operator = (Operator.FALSE if prefix else Operator.TRUE,)
        return self._build_example(random, table, column, segments, cell, operator=operator)

    def _sample_record_row(self, random: Random) -> Example:
        (name,) = random.choices(published.RECORD_SETS, [2, 4, 1.5, 4])
        (row,) = random.choices(self.record_rows[name], cum_weights=self.record_weights[name])
        remove_target, use_name = random.random() < self.removal_rate, random.random() < 0.25
        example = published.convert_record_row(row, remove_target, use_name)
        has_target = example.target != NO_CELL
        target_cells = [example.cells.pop(example.target)] if has_target else []
        stems = compute_stem_set(example.question + " " + normalize_relation(row["column"] or ""))

        def sample_priority(cell: str) -> float:
            return random.random() + 0.6 * bool(stems & compute_stem_set(cell))

        negatives = sorted(example.cells, key=sample_priority)[-self.negative_count :]
        return replace(example, cells=target_cells + negatives, target=0 if has_target else NO_CELL)

    def _sample_reading(self, random: Random) -> Example | None:
        reading = random.choice(self.readings)
        key = random.choice(["yes", "no", "yes", "no", "open", "ask", "unrelated"])
        if not reading.get(key):
            return None
        subject = sample_subject(random, [], self.names)
        example = Example(fill_template(random.choice(reading[key]), UNLABELED, it=subject))
        example.scope = ()  # some readings describe appearance
        example.cells = [format_cell((random.choice(reading["headings"]),), reading["cell"])]
        example.cells += self._sample_unrelated_cells(random, example.question, 1)
        if key == "ask":
            example.target, example.operator = 0, (Operator.NONE,)
        elif key != "unrelated":
            example.target, example.operator = 0, (Operator.IS, Operator.IS_NOT)
            example.verdict = (Verdict.UNDECIDED if key == "open" else Verdict(key),)
        return example

    def _sample_unrelated_cells(
        self, random: Random, question: str, count: int, excluded_type: str | None = None
    ) -> list[str]:
        """Return cells of random columns not of `excluded_type`, which could be target synonyms."""
        stems = compute_stem_set(question)
        return [
            self._sample_cell(random, column)
            for column in random.sample(self.columns, count)
            if not stems & column.stems and column.type != excluded_type
        ]

    def _sample_category(self, random: Random) -> Example:
        """Ask about a category, such as dairy, of a cell that lists members, such as butter."""
        (group,) = random.choices(["allergens", "materials", "regions", "colours"], [7, 1, 1, 1])
        categories, templates = self.categories[group], TEMPLATES["categories"][group]

        def get_terms(name: str) -> list[str]:
            synonyms: list[str] = categories[name].get("synonyms", [])
            return [name] * (name != "other") + synonyms

        def sample_item(name: str) -> str:
            is_term = name != "other" and random.random() < 0.45
            return random.choice(get_terms(name) if is_term else categories[name]["members"])

        target_category = random.choice([name for name in categories if name != "other"])
        others = [name for name in categories if name != target_category]
        others += ["other"] * len(others) * ("other" in categories and random.random() < 0.5)
        count = random.randint(0, 5) if group == "allergens" else 0
        items = [sample_item(random.choice(others)) for _ in range(count)]
        is_match: bool | None = random.random() < 0.5
        item = sample_item(target_category if is_match else random.choice(others))
        if group == "allergens" and random.random() < 0.2:
            items.append(random.choice(TEMPLATES["hedges"]).format(item))
            is_match = None if is_match else False
        else:
            items.insert(random.randint(0, len(items)), item)
        value = join_items(random, list(dict.fromkeys(items)))
        if group == "allergens" and random.random() < 0.06:
            value, is_match = "none", False
        operator = random.choice([Operator.IS, Operator.IS, Operator.IS_NOT])
        operand = random.choice([target_category, target_category, *get_terms(target_category)[:4]])
        segments = self._fill_question(
            random, Table(group), random.choice(templates[operator]), x=operand
        )
        example = Example(segments, operator=(operator,), verdict=_get_verdict(is_match, operator))
        example.scope = (Scope.VISIBLE,) if group == "colours" else (Scope.SPECIFIC,)
        example.cells = [format_cell((random.choice(templates["headings"]),), value)]
        example.cells += self._sample_unrelated_cells(random, example.question, 1)
        return replace(example, target=0)

    def _sample_chain(self, random: Random) -> Example | None:
        table = self._sample_table(random)
        first = random.choice(table.columns)
        if random.random() < 0.4:
            first = random.choice([column for column in self.relations if column.referents])
            table = Table("chain", columns=random.sample(self.relations, 4))
        if first.type != "text" or table.multilingual:
            return None
        pool = [column for column in self.second_hops if first.value_kind in column.kinds]
        if len(pool) < 3:
            pool = random.choice([self.second_hops, random.choice(self.english_tables).columns])
        second, sibling = random.sample(pool, 2)
        heading = random.choice(first.headings)
        referent = random.choice([*first.referents * 3, *TEMPLATES["referents"]])
        templates = [template for template in second.ask if "{it}" in template]
        generic = f"What is the {normalize_relation(random.choice(second.headings))} of {{it}}?"
        template = random.choice([*templates, generic]).replace("{it}", referent)
        segments = self._fill_question(random, table, template, heading)

        def format_chain(first_heading: str, column: Column) -> str:
            headings = (first_heading, random.choice(column.headings))
            return format_cell(headings, sample_value(random, column))

        cell = format_chain(heading, second)
        example = self._build_example(
            random, table, first, segments, cell, operator=(Operator.NONE,)
        )
        example.cells = [*example.cells[:2], format_chain(heading, sibling)]
        example.cells.append(format_cell((heading,), sample_value(random, first)))
        example.cells.append(self._sample_cell(random, second))
        example.cells.append(format_chain(random.choice(self.relations).headings[0], second))
        return example

    def _sample_reverse(self, random: Random) -> Example | None:
        table = self._sample_table(random)
        column = random.choice(table.columns)
        if column.type in ("flag", "sentence") or table.multilingual:
            return None
        if not column.find and random.random() < 0.85:
            return None
        value, operand, is_match = _sample_membership(random, column)
        template = random.choice(column.find or TEMPLATES["find"])
        segments = self._fill_question(
            random, table, template, random.choice(column.headings), x=operand
        )
        cell = self._sample_cell(random, column, value)
        verdict = _get_verdict(is_match, Operator.IS) if "{x}" in template else ()
        labels = {"intent": (Intent.REVERSE,), "verdict": verdict}
        return self._build_example(random, table, column, segments, cell, **labels)

    def _sample_fvqa(self, random: Random) -> Example | None:
        row, *others = random.sample(self.fvqa_rows, 4)
        example = Example([(row["question"], UNLABELED)], scope=(Scope.GENERAL,), target=0)
        others = [other for other in others if other["fact_relation"] != row["fact_relation"]]
        example.cells = [
            format_cell((fact_row["fact_relation"],), fact_row["fact_object"])
            for fact_row in (row, *others)
        ]
        if row["answer"] == row["fact_object"]:
            return replace(example, operator=(Operator.NONE,))
        if row["answer"] != row["fact_subject"]:
            return None
        example.intent, example.verdict = (Intent.REVERSE,), (Verdict.YES,)
        if others and random.random() < 0.5:
            example.cells[0] = format_cell((row["fact_relation"],), others[0]["fact_object"])
            example.verdict = (Verdict.NO,)
        return example

    def _sample_image_question(self, random: Random) -> Example:
        (scope,) = random.choices([Scope.VISIBLE, Scope.GENERAL], [3, 1])
        question = random.choice(self.image_questions[scope])
        table = random.choice(self.english_tables)
        columns = [
            column
            for column in table.columns
            if not column.visible and not compute_stem_set(question) & column.stems
        ]
        cells = [self._sample_cell(random, column) for column in columns]
        cells = random.sample(cells, min(len(cells), 2))
        return Example([(question, UNLABELED)], cells, scope=(scope,))

    def _sample_intent(self, random: Random) -> Example:
        (key,) = random.choices(list(self.intents), [len(v) ** 0.5 for v in self.intents.values()])
        table = random.choice(self.english_tables)
        subject = sample_subject(random, table.nouns, table.names or self.names)
        template = random.choice(self.intents[key])
        example = Example(fill_template(template, UNLABELED, it=subject))
        if key == "record":
            return replace(example, intent=(Intent.RECORD,))
        if key == "set":
            if random.random() < 0.4:
                column = random.choice(table.columns)
                template = random.choice(TEMPLATES["aggregate"])
                heading, value = random.choice(column.headings), sample_value(random, column)
                example = Example(self._fill_question(random, table, template, heading, x=value))
            return replace(example, intent=(Intent.AGGREGATE,))
        columns = [
            c for c in table.columns if not c.visible and "name" not in c.headings[0].lower()
        ]
        example.cells = [self._sample_cell(random, c) for c in random.sample(columns, 2)]
        if key == "name":
            name = random.choice([*table.names, *table.nouns] or self.names)
            example.cells.insert(0, format_cell((NAME_HEADING,), name))
            example.target, example.operator = 0, (Operator.NONE,)
        return replace(example, scope=(Scope.SPECIFIC if key == "unanswerable" else Scope.VISIBLE,))

    def _sample_compound(self, random: Random) -> Example | None:
        table = random.choice(self.english_tables)
        columns = random.sample(table.columns, 2)
        if random.random() < 0.3:
            templates = random.choice(TEMPLATES["compound"])
        else:
            pools = [[*column.ask, *column.tests.get("true", [])] for column in columns]
            if not all(pools):
                return None
            first, second = (random.choice(pool) for pool in pools)
            separator = random.choice(["and", "and", "and", "?", "? And", "? Also,", "&"])
            if match := first.startswith("Is {it} ") and re.match(r"Is \{it\} (.*)", second):
                second = random.choice([second, match[1]])
            second = second.replace("{it}", "it")
            if separator != "?":
                second = second[0].lower() + second[1:]
            gap = "" if separator[0] == "?" else random.choice([" ", " ", ", "])
            templates = [first.rstrip("?.") + gap, separator, " " + second]
        first_segments, second_segments = (
            self._fill_question(random, table, template, random.choice(column.headings))
            for template, column in zip(templates[::2], columns, strict=True)
        )
        segments = [*first_segments, (templates[1], (Tag.SEPARATOR,)), *second_segments]
        return Example(segments, scope=())


def _sample_membership(random: Random, column: Column) -> tuple[str, str, bool]:
    """Return a cell's value, an operand, and whether the value has it."""
    is_list = column.type == "list"
    items = sample_items(random, column.values) if is_list else [random.choice(column.values)]
    absent = [value for value in column.values if value not in items]
    is_match = not absent or random.random() < 0.5
    operand = random.choice(items if is_match else absent)
    if is_match and not is_list and re.search(r"\d", operand) and random.random() < 0.3:
        operand = re.sub(r"\d(?!\d)", lambda digit: str((int(digit[0]) + 3) % 10), operand)
        is_match = False
    elif re.fullmatch(r"[A-Z]\w+ [A-Z]\w+", operand) and is_match and random.random() < 0.2:
        items[items.index(operand)] = ", ".join(reversed(operand.split()))
    return join_items(random, items), operand, is_match


def _get_verdict(is_match: bool | None, operator: Operator) -> tuple[Verdict, ...]:
    if is_match is None:
        return (Verdict.UNDECIDED,)
    return (Verdict.YES if is_match == (operator is Operator.IS) else Verdict.NO,)
