"""A stub for the record reader's two inference methods, since random weights are uninformative."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from vkmn.inputs.text import compute_stem_set
from vkmn.reasoning.execution import CellScores
from vkmn.reasoning.labels import Intent, Scope, Tag, Verdict
from vkmn.reasoning.operators import Operator
from vkmn.record_reader.reader import QuestionAnalysis

RELEVANT_LOGIT, IRRELEVANT_LOGIT = 12.0, -12.0
_MAKER_STEMS = frozenset(["made", "who"])


@dataclass(frozen=True)
class Script:
    """The reader's outputs. Mappings are keyed by heading, such as `price` or `maker > town`."""

    intent: Intent = Intent.CELL
    scope: Scope = Scope.SPECIFIC
    is_english: bool = True
    tags: Mapping[str, Tag] = field(default_factory=dict)  # by substring of the question
    names: Sequence[str] = ()  # substrings with `Tag.NAME`
    operands: Sequence[str] = ()  # substrings with `Tag.OPERAND`
    operator: Operator | Mapping[str, Operator] = Operator.NONE
    verdict: Verdict | Mapping[str, Verdict] = Verdict.UNDECIDED
    relevance: Mapping[str, float] | None = None  # None selects word overlap with the heading


class ScriptedReader:
    def __init__(self):
        self.script = Script()

    def set_script(self, **fields):
        """Replace the script. Omitted fields revert to their defaults."""
        self.script = Script(**fields)

    def analyze_question(self, text):
        script = self.script
        tags = dict.fromkeys(script.names, Tag.NAME) | dict.fromkeys(script.operands, Tag.OPERAND)
        indices = np.full(len(text), list(Tag).index(Tag.OTHER))
        for substring, tag in (tags | dict(script.tags)).items():
            for match in re.finditer(rf"(?<!\w){re.escape(substring)}(?!\w)", text):
                indices[match.start() : match.end()] = list(Tag).index(tag)
        return QuestionAnalysis(
            text=text,
            intent=create_one_hot(script.intent),
            scope=create_one_hot(script.scope),
            is_english=script.is_english,
            tag_probabilities=np.eye(len(Tag))[indices],
        )

    def score_cells(self, question, cells):
        return [self._score_heading(question, cell.partition(": ")[0]) for cell in cells]

    def _score_heading(self, question, heading):
        def get_label(labels, default):
            return labels.get(heading, default) if isinstance(labels, Mapping) else labels

        relevance = self.script.relevance
        if relevance is None:
            relevance = _compute_overlap_logit(question, heading)
        return CellScores(
            relevance=get_label(relevance, IRRELEVANT_LOGIT),
            operators=create_one_hot(get_label(self.script.operator, Operator.NONE)),
            verdicts=create_one_hot(get_label(self.script.verdict, Verdict.UNDECIDED)),
        )


def create_one_hot(label):
    return {member: float(member is label) for member in type(label)}


def _compute_overlap_logit(question, heading):
    """Each heading of a chain must share a stem with `question`. `who` or `made` adds `maker`."""
    stems = compute_stem_set(question)
    if _MAKER_STEMS & set(re.findall(r"\w+", question.lower())):
        stems |= {"maker"}
    headings = heading.split(" > ")
    is_match = all(stems & compute_stem_set(part) for part in headings)
    return RELEVANT_LOGIT * len(headings) if is_match else IRRELEVANT_LOGIT
