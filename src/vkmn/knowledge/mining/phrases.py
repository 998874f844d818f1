"""Chunking a parsed question into the phrases that the mining rules match."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

from vkmn.knowledge.mining.lemmas import lemmatize_name

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span, Token

_PERSON_PRONOUNS = frozenset(["he", "she", "someone", "somebody", "anyone", "anybody"])
_DEICTIC_PRONOUNS = frozenset(["it", "this", "that", "these", "those", "they"])
_IMAGE_NOUNS = frozenset(
    ["picture", "photo", "photograph", "image", "scene", "pic", "shot", "frame"]
)
# `on top of` is one preposition.
_SPATIAL_NOUNS = frozenset(
    "top front side back bottom middle center edge end corner left right".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Noun:
    """A noun phrase: `the man's red bat` has name `bat`, adjectives `red` and owner `man`."""

    name: str
    adjectives: str = ""
    owner: str = ""
    of: str = ""


@dataclass(frozen=True)
class WhPhrase:
    """`what` or `who`, with its restricting noun, if any: `what kind of dog`."""

    noun: Noun | None = None


@dataclass(frozen=True)
class HowMany:
    noun: Noun


@dataclass(frozen=True)
class Verb:
    """A main verb and its particle. `form` is its Penn Treebank tag."""

    text: str
    form: str


@dataclass(frozen=True)
class Preposition:
    text: str
    describes_noun: bool = False


@dataclass(frozen=True)
class Adjective:
    text: str


# Any other word is a string: `be`, `do` for an auxiliary verb, `it` for a deictic pronoun, or else
# the word itself.
Phrase = Noun | WhPhrase | HowMany | Verb | Preposition | Adjective | str


def extract_phrases(question: Doc) -> list[Phrase]:
    """Return the phrases of `question`, omitting those like `in this photo` and `here`."""
    phrases: list[Phrase] = []
    for phrase in _iter_chunks(question):
        phrases.append(phrase)
        _merge_trailing_phrases(phrases)
    filtered: list[Phrase] = []
    for phrase in phrases:
        match [*filtered[-1:], phrase]:
            case [Preposition("in" | "on"), Noun(name, "", "", "")] if name in _IMAGE_NOUNS:
                filtered.pop()
            case [*_, "here"]:
                pass
            case _:
                filtered.append(phrase)
    return filtered


def _merge_trailing_phrases(phrases: list[Phrase]) -> None:
    match phrases[-3:]:
        case [*_, "what" | "who"] if len(phrases) == 1:
            phrases[:] = [WhPhrase()]
        case [WhPhrase(None), Noun() as noun]:
            phrases[:] = [WhPhrase(noun)]
        case ["how", Adjective("many"), Noun() as noun]:
            phrases[-3:] = [HowMany(noun)]
        case [
            Preposition(text) as prep,
            Noun(side, "", "", "") | Adjective(side),
            Preposition("of"),
        ] if side in _SPATIAL_NOUNS:
            phrases[-3:] = [replace(prep, text=f"{text} {side} of")]
        case [
            *_,
            Preposition(first) | Adjective(first) | str(first),
            Preposition("to" | "of" as second),
        ] if first in ("next", "close", "out", "inside", "outside", "off"):
            phrases[-2:] = [Preposition(f"{first} {second}")]
        case [Noun(of="") as noun, Preposition("of"), Noun(name)]:
            phrases[-3:] = [replace(noun, of=name)]
        case [WhPhrase(Noun(of="") as noun), Preposition("of"), Noun(name)]:
            phrases[-3:] = [WhPhrase(replace(noun, of=name))]


def _iter_chunks(question: Doc) -> Iterator[Phrase]:
    chunks_by_start = {
        chunk.start: chunk for chunk in question.noun_chunks if chunk.root.pos_ != "PRON"
    }
    index = 0
    while index < len(question):
        if chunk := chunks_by_start.get(index):
            yield from _parse_noun_chunk(chunk)
            index = chunk.end
            continue
        token = question[index]
        is_particle = (
            token.dep_ == "prt" and token.head.i == index - 1 and token.head.pos_ == "VERB"
        )
        if not is_particle and token.text != "?":
            yield _classify_token(token)
        index += 1


def _parse_noun_chunk(chunk: Span) -> Iterator[Phrase]:
    tokens = list(chunk)
    while tokens[:-1] and tokens[0].lower_ in ("what", "which", "whose", "how", "many", "no"):
        yield _classify_token(tokens.pop(0))
    owner = ""
    if possessive_indices := [i for i, token in enumerate(tokens) if token.tag_ == "POS" and i]:
        owner = lemmatize_name(tokens[possessive_indices[-1] - 1].text)
        tokens = tokens[possessive_indices[-1] + 1 :]
    while tokens and tokens[0].tag_ in ("DT", "PDT", "PRP$"):
        del tokens[0]
    if not tokens or _is_misparsed_chunk(tokens):
        yield chunk.text
        return
    start = len(tokens) - 1
    while start and _is_part_of_name(tokens[start - 1], tokens[start]):
        start -= 1
    yield Noun(lemmatize_name(_join_tokens(tokens[start:])), _join_tokens(tokens[:start]), owner)


def _is_misparsed_chunk(tokens: list[Token]) -> bool:
    """Return whether the parser merged two phrases, as in `vest directing traffic`."""
    return any(t.pos_ in ("DET", "PRON", "AUX") or t.text == "," for t in tokens) or any(
        previous.pos_ == "NOUN" and token.lower_.endswith("ing")
        for previous, token in pairwise(tokens[:-1])
    )


def _is_part_of_name(token: Token, next_token: Token) -> bool:
    if "-" in (token.text, next_token.text) or (token.lower_, next_token.lemma_) == ("hot", "dog"):
        return True
    return token.dep_ == "compound" or token.pos_ in ("NOUN", "PROPN")


def _classify_token(token: Token) -> Phrase:
    word = token.lower_
    if token.lemma_ == "be":
        return "be"
    if token.pos_ == "AUX" and token.lemma_ in ("do", "can"):
        return "do"
    if word in _PERSON_PRONOUNS:
        return Noun("person")
    if word in _DEICTIC_PRONOUNS:
        return "it"
    if token.pos_ == "VERB":
        particle = [t for t in token.rights if t.dep_ == "prt" and t.i == token.i + 1]
        return Verb(_join_tokens([token, *particle]), token.tag_)
    if token.pos_ == "ADP" or word == "to":
        return Preposition(word, token.head.pos_ in ("NOUN", "PROPN"))
    return Adjective(word) if token.pos_ == "ADJ" else word


def _join_tokens(tokens: list[Token]) -> str:
    return "".join(token.text_with_ws for token in tokens).strip().lower()
