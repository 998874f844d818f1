"""Counts the answers that occur in the image's caption and in the knowledge base."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from vkmn.datasets import Dataset
from vkmn.evaluation.analyses.mentions import Phrase, find_phrase, tokenize_phrase
from vkmn.evaluation.report import get_expected_answer, group_by_answer_type
from vkmn.inputs.text import normalize_relation
from vkmn.knowledge.facts import Fact
from vkmn.utils.errors import VkmnError


@dataclass(frozen=True)
class SourceCounts:
    """Answer counts by source. `caption` and `base` (knowledge base) each include `both`."""

    count: int
    caption: int
    base: int
    both: int
    neither: int


@dataclass(frozen=True)
class SourceBreakdown:
    overall: SourceCounts
    by_answer_type: dict[str, SourceCounts]


@dataclass(frozen=True)
class AnswerSourceReport:
    right: SourceBreakdown
    predicted: SourceBreakdown | None


def count_answer_sources(
    dataset: Dataset,
    captions: Mapping[int, str],
    facts: Iterable[Fact],
    predicted: Sequence[str] | None = None,
) -> AnswerSourceReport:
    """Count over the labeled questions in `captions`, which is keyed by example index.

    An answer must match a phrase of the caption, or a whole subject, relation or object.
    """
    expected = [get_expected_answer(example) for example in dataset.examples]
    caption_phrases = {
        i: tokenize_phrase(caption) for i, caption in captions.items() if expected[i]
    }
    if not caption_phrases:
        raise VkmnError(
            f"No question on these photos has an answer in {dataset.path}. Use more photos."
        )
    entries = _collect_entry_phrases(facts)
    groups = group_by_answer_type(dataset, caption_phrases)

    def compute_breakdown(answers: Sequence[str]) -> SourceBreakdown:
        answer_phrases = {i: tokenize_phrase(answers[i]) for i in caption_phrases}
        in_caption = {
            i
            for i in caption_phrases
            if find_phrase(answer_phrases[i], caption_phrases[i]) is not None
        }
        in_knowledge_base = {i for i in caption_phrases if answer_phrases[i] in entries}
        return SourceBreakdown(
            _count_sources(set(caption_phrases), in_caption, in_knowledge_base),
            {
                name: _count_sources(set(group), in_caption, in_knowledge_base)
                for name, group in groups.items()
            },
        )

    return AnswerSourceReport(
        compute_breakdown(expected), None if predicted is None else compute_breakdown(predicted)
    )


def _collect_entry_phrases(facts: Iterable[Fact]) -> set[Phrase]:
    names, relations = set[str](), set[str]()
    for fact in facts:
        names.update((fact.subject, fact.object))
        relations.add(fact.relation)
    entries = names.union(map(normalize_relation, relations))
    return {tokenize_phrase(entry) for entry in entries} - {()}


def _count_sources(
    group: set[int], in_caption: set[int], in_knowledge_base: set[int]
) -> SourceCounts:
    return SourceCounts(
        count=len(group),
        caption=len(group & in_caption),
        base=len(group & in_knowledge_base),
        both=len(group & in_caption & in_knowledge_base),
        neither=len(group - in_caption - in_knowledge_base),
    )
