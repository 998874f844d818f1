"""Clock times, as minutes since midnight."""

import re
from collections.abc import Sequence
from itertools import product

from vkmn.reasoning.operators import Operator
from vkmn.reasoning.values.intervals import Interval, compare_intervals, get_unanimous_result
from vkmn.reasoning.values.numerals import normalize_value_text, replace_number_words

_TIME = re.compile(r"(\d\d?)(?:([:.])([0-5]\d)(?::00)?)? ?(?:([ap])\.?m\.?|o'?clock)?")
_REWRITES = (
    (r"\b(?:12 )?(?:noon|midday)\b", "12 pm"),
    (r" in the morning", " am"),
    (r" in the (?:afternoon|evening)| tonight", " pm"),
    (r"\bhalf past (\d+)", r"\1:30"),
    (r"\b(?:a )?quarter past (\d+)", r"\1:15"),
    (r"^(?:(?:before|after|by|at|than|from|until|between|and|earlier|later) )+", ""),
)
_HALF_DAY_MINUTES = 12 * 60
_NEARBY_MINUTES = 3 * 60


def _parse_time(text: str) -> list[int]:
    """Return the candidate times of `text`, the 24-hour interpretation first."""
    match = _TIME.fullmatch(text)
    if not match or int(match[1]) > (12 if match[4] else 23):
        return []
    minutes = int(match[1]) * 60 + int(match[3] or 0)
    if match[4]:
        return [minutes % _HALF_DAY_MINUTES + _HALF_DAY_MINUTES * (match[4] == "p")]
    is_ambiguous = int(match[1]) < 12 and not text.startswith("0")
    return [minutes, minutes + _HALF_DAY_MINUTES] if is_ambiguous else [minutes]


def parse_time_cell(cell: str) -> int | None:
    """Return the time in `cell`; without "am" or "pm" it is on the 24-hour clock."""
    text = normalize_value_text(cell)
    return next(iter(_parse_time(text)), None) if re.search(r":|[ap]\.?m", text) else None


def evaluate_time_condition(
    operator: Operator, minutes: int, operands: Sequence[str]
) -> tuple[bool, str] | None:
    """Return the result and the operand as parsed, or None if the result is undetermined."""
    candidates = []
    for operand in operands:
        text = replace_number_words(operand)
        for pattern, replacement in _REWRITES:
            text = re.sub(pattern, replacement, text)
        times = _parse_time(text)
        # "before 7:30", asked of 19:00, means the evening.
        candidates.append([t for t in times if abs(t - minutes) <= _NEARBY_MINUTES] or times)
    targets = [Interval(times[0], times[-1]) for times in product(*candidates)]
    targets = [target for target in targets if target.low <= target.high]
    result = get_unanimous_result(
        compare_intervals(operator, Interval(minutes, minutes), target) for target in targets
    )
    if result is None or (operator is Operator.BETWEEN and len(operands) == 1):
        return None
    bounds = dict.fromkeys(map(int, targets[0]))
    return result, " to ".join(f"{bound // 60:02}:{bound % 60:02}" for bound in bounds)
