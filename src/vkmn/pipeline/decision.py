"""Chooses the source of an answer: a record, the memory network, scene text, or `unknown`.

A record answer's confidence is P(thing) * P(column) * P(operation).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.language_detection import Language
from vkmn.inputs.question_preprocessing import NOT_ENGLISH_MESSAGE
from vkmn.inputs.text import (
    compute_stem_set,
    normalize_question,
    normalize_relation,
    normalize_text,
)
from vkmn.knowledge.facts import Fact, RecognizedThing
from vkmn.linking.image_linker import ImageLinker
from vkmn.linking.matches import Link
from vkmn.linking.mentions import Mention, is_described_by_record
from vkmn.linking.positions import Position
from vkmn.linking.recognized_things import list_nearest_things, list_recognized_things
from vkmn.models.inference_model import InferenceModel
from vkmn.models.slots import Basis
from vkmn.pipeline import answer_builders
from vkmn.pipeline.answer import Answer, ReasonCode, ThingReference
from vkmn.pipeline.answer_builders import (
    NetworkResult,
    convert_to_abstention,
    create_abstention,
    create_record_answer,
)
from vkmn.pipeline.cell_answers import answer_from_cells, match_choice
from vkmn.pipeline.confidence import calibrate_confidence
from vkmn.pipeline.memory_decision import decode_output
from vkmn.pipeline.question_parts import QuestionPart
from vkmn.pipeline.text_answers import MISSING_VALUE_CODES, TextCandidates
from vkmn.reasoning.labels import NAME_HEADING, Intent, Scope, Tag
from vkmn.record_reader.reader import RecordReader
from vkmn.retrieval.index.fact_index import NO_THING
from vkmn.retrieval.records.addressing import CellAddresser
from vkmn.retrieval.records.catalog import Catalog, Subject
from vkmn.retrieval.records.reverse_lookup import find_things_by_value, is_equality_question
from vkmn.scene_text.config import SceneTextConfig

_MAX_HOMONYMS = 8
_UNSUPPORTED_AGGREGATE_REASON = "counts, filters and comparisons across things are not supported"


@dataclass(frozen=True)
class RecordContext:
    """The state shared by the questions of one `Answerer.ask_many` call."""

    catalog: Catalog
    reader: RecordReader
    encoders: FeatureExtractor
    selected_subject: Subject | None
    linker: ImageLinker | None  # None without an image
    # For a fine-tuned model: whether it was trained to answer such a question from the image.
    is_trained_question: Callable[[str], bool]


class RecordDecision:
    """Decides one part of a question. A result of None passes it to the memory network."""

    def __init__(
        self, part: QuestionPart, context: RecordContext, position: Position | None
    ) -> None:
        self._part, self._context, self._position = part, context, position
        self._analysis, self._catalog, self._linker = part.analysis, context.catalog, context.linker
        self._config = context.reader.settings
        self._addresser = CellAddresser(
            part.addressed_text,
            self._analysis,
            context.reader,
            context.encoders,
            self._catalog,
        )
        self._intent = max(self._analysis.intent, key=lambda intent: self._analysis.intent[intent])
        self._mention = part.mentions[0] if part.mentions else None
        self._has_linked_image = False
        self._image_link: Link | None = None

    def decide_answer(self) -> Answer | None:
        if (answer := self._decide_by_intent()) is None:
            return None
        answer = replace(answer, read_as=normalize_question(self._analysis.text))
        if not (self._linker and self._has_linked_image):
            return answer
        registry, recognition = self._catalog.registry, self._linker.recognition
        recognized = list_recognized_things(self._linker.query, registry, recognition)
        if link := self._image_link:
            linked_things = (
                self._convert_link_to_things(link) if link.evidence and not link.is_by_name else []
            )
            recognized = [
                thing
                for thing in linked_things
                if all(thing.id != other.id for other in recognized)
            ] + recognized
        closest = answer.closest or list_nearest_things(registry, recognition)
        return replace(answer, seen=recognized, closest=closest)

    def _decide_by_intent(self) -> Answer | None:
        if self._intent is Intent.REVERSE and (answer := self._answer_reverse_question()):
            return answer
        mentioned_subjects = {
            subject for mention in self._part.mentions for subject in mention.subjects[:1]
        }
        if self._intent is Intent.AGGREGATE or len(mentioned_subjects) > 1:
            return self._abstain_unless_visible(
                ReasonCode.UNSUPPORTED_QUESTION, _UNSUPPORTED_AGGREGATE_REASON
            )
        if link := self._get_explicit_link():
            return self._answer_about_link(link)
        if self._intent is Intent.REVERSE:
            if self._linker and self._analysis.scope[Scope.SPECIFIC] < 0.5:
                return None
            reason = "no thing's record was matched to this value"
            return self._abstain_unless_visible(ReasonCode.NO_MATCHING_THING, reason)
        return self._answer_without_explicit_link()

    def _get_explicit_link(self) -> Link | None:
        """Link to the subject that the question names exactly, or else to `selected_subject`."""
        mention, selected = self._mention, self._context.selected_subject
        if mention and mention.subjects:
            is_noun = mention.tag is not Tag.NAME
            is_demonstrative = mention.tag is Tag.DEMONSTRATIVE_NOUN
            if (
                selected
                and is_noun
                and (is_demonstrative or self._is_described_by_record(mention, [selected]))
            ):
                return Link([selected])
            if selected in mention.subjects and selected:
                return Link([selected])
            has_reference_images = any(
                subject.thing_index in self._catalog.registry.nouns_by_thing
                for subject in mention.subjects
            )
            needs_image = has_reference_images and (is_demonstrative or len(mention.subjects) > 1)
            if not (self._linker and needs_image):
                return Link(
                    mention.subjects,
                    is_by_name=is_noun and not selected and not has_reference_images,
                )
        return Link([selected]) if selected else None

    def _answer_without_explicit_link(self) -> Answer | None:
        """Address the catalog's columns before linking, which most image questions do not need."""
        heading = ""
        if self._intent is not Intent.RECORD:
            ranked = self._addresser.rank_cells(self._catalog.exemplars)
            if best := self._addresser.select_best_candidates(ranked):
                heading = best[0].cell.headings[0]
            elif self._is_visible():
                return None
        link = self._link_image(normalize_relation(heading)) or self._link_partial_name()
        # The best column overall may be another schema's synonym of one that the thing has.
        if link := link or (self._link_image("") if heading else None):
            return self._answer_about_link(link)
        if self._mention and not self._mention.subjects:
            is_missing = self._mention.tag is Tag.NAME or not self._linker
            if is_missing and self._mention.tag is not Tag.DEMONSTRATIVE_NOUN:
                return self._abstain_for_missing_thing(self._mention)
        if not self._linker:
            reason = "the question names no thing: give its name or id, or a photo"
            return create_abstention(ReasonCode.THING_NOT_SPECIFIED, reason)
        if heading or self._intent is Intent.RECORD:
            reason = "none of your things is recognised in this photo"
            if self._linker.recognition.recognized:
                reason = f"{_describe_position_failure(self._position)}: say which thing you mean"
            elif heading:
                reason = (
                    f"your facts give {heading!r}, but for nothing that is recognised in this photo"
                )
            return self._abstain_unless_visible(ReasonCode.THING_NOT_RECOGNIZED, reason)
        if self._analysis.scope[Scope.SPECIFIC] < self._config.min_specific_probability:
            return None
        reason = "no column of your facts was matched to this question"
        return self._abstain_unless_visible(ReasonCode.NO_COLUMN, reason)

    def _link_image(self, heading: str) -> Link | None:
        """Link the image to a subject whose schema can have `heading`.

        A subject with a blank cell stays eligible, so that a similar thing's value is never
        returned.
        """

        def is_eligible(subject: Subject) -> bool:
            if self._mention and self._mention.subjects:
                return subject in self._mention.subjects
            if heading in ("", NAME_HEADING):
                return True
            headings = {
                normalize_relation(fact.relation) for fact in self._catalog.get_facts([subject])
            }
            has_reference_images = subject.thing_index in self._catalog.registry.nouns_by_thing
            return has_reference_images or any(
                self._catalog.compute_cooccurrence(heading, other) for other in headings
            )

        if self._linker:
            noun = self._mention.text if self._mention else ""
            self._has_linked_image = True
            self._image_link = self._linker.link_subjects(is_eligible, noun, self._position)
        return self._image_link

    def _link_partial_name(self) -> Link | None:
        mention = self._mention
        if not mention or (self._linker and mention.tag is Tag.DEMONSTRATIVE_NOUN):
            return None
        subjects = self._catalog.find_subjects_by_stems(compute_stem_set(mention.text))
        if mention.tag is Tag.NAME:
            subjects = [
                subject for subject in subjects if is_described_by_record(mention, [subject.name])
            ]
            subjects = self._catalog.find_subjects_by_code(mention.text) or subjects
        return Link(subjects, mention.probability) if subjects else None

    def _answer_about_link(self, link: Link) -> Answer | None:
        if self._mention and self._is_other_thing(self._mention, link):
            if not (name_link := self._link_partial_name()):
                return self._abstain_for_missing_thing(self._mention)
            link = name_link
        elif competitor := self._find_competing_subject(link):
            return self._abstain_for_homonyms(Link([*link.subjects, competitor]))
        if not (verified_link := self._apply_barcodes(link)):
            reason = f"the code in this photo was not read as that of {link.subjects[0].name}"
            return self._abstain_unless_visible(ReasonCode.THING_NOT_RECOGNIZED, reason)
        link = verified_link
        subject, facts = link.subjects[0], self._get_facts(link)
        is_ambiguous = len(link.subjects) > 1
        if self._intent is Intent.RECORD:
            if is_ambiguous:
                return self._abstain_for_homonyms(link)
            return answer_builders.create_whole_record_answer(subject, facts, link.probability)
        cells = self._catalog.get_cells(subject, facts)
        if len({linked.name for linked in link.subjects}) > 1:
            cells = [cell for cell in cells if cell.column_key != (NAME_HEADING,)]
        ranked = self._addresser.rank_cells(cells, include_blanks=True)
        best = self._addresser.select_best_candidates(ranked)
        if best and not best[0].is_blank:
            return answer_from_cells(
                best, ranked, cells, link, self._analysis, self._catalog, self._config
            )
        if is_ambiguous and (best or self._analysis.name_probability > 0.5):
            return self._abstain_for_homonyms(link)
        if best:
            reason = f"your facts give no {' > '.join(best[0].cell.headings)!r} for {subject.name}"
            return create_abstention(ReasonCode.BLANK_CELL, reason, best[0].probability)
        # A thing known only by a common name, such as `giraffe`, has general facts too.
        is_specific = self._analysis.scope[Scope.SPECIFIC] >= self._config.min_specific_probability
        if link.is_by_name and self._linker and not is_specific:
            return None
        reason = f"no column for {subject.name} was matched to this question"
        confidence = 1 - sum(candidate.probability for candidate in ranked)
        return self._abstain_unless_visible(ReasonCode.NO_COLUMN, reason, confidence)

    def _apply_barcodes(self, link: Link) -> Link | None:
        """Verify `link` by barcode. A selected subject or an exact name or id takes precedence."""
        mention = self._mention
        is_named = bool(mention and mention.subjects and mention.tag is Tag.NAME)
        if (
            not self._linker
            or self._context.selected_subject
            or (is_named and not link.subjects[1:])
        ):
            return link
        verified = self._linker.apply_codes(link, mention.text if mention else "")
        return verified or (link if is_named else None)

    def _get_facts(self, link: Link) -> list[Fact]:
        facts = self._catalog.get_facts(link.subjects)
        if len({normalize_text(subject.name) for subject in link.subjects}) > 1:
            # A fact without a thing is about a name, which only some of the subjects may have.
            subjects, find_subjects = set(link.subjects), self._catalog.find_subjects
            facts = [
                fact for fact in facts if fact.thing or subjects <= set(find_subjects(fact.subject))
            ]
        # The store ignores case, but next to a digit case selects the unit: 1mΩ is not 1MΩ.
        is_bare_name = link.subjects[0].thing_index == NO_THING
        if is_bare_name and self._mention and any(map(str.isdigit, self._mention.text)):
            return [fact for fact in facts if fact.subject == self._mention.text] or facts
        return facts

    def _is_other_thing(self, mention: Mention, link: Link) -> bool:
        """Return whether `mention` matches no name exactly and refers to another subject."""
        if mention.subjects or self._is_described_by_record(mention, link.subjects):
            return False
        if mention.tag is Tag.NAME:
            return mention.probability >= self._config.linking.min_missing_name_probability
        if mention.tag is Tag.DEMONSTRATIVE_NOUN:
            return False
        if self._context.selected_subject:
            return False
        if self._catalog.find_subjects_by_stems(compute_stem_set(mention.text)):
            return True
        return bool(self._linker and not self._linker.can_contain_noun(mention.text))

    def _find_competing_subject(self, link: Link) -> Subject | None:
        """Return another subject that the mention may refer to, besides `selected_subject`.

        For example, `the teapot` may be the only thing whose name ends in `teapot`.
        """
        mention = self._mention
        if not mention or mention.subjects or mention.tag is not Tag.DEFINITE_NOUN:
            return None
        if not self._context.selected_subject or self._is_described_by_record(
            mention, link.subjects
        ):
            return None
        stems = compute_stem_set(mention.text)
        others = self._catalog.find_subjects_by_stems(stems)
        is_head_noun = len(others) == 1 and compute_stem_set(others[0].name.split()[-1]) <= stems
        return others[0] if is_head_noun else None

    def _is_described_by_record(self, mention: Mention, subjects: Sequence[Subject]) -> bool:
        facts = self._catalog.get_facts(subjects[:1])
        texts = [subjects[0].name, *(text for fact in facts for text in fact[1:3])]
        return is_described_by_record(mention, texts)

    def _answer_reverse_question(self) -> Answer | None:
        config = self._config.execution
        match = find_things_by_value(self._analysis, self._addresser, self._catalog, config)
        if match is None:
            return None
        value = next(iter(match.facts.values())).object
        if not self._analysis.is_english:
            reason = "a question that asks for things by their value must be in English"
            return create_abstention(ReasonCode.UNSUPPORTED_LANGUAGE, reason)
        if not is_equality_question(self._analysis.text, value):
            return create_abstention(ReasonCode.UNSUPPORTED_QUESTION, _UNSUPPORTED_AGGREGATE_REASON)
        subjects = list(match.facts)
        if self._linker and len(subjects) > 1 and not self._context.selected_subject:
            self._has_linked_image = True
            image_link = self._linker.link_subjects(match.facts.__contains__)
            subjects.sort(key=lambda subject: not (image_link and subject in image_link.subjects))
        listed_subjects = subjects[: answer_builders.MAX_LISTED_ITEMS]
        facts = {match.facts[subject]: match.probability for subject in listed_subjects}
        names = list(dict.fromkeys(subject.name for subject in listed_subjects))
        answer = create_record_answer(names, facts, match.probability, ReasonCode.MATCHING_THINGS)
        reason = f"{len(listed_subjects)} of {len(subjects):,} matching things" * (
            listed_subjects != subjects
        )
        things = [ThingReference(subject.id or subject.name, subject.name) for subject in subjects]
        return replace(answer, things=things, reason=reason)

    def _is_visible(self) -> bool:
        if not self._linker:
            return False
        is_visible = self._analysis.scope[Scope.VISIBLE] >= self._config.min_visible_probability
        return is_visible or self._context.is_trained_question(self._analysis.text)

    def _abstain_unless_visible(
        self, code: ReasonCode, reason: str, confidence: float = 1.0
    ) -> Answer | None:
        return None if self._is_visible() else create_abstention(code, reason, confidence)

    def _abstain_for_missing_thing(self, mention: Mention) -> Answer | None:
        reason = f"your facts have no thing called {mention.text!r}"
        # A mention with digits is an id, so the image alone cannot answer.
        abstain = (
            create_abstention
            if any(map(str.isdigit, mention.text))
            else self._abstain_unless_visible
        )
        return abstain(ReasonCode.THING_NOT_FOUND, reason, mention.probability)

    def _abstain_for_homonyms(self, link: Link) -> Answer:
        names, count = {subject.name for subject in link.subjects}, len(link.subjects)
        reason = f"{count:,} things are called {link.subjects[0].name}: say which, or teach them"
        if link.boxes:
            reason = f"this photo shows {count} of your things: say which, such as the left one"
        elif len(names) > 1 and self._mention:
            reason = f"{count:,} things could be {self._mention.text!r}: say which"
        elif len(names) > 1:
            reason = f"{count:,} things fit this photo equally: say which"
        abstention = create_abstention(ReasonCode.AMBIGUOUS_THING, reason)
        return replace(abstention, closest=self._convert_link_to_things(link))

    def _convert_link_to_things(self, link: Link) -> list[RecognizedThing]:
        score = round(link.probability / len(link.subjects), 4)
        things = self._catalog.registry.things
        recognized = []
        for index, subject in enumerate(link.subjects[:_MAX_HOMONYMS]):
            image_digests = (
                things[subject.thing_index].photos if subject.thing_index != NO_THING else ()
            )
            box = link.boxes[index] if link.boxes else None
            recognized.append(
                RecognizedThing(subject.name, score, subject.id, box, next(iter(image_digests), ""))
            )
        return recognized


def _describe_position_failure(position: Position | None) -> str:
    if position and not position.side:
        return "only one position in the photo is supported, such as the one on the left"
    location = f"at the {position.side}" if position and not position.noun else "in the middle"
    return f"what is {location} of this photo is not recognised"


def decide_from_memory(result: NetworkResult, model: InferenceModel, facts_only: bool) -> Answer:
    """Return the memory network's answer, from the image or from general facts."""
    preprocessed, inputs, output, annotation = result
    get_record = annotation.registry.get_subject_facts if annotation else None
    decision = decode_output(inputs, output, 0, model.settings.decision, get_record)
    answer = answer_builders.create_memory_answer(
        calibrate_confidence(decision, inputs, model.confidence_weights), result
    )
    if preprocessed.is_foreign:  # the network was not trained on this language
        answer = replace(
            answer, confidence=0.0, considered=[], scores={}, closest=[], from_sight=""
        )
        return convert_to_abstention(answer, ReasonCode.UNSUPPORTED_LANGUAGE, NOT_ENGLISH_MESSAGE)
    # With an unclear language, a code or an unknown word would get a confident image-only answer.
    if answer.basis is Basis.PHOTO and (facts_only or preprocessed.language is Language.UNCLEAR):
        answer = replace(
            answer, confidence=round(float(np.exp(output.no_fact_log_probs[0]).sum()), 4)
        )
        return convert_to_abstention(answer, ReasonCode.NO_FACT, answer_builders.NO_FACT_REASON)
    return answer


def decide_from_text(
    previous: Answer, candidates: TextCandidates, config: SceneTextConfig
) -> Answer:
    """Return the best scene text span, `previous`, or `unknown` if neither answers."""
    ranked, is_transcript = candidates.ranked, candidates.is_transcript
    # Any text answers a transcript request, so a low probability only lowers the confidence.
    if ranked and (is_transcript or ranked[0][1] >= config.min_probability):
        return _create_text_answer(previous, candidates, config)
    if not candidates.request.is_explicit or previous.reason_code is ReasonCode.CELL_VALUE:
        return previous
    if previous.reason_code in MISSING_VALUE_CODES and not is_transcript:
        return previous
    code, reason = ReasonCode.NO_TEXT, "no readable text was found in the photo"
    if candidates.has_text:
        code = ReasonCode.NO_MATCHING_TEXT
        reason = "no text in the photo was matched to this question"
    answer = replace(previous, confidence=1.0, scores={Basis.UNKNOWN.value: 1.0}, closest=[])
    return convert_to_abstention(answer, code, reason)


def _create_text_answer(
    previous: Answer, candidates: TextCandidates, config: SceneTextConfig
) -> Answer:
    best = candidates.ranked[0][0]
    is_exact = best.is_keyed and candidates.request.is_explicit
    reliability = config.keyed_reliability if is_exact else config.unkeyed_reliability
    scores = {
        span.text: probability * reliability * span.confidence**2
        for span, probability in candidates.ranked[: config.max_score_count]
    }
    other_scores = {text: score for text, score in scores.items() if text != best.text}
    return replace(
        convert_to_abstention(previous, ReasonCode.TEXT_IN_PHOTO, ""),
        answer=best.text,
        values=[best.text],
        basis=Basis.PHOTO,
        confidence=round(scores[best.text], 4),
        alternatives=answer_builders.select_alternatives(other_scores),
        scores=scores,
        closest=[],
        words=list(best.parts),
    )


def decide_without_records(question: str) -> Answer:
    """Return the answer for a question with neither an image nor a record to read."""
    answer = create_abstention(ReasonCode.NO_FACT, "there is no photo, and no record is loaded")
    return replace(answer, read_as=normalize_question(question))


def finalize_answer(
    question: str, parts: Sequence[Answer], choices: Sequence[str], min_confidence: float
) -> Answer:
    """Apply `choices` and `min_confidence` to the answer to each part, and join the parts."""
    parts = [_apply_min_confidence(_apply_choices(part, choices), min_confidence) for part in parts]
    return replace(_join_parts(parts), question=question)


def _apply_choices(answer: Answer, choices: Sequence[str]) -> Answer:
    is_from_memory = answer.reason_code in (ReasonCode.SIGHT, ReasonCode.GENERAL_FACT)
    if not choices or is_from_memory or answer.basis is Basis.UNKNOWN:
        return answer
    if (choice := match_choice(answer.values, choices)) is None:
        reason = f"the record gives {answer.answer!r}, which is not among the choices"
        return convert_to_abstention(answer, ReasonCode.NO_MATCHING_CHOICE, reason)
    scores = {choice: answer.confidence}
    return replace(answer, answer=choice, values=[choice], alternatives=[], scores=scores)


def _apply_min_confidence(answer: Answer, min_confidence: float) -> Answer:
    if answer.confidence >= min_confidence or answer.basis is Basis.UNKNOWN:
        return answer
    reason = "no answer reached the minimum confidence"
    abstention = convert_to_abstention(answer, ReasonCode.LOW_CONFIDENCE, reason)
    return replace(abstention, alternatives=answer_builders.select_alternatives(answer.scores))


def _join_parts(parts: Sequence[Answer]) -> Answer:
    """Return one answer for all parts of a compound question, in their order."""
    answered_parts = [part for part in parts if part.basis is not Basis.UNKNOWN]
    distinct_answers = {
        (
            part.answer,
            part.operation,
            *((fact.id, fact.subject, fact.relation) for fact in part.facts),
        )
        for part in parts
    }
    if not answered_parts or (len(distinct_answers) == 1 and parts[0].facts) or len(parts) == 1:
        return parts[0]
    text = "; ".join(", ".join(part.values) for part in parts)
    confidence = float(np.prod([part.confidence for part in answered_parts]))
    facts = [fact for part in answered_parts for fact in part.facts]
    return replace(
        answered_parts[0],
        answer=text,
        values=[text],
        confidence=round(confidence, 4),
        basis=Basis.FACTS if facts else Basis.PHOTO,
        facts=list(
            {(fact.id, fact.subject, fact.relation, fact.object): fact for fact in facts}.values()
        ),
        alternatives=[],
        scores={text: confidence},
        read_as=" ".join(part.read_as for part in parts),
        record_of="",
        operation="; ".join(part.operation for part in parts if part.operation),
        reason="; ".join(filter(None, map(_explain_part, parts))),
        reason_code=ReasonCode.MULTIPLE_PARTS,
        words=[line for part in answered_parts for line in part.words],
    )


def _explain_part(part: Answer) -> str:
    return f"{part.answer!r} is from the photo" if part.basis is Basis.PHOTO else part.reason
