"""Candidates for a typed value: those beside a requested key, and those of the right form."""

import re
from collections.abc import Iterator

from vkmn.inputs.boxes import TextLine
from vkmn.inputs.text import tokenize_content_words
from vkmn.scene_text.classifier import TextRequest, ValueType
from vkmn.scene_text.config import SceneTextConfig
from vkmn.scene_text.fields import compile_keys, find_requested_fields, load_fields
from vkmn.scene_text.layout import Layout, Span
from vkmn.scene_text.value_patterns import compile_value_pattern

# Words that say where or how a value is printed, and so do not say which value is meant.
_GENERIC_WORDS = frozenset(
    """amount can code cost costs date displayed find give image item label many much number photo
    picture plate please price printed product read receipt s say screen shown sign sticker tag tell
    time visible written year""".split()  # noqa: SIM905
)
_DIGITLESS_CODE = re.compile(r"[^\s:]+(?: [^\s:]+){0,2}$")


class ValueFinder:
    def __init__(self, request: TextRequest, layout: Layout, config: SceneTextConfig) -> None:
        self._layout, self._config, self._type = layout, config, request.value_type
        self._fields = find_requested_fields(request.question, self._type)
        self._topics = [
            w for w in tokenize_content_words(request.question) if w not in _GENERIC_WORDS
        ]
        field_keys = [key for field in self._fields for key in field.keys]
        self._key_pattern = compile_keys(field_keys or self._list_topic_keys(request.question))
        others = [field for field in load_fields() if field not in self._fields]
        self._other_key_pattern = compile_keys(key for field in others for key in field.keys)
        self._units = [unit for field in self._fields for unit in field.units]

    def find_spans(self) -> list[Span]:
        if self._type is ValueType.NAME:
            return list(self._find_keyed_spans()) if self._fields else []
        return list(self._find_keyed_spans()) or list(self._find_unkeyed_spans())

    def _list_topic_keys(self, question: str) -> list[str]:
        """Return keys for a field that fields.json lacks, such as `tracking number` or a dish."""
        topics = self._topics
        if self._type is ValueType.CODE:  # not the owner in `the code of the pump`
            head = tokenize_content_words(re.split(r"\b(?:of|on|for)\b", question)[0])
            topics = [word for word in topics if word in head] or head
        singulars = [word.removesuffix("s") for word in topics if len(word) > 3]
        keys = [" ".join(topics), *topics, *singulars]
        return [key for key in keys if len(key) > 1]

    def _find_keyed_spans(self) -> Iterator[Span]:
        for line in self._layout.lines:
            others = list(self._other_key_pattern.finditer(line.text)) if self._fields else []
            for key in self._key_pattern.finditer(line.text):
                is_in_other_key = any(
                    other.start() <= key.start() < other.end() and len(other[0]) > len(key[0])
                    for other in others
                )
                if not is_in_other_key and (span := self._find_value(line, key)):
                    yield span

    def _find_value(self, line: TextLine, key: re.Match[str]) -> Span | None:
        """Look after the key in its line, then to its right, then below it."""
        # A key that is more of its line is more specific: `Tea` in `Tea`, not in `Iced Tea`.
        coverage = sum(map(str.isalpha, key[0])) / max(sum(map(str.isalpha, line.text)), 1)
        prior = self._config.key_bonus + self._config.mismatch_penalty * coverage
        if span := self._match_value(line, key.end(), prior):
            return span
        if self._fields and self._type is not ValueType.PRICE and line.text[key.end() :]:
            return None  # the key is a word of a sentence, or its value is of another type
        right = self._layout.find_right_neighbor(line)
        if right and (span := self._match_value(right, 0, prior)):
            return span
        lower = self._layout.find_lower_neighbor(line)
        if not lower or self._has_leading_key(lower):
            return None
        # In a table of keys and values, what is below a key with an empty value is another row's.
        find_left = self._layout.find_left_neighbor
        if not (right or find_left(line)) and find_left(lower):
            return None
        span = self._match_value(lower, 0, prior)
        is_partial_code = span and self._type is ValueType.CODE and span.text != lower.text
        return None if is_partial_code else span

    def _has_leading_key(self, line: TextLine) -> bool:
        if self._type is ValueType.DATE and compile_value_pattern(self._type).match(line.text):
            return False  # it may start with a month's name
        return bool(re.match(r"[^\W\d_]{3,}[\s:]", line.text))

    def _match_value(self, line: TextLine, start: int, prior: float) -> Span | None:
        """Return the first value from `start` on, unless another field's key precedes it."""
        rest = line.text[start:]
        key = line.text[:start].rstrip().casefold()
        if self._type is ValueType.NAME:
            match = re.match(r".+", rest) if key.endswith((":", " by")) else None
        elif self._type is ValueType.CODE:
            match = compile_value_pattern(self._type).match(rest)
            if not match and key.endswith(":"):
                match = _DIGITLESS_CODE.match(rest)  # a password or a model may have no digit
        else:
            match = compile_value_pattern(self._type, self._units).search(rest)
            if not match and self._type is ValueType.QUANTITY:
                match = re.fullmatch(r"\d+(?:[.,]\d+)*", rest)  # the unit is in the key
        if not match or self._starts_with_other_key(rest):
            return None
        skipped = rest[: match.start()]
        if ":" in skipped or (self._fields and self._other_key_pattern.search(skipped)):
            return None
        return self._layout.slice_line(
            line, start + match.start(), start + match.end(), prior, is_keyed=True
        )

    def _starts_with_other_key(self, text: str) -> bool:
        key = self._other_key_pattern.match(text)
        return bool(key and (not key[0][-1].isalnum() or key.end() == len(text)))

    def _find_unkeyed_spans(self) -> Iterator[Span]:
        """Yield values by their form. A code, or a quantity in an unknown unit, needs a key."""
        if self._type is ValueType.CODE or (self._type is ValueType.QUANTITY and not self._units):
            return
        pattern = compile_value_pattern(self._type, self._units)
        for line in self._layout.lines:
            for match in pattern.finditer(line.text):
                if self._is_other_value(line, match.start()):
                    continue
                is_fragment = self._type is ValueType.NUMBER and match[0] != line.text
                prior = -self._config.fragment_penalty * is_fragment
                yield self._layout.slice_line(line, *match.span(), prior)

    def _is_other_value(self, line: TextLine, start: int) -> bool:
        """Return whether the value at `start` has a key, which is not the requested one."""
        key = line.text[:start]
        if not key and (left := self._layout.find_left_neighbor(line)):
            key = left.text
        if not key:
            upper = (o for o in self._layout.lines if self._layout.find_lower_neighbor(o) is line)
            key = next(upper, line).text if self._type is ValueType.DATE else ""
        if self._type is ValueType.PRICE and self._topics:
            return bool(re.search(r"[^\W\d_]{3}", key)) and self._count_prices() > 1
        is_specific = self._fields or self._type is ValueType.NUMBER
        if self._units or not is_specific:
            return False
        return any(match.end() == len(key) for match in self._other_key_pattern.finditer(key))

    def _count_prices(self) -> int:
        pattern = compile_value_pattern(ValueType.PRICE)
        return sum(len(pattern.findall(line.text)) for line in self._layout.lines)
