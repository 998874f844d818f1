import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vkmn.inputs.cell_text import ERROR_VALUES
from vkmn.inputs.tables import Row, read_table, write_table
from vkmn.utils.errors import VkmnError


@pytest.fixture
def parse_table(tmp_path):
    def write_and_read(content, name="t.csv", expected_columns=("name",)):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, expected_columns)

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "value",
    [
        "é",
        "Café Müller",
        "€5",
        "“it’s” – £5",
        "20°C",
        "São João",
        "Crème brûlée à la carte",
        "Größe",
        "Þór Guðjónsson",
        "«Été»",
        "cœur de bœuf",
    ],
)
def test_short_file_decodes_in_every_supported_encoding(parse_table, encoding, value):
    table = parse_table(f"name,note\r\nmug,{value}\r\n".encode(encoding))
    assert (table.columns, table.rows) == (["name", "note"], [Row(2, ["mug", value])])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_encoding_detection_scans_whole_file(parse_table, encoding):
    text = "name,note\n" + f"mug,{'plain ' * 50}\n" * 1000 + "vase,crème\n"
    assert parse_table(text.encode(encoding)).rows[-1].cells == ["vase", "crème"]


@pytest.mark.parametrize(
    ("cells", "encoding"),
    [
        (["Talerz żółty", "Włocławek"], "cp1250"),
        (["Lžíce stříbrná", "Plzeň"], "cp1250"),
        (["Kâse yeşil", "Kütahya çinisi, Eskişehir"], "cp1254"),
        (["Ваза", "Москва"], "cp1251"),
        (["Чашка синяя", "Дулёво"], "cp866"),
        (["湯のみ", "有田焼"], "cp932"),
        (["茶杯", "景德镇青花瓷"], "gb18030"),
        (["Schüssel grün", "Müller Köln"], "cp850"),
        (["Café", "Müller"], "mac-roman"),
    ],
)
def test_code_page_is_detected_and_reported(parse_table, cells, encoding):
    table = parse_table(f"name;maker\n{';'.join(cells)}\n".encode(encoding))
    assert (table.rows[0].cells, table.encoding) == (cells, encoding)
    assert table.format_description == f"semicolon-separated, encoding {encoding}"


def test_encoding_overrides_detection(tmp_path):
    (path := tmp_path / "t.csv").write_bytes("name,colour\nmug,赤\n".encode("cp932"))
    assert read_table(path, encoding="Shift_JIS").rows[0].cells == ["mug", "赤"]
    with pytest.raises(VkmnError, match="line 2: the text is not valid utf-8"):
        read_table(path, encoding="utf-8")
    for name in "klingon", "base64", "a\0":
        with pytest.raises(VkmnError, match="is not a text encoding"):
            read_table(path, encoding=name)


@pytest.mark.parametrize("separator", ";\t|")
def test_values_are_not_type_converted(parse_table, separator):
    values = ["007", "1,50", "NA", "None", "10:30", "花瓶", '12" plate', "'tis"]
    table = parse_table(f"{separator.join('abcdefgh')}\n{separator.join(values)}\n")
    assert table.rows == [Row(2, values)]


def test_titles_and_empty_rows_and_columns_are_skipped(parse_table):
    table = parse_table(
        "Stock, May\n;Printed;today\n\n; Name ;;Unit_price;Note;\n;;;;;\n;mug;;1,50;;\n"
    )
    assert table.columns == ["Name", "Unit_price", "Note"]
    assert table.rows == [Row(6, ["mug", "1,50", ""])]
    assert table.find_column("cost", "UNIT PRICE", "name") == 1
    assert table.find_column("cost") is None


def test_header_like_data_row_does_not_replace_header(parse_table):
    assert parse_table("mug,blue\nname,red\n").columns == ["mug", "blue"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (",maker\nmug,Amber\nbowl,Holt\n", ["", "maker"]),
        ("Stock\n\n,maker\nmug,Amber\nbowl,Holt\n", ["", "maker"]),
        (",,maker\n,mug,Amber\n,bowl,Holt\n", ["", "maker"]),
        (",maker\nmug,\nbowl,Holt\n", ["", "maker"]),
        (",maker,size\nmug,Amber,\nbowl,Holt,S\n", ["", "maker", "size"]),
        (",Printed today\n\nname,maker\nmug,Amber\nbowl,Holt\n", ["name", "maker"]),
        ("Stock,\nkind,maker\nmug,Amber\nbowl,Holt\n", ["kind", "maker"]),
    ],
)
def test_header_with_empty_first_cell_is_not_a_title(parse_table, text, columns):
    table = parse_table(text, expected_columns=("name", "s"))
    assert (table.columns, [row.cells[0] for row in table.rows]) == (columns, ["mug", "bowl"])


@pytest.mark.parametrize("text", [",maker\nname,Amber\n", ",Stock\n\nkind,maker\nmug,Amber\n"])
def test_ambiguous_title_or_header_is_rejected(parse_table, text):
    with pytest.raises(VkmnError, match="row 1 may be a title, or a header"):
        parse_table(text)


@pytest.mark.parametrize(
    "text", ["Printed,1 May\n\nimage,question\na,b", "Printed,by,Ann\nid,image,question\n1,a,b"]
)
def test_wide_title_above_unambiguous_header_is_skipped(parse_table, text):
    table = parse_table(text, expected_columns=("id", "image", "question"))
    assert (table.columns[-1], [row.cells[-1] for row in table.rows]) == ("question", ["b"])


@pytest.mark.parametrize(
    "leading_rows",
    ["By,Ann\n\nname,maker", "Name:,Stock\n\nname,maker", "Stock,May 2024\n\nkind,maker"],
)
def test_wide_title_above_ambiguous_header_is_rejected(parse_table, leading_rows):
    with pytest.raises(VkmnError, match="header may be row 1 or row 3"):
        parse_table(f"{leading_rows}\nmug,Amber\n")


@pytest.mark.parametrize("header", ["name,2024", "kind,maker"])
def test_empty_row_after_header_is_accepted(parse_table, header):
    assert parse_table(f"{header}\n\nmug,Amber\nbowl,Holt\n").columns == header.split(",")


def test_repeated_header_is_skipped(parse_table):
    table = parse_table("\ufeffname,maker\nmug,Amber\n\ufeffname,maker\nbowl,Holt\n")
    assert table.rows == [Row(2, ["mug", "Amber"]), Row(4, ["bowl", "Holt"])]
    assert "repeated in row 3" in table.format_description


def test_json_keys_are_always_the_header(parse_table):
    assert parse_table('[{"": "name", "maker": "Amber"}]', "t.json").columns == ["", "maker"]


def test_format_description_reports_header_row(parse_table):
    assert (
        parse_table("Stock\nname,maker\nmug,Amber\n").format_description
        == "comma-separated, header in row 2"
    )


def test_multiline_cell_stays_in_one_row(parse_table):
    assert parse_table('name,note\nmug, "a,\nb"\nvase,c').rows == [
        Row(2, ["mug", "a,\nb"]),
        Row(3, ["vase", "c"]),
    ]


def test_tsv_quoting_is_optional(parse_table):
    assert parse_table('name\tnote\nmug\t"a ""b"""\n', "t.tsv").rows[0].cells == ["mug", 'a "b"']
    assert parse_table('name\tnote\nmug\t"Big" one\n', "t.tsv").rows[0].cells == [
        "mug",
        '"Big" one',
    ]


def test_excel_separator_line_sets_separator(parse_table):
    assert parse_table("sep=;\nname;price\nmug;1,50\n").rows == [Row(3, ["mug", "1,50"])]


def test_json_numbers_keep_their_source_text(parse_table):
    first, second = '{"name": "mug", "price": 1.50}', '{"new": true, "name": "vase", "price": null}'
    json_table = parse_table(f"[{first}, {second}]", "t.json")
    jsonl_table = parse_table(f"{first}\n{second}", "t.jsonl")
    assert json_table.columns == jsonl_table.columns == ["name", "price", "new"]
    assert (
        json_table.rows
        == jsonl_table.rows
        == [Row(1, ["mug", "1.50", ""]), Row(2, ["vase", "", "true"])]
    )


MALFORMED_FILES = [
    ("t.csv", "", "is empty"),
    ("t.csv", " \n,,\n", "is empty"),
    ("t.csv", bytes(range(256)) * 4, "not a text table"),
    ("t.csv", "name,price\nmug,1,50\n", "row 2: .* 2 columns, but this row has 3"),
    ("t.csv", "kind,size,\nmug,S,new\nbowl,L,\n", "row 2: .* Name every column"),
    ("t.csv", "name,maker,price\nmug,Holt,1\nvase,2\n", "row 3: .* do not fit"),
    ("t.csv", "name,price\nmug,1\njug,2\nvase;2\n", "row 4: .* this row has 1"),
    ("t.csv", 'name,note\nmug,"big\nvase,small\n', "row 2: a quote is not closed"),
    ("t.jsonl", '{"name": "mug"}\n\n{"name": \n', "line 3: not valid JSON"),
    ("t.json", "[1]", "row 1: not an object"),
    ("t.json", "{}", "no list of objects"),
    ("t.json", "[" * 100_000, "nested too deeply"),
    ("t.xlsx", "name,price", "not an .xlsx workbook"),
]


@pytest.mark.parametrize(
    ("name", "content", "cause"), MALFORMED_FILES, ids=[m[2] for m in MALFORMED_FILES]
)
def test_malformed_file_error_names_path_and_cause(parse_table, name, content, cause):
    with pytest.raises(VkmnError, match=f"{name}.*{cause}"):
        parse_table(content, name, expected_columns=("name", "s"))


def test_missing_file_and_directory_are_rejected(tmp_path):
    with pytest.raises(VkmnError, match=r"Cannot read .*no\.csv"):
        read_table(tmp_path / "no.csv")
    with pytest.raises(VkmnError, match="is a directory"):
        read_table(tmp_path)


CHARACTERS = st.sampled_from("=+-@'\",;|\t\r\n\x1b a1") | st.characters(
    min_codepoint=1, codec="utf-8"
)
CELLS = st.text(CHARACTERS, max_size=8).map(str.strip).filter(lambda c: c not in ERROR_VALUES)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    rows=st.lists(st.lists(CELLS, min_size=2, max_size=2).filter(any), max_size=5),
    name=st.sampled_from(["t.csv", "t.tsv"]),
)
def test_write_table_escapes_formulas_and_round_trips(tmp_path_factory, rows, name):
    path = tmp_path_factory.getbasetemp() / name
    write_table(path, ["name", "note"], rows)
    table = read_table(path)
    assert (table.columns, [row.cells for row in table.rows]) == (["name", "note"], rows)
    for separator in {"," if name == "t.csv" else "\t", ";"}:  # much of Europe splits at `;`
        with path.open(encoding="utf-8", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_formula_after_semicolon_is_escaped(tmp_path):
    write_table(tmp_path / "t.csv", ["name", "note"], [["mug", "a;=1+1;"]])
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "mug,a;'=1+1;"
    assert read_table(tmp_path / "t.csv").rows[0].cells == ["mug", "a;=1+1;"]


VALUES = ["007", "1,50", "NA", "None", "10:30", "1/2/24", "Café", "a;b", '5"', "x\ny", ""]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    rows=st.lists(
        st.lists(st.sampled_from(VALUES), min_size=3, max_size=3).filter(any), max_size=4
    ),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from([[], [["Stock"]], [["Stock"], []]]),
    margin=st.sampled_from([[], [""]]),
)
def test_all_dialects_and_encodings_parse_identically(
    tmp_path_factory, rows, separator, encoding, line_end, quoting, title, margin
):
    text, columns = io.StringIO(), ["name", "maker", "note"]
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([*title, *(margin + row + margin for row in [columns, *rows]), []])
    path = tmp_path_factory.getbasetemp() / "saved.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    table = read_table(path, ["name"])
    assert (table.columns, [row.cells for row in table.rows]) == (columns, rows)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.tsv.gz", "name\tprice\nmug\t5\n"), ("a.json.gz", '[{"name": "mug", "price": 5}]')],
)
def test_gzip_table_is_decompressed(tmp_path, name, text):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()))
    table = read_table(tmp_path / name)
    assert (table.columns, table.rows[0].cells) == (["name", "price"], ["mug", "5"])


def test_truncated_or_oversized_gzip_is_rejected(tmp_path, monkeypatch):
    path, compressed = tmp_path / "a.csv.gz", gzip.compress(b"name,price\n" * 1000)
    path.write_bytes(compressed[:-12])
    with pytest.raises(VkmnError, match="truncated"):
        read_table(path)
    path.write_bytes(compressed)
    monkeypatch.setattr("vkmn.inputs.decoding.MAX_TABLE_BYTES", 1000)
    with pytest.raises(VkmnError, match="holds more than"):
        read_table(path)


def test_long_cell_is_read(parse_table):
    assert len(parse_table("name,note\nmug," + "a" * 1_200_000).rows[0].cells[1]) == 1_200_000


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("name,Box,\n,length,weight\nmug,1,2", ["name", "Box length", "Box weight"]),
        ("name,Box,Box\nname,length,weight\nmug,1,2", ["name", "Box length", "Box weight"]),
        (",May,June\nname,sold,sold\nmug,1,2", ["name", "May sold", "June sold"]),
        ("name,height,weight\n,cm,kg\nmug,1,2", ["name", "height cm", "weight kg"]),
    ],
)
def test_two_row_header_is_joined(parse_table, text, columns):
    table = parse_table(text)
    assert (table.columns, table.rows) == (columns, [Row(3, ["mug", "1", "2"])])


def test_row_with_empty_first_cell_is_not_a_subheading(parse_table):
    assert len(parse_table("sku,name,price\n,mug,POA\nA2,jug,5\n").rows) == 2


STOCK = "name,maker,price\nJug,Birch,14\nCup,Elm,6\n"


@pytest.mark.parametrize(
    "footer",
    ["\nAll amounts in euros\nPrinted on,3 June,", "* while stocks last,,", "\nSource:,ERP"],
)
def test_footer_is_removed_and_reported(parse_table, footer):
    table = parse_table(STOCK + footer)
    assert [row.cells[0] for row in table.rows] == ["Jug", "Cup"]
    assert "without the footer in row" in table.format_description


@pytest.mark.parametrize(
    "rows",
    ["Printed mug,Oak,9\nPot,Ash,3", "Bowl,Oak,POA\nPot,Ash,3", "Big blue bowl,,\nPot,Ash,3"],
)
def test_data_after_empty_row_is_retained(parse_table, rows):
    assert len(parse_table(f"{STOCK}\n{rows}").rows) == 4


@pytest.mark.parametrize(
    "text",
    [
        STOCK + "\nCourier,Depot,Driver\nSwift,York,Ann",
        STOCK + "\nCouriers\nCourier,Depot\nSwift,York".replace("Courier,", "Maker,"),
        "name,maker\nJug,Birch\n\ncourier,depot\nSwift,York",
        "name,price,,name,price\nJug,1,,Cup,2",
        "name,price,,courier,depot\nJug,1,,Swift,York\nCup,2,,Ace,Hull\nPot,3,,,",
    ],
)
def test_second_table_is_rejected(parse_table, text):
    with pytest.raises(VkmnError, match="a second table seems to start"):
        parse_table(text)


def test_short_row_is_padded_and_reported(parse_table):
    table = parse_table(STOCK + "Pot,Ash\n")
    assert table.rows[-1] == Row(4, ["Pot", "Ash", ""])
    assert table.format_description.endswith("last cells missing in row 4")


def test_inch_mark_does_not_close_stray_quote_in_tsv(parse_table):
    table = parse_table('name\tnote\tprice\nJug\t"Tall\t4\nCup\t3"\t2\n', "t.tsv")
    assert [row.cells for row in table.rows] == [["Jug", '"Tall', "4"], ["Cup", '3"', "2"]]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("<p>Tea&nbsp;<b>pot</b></p><ul><li>1 l</li></ul><style>p{}</style>", "Tea pot\n* 1 l"),
        ("<i>Ask</i> <ann@example.org>\nif x<y", "Ask <ann@example.org>\nif x<y"),
        ("Salt &amp; pepper", "Salt & pepper"),
        ("#DIV/0!", ""),
        *((text, text) for text in ["a < b", "<5 kg", "<none>", "R&D", "?a=1&copy=2", "&notes;"]),
    ],
)
def test_cell_is_converted_to_plain_text(parse_table, cell, expected):
    assert parse_table(f'name,note\nmug,"{cell}"\n').rows[0].cells == ["mug", expected]


def test_wrapped_and_nested_json_is_flattened(parse_table):
    table = parse_table(
        """{"page": 1, "data": {"items": [
            {"fields": {"name": "Jug \\ud83c"}, "box": null, "tags": ["a", "b"]},
            {"fields": {"name": "Cup"}, "box": {"depth": 2}, "images": [{"src": "1"}, {"src": "2"}]}
        ]}}""",
        "t.json",
    )
    assert table.columns == ["name", "tags", "box depth", "images src"]
    assert [row.cells for row in table.rows] == [
        ["Jug \ufffd", "a; b", "", ""],
        ["Cup", "", "2", "1; 2"],
    ]


def test_several_json_lists_require_sheet_name(parse_table, tmp_path):
    with pytest.raises(VkmnError, match="list 'cups', JSON list 'jugs'"):
        parse_table('{"cups": [{"name": "a"}], "jugs": [{"name": "b"}]}', "t.json")
    assert read_table(tmp_path / "t.json", sheet="jugs").rows == [Row(1, ["b"])]


def test_two_kanji_are_detected_as_shift_jis(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(
        "name,maker,colour\nJug,Seto,白\nCup,Hagi,青".encode("cp932")
    )
    assert [row.cells[2] for row in read_table(path).rows] == ["白", "青"]
