"""Barcodes from zxing-cpp's writer, linked to records through the scripted reader."""

import gc
import io
import weakref
from unittest.mock import Mock

import model_fixtures
import pytest
import zxingcpp
from model_stubs import stub_name_margins
from PIL import Image
from zxingcpp import BarcodeFormat

from vkmn.knowledge.facts import Fact, IndexContents
from vkmn.linking.image_linker import ImageLinker, Link
from vkmn.linking.printed.barcode_index import get_barcode_index
from vkmn.linking.printed.barcodes import UNREADABLE_BARCODE, Barcode, decode_barcodes
from vkmn.linking.printed.gtins import parse_gtins
from vkmn.reasoning.labels import Intent, Tag
from vkmn.record_reader.config import LinkingConfig
from vkmn.retrieval.index.fact_index import FactIndex
from vkmn.retrieval.records.catalog import Catalog
from vkmn.retrieval.thing_registry import ThingRegistry

MUG_EAN, BOWL_UPC, UNKNOWN_EAN = "5201815331227", "036000291452", "4007817327098"
SHOP = f"name,barcode,maker,origin\nmug,{MUG_EAN},Amber,\nbowl,{BOWL_UPC},Holt,Peru\n"
QUESTION = "Who made this?"


def render_barcode(text, symbology=BarcodeFormat.EAN13, scale=3, **options):
    return Image.fromarray(zxingcpp.create_barcode(text, symbology, **options).to_image(scale))


def render_qr_code(text):
    return render_barcode(text, BarcodeFormat.QRCode)


def stack_images(*images):
    canvas = Image.new("L", (700, 300 * len(images)), 255)
    for index, image in enumerate(images):
        canvas.paste(image, (40, 300 * index + 20))
    return canvas


@pytest.fixture(autouse=True)
def _disable_name_matches(monkeypatch):
    stub_name_margins(monkeypatch)


@pytest.fixture
def decoded_images(monkeypatch):
    images = []

    def record_call(image, **options):
        images.append(image)
        return decode_barcodes(image, **options)

    monkeypatch.setattr("vkmn.linking.image_linker.decode_barcodes", record_call)
    return images


@pytest.fixture
def pass_sizes(monkeypatch):
    """Return a list that records the image size of each `zxingcpp.read_barcodes` call."""
    sizes, read_barcodes = [], zxingcpp.read_barcodes

    def record_call(image, *arguments, **options):
        sizes.append(image.size)
        return read_barcodes(image, *arguments, **options)

    monkeypatch.setattr(zxingcpp, "read_barcodes", record_call)
    return sizes


@pytest.mark.parametrize(
    "cell",
    [
        *[BOWL_UPC, "0036000291452", "00036000291452", "36000291452", "36000291452.0"],
        *["'036000291452", '="036000291452"', "0 36000 29145 2", "0-36000-29145-2"],
        *["36,000,291,452", "UPC-A: 036000291452", "036000291452 (old)", "０36000291452"],
    ],
)
def test_spreadsheet_formats_parse_to_one_gtin(cell):
    assert parse_gtins(cell) == ["00036000291452"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("96385074", "00000096385074"),
        ("123457", "00000000123457"),
        ("04252614", "00042100005264"),
        ("4252614", "00042100005264"),
        ("01234531", "00012300000451"),
        ("01234543", "00012340000053"),
        ("01234565", "00012345000065"),
        ("0-345-34803-6", "09780345348036"),
        ("345348036", "09780345348036"),
        ("ISBN 080442957X", "09780804429573"),
    ],
)
def test_short_gtin_forms_are_expanded(cell, expected):
    assert expected in parse_gtins(cell)


@pytest.mark.parametrize("separator", [",", "; ", " ", "\n", " / ", "|"])
def test_cell_with_separators_parses_to_several_gtins(separator):
    assert parse_gtins(MUG_EAN + separator + BOWL_UPC) == [f"0{MUG_EAN}", f"00{BOWL_UPC}"]


@pytest.mark.parametrize(
    "cell",
    [
        *["5.20182E+12", "5,20182E+12", "5.201815331227E+12", "1,123457E+12", "5201815331228"],
        *["", "17", "0000000000000", "0000000000", "AB5201815331227", "5201815331227.5", "²" * 8],
    ],
)
def test_invalid_cell_parses_to_no_gtin(cell):
    assert parse_gtins(cell) == []


@pytest.mark.parametrize(
    ("text", "symbology", "options", "expected"),
    [
        (BOWL_UPC, BarcodeFormat.UPCA, {}, "00036000291452"),
        ("04252614", BarcodeFormat.UPCE, {}, "00042100005264"),
        ("96385074", BarcodeFormat.EAN8, {}, "00000096385074"),
        ("10036000291459", BarcodeFormat.ITF, {}, "10036000291459"),
        ("09506000134352", BarcodeFormat.DataBarOmni, {}, "09506000134352"),
        ("(01)09506000134352(10)AB1", BarcodeFormat.DataMatrix, {"gs1": True}, "09506000134352"),
        ("(10)AB1(01)09506000134352", BarcodeFormat.Code128, {"gs1": True}, "09506000134352"),
        ("https://example.com/01/09506000134352/10/A", BarcodeFormat.QRCode, {}, "09506000134352"),
    ],
)
def test_retail_symbology_decodes_to_gtin(text, symbology, options, expected):
    decoded = decode_barcodes(render_barcode(text, symbology, **options))
    assert [(barcode.gtin, barcode.is_retail) for barcode in decoded] == [(expected, True)]


@pytest.mark.parametrize("angle", [45, 90, 135, 180])
def test_rotated_barcode_is_decoded(angle):
    image = render_barcode(MUG_EAN).rotate(angle, Image.BICUBIC, expand=True, fillcolor=255)
    assert [barcode.text for barcode in decode_barcodes(image)] == [MUG_EAN]


@pytest.mark.parametrize("size", [(1, 1), (70_000, 2), (2, 70_000)])
def test_extreme_image_sizes_are_accepted(size):
    assert decode_barcodes(Image.new("L", size)) == []


def test_small_barcode_in_48_megapixel_jpeg_is_decoded(load_records, ask_scripted):
    image, file = Image.new("L", (8000, 6000), 255), io.BytesIO()
    image.paste(render_barcode(MUG_EAN, scale=4), (5001, 3001))
    image.save(file, "JPEG")
    assert ask_scripted(load_records(SHOP), QUESTION, file.getvalue()).answer == "Amber"


@pytest.mark.parametrize("heading", ["barcode", "EAN/UPC", "Variant Barcode", "SKU", "Kennung"])
def test_barcode_selects_its_row(load_records, ask_scripted, heading):
    model = load_records(f"name,{heading},maker\nmug,{MUG_EAN},Amber\nbowl,36000291452,Holt\n")
    assert ask_scripted(model, QUESTION, render_barcode(MUG_EAN)).answer == "Amber"
    assert (
        ask_scripted(model, QUESTION, render_barcode(BOWL_UPC, BarcodeFormat.UPCA)).answer == "Holt"
    )


def test_gtin_matches_triple_subject(load_records, ask_scripted):
    model = load_records(f"subject,relation,object\n{MUG_EAN},maker,Amber\n")
    assert ask_scripted(model, QUESTION, render_barcode(MUG_EAN)).answer == "Amber"


def test_barcode_overrides_reference_image(load_records, ask_scripted):
    model, image = load_records(SHOP), render_barcode(MUG_EAN)
    model.knowledge.teach("bowl", image)
    assert ask_scripted(model, QUESTION, image).answer == "Amber"
    assert ask_scripted(model, "What is its origin?", image).reason_code == "blank_cell"


def test_barcode_match_in_another_schema_is_not_skipped(load_records, ask_scripted):
    model = load_records(f"name,ean,maker\nmug,{MUG_EAN},Amber\n", "name,origin\nbowl,Peru\n")
    model.knowledge.teach("bowl", image := render_barcode(MUG_EAN))
    assert ask_scripted(model, "What is its origin?", image).answer == "unknown"


def test_mention_and_thing_argument_override_barcode(load_records, ask_scripted):
    model, image = load_records(SHOP), render_barcode(MUG_EAN)
    assert ask_scripted(model, QUESTION, image, thing="bowl").answer == "Holt"
    assert ask_scripted(model, "Who made bowl?", image, names=["bowl"]).answer == "Holt"


def test_unknown_gtin_rejects_visual_match_with_another_gtin(load_records, ask_scripted):
    model, image = load_records(SHOP + "vase,,Kiln,\n"), render_barcode(UNKNOWN_EAN)
    model.knowledge.teach("mug", image)
    answer = ask_scripted(model, QUESTION, image)
    assert (answer.reason_code, answer.facts) == ("thing_not_recognised", [])
    assert answer.reason == "the code in this photo was not read as that of mug"
    model.knowledge.teach("vase", other_image := stack_images(image))
    assert ask_scripted(model, QUESTION, other_image).answer == "Kiln"


def test_unreadable_barcode_rejects_only_links_by_name():
    image = render_barcode(MUG_EAN)
    right_half = (image.width // 2 + 9, 0, image.width, image.height)
    image.paste(render_barcode(UNKNOWN_EAN).crop(right_half), right_half)  # fails the checksum
    assert decode_barcodes(image) == [UNREADABLE_BARCODE]
    encoders, facts = Mock(), [Fact("bowl", "barcode", BOWL_UPC, "shop.csv:2")]
    catalog = Catalog(ThingRegistry([FactIndex(IndexContents(facts), encoders)], encoders, {}))
    linker = ImageLinker(image, encoders, catalog, LinkingConfig(), Mock())
    link = Link(catalog.find_subjects("bowl"))
    assert linker.apply_codes(link, "") == link
    assert linker.apply_codes(link._replace(is_by_name=True), "") is None


def test_unknown_non_retail_code_rejects_no_link(load_records, ask_scripted):
    model, image = load_records(SHOP), render_barcode(UNKNOWN_EAN, BarcodeFormat.Code128)
    model.knowledge.teach("mug", image)
    assert ask_scripted(model, QUESTION, image).answer == "Amber"


@pytest.mark.parametrize("tag", [Tag.DEMONSTRATIVE_NOUN, Tag.DEFINITE_NOUN])
@pytest.mark.parametrize("second_name", ["milk", "oat milk"])
def test_barcode_disambiguates_noun(load_records, ask_scripted, tag, second_name):
    model = load_records(f"name,ean,maker\nmilk,{BOWL_UPC},Holt\n{second_name},{MUG_EAN},Amber\n")
    for gtin, expected in [(MUG_EAN, "Amber"), (UNKNOWN_EAN, "unknown")]:
        answer = ask_scripted(
            model, "Who made this milk?", render_barcode(gtin), tags={"milk": tag}
        )
        assert answer.answer == expected


@pytest.mark.parametrize(
    "table",
    [
        f"name,barcode,maker\nmug,{MUG_EAN},Amber\nbowl,{MUG_EAN},Holt\n",
        f"name,barcode,maker\nmug,{MUG_EAN},Amber\nmug,0{MUG_EAN},Holt\n",
        f"subject,relation,object\nmug,ean,{MUG_EAN}\nmug,maker,Amber\nbowl,ean,{MUG_EAN}\n",
    ],
)
def test_shared_barcode_is_ambiguous(load_records, ask_scripted, table):
    answer = ask_scripted(load_records(table), QUESTION, render_barcode(MUG_EAN))
    assert (answer.reason_code, len(answer.closest)) == ("ambiguous_thing", 2)


def test_codes_of_two_things_are_ambiguous(load_records, ask_scripted):
    model = load_records(SHOP)
    image = stack_images(render_barcode(MUG_EAN), render_barcode(BOWL_UPC, BarcodeFormat.UPCA))
    for question in (QUESTION, "What is its origin?"):
        assert ask_scripted(model, question, image).reason_code == "ambiguous_thing"
    answer = ask_scripted(model, "Tell me about this", image, intent=Intent.RECORD)
    assert answer.reason == "2 things fit this photo equally: say which"
    tags = {"bowl": Tag.DEMONSTRATIVE_NOUN}
    assert ask_scripted(model, "Who made this bowl?", image, tags=tags).answer == "Holt"


def test_serial_number_disambiguates_shared_gtin(load_records, ask_scripted):
    model = load_records(f"name,serial no,ean,maker\nmug,S-1,{MUG_EAN},A\nmug,S-2,{MUG_EAN},B\n")
    image = stack_images(render_barcode(MUG_EAN), render_barcode("S-2", BarcodeFormat.Code128))
    assert ask_scripted(model, QUESTION, image).answer == "B"


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ("T-310", "Amber"),
        ("7", "Holt"),
        ("https://example.com/p/Ab", "Holt"),
        ("https://example.com/p/ab", "unknown"),
        ("https://example.com/about", "unknown"),
        ("https://example.org/", "unknown"),
        *[(text, "unknown") for text in ("12", "1250", "red", "mug", "T-31", "1000ml", "L20931")],
    ],
)
def test_text_matches_only_ids_and_distinctive_cells(load_records, ask_scripted, payload, expected):
    model = load_records(
        "sku,name,maker,stock,price,colour,size,batch,qr,page,site,link\n"
        "T-310,mug,Amber,12,1250,red,1000ml,L20931,,https://example.com/p/1,"
        "https://example.com/about,https://example.org/\n"
        "T-311,bowl,Holt,7,30,blue,2000ml,L20932,7,https://example.com/p/Ab,"
        "https://example.com/about,https://example.net/\n"
    )
    assert ask_scripted(model, QUESTION, render_qr_code(payload)).answer == expected


@pytest.mark.parametrize(
    "table",
    [
        f"name,replaces,maker\nmug,{MUG_EAN},Amber\n",
        f"name,ean,lid,maker\nmug,{BOWL_UPC},{MUG_EAN},Amber\n",
        "name,ean,maker\nmug,5.201815331227E+12,Amber\n",
    ],
)
def test_other_products_codes_and_scientific_notation_do_not_match(
    load_records, ask_scripted, table
):
    assert ask_scripted(load_records(table), QUESTION, render_barcode(MUG_EAN)).answer == "unknown"


def test_short_sku_is_not_parsed_as_gtin(load_records, ask_scripted):
    model = load_records("sku,name,maker\n123457,mug,Amber\n123458,bowl,Holt\n")
    assert (
        ask_scripted(model, QUESTION, render_barcode("00123457", BarcodeFormat.EAN8)).answer
        == "unknown"
    )


@pytest.mark.parametrize(
    "table", ["name,maker,price\nmug,Amber,12\nmug,Holt,9\n", "id,name,maker\n1,mug,Amber\n"]
)
def test_catalog_without_codes_skips_decoding(load_records, ask_scripted, decoded_images, table):
    assert ask_scripted(load_records(table), QUESTION, render_qr_code("1")).answer == "unknown"
    assert decoded_images == []


def test_image_is_decoded_once_across_questions_and_edits(
    load_records, ask_scripted, decoded_images
):
    model, image = load_records(SHOP), render_barcode(UNKNOWN_EAN)
    assert ask_scripted(model, QUESTION, image).answer == "unknown"
    model.knowledge.add("vase", "barcode", UNKNOWN_EAN)
    model.knowledge.add("vase", "maker", "Kiln")
    assert ask_scripted(model, QUESTION, image.copy()).answer == "Kiln"
    assert len(decoded_images) == 1
    assert ask_scripted(model, QUESTION, render_barcode(MUG_EAN)).answer == "Amber"


@pytest.mark.parametrize(
    ("image_format", "size", "expected_size"),
    [
        ("JPEG", (4000, 3000), (2000, 1500)),
        ("JPEG", (4000, 2250), (2000, 1125)),
        ("PNG", (4000, 3000), (2065, 1549)),
    ],
)
def test_catalog_with_only_ids_runs_one_pass_at_reduced_size(
    load_records, ask_scripted, pass_sizes, image_format, size, expected_size
):
    image, file = Image.new("L", size, 255), io.BytesIO()
    image.paste(render_barcode("T-310", BarcodeFormat.Code128, scale=6), (2001, 1001))
    image.save(file, image_format)
    model = load_records("sku,name,maker\nT-310,mug,Amber\nT-311,bowl,Holt\n")
    assert ask_scripted(model, QUESTION, file.getvalue()).answer == "Amber"
    assert pass_sizes == [expected_size]


@pytest.mark.parametrize(
    ("heading", "code", "expects_single_pass"),
    [
        ("sku", "T-310", True),
        ("page", "https://example.com/p/1", True),
        ("barcode", "T-310", False),
        ("sku", MUG_EAN, False),
        ("Kennung", MUG_EAN, False),
    ],
)
def test_gtin_or_barcode_heading_enables_retries(
    load_records, ask_scripted, pass_sizes, heading, code, expects_single_pass
):
    model = load_records(f"name,{heading},maker\nmug,{code},Amber\n")
    assert ask_scripted(model, QUESTION, render_qr_code(code)).answer == "Amber"
    assert (len(pass_sizes) == 1) is expects_single_pass


def test_cached_quick_result_is_not_reused_for_full_decoding(
    load_records, ask_scripted, decoded_images
):
    model = load_records("sku,name,maker\nT-310,mug,Amber\n")
    # Only the retry pass with rotation decodes this image.
    image = render_barcode(MUG_EAN).rotate(45, Image.BICUBIC, expand=True, fillcolor=255)
    assert MUG_EAN not in [barcode.text for barcode in decode_barcodes(image, is_quick=True)]
    for _ in range(2):
        assert ask_scripted(model, QUESTION, image).answer == "unknown"
    assert len(decoded_images) == 1
    model.knowledge.add("vase", "barcode", MUG_EAN)
    model.knowledge.add("vase", "maker", "Kiln")
    for _ in range(2):
        assert ask_scripted(model, QUESTION, image).answer == "Kiln"
    assert len(decoded_images) == 2


def test_barcode_index_is_built_once_and_freed_with_its_catalog(load_records, ask_scripted):
    model = load_records(SHOP)
    ask_scripted(model, QUESTION, model_fixtures.create_image(0))
    index = weakref.ref(get_barcode_index(model._records._catalog))
    ask_scripted(model, QUESTION, model_fixtures.create_image(1))
    assert index() is get_barcode_index(model._records._catalog)
    assert index().match_barcodes([Barcode(MUG_EAN, f"0{MUG_EAN}", True)]).subjects[0].name == "mug"
    model._records._catalog = None
    gc.collect()
    assert index() is None
