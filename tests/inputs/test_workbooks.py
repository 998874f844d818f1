import datetime
import io
import re
import zipfile

import odfdo
import openpyxl
import pytest
import xlsxwriter
import xlwt
from PIL import Image

from vkmn.datasets import read_dataset
from vkmn.inputs.tables import Row, read_table, write_table
from vkmn.inputs.workbooks.number_formats import format_cell_value
from vkmn.knowledge.formats import Columns, read_facts
from vkmn.utils.errors import VkmnError

STOCK_ROWS = [["name", "price"], ["mug", 1]]


@pytest.fixture
def workbook_path(tmp_path):
    return tmp_path / "t.xlsx"


def write_workbook(workbook_path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(workbook_path)
    return workbook


def test_cells_are_read_as_displayed_text(workbook_path):
    values = ["mug", 7, 1.5, 0.15, 1990, datetime.time(10, 30), datetime.date(2024, 2, 1), "007"]
    workbook = write_workbook(
        workbook_path, Notes=[["a", "b"]], Stock=[["Stock"], [], ["name", *"bcdefgh"], values]
    )
    for cell, number_format in {"B4": "000", "C4": "0.00", "D4": "0%"}.items():
        workbook["Stock"][cell].number_format = number_format
    workbook.save(workbook_path)
    expected = ["mug", "007", "1.50", "15%", "1990", "10:30", "2024-02-01", "007"]
    table = read_table(workbook_path, ["name"])
    assert table.rows == [Row(4, expected)]
    assert table.format_description == "sheet 'Stock', header in row 3 (not 'Notes')"


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [
        (12.5, '"$"#,##0.00', "$12.50"),
        (-12.5, "$0.00;[Red]($0.00)", "-$12.50"),
        (1250, r"#,##0.00\ [$€-407]", "1250.00 €"),
        (12.5, r'_("$"* #,##0.00_);_("$"* \(#,##0.00\);_(@_)', "$12.50"),
        (20, '0" cm"', "20 cm"),
        (2.5, 'General" kg"', "2.5 kg"),
        (2.5, "0", "3"),
        (0.5, "# ?/?", "0.5"),
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (1234567890123456, "General", "1234567890123456"),
        (datetime.timedelta(hours=26, minutes=30), "[h]:mm", "26:30"),
        (datetime.datetime(2024, 5, 1), "mmm-yy", "2024-05"),
        (datetime.datetime(1890, 1, 1), "yyyy", "1890"),
        (datetime.datetime(2024, 5, 3), "d-mmm", "3 May"),
        (datetime.datetime(2024, 5, 3, 9, 0), "m/d/yy h:mm", "2024-05-03 09:00"),
        (0.07, "#%", "7%"),
        (1.256, '0.##" l"', "1.26 l"),
        (3, '0.##" l"', "3 l"),
        (1, '"In stock";;"Sold"', "In stock"),
        (0, '"In stock";;"Sold"', "Sold"),
        (0, '$0.00;($0.00);"$"-??', "$0.00"),
        (1, '"Yes";;"No"', "Yes"),
        (0, '"Yes";;"No"', "No"),
        (5011234, r"00000\-0000", "00501-1234"),
        (2025550147, "[<=9999999]###-####;(###) ###-####", "(202) 555-0147"),
        (1.5, r'#\ ?/8" in"', "1.5 in"),
        (1250000, '$0.0,,"M"', "$1250000"),
        (12345, "0.00E+00", "12345"),
        (5, "#,##0.00 zł", "5.00 zł"),
        (5, ";;;", "5"),
    ],
)
def test_format_cell_value_applies_number_format(value, number_format, expected):
    assert format_cell_value(value, number_format) == expected


def test_merged_cell_fills_all_its_rows(workbook_path):
    workbook = write_workbook(
        workbook_path, May=[["Stock"], ["name", "maker"], ["mug", "Amber"], ["jug"], ["pot"]]
    )
    workbook["May"].merge_cells("A1:B1")
    workbook["May"].merge_cells("B3:B4")
    workbook.save(workbook_path)
    assert [row.cells[1] for row in read_table(workbook_path).rows] == ["Amber", "Amber", ""]


def test_formula_without_cached_value_is_rejected(workbook_path):
    write_workbook(workbook_path, May=STOCK_ROWS, Sums=[["name", "price"], ["mug", "=1+1"]])
    assert read_table(workbook_path, sheet="May").rows == [Row(2, ["mug", "1"])]
    with pytest.raises(VkmnError, match="sheet 'Sums': the formula in B2 has no saved value"):
        read_table(workbook_path, sheet="Sums")


@pytest.mark.parametrize(
    ("cell", "value"),
    [('<c r="B2"><f>1+1</f><v>2</v></c>', "2"), ('<c r="B2" t="str"><f>""</f><v></v></c>', "")],
)
def test_formula_yields_cached_value(workbook_path, tmp_path, cell, value):
    write_workbook(tmp_path / "plain.xlsx", May=STOCK_ROWS)
    with (
        zipfile.ZipFile(tmp_path / "plain.xlsx") as original,
        zipfile.ZipFile(workbook_path, "w") as edited,
    ):
        for name in original.namelist():
            edited.writestr(
                name, original.read(name).replace(b'<c r="B2" t="n"><v>1</v></c>', cell.encode())
            )
    assert read_table(workbook_path).rows == [Row(2, ["mug", value])]


def test_ambiguous_sheets_require_sheet_name(workbook_path):
    write_workbook(workbook_path, May=STOCK_ROWS, June=[["name", "price"], ["jug", 2]])
    with pytest.raises(VkmnError, match="sheet 'May', sheet 'June'"):
        read_table(workbook_path, ["name"])
    assert read_table(workbook_path, sheet="june").rows == [Row(2, ["jug", "2"])]
    with pytest.raises(VkmnError, match=r"'July'.*Choose from 'May', 'June'"):
        read_table(workbook_path, sheet="July")


def test_read_dataset_selects_only_sheet_with_questions(workbook_path):
    image_rows = [["id", "photo", "thing"], [1, "a.jpg", "mug"]]
    question_rows = [["question"], ["Who?"]]
    write_workbook(workbook_path, Photos=image_rows, May=question_rows)
    assert [example.question for example in read_dataset(workbook_path).examples] == ["Who?"]
    write_workbook(
        workbook_path,
        Photos=image_rows,
        May=question_rows,
        June=[["question", "answer"], ["Why?", "no"]],
    )
    with pytest.raises(VkmnError, match=r"tables: sheet 'May', sheet 'June'\. Save each"):
        read_dataset(workbook_path)


def test_size_limit_applies_to_decompressed_workbook(workbook_path, monkeypatch):
    write_workbook(workbook_path, May=[["a" * 9000]] * 9)
    monkeypatch.setattr("vkmn.inputs.decoding.MAX_TABLE_BYTES", workbook_path.stat().st_size + 1)
    with pytest.raises(VkmnError, match="Split it"):
        read_table(workbook_path)


def rewrite_parts(path, transform):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, transform(name, data))


def convert_to_strict(name, data):
    return re.sub(
        rb"http://schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006/",
        rb"http://purl.oclc.org/ooxml/\1/",
        data,
    )


def add_namespace_prefix(name, data):
    if not re.fullmatch(r"xl/(workbook|worksheets/\w+)\.xml", name):
        return data
    return re.sub(rb"<(/?)(\w+[ />])", rb"<\1x:\2", data).replace(b"xmlns=", b"xmlns:x=")


def create_png(color):
    Image.new("RGB", (40, 40), color).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


ANNOTATED_COLUMNS = ["name", "inside", "outside", "discount", "inside link"]
ANNOTATED_ROWS = [
    Row(2, ["jug", "white", "white", "15%", ""]),
    Row(3, ["cup", "red", "", "", "https://example.org/red"]),
]


@pytest.mark.parametrize(
    "transform", [lambda _, data: data, convert_to_strict, add_namespace_prefix]
)
def test_xlsx_merges_links_errors_and_hidden_columns(workbook_path, transform):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["name", "inside", "outside", "discount", "cost"])
        sheet.write_column("A2", ["jug", "cup"])
        sheet.merge_range("B2:C2", "white")
        sheet.write_url("B3", "https://example.org/red", string="red")
        sheet.write("D2", 0.15, workbook.add_format({"num_format": "#%"}))
        sheet.write_formula("D3", "=NA()", value="#N/A")
        sheet.write_row("E2", [4, "helper"])
        sheet.set_column("E:F", options={"hidden": True})
    rewrite_parts(workbook_path, transform)
    table = read_table(workbook_path)
    assert (table.columns, table.rows) == (ANNOTATED_COLUMNS, ANNOTATED_ROWS)
    assert table.format_description.endswith("values in row 3, without the hidden column 'cost'")
    assert "cost" in read_table(workbook_path, include_hidden=["Cost"]).columns
    facts = read_facts(workbook_path, columns=Columns(skip=["inside", "cost"])).facts
    assert {fact.relation for fact in facts} == {"outside", "discount"}


def test_xls_is_read_like_xlsx(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Stock")
    for column, heading in enumerate(["name", "inside", "outside", "discount", "cost", "made"]):
        sheet.write(0, column, heading)
    sheet.write(1, 0, "jug")
    sheet.write_merge(1, 1, 1, 2, "white")
    sheet.write(1, 3, 0.15, xlwt.easyxf(num_format_str="0%"))
    sheet.write(1, 4, 4)
    sheet.write(1, 5, datetime.date(2024, 2, 1), xlwt.easyxf(num_format_str="d/m/yy"))
    sheet.col(4).hidden = True
    workbook.save(tmp_path / "t.xls")
    expected = ["jug", "white", "white", "15%", "2024-02-01"]
    assert read_table(tmp_path / "t.xls").rows == [Row(2, expected)]


def test_ods_is_read_like_xlsx(tmp_path):
    def format_cell(text, attributes='office:value-type="string"'):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    document = odfdo.Document("spreadsheet")
    image_part = document.add_file(io.BytesIO(create_png("red")))
    rows = [
        [*map(format_cell, ["name", "inside", "outside", "discount", "cost", "made"])],
        [
            format_cell("jug"),
            format_cell("white", 'table:number-columns-spanned="2"'),
            "<table:covered-table-cell/>",
            format_cell("15%", 'office:value-type="percentage" office:value="0.15"'),
            format_cell("4"),
            format_cell("01/02/24", 'office:value-type="date" office:date-value="2024-02-01"'),
            f'<table:table-cell><draw:frame><draw:image xlink:href="{image_part}"/></draw:frame>'
            "</table:table-cell>",
        ],
        [
            format_cell("tea<text:s/>cup"),
            format_cell('<text:a xlink:href="https://example.org/red">red</text:a>'),
            "<table:table-cell/>",
            format_cell("#N/A", 'table:formula="of:=NA()"'),
        ],
    ]
    document.body.clear()
    document.body.append(
        odfdo.Element.from_tag(
            '<table:table table:name="Stock">'
            '<table:table-column table:number-columns-repeated="4"/>'
            '<table:table-column table:visibility="collapse"/>'
            + "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
            + '<table:table-row table:number-rows-repeated="1048000">'
            '<table:table-cell table:number-columns-repeated="16384"/>'
            "</table:table-row></table:table>"
        )
    )
    document.save(tmp_path / "t.ods")
    table = read_table(tmp_path / "t.ods")
    assert list(table.pictures.values()) == [create_png("red")]
    assert [row.cells for row in table.rows] == [
        ["jug", "white", "white", "15%", "2024-02-01", *table.pictures, ""],
        ["tea cup", "red", "", "", "", "", "https://example.org/red"],
    ]


def test_placeholder_result_of_formula_is_rejected(workbook_path):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("A1", ["name", "price"])
        sheet.write_row("A2", ["jug", "=5*2"])
    with pytest.raises(VkmnError, match="the formula in B2 has no saved value"):
        read_table(workbook_path)
    rewrite_parts(workbook_path, lambda _, data: data.replace(b' fullCalcOnLoad="1"', b""))
    assert read_table(workbook_path).rows == [Row(2, ["jug", "0"])]


def test_pictures_become_reference_images_of_their_rows(workbook_path):
    with xlsxwriter.Workbook(workbook_path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.set_default_row(45)
        sheet.write_row("A1", ["name", "look", "price"])
        sheet.write_column("A2", ["jug", "cup", "pot", "pan"])
        sheet.write_column("C2", [1, 2, 3, 4])
        sheet.insert_image("D1", io.BytesIO(create_png("black")))  # a logo
        sheet.insert_image("B2", io.BytesIO(create_png("red")))
        sheet.insert_image("B2", io.BytesIO(create_png("lime")), {"y_offset": 57})
        sheet.embed_image("B4", io.BytesIO(create_png("blue")))
    fact_file = read_facts(workbook_path)
    dominant_channels = {
        record.names[0]: [
            (pixel := Image.open(io.BytesIO(jpeg)).getpixel((0, 0))).index(max(pixel))
            for jpeg in (fact_file.jpegs_by_digest[digest] for _, digest in record.images)
        ]
        for record in fact_file.records
    }
    assert dominant_channels == {"jug": [0], "cup": [1], "pot": [2], "pan": []}
    assert {fact.relation for fact in fact_file.facts} == {"price"}
    assert not read_facts(workbook_path, columns=Columns(skip=["look"])).jpegs_by_digest


def test_write_table_stores_xlsx_cells_as_text(workbook_path):
    values = ["=1+1", "'=2", "007", "-5", "a\x1bb\r\nc", "_x000D_", "", "花瓶"]
    write_table(workbook_path, ["name", "note"], [["jug", value] for value in values])
    assert [row.cells[1] for row in read_table(workbook_path).rows] == values
    cells = openpyxl.load_workbook(workbook_path).active["B"]
    assert {cell.data_type for cell in cells if cell.value} == {"s"}
    with pytest.raises(VkmnError, match="32,767 characters in a cell"):
        write_table(workbook_path, ["name"], [["a" * 40_000]])
    assert len(read_table(workbook_path).rows) == len(values)
