import gzip
import socket
from pathlib import Path

import pytest

from vkmn.knowledge.formats import Selection, read_facts
from vkmn.knowledge.store import KnowledgeBase
from vkmn.utils.errors import VkmnError

PREFIXES = """
@prefix : <http://example.invalid/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
"""


@pytest.fixture(autouse=True)
def _isolate_directory_and_network(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("used the network"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("used the network"))


def read_turtle(text, filename="a.ttl", language="en"):
    Path(filename).write_text(PREFIXES + text, encoding="utf-8")
    return read_facts(Path(filename), Selection(language))


def get_triples(file):
    return [fact[:3] for fact in file.facts]


def test_labels_replace_iris_and_homonyms_stay_distinct():
    file = read_turtle("""
        :v1 rdfs:label "Vase" ; skos:altLabel "Urn" ; a :StoneWare ; :P7 :Q5 .
        :v2 <https://schema.org/name> "Vase" ; :madeBy :Birch_%26_Co ; :page <http://a.invalid/> .
        :Q5 <http://xmlns.com/foaf/0.1/name> "Amber" .
        :P7 rdfs:label "maker" ; rdfs:comment "Who made it" .""")
    with KnowledgeBase() as knowledge_base:
        knowledge_base.update([file])
        assert knowledge_base.things() == [("v1", ("Vase", "Urn"), ()), ("v2", ("Vase",), ())]
        assert knowledge_base.facts() == [
            ("Vase", "is a", "Stone Ware", "a.ttl:v1", "v1"),
            ("Vase", "maker", "Amber", "a.ttl:v1", "v1"),
            ("Vase", "made by", "Birch & Co", "a.ttl:v2", "v2"),
            ("Vase", "page", "http://a.invalid/", "a.ttl:v2", "v2"),
        ]


def test_things_merge_across_files_by_iri():
    first = read_turtle(':v1 rdfs:label "Vase" ; :price 5 .')
    second = read_turtle(":v1 :height 9 .", "b.ttl")
    third = read_turtle('<http://other.invalid/v1> rdfs:label "Vase" ; :price 7 .', "c.ttl")
    with KnowledgeBase() as knowledge_base:
        knowledge_base.update([second, first, third])
        assert [fact.thing for fact in knowledge_base.facts()] == ["v1", "v1", "c:v1"]


@pytest.mark.parametrize(
    ("language", "expected"),
    [("en", ("Jug", "red")), ("FR", ("Pichet", "rouge")), ("it", ("Jug", "red"))],
)
def test_literals_are_filtered_by_language(language, expected):
    text = ':j rdfs:label "Pichet"@fr, "Jug"@en-GB ; :colour "rouge"@fr, "red"@en ; :n "Ton"@de .'
    name, color = expected
    assert get_triples(read_turtle(text, language=language)) == [
        (name, "colour", color),
        (name, "n", "Ton"),
    ]


def test_literals_are_not_normalized(capfd):
    values = '"007"^^xsd:integer, 12.50, "1.0E3"^^xsd:double, "about 1900"^^xsd:date, true'
    objects = [fact.object for fact in read_turtle(f":a :v {values} .").facts]
    assert objects == ["007", "12.50", "1.0E3", "about 1900", "true"]
    assert capfd.readouterr().err == ""


def test_blank_nodes_and_lists_are_flattened():
    file = read_turtle("""
        :jug :size [ :height 20 ] ; :colours ( "red" "blue" ) ; :maker [ rdfs:label "Amber" ] .
        :jug :loop _:x . _:x :next _:x . [] :stray 1 .
        [ rdfs:label "Bowl" ; :price 5 ] .""")
    assert get_triples(file) == [
        ("jug", "size height", "20"),
        ("jug", "colours", "red"),
        ("jug", "colours", "blue"),
        ("jug", "maker", "Amber"),
        ("Bowl", "price", "5"),
    ]
    assert "left out: 1 blank node" in file.description


def test_gzipped_n_triples_parse():
    line = '<http://a.invalid/mug> <http://a.invalid/x#maker> "Caf\\u00E9" .\r\n'
    Path("a.nt.gz").write_bytes(gzip.compress(line.encode("utf-8-sig")))
    assert get_triples(read_facts(Path("a.nt.gz"))) == [("mug", "maker", "Café")]


@pytest.mark.parametrize(
    ("filename", "text", "message"),
    [
        ("a.ttl", "ex:a :b :c .", 'line 6: not valid .*"ex:" not bound'),
        ("a.ttl", ':a :b "c', "not valid Turtle"),
        ("a.ttl", "", "no triples"),
        ("a.ttl", f':a :b "{"c" * 10_001}" .', "over 10,000"),
        ("a.owl", "", "Save it as Turtle"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_file_raises(filename, text, message):
    with pytest.raises(VkmnError, match=message):
        read_turtle(text, filename)


WIKIDATA = """
    @prefix wd: <http://www.wikidata.org/entity/> .
    @prefix wdt: <http://www.wikidata.org/prop/direct/> .
    @prefix p: <http://www.wikidata.org/prop/> .
    @prefix s: <http://www.wikidata.org/entity/statement/> .
    wd:Q1 a <http://wikiba.se/ontology#Item> ; rdfs:label "Aube"@fr, "Dawn"@mul ;
        skos:altLabel "Sunrise"@en ; wdt:P170 wd:Q2 ; p:P170 s:Q1-a .
    s:Q1-a <http://www.wikidata.org/prop/statement/P170> wd:Q2 .
    wd:Q2 rdfs:label "A. Ayr"@mul, "Ann Ayr"@en .
    <http://example.invalid/Dawn> <http://schema.org/about> wd:Q1 ;
        <http://schema.org/name> "Dawn"@en ."""


def test_wikidata_uses_property_and_multilingual_labels():
    file = read_turtle(WIKIDATA + 'wd:P170 rdfs:label "creator"@en ; rdfs:comment "maker" .')
    assert (get_triples(file), file.warnings) == ([("Dawn", "creator", "Ann Ayr")], ())
    assert file.records[0].names == ("Dawn", "Sunrise")


def test_unlabeled_wikidata_property_is_reported():
    assert "such as 'p170'" in read_turtle(WIKIDATA).warnings[0]
