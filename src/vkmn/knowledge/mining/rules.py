"""Rules that convert a question's phrases and its answer to triples."""

import re
from dataclasses import replace

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.mining.lemmas import lemmatize_name, lemmatize_relation
from vkmn.knowledge.mining.phrases import (
    Adjective,
    HowMany,
    Noun,
    Phrase,
    Preposition,
    Verb,
    WhPhrase,
)
from vkmn.knowledge.mining.triple_counter import Triple

_UNINFORMATIVE_ANSWER_PATTERN = re.compile(
    r"|none|nothing|nobody|nowhere|neither|unknown|unsure|unclear|maybe|n/a|no|no one|no idea"
    r"|(i |it's |it is |there )?(not|can't|cannot|don't|isn't)( sure| tell| know| see| .*ble)?"
)
_TYPE_NOUNS = frozenset(["kind", "type", "sort"])
# Nouns that ask for a property of the noun after them: `what color shirt`.
_PROPERTY_NOUNS = frozenset(
    ["color", "colour", "shape", "size", "brand", "pattern", "style", "breed"]
)
_DEPICTION_VERBS = frozenset(
    ["show", "see", "picture", "depict", "display", "feature", "photograph"]
)
_POSTURE_VERBS = frozenset(
    ["sit", "stand", "lay", "lie", "locate", "park", "sleep", "rest", "place"]
)
_LOCATION_PATTERN = re.compile(
    r"((?:in |on |to )?(?:front|top|left|right) of|next to|in|on|at|under|underneath|behind|above"
    r"|below|near|by|beside|between|around|over|against|inside|outside) (?:of )?(.+)"
)
# The parser often tags `the lady riding` as one noun phrase, like `the brick building`.
_MISSED_VERB_PATTERN = re.compile(
    r"(.+) (?!building|ceiling|clothing|painting|topping|lining|setting|string|thing)(\w{2,}ing)"
)
_DIRECTIONS = frozenset(["outside", "inside", "outdoors", "indoors", "left", "right", "up", "down"])


def is_uninformative_answer(answer: str) -> bool:
    """Return whether `answer` is a negation or a non-answer, which no triple can express."""
    return _UNINFORMATIVE_ANSWER_PATTERN.fullmatch(normalize_text(answer)) is not None


def extract_triples(question: list[Phrase], answer: str) -> list[Triple]:
    """Return candidate triples, most specific relation first; none if no rule matches."""
    answer = normalize_text(answer)
    if is_uninformative_answer(answer):
        return []
    match question:
        case ["be" | "do", *_] if answer == "yes":
            triples = _match_yes_question(question)
        case _ if answer == "yes":
            triples = []
        case ["be", Noun(name), Adjective(first), "or", Adjective(second)] if answer in (
            first,
            second,
        ):
            triples = [Triple(name, "be", answer)]
        case [HowMany(noun), *rest] if answer.isdigit() and _is_existential_clause(rest):
            triples = _build_property_triples(_format_noun_with_adjectives(noun), "number", answer)
        case ["where", "be", *rest]:
            triples = _match_where_question(_strip_noun_modifier(rest), answer)
        case [WhPhrase(None), *rest]:
            triples = _match_what_question(rest, answer)
        case [WhPhrase(Noun() as wh_noun), *rest]:
            triples = _match_what_noun_question(wh_noun, rest, answer)
        case _:
            triples = []
    return [Triple(s, lemmatize_relation(r), o) for s, r, o in triples if s != o]


def _match_yes_question(question: list[Phrase]) -> list[Triple]:
    """Return the triple asserted by a question whose answer is yes."""
    match [question[0], *_strip_noun_modifier(question[1:])]:
        case ["be", "there", Noun() as subject, Preposition(prep), Noun() as location]:
            return [Triple(_format_noun_with_adjectives(subject), prep, _format_noun(location))]
        case ["be", Noun() as subject, Adjective(state) | Verb(state, "VBG" | "VBN")]:
            return [Triple(_format_noun(subject), "be", state)]
        case ["be", Noun() as subject, Noun() as category]:
            return [Triple(_format_noun(subject), "be", _format_noun_with_adjectives(category))]
        case ["be" | "do", Noun() as subject, *rest] if predicate := _parse_predicate(rest):
            return [
                Triple(
                    _format_noun(subject), predicate[0], _format_noun_with_adjectives(predicate[1])
                )
            ]
    return []


def _match_what_question(rest: list[Phrase], answer: str) -> list[Triple]:
    """Return triples with `answer` substituted for `what`, as the subject or the object."""
    value = lemmatize_name(answer)
    if predicate := _parse_predicate(rest[1:] if rest[:1] == ["be"] else rest):
        return [Triple(value, predicate[0], _format_noun(predicate[1]))]
    match rest:
        case ["be", *preceding, Noun(name) as noun] if match := _MISSED_VERB_PATTERN.fullmatch(
            name
        ):
            clause = [
                *preceding,
                replace(noun, name=lemmatize_name(match[1])),
                Verb(match[2], "VBG"),
            ]
            return _match_object_gap(_strip_noun_modifier(clause), answer)
        case ["be", Noun(), Verb(form="VB" | "VBP" | "VBZ"), *_]:
            return []  # in `the guys tie`, the parser has tagged a noun as a verb
        case [
            "be",
            Noun(of="", owner=""),
            Preposition(prep, describes_noun=True),
            Noun() as location,
        ]:
            return [Triple(value, prep, _format_noun(location))]
        case ["be", Noun(name, adjectives, owner, of)] if owner or of:
            compound = f"{of or owner} {name}"
            if adjectives:
                return [Triple(f"{adjectives} {name} of {of or owner}", "be", answer)]
            return [Triple(of or owner, name, answer), Triple(compound, "be", answer)]
        case ["be", Noun() as subject]:
            return [Triple(_format_noun_with_adjectives(subject), "be", value)]
        case ["be" | "do", *clause]:
            return _match_object_gap(_strip_noun_modifier(clause), answer)
    return []


def _match_object_gap(clause: list[Phrase], answer: str) -> list[Triple]:
    """Return triples for a clause with no object, such as `the cat sitting on`."""
    value = lemmatize_name(answer)
    match clause:
        case [Noun() as subject, Verb("doing", _)] if answer.split()[0].endswith("ing"):
            return [Triple(_format_noun(subject), "be", answer)]
        case [Noun(), Verb("doing" | "do", _), *_]:
            return []
        case [Noun(), Verb(form="VBN"), Preposition(), Noun()]:
            return []  # `the number shown in the circle` has no gap
        case [Noun() as subject, Verb("say" | "read", _)]:
            return [Triple(_format_noun(subject), "say", answer)]
        case [Noun() as subject, Verb(verb, _)] | [
            Noun() as subject,
            Verb(verb, _),
            Preposition(),
            Noun(),
        ]:
            return [Triple(_format_noun(subject), verb, value)]
        case [Noun() as subject, Verb(verb, _), Preposition(prep)]:
            return [Triple(_format_noun(subject), f"{verb} {prep}", value)]
        case [Noun() as subject, Preposition(prep)]:
            return [Triple(_format_noun(subject), prep, value)]
    return []


def _match_what_noun_question(wh_noun: Noun, rest: list[Phrase], answer: str) -> list[Triple]:
    """Return triples for `what <noun>`, where the noun is a property or the answer's class."""
    first_word, _, remaining_words = wh_noun.name.partition(" ")
    if wh_noun.name in _TYPE_NOUNS:
        return (
            _build_property_triples(wh_noun.of, "type", lemmatize_name(answer))
            if wh_noun.of
            else []
        )
    if first_word in _PROPERTY_NOUNS and (owner := wh_noun.of or remaining_words):
        return _build_property_triples(owner, first_word, answer)
    if _is_existential_clause(rest):
        return [Triple(_format_noun(wh_noun), "be", lemmatize_name(answer))]
    match rest:
        case ["be", Noun() as subject] | ["be", Noun() as subject, Preposition(), Noun()]:
            return _build_property_triples(_format_noun(subject), wh_noun.name, answer)
        case ["be", Noun() as subject, Verb(), Preposition(), Noun()] if (
            wh_noun.name in _PROPERTY_NOUNS
        ):
            return _build_property_triples(_format_noun(subject), wh_noun.name, answer)
    return [] if wh_noun.of else _match_what_question(rest, answer)


def _build_property_triples(subject: str, property_name: str, value: str) -> list[Triple]:
    return [Triple(subject, property_name, value), Triple(subject, "be", value)]


def _match_where_question(clause: list[Phrase], answer: str) -> list[Triple]:
    match clause:
        case [Noun() as subject]:
            pass
        case [Noun() as subject, Verb(verb, _)] if lemmatize_relation(verb) in _POSTURE_VERBS:
            pass
        case _:
            return []
    if answer in _DIRECTIONS:
        return [Triple(_format_noun(subject), "be", answer)]
    if match := _LOCATION_PATTERN.fullmatch(answer):
        return [Triple(_format_noun(subject), match[1], lemmatize_name(match[2]))]
    return [Triple(_format_noun(subject), "at", lemmatize_name(answer))]


def _parse_predicate(predicate: list[Phrase]) -> tuple[str, Noun] | None:
    """Return the relation and object of `holding a bat`, `sitting on a bench` or `on a table`."""
    match predicate:
        case [Verb(text, _) | Preposition(text), Noun() as noun]:
            return text, noun
        case [Verb(verb, _), Preposition(prep), Noun() as noun]:
            return f"{verb} {prep}", noun
    return None


def _is_existential_clause(rest: list[Phrase]) -> bool:
    """Return whether `rest` only asserts presence in the image, like `is this` or `can be seen`."""
    return all(
        phrase in ("be", "do", "it", "there", "you", Adjective("visible"), Adjective("present"))
        or (isinstance(phrase, Verb) and lemmatize_relation(phrase.text) in _DEPICTION_VERBS)
        for phrase in rest
    )


def _strip_noun_modifier(clause: list[Phrase]) -> list[Phrase]:
    """Remove the subject's modifier, such as `in the hat` in `the man in the hat holding`."""
    match clause:
        case [Noun() as subject, Preposition(describes_noun=True), Noun(), *rest] if rest:
            return [subject, *rest]
    return clause


def _format_noun(noun: Noun) -> str:
    return f"{noun.name} of {noun.of}" if noun.of else noun.name


def _format_noun_with_adjectives(noun: Noun) -> str:
    """Return `noun` with its adjectives, for triples in which they are part of the claim."""
    return f"{noun.adjectives} {_format_noun(noun)}".strip()
