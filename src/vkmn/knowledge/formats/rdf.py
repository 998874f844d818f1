"""Reading RDF in Turtle or N-Triples, with IRIs replaced by their labels."""

import logging
import re
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

import rdflib
from rdflib import RDF, BNode, Graph, Literal
from rdflib.plugins.parsers.notation3 import BadSyntax
from rdflib.term import Node

from vkmn.inputs.limits import MAX_FIELD_CHARACTERS
from vkmn.inputs.table_parsers import read_text
from vkmn.inputs.text import normalize_relation, normalize_text
from vkmn.knowledge.fact_file import NAME_CELL_KEY, FactFile, format_noun_count
from vkmn.knowledge.formats.wikibase import simplify_wikibase_triples
from vkmn.knowledge.records.builder import PendingFact, RecordBuilder, build_fact_file
from vkmn.utils.errors import VkmnError

_SKOS_NAMESPACE = "http://www.w3.org/2004/02/skos/core#"
_LABEL_PREDICATES = (  # in order of precedence
    f"{_SKOS_NAMESPACE}prefLabel",
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://schema.org/name",
    "https://schema.org/name",
    "http://xmlns.com/foaf/0.1/name",
    "http://purl.org/dc/terms/title",
    "http://purl.org/dc/elements/1.1/title",
    f"{_SKOS_NAMESPACE}altLabel",
    f"{_SKOS_NAMESPACE}hiddenLabel",
    "http://schema.org/alternateName",
    "https://schema.org/alternateName",
)
_FIRST_ALIAS_RANK = _LABEL_PREDICATES.index(f"{_SKOS_NAMESPACE}altLabel")
_MULTILINGUAL_TAG = "mul"  # a text that is valid in every language
_PROPERTY_CODE_PATTERN = re.compile(r"p\d+")
_IRI_PATTERN = re.compile(r"(.*[/#:])?([^/#:]+)[/#]*", re.DOTALL)
_OPAQUE_IRI_PATTERN = re.compile(r"(mailto|tel|geo|data):.*|\w+://[^/]*/?|.*\.[a-z]{2,4}|.*\?.*")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_MAX_BLANK_NODE_DEPTH = 4  # nesting depth

_Triple = tuple[Node, Node, Node]
_parser_lock = threading.Lock()
# rdflib logs a traceback for a value such as "about 1900"^^xsd:gYear, which is only text here.
logging.getLogger("rdflib").addHandler(logging.NullHandler())


class _OrderedGraph(Graph):
    """A graph that records triples in file order, unlike rdflib's default store."""

    def __init__(self) -> None:
        super().__init__()
        self.ordered_triples: dict[_Triple, None] = {}

    def add(self, triple: Any) -> Self:
        self.ordered_triples[triple] = None
        return self


def read_rdf(path: Path, language: str) -> FactFile:
    """Return the file's facts. A labeled resource is a thing, with its IRI's local name as id."""
    document = _RdfDocument(simplify_wikibase_triples(_parse_triples(path)), language.lower())
    if not document.edges and not document.labels:
        raise VkmnError(f"{path} has no triples. Give another file.")
    builders = document.create_builders()
    pending_facts: list[PendingFact] = []
    for node, (id, builder) in builders.items():
        for relation, value in document.iter_properties(node):
            if max(map(len, (id, relation, value))) > MAX_FIELD_CHARACTERS:
                raise VkmnError(
                    f"{path}: a value of {id[:40]!r} is over {MAX_FIELD_CHARACTERS:,} characters. "
                    "Shorten it."
                )
            pending_facts.append((builder or id, relation, value, f"{path.name}:{id}"))
    resources = format_noun_count(len(builders), "resource")
    description = f"RDF; {resources}, with labels in {language!r} where it has any"
    if unreachable_count := document.count_unreachable_nodes():
        blank_nodes = format_noun_count(unreachable_count, "blank node")
        description += f"; left out: {blank_nodes} that nothing names or leads to"
    file = build_fact_file(
        path, [builder for _, builder in builders.values() if builder], pending_facts, description
    )
    relations = {fact.relation for fact in file.facts}
    if codes := sorted(filter(_PROPERTY_CODE_PATTERN.fullmatch, relations)):
        warning = (
            f"{path.name}: no label for {format_noun_count(len(codes), 'relation')}, such as "
            f"{codes[0]!r}. Export the file again with the labels of its properties."
        )
        return file._replace(warnings=(warning,))
    return file


def _parse_triples(path: Path) -> list[_Triple]:
    text = read_text(path)
    graph = _OrderedGraph()
    with _parser_lock, warnings.catch_warnings(action="ignore"):
        # rdflib would rewrite "12.50" and "007", and its only setting for that is process-wide.
        previous_setting, rdflib.NORMALIZE_LITERALS = rdflib.NORMALIZE_LITERALS, False
        try:
            # N-Triples is a subset of Turtle. Passing `data` instead of a URL fetches nothing.
            text = re.sub(r"\r\n?", "\n", text)
            base_iri = f"http://local/{quote(path.stem, errors='replace')}/"
            graph.parse(data=text, format="turtle", publicID=base_iri)
        except Exception as error:  # the parser raises many exception types on invalid input
            location = f", line {error.lines + 1}" if isinstance(error, BadSyntax) else ""
            match = re.search(r"Bad syntax \((.*)\) at", str(error)) if location else None
            reason = match[1][:100] if match else "it may be truncated"
            raise VkmnError(
                f"{path}{location}: not valid Turtle or N-Triples ({reason}). "
                "Fix it, or export it again."
            ) from error
        finally:
            rdflib.NORMALIZE_LITERALS = previous_setting
    return list(graph.ordered_triples)


class _RdfDocument:
    def __init__(self, triples: list[_Triple], language: str) -> None:
        self._language = language
        self._predicates = {relation for _, relation, _ in triples}
        self._visited_nodes: set[Node] = set()
        self.edges: dict[Node, dict[Node, list[Node]]] = defaultdict(lambda: defaultdict(list))
        labels_by_node: dict[Node, list[Literal]] = defaultdict(list)
        ranked_labels = []
        for subject, relation, value in triples:
            if isinstance(value, Literal) and str(relation) in _LABEL_PREDICATES:
                rank = _LABEL_PREDICATES.index(str(relation))
                # A multilingual label follows the language's own labels, and precedes aliases.
                sort_key = rank >= _FIRST_ALIAS_RANK, value.language == _MULTILINGUAL_TAG, rank
                ranked_labels.append((sort_key, subject, value))
            else:
                self.edges[subject][relation].append(value)
        for _, subject, label in sorted(ranked_labels, key=lambda item: item[0]):
            labels_by_node[subject] += (
                [label] if 0 < len(label.strip()) <= MAX_FIELD_CHARACTERS else []
            )
        self.edges = dict(self.edges)
        self.labels = {
            node: [str(label).strip() for label in self._select_by_language(labels)]
            for node, labels in labels_by_node.items()
            if labels
        }

    def create_builders(self) -> dict[Node, tuple[str, RecordBuilder | None]]:
        """Return each subject's id and builder. The builder is None if the id is its only name."""
        aliased_nodes = [node for node, labels in self.labels.items() if len(labels) > 1]
        nodes = [
            node
            for node in dict.fromkeys([*self.edges, *aliased_nodes])
            if node not in self._predicates and (node in self.labels or not isinstance(node, BNode))
        ]
        iri_parts = {
            node: ("", "") if isinstance(node, BNode) else _split_iri(node) for node in nodes
        }
        local_name_counts = Counter(
            normalize_text(local_name) for _, local_name in iri_parts.values()
        )
        builders: dict[Node, tuple[str, RecordBuilder | None]] = {}
        for node, (namespace, local_name) in iri_parts.items():
            id = (
                str(node)
                if local_name and local_name_counts[normalize_text(local_name)] > 1
                else local_name
            )
            if id == local_name and node not in self.labels:
                builders[node] = id, None
                continue
            builder = RecordBuilder(id, namespace)
            builder.add_names(*self.labels.get(node, [local_name]))
            # A blank node has no id, so it is matched on reimport by its values, like a row.
            values = (
                {}
                if id
                else {
                    relation: normalize_text(value)
                    for relation, value in self.iter_properties(node)
                }
            )
            builder.cells = values | {NAME_CELL_KEY: next(iter(builder.names))}
            builders[node] = id or self.labels[node][0], builder
        return builders

    def iter_properties(self, node: Node, depth: int = 0) -> Iterator[tuple[str, str]]:
        """Yield (relation, value) pairs; `size [ height 20 ]` flattens to (`size height`, `20`)."""
        for predicate, objects in self.edges.get(node, {}).items():
            relation = (
                "" if predicate == RDF.value and depth else self._get_relation_name(predicate)
            )
            for value in self._select_by_language(
                [member for o in objects for member in self._iter_list_members(o)]
            ):
                if not isinstance(value, BNode) or value in self.labels:
                    if text := self._get_node_name(value):
                        yield relation, text
                elif depth < _MAX_BLANK_NODE_DEPTH:
                    self._visited_nodes.add(value)
                    for nested_relation, text in self.iter_properties(value, depth + 1):
                        yield f"{relation} {nested_relation}".strip(), text

    def count_unreachable_nodes(self) -> int:
        unlabeled_nodes = (n for n in self.edges if isinstance(n, BNode) and n not in self.labels)
        return sum(node not in self._visited_nodes for node in unlabeled_nodes)

    def _iter_list_members(self, node: Node) -> Iterator[Node]:
        """Yield the members of an RDF list, or else `node` itself."""
        visited = set()
        while RDF.first in self.edges.get(node, {}) and node not in visited:
            visited.add(node)
            yield from self.edges[node][RDF.first]
            node = self.edges[node].get(RDF.rest, [RDF.nil])[0]
        self._visited_nodes |= visited
        if not visited and node != RDF.nil:
            yield node

    def _select_by_language(self, values: list[Any]) -> list[Any]:
        """Return the values in the selected language, and the multilingual and untagged ones.

        If there are none, fall back to English, then to the first value's language.
        """
        tags = [(getattr(value, "language", None) or "").lower() for value in values]
        tags = [self._language if tag == _MULTILINGUAL_TAG else tag for tag in tags]
        for language in (self._language, "" if "" in tags else "en", *tags[:1]):
            matching = [i for i, tag in enumerate(tags) if language in (tag, tag.partition("-")[0])]
            if matching:
                untagged = [i for i, tag in enumerate(tags) if not tag]
                order = (
                    sorted({*matching, *untagged}) if language == "en" else [*matching, *untagged]
                )
                return [values[i] for i in dict.fromkeys(order)]
        return values

    def _get_relation_name(self, predicate: Node) -> str:
        if predicate == RDF.type:
            return "is a"
        return (
            self.labels[predicate][0]
            if predicate in self.labels
            else normalize_relation(_split_iri(predicate)[1])
        )

    def _get_node_name(self, node: Node) -> str:
        if node in self.labels:
            return self.labels[node][0]
        # The URL of a web page or an email address is more informative in full.
        is_verbatim = isinstance(node, Literal) or (
            node not in self.edges and _OPAQUE_IRI_PATTERN.fullmatch(str(node))
        )
        return str(node).strip() if is_verbatim else _split_iri(node)[1]


def _split_iri(iri: Node) -> tuple[str, str]:
    """Return the namespace, and the local name as words: `Amber Pottery` for `ex:AmberPottery`."""
    match = _IRI_PATTERN.fullmatch(str(iri))
    local_name = (
        " ".join(_CAMEL_CASE_BOUNDARY.sub(" ", unquote(match[2])).replace("_", " ").split())
        if match
        else ""
    )
    return (match[1] or "", local_name) if match and local_name else ("", str(iri))
