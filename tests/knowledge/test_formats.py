from itertools import permutations
from random import Random

import pytest

from vkmn.knowledge.facts import Fact
from vkmn.knowledge.formats import read_facts
from vkmn.knowledge.mining.visual_genome import read_visual_genome
from vkmn.utils.errors import VkmnError


@pytest.fixture
def read_csv(tmp_path):
    def write_and_read(text):
        (tmp_path / "shop.csv").write_text(text, encoding="utf-8")
        return read_facts(tmp_path / "shop.csv")

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "subject,relation,object\nmug,maker,Amber",
        "OBJECT,Predicate,Subject\nAmber,maker,mug",
        "head\ttail\trelation\nmug\tAmber\tmaker",
        "object,property,value\nmug,maker,Amber",
        "name,maker\nmug,Amber",
        "maker,Product name\nAmber,mug",
        "price,maker,name\n,Amber,mug",
        "SKU,title,maker\n,mug,Amber",
        "Teapot name,maker,glaze\nmug,Amber,",
        ",name,maker\n0,mug,Amber",
    ],
)
def test_layouts_yield_same_fact(read_csv, text):
    assert read_csv(text).facts == [Fact("mug", "maker", "Amber", "shop.csv:2")]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("name,Photos,maker\nmug,mugs/,Amber", "photos from 'Photos'"),
        ("front,name,maker,glaze\nmug.JPG,mug,Amber,", "photos from 'front'"),
        ("subject,relation,object,note\nmug,maker,Amber,new", "left out: 'note'"),
        ("name,maker\nmug,Amber\nMug,", "2 rows with a shared name and no id, kept apart"),
    ],
)
def test_description_reports_table_layout(read_csv, text, note):
    file = read_csv(text)
    assert [fact[:3] for fact in file.facts] == [("mug", "maker", "Amber")]
    assert note in file.description


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,relation,object\nmug,maker,Amber\nmug,,blue", "row 3: the relation is empty"),
        ("mug,maker,Amber\nvase,maker,Birch", "'mug', 'maker', 'Amber'.* not a header"),
        ("book,title,Dune\nbook,author,Herbert", "not a header"),
        ("cup,is a,thing\ncup,holds,tea", "not a header"),
        ("mug,maker,Amber,0.9\nvase,maker,Birch,1", "'maker' recurs"),
        ("mug,maker,Amber,0.9\nvase,colour,blue,1", "holds relations, such as 'colour'"),
        ("mug,kiln,north\nmug,batch,first", "'mug' recurs"),
        ("mug,kiln,Amber\nvase,batch,first", "'Amber' looks like a value"),
        ("cow,chews,grass\nfox,hunts,mice", "nothing in the rows distinguishes"),
        ("mug,maker,Amber", "no row follows"),
        ("animal,diet\n,grass", "row 2: 'animal' is empty"),
        ("subject,relation,objet\nmug,maker,Amber", "not both a subject and an object"),
        ("name,maker\n,Amber", "row 2: 'name' is empty"),
        ("name,,maker\nmug,blue,Amber", "row 2: the column with 'blue' has no heading"),
        ("id,name\n1,mug", "no column of facts"),
    ],
)
def test_ambiguous_or_incomplete_table_raises(read_csv, text, message):
    with pytest.raises(VkmnError, match=f"shop.csv.*{message}"):
        read_csv(text)


@pytest.mark.parametrize(
    ("text", "first_triple", "fact_count"),
    [
        ("animal,diet,habitat\ncow,grass,field", ("cow", "diet", "grass"), 2),
        ("Animal,Diet,Habitat\nCow,Grass,Field\nEwe,Grass,Hill", ("Cow", "Diet", "Grass"), 4),
        ("animal,eats,lives in\ncow,grass,field", ("cow", "eats", "grass"), 2),
        ("animal,diet\ncow,grass", ("cow", "diet", "grass"), 1),
        ("plant,water,light,soil\nfern,often,low,peat", ("fern", "water", "often"), 3),
        ("plant,light,water\nfern,low light,often", ("fern", "light", "low light"), 2),
        ("teapot,Price (EUR),maker\nBetty,cheap,Amber", ("Betty", "Price (EUR)", "cheap"), 2),
        ("bird,eggs,call\nowl,4,hoot\nhen,12,cluck", ("owl", "eggs", "4"), 4),
        ("pot,kiln,firer\na,x,v\nb,x,w\nc,y,v\nd,y,w\ne,z,v", ("a", "kiln", "x"), 10),
        ("id,photo,animal,diet\n1,a.jpg,cow,grass", ("cow", "diet", "grass"), 1),
        ("item,purpose,maker\nmug,holds tea,Amber", ("mug", "purpose", "holds tea"), 2),
        ("product,made by,price\nmug,Amber,5", ("mug", "made by", "Amber"), 2),
        ("sku,kiln,firer\nA1,north,Ann", ("A1", "sku", "A1"), 3),
        ("name,role,team\nAnn,author,Blue", ("Ann", "role", "author"), 2),
    ],
)
def test_first_column_is_name_under_unambiguous_header(read_csv, text, first_triple, fact_count):
    facts = read_csv(text).facts
    assert (facts[0][:3], len(facts)) == (first_triple, fact_count)


def test_json_keys_are_always_header(tmp_path):
    (tmp_path / "a.json").write_text('[{"pot": "mug", "kiln": "north", "firer": "Ann"}]')
    assert read_facts(tmp_path / "a.json").facts[1] == Fact("mug", "firer", "Ann", "a.json:1")


TRIPLES = [
    "mug,maker,Amber Pottery",
    "vase,glaze,celadon",
    "Jug,Price,12.50",
    "cow,chews,grass",
    "ruler,measures,length",
    "plant,needs,water",
    "fish,habitat,water",
    "red,IsA,colour",
    "label,printer,Acme",
    "label,shows,price",
    "dog,name,rex",
    "Q42,P31,Q5",
]


@pytest.mark.parametrize("row_count", [1, 2, 3])
def test_headerless_triples_raise(read_csv, row_count):
    for rows in list(permutations(TRIPLES, row_count))[:: 7 if row_count == 3 else 1]:
        with pytest.raises(VkmnError, match="not a header"):
            read_csv("\n".join(rows))


def test_headerless_fvqa_triples_raise(read_csv, data_directory):
    lines = (data_directory / "fvqa" / "facts.tsv").read_text(encoding="utf-8").splitlines()[1:]
    random = Random(0)
    for row_count in [1, 2, 3, 6, 20] * 60:
        with pytest.raises(VkmnError):
            read_csv("\n".join(random.sample(lines, row_count)))


def test_visual_genome_import_matches_mining_reader(data_directory):
    path = data_directory / "formats" / "visual_genome_relationships.json"
    assert read_facts(path) == read_visual_genome([path])[0]
    assert ("man", "wear", "shirt") in [fact[:3] for fact in read_facts(path).facts]


def test_fvqa_table_loads_all_facts(data_directory):
    facts = read_facts(data_directory / "fvqa" / "facts.tsv").facts
    assert len(facts) == 103_005
    assert facts[0] == Fact("'hoovering.'", "DefinedAs", "in england'vacuuming", "facts.tsv:2")
