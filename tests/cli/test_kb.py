import shlex
from pathlib import Path

import openpyxl
import pytest
from PIL import Image
from typer.testing import CliRunner

from vkmn.cli.commands.kb import app
from vkmn.knowledge.store import KnowledgeBase
from vkmn.utils.errors import VkmnError


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.csv").write_text("name,maker,price\nmug,Amber Pottery,=5\nvase,Birch,\n")
    Path("bad.csv").write_text("subject,relation,object\nmug,,blue\n")


def run_kb(command_line):
    result = CliRunner().invoke(app, shlex.split(command_line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def snapshot_directory():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_added_facts_can_be_searched_and_removed():
    assert run_kb("add shop.kb shop.csv --fact mug glaze '[red]\x1b[2J'").splitlines() == [
        "shop.csv: 3 facts, comma-separated; a thing on each row, named by 'name', "
        "with relations 'maker', 'price'",
        "shop.kb: 4 added, 0 changed, 0 removed, 4 in all.",
    ]
    assert run_kb("search shop.kb amber mug") == "mug | maker | Amber Pottery  (shop.csv:2)\n"
    assert run_kb("search shop.kb glaze") == "mug | glaze | [red]\\x1b[2J  (added)\n"
    assert run_kb("remove shop.kb --subject MUG") == "shop.kb: 3 removed, 1 in all.\n"
    assert run_kb("search shop.kb mug") == ""


def test_table_things_can_be_taught_aliased_exported_and_removed():
    Image.new("RGB", (8, 8)).save("a.png")
    Path("pots.csv").write_text("Tag,Pot,By,Cost,Photo\nA1,Vase,Amber,2,a.png\nA2,Vase,Birch,3,")
    options = "--id-column tag --name-column pot --rename By=maker --skip cost"
    assert run_kb(f"add shop.kb pots.csv {options}").splitlines()[0] == (
        "pots.csv: 4 facts, comma-separated; a thing on each row, named by 'Pot', with relations "
        "'Tag', 'maker'; ids from 'Tag'; photos from 'Photo'; skipped: 'cost'; 1 photo read"
    )
    assert (
        run_kb("teach shop.kb a2 a.png --no-check")
        == "A2 | Vase | 2 facts, 1 photo  (pots.csv:3)\n"
    )
    run_kb("alias shop.kb A2 Urn Crock")
    run_kb("remove shop.kb --thing urn --alias crock")
    assert run_kb("remove shop.kb --thing A2 --photos") == "shop.kb: 1 photo removed.\n"
    assert run_kb("things shop.kb urn") == "A2 | Vase; Urn | 2 facts, 0 photos  (pots.csv:3)\n"
    assert run_kb("search shop.kb birch") == "Vase [A2] | maker | Birch  (pots.csv:3)\n"
    assert run_kb("export shop.kb --out a.csv") == "a.csv: 4 written, and photos in a_photos.\n"
    assert "1 thing and 2 facts removed, 2 in all" in run_kb("remove shop.kb --thing A2")
    assert run_kb("sources shop.kb").endswith("pots.csv: 2 facts\n")
    assert (
        run_kb("remove shop.kb --source pots.csv")
        == "shop.kb: 2 facts and 1 photo removed, 0 in all.\n"
    )


def test_each_sheet_is_separate_source():
    workbook = openpyxl.Workbook()
    for title in ["Mugs", "Jugs", "Pots"]:
        sheet = workbook.create_sheet(title)
        sheet.append(["No.", "name", "maker"])
        sheet.append([1, title[:-1], "Amber"])
    workbook.save("shop.xlsx")
    with pytest.raises(VkmnError, match=r"'Mugs', sheet 'Jugs'.*--sheet"):
        run_kb("add shop.kb shop.xlsx")
    run_kb("add shop.kb shop.xlsx --sheet mugs")
    assert "2 added, 0 changed, 0 removed, 3 in all" in run_kb(
        "add shop.kb shop.xlsx --sheet Jugs --sheet Pots"
    )
    assert "0 added, 0 changed, 0 removed, 3 in all" in run_kb("add shop.kb shop.xlsx --sheet MUGS")
    assert run_kb("search shop.kb mug") == "Mug [1] | maker | Amber  (shop.xlsx#Mugs:2)\n"
    assert len(run_kb("things shop.kb").splitlines()) == 3
    assert "1 removed, 2 in all" in run_kb("remove shop.kb --source shop.xlsx#Jugs")


def test_missing_image_exits_1_and_keeps_facts():
    Path("pots.csv").write_text("name,maker,image\nVase,Amber,lost.jpg")
    result = CliRunner().invoke(app, ["add", "shop.kb", "pots.csv"])
    assert result.exit_code == 1
    assert "'lost.jpg', in row 2" in result.stderr
    assert "Amber" in run_kb("search shop.kb vase")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("add shop.kb shop.csv bad.csv --fact a b c", "bad.csv, row 2"),
        ("add new.kb shop.csv bad.csv", "bad.csv, row 2"),
        ("add new.kb --fact mug '' blue", "relation is empty"),
        ("add new.kb --fact mug mark \udcff", "invalid Unicode character"),
        ("add new.kb", "nothing to add"),
        ("add bad.csv shop.csv", "not a vkmn knowledge base"),
        ("add new.csv shop.csv", "Give the knowledge base first"),
        ("add no/new.kb shop.csv", "directory exists"),
        ("remove shop.kb", "Give a subject"),
        ("remove shop.kb --photos --subject rug", "cannot be combined"),
        ("remove shop.kb --thing rug --source shop.csv", "cannot be combined"),
        ("remove shop.kb --thing jug", "no thing 'jug'"),
        ("teach new.kb mug shop.csv", "not a supported image"),
        ("add new.kb shop.csv --rename maker", "OLD=NEW"),
        ("add new.kb shop.csv --images nowhere", "not a directory"),
        ("add new.kb shop.csv --sheet May", "not a workbook"),
        ("search new.kb mug", "no knowledge base"),
        ("export shop.kb --out shop.csv", "--force"),
        ("export shop.kb --out shop.kb --force", "is a knowledge base"),
        ("export shop.kb --out facts.xml", r"\.jsonl"),
    ],
    ids=ascii,
)
def test_failed_command_modifies_no_files(line, cause):
    run_kb("add shop.kb --fact rug colour red")
    before = snapshot_directory()
    with pytest.raises(VkmnError, match=cause):
        run_kb(line)
    assert snapshot_directory() == before


@pytest.mark.parametrize("output_arguments", ["out.jsonl", "out.csv", "out.tsv", "bad.csv --force"])
def test_export_round_trips(output_arguments):
    run_kb("add shop.kb shop.csv --fact 'Café, \"old\"' note 'two\nlines\u2028here'")
    run_kb(f"export shop.kb --out {output_arguments}")
    run_kb(f"add copy.kb {output_arguments.split()[0]}")
    with KnowledgeBase("shop.kb") as original, KnowledgeBase("copy.kb") as copy:
        assert [fact[:3] for fact in copy.facts()] == [fact[:3] for fact in original.facts()]
        assert len(copy) == 4


@pytest.mark.parametrize("command", ["", "add", "remove", "search", "export", "teach", "things"])
def test_help_includes_example(command):
    assert "Example: vkmn kb" in run_kb(f"{command} --help")


def test_edits_survive_reload_until_file_changes_cell():
    run_kb("add shop.kb shop.csv")
    assert "0 added, 1 changed" in run_kb("set shop.kb mug price -6")
    assert run_kb("rename shop.kb mug Beaker").startswith("Beaker | Beaker | 2 facts")
    assert "1 removed, 1 in conflict" in run_kb("merge shop.kb beaker vase")
    assert "0 added, 0 changed, 0 removed" in run_kb("add shop.kb shop.csv")
    Path("shop.csv").write_text(Path("shop.csv").read_text().replace("=5", "7"))
    assert "now has '7', which replaces your '-6'" in run_kb("add shop.kb shop.csv")
    assert "reverted the import" in run_kb("undo shop.kb")
    assert run_kb("search shop.kb price") == "Beaker | price | -6  (added)\n"
    assert "erased" in run_kb("purge shop.kb")


def test_uncertain_imports_need_flags():
    assert "Dry run" in run_kb("add shop.kb shop.csv --dry-run")
    assert not Path("shop.kb").exists()
    run_kb("add shop.kb shop.csv --skip price")
    assert "1 added" in run_kb("add shop.kb shop.csv --reset-options")
    Path("new.csv").write_text("name,maker,price\nmug,Cole,8\nvase,Dunn,\n")
    with pytest.raises(VkmnError, match="--replaces"):
        run_kb("add shop.kb new.csv")
    assert "3 in conflict" in run_kb("add shop.kb new.csv --replaces none --dry-run")
    assert "3 changed" in run_kb("add shop.kb new.csv --replaces shop.csv")
    Path("new.csv").write_text("name,maker,price\n")
    with pytest.raises(VkmnError, match="--yes"):
        run_kb("add shop.kb new.csv")
    assert "3 removed" in run_kb("add shop.kb new.csv --yes")


def test_reload_keeps_encoding_layout_and_renames():
    Path("lots.csv").write_bytes("name,property,value\nLot,Łan,5".encode("cp1250"))
    run_kb("add shop.kb lots.csv --encoding cp1250 --layout rows --rename value=price")
    assert "0 added, 0 changed, 0 removed" in run_kb("add shop.kb lots.csv")
    assert run_kb("search shop.kb Łan") == "Lot | property | Łan  (lots.csv:2)\n"


def test_table_export_has_stored_header_and_private_columns():
    Path("pots.csv").write_text("Price,Product,Notes,Size,Cost\n5,Jug,,L,2\n")
    run_kb("add shop.kb pots.csv --private cost")
    run_kb("export shop.kb --out public.csv --table")
    assert Path("public.csv").read_text().split() == ["Price,Product,Notes,Size", "5,Jug,,L"]
    run_kb("export shop.kb --out all.xlsx --include-private")
    run_kb("add new.kb all.xlsx")
    with KnowledgeBase("new.kb") as imported:
        assert (len(imported), len(imported.get_public_view())) == (3, 2)
