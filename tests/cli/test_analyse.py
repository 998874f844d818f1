import base64
import io
import json
import re
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

import vkmn
from vkmn.cli.commands import analyse, caption
from vkmn.encoders.detr import Detection, ObjectDetector
from vkmn.encoders.smolvlm import Captioner
from vkmn.inputs.images import read_image
from vkmn.models.slots import Basis
from vkmn.pipeline.answer import Answer, UsedFact
from vkmn.utils.errors import VkmnError

LABELS = ["mug", "jug", "cup", "yes", "bowl", "vase"]
MARKUP = '"><script>alert(1)</script>'


@pytest.fixture(autouse=True)
def input_files(_isolate_cache, tmp_path, monkeypatch):
    """Write six questions with one image each. The stub models identify an image by its width."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path / "cache"))
    Path("photos").mkdir()
    for n in range(6):
        Image.new("RGB", (10 + n, 10), "white").save(f"photos/{n}.png")
    rows = [f"{n}.png,Which cup {n}?,{label}\n" for n, label in enumerate(LABELS)]
    Path("q.csv").write_text("image,question,answer\n" + "".join(rows))
    Path("facts.csv").write_text("subject,relation,object\nmug,near,jug\n")
    for name, answers in {"a": LABELS, "b": ["mug", "jug", "cup", "no", "x", "x"]}.items():
        Path(f"{name}.csv").write_text("answer\n" + "\n".join(answers))
    monkeypatch.setattr(
        Captioner, "generate_reply", lambda _, image, request: f"A mug, number {image.width}."
    )
    monkeypatch.setattr(
        ObjectDetector,
        "_detect_objects",
        lambda _, image: [Detection("cup", 1, (0, 0, image.width / 100, 1))],
    )


def run_cli(command_line, expected_status=0):
    app = typer.Typer()
    app.add_typer(analyse.app, name="analyse")
    app.command(epilog=caption.EPILOG)(caption.caption)
    result = CliRunner().invoke(app, command_line.split(), catch_exceptions=False)
    assert result.exit_code == expected_status, result.output
    return result


def parse_table(result):
    return [re.split(r" {2,}", line.strip()) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("command", ["ablation", "sources", "sizes", "examples"])
def test_help_includes_example(command):
    assert f"Example: vkmn analyse {command}" in run_cli(f"analyse {command} --help").stdout


def test_ablation_prints_one_row_per_variant():
    line = "analyse ablation q.csv full=a.csv \x1b[2J=b.csv full=b.csv"
    assert parse_table(run_cli(line))[3:] == [
        ["seeds", "all", "other", "yes/no", "difference", "95% interval"],
        ["full", "2", "75.00 ± 35.36", "80.00 ± 28.28", "50.00 ± 70.71", "-", "-"],
        ["\\x1b[2J", "1", "50.00", "60.00", "0.00", "-25.00", "-41.67 to -8.33"],
        ["questions", "6", "5", "1"],
    ]
    rows = json.loads(run_cli(f"{line} --json").stdout)["rows"]
    assert rows[1]["by_answer_type"]["other"]["difference"] == -20


def test_sources_counts_expected_and_predicted_answers():
    line = "analyse sources q.csv --images photos --facts facts.csv --results b.csv"
    rows = [" ".join(row.split()) for row in run_cli(line).stdout.splitlines()]
    assert rows[1] == "right all 6 1 16.7% 2 33.3% 1 16.7% 4 66.7%"
    assert rows[5].startswith("predicted other 5 1 20.0%")


def test_caption_and_sources_use_same_sample():
    run_cli("caption q.csv --images photos --out c.csv --photos 3")
    header, *rows = Path("c.csv").read_text().splitlines()
    assert (header, len(rows)) == ("image,caption", 3)
    assert all(row == f'{row[0]}.png,"A mug, number 1{row[0]}."' for row in rows)
    line = "analyse sources q.csv --images photos --facts facts.csv --captions c.csv --json"
    result = run_cli(f"{line} --photos 3")
    assert (json.loads(result.stdout)["right"]["overall"]["count"], result.stderr) == (3, "")
    assert "no caption for 3 of 6 photos" in run_cli(line).stderr


def test_unreadable_image_is_skipped():
    Path("photos/2.png").write_bytes(b"")
    assert "2.png" in run_cli("caption q.csv --images photos --out c.csv", expected_status=1).stderr
    assert len(Path("c.csv").read_text().splitlines()) == 6
    rows = parse_table(
        run_cli("analyse sizes q.csv --images photos a.csv b.csv", expected_status=1)
    )
    assert rows[1] == ["kept:", "5 of 5 questions"]
    assert rows[8] == ["13.00% to 13.00%", "all", "1", "100.00", "0.00", "+100.00", "-"]


def test_sizes_prints_json():
    report = json.loads(run_cli("analyse sizes q.csv --images photos a.csv b.csv --json").stdout)
    assert [group["overall"]["second"] for group in report["groups"]] == [100, 100, 100, 0, 0]


class ParsedPage(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += filter(None, [" ".join(data.split())])


@pytest.fixture
def stub_models(monkeypatch):
    answers_by_model = {
        "full": ["mug", "jugs", MARKUP, "yes", "bowl", "vase"],
        "plain": [MARKUP, "jug", "cup", "yes", "bowl", "vase"],
    }
    used_facts = [UsedFact("mug", MARKUP, "tea", 0.75, MARKUP)]
    top_right = np.array([[0.0, 1.0], [0.0, 0.0]])

    def load(name, *_, **__):
        def ask_many(image, questions, choices):
            text = answers_by_model[name][read_image(image).width - 10]
            return [
                Answer(
                    question,
                    text,
                    1,
                    Basis.PHOTO,
                    [text],
                    [],
                    [],
                    [],
                    [],
                    used_facts,
                    "",
                    {},
                    top_right,
                )
                for question in questions
            ]

        return SimpleNamespace(ask_many=ask_many)

    monkeypatch.setattr(vkmn, "load", load)


@pytest.mark.usefixtures("stub_models")
def test_examples_page_lists_wins_then_failures():
    run_cli("analyse examples q.csv --images photos --model full --baseline plain --out p.html")
    page = ParsedPage(Path("p.html").read_text("utf-8"))
    text = "|".join(page.texts)
    win, failure = text.split("The model is wrong")
    assert "Showing 1 of 1, among 6 questions. The reverse happens in 1." in win
    assert f"Which cup 0?|Right answer|mug|Model|mug|Baseline|{MARKUP}" in win
    assert f"0.750|mug|{MARKUP}|tea" in win
    assert f"Which cup 2?|Right answer|cup|Model|{MARKUP}|Baseline|cup" in failure
    assert not page.tags & {"script", "link"}
    assert [source.split(",")[0] for source in page.sources] == ["data:image/jpeg;base64"] * 3
    masked_image = Image.open(io.BytesIO(base64.b64decode(page.sources[-1].split(",")[1]))).convert(
        "L"
    )
    corners = np.asarray(masked_image)[[0, 0, -1, -1], [0, -1, 0, -1]]
    assert corners == pytest.approx([38, 255, 38, 38], abs=3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analyse ablation q.csv a.csv", "not NAME=RESULTS"),
        ("analyse ablation q.csv full=none.csv", "Cannot read none.csv"),
        ("analyse sizes q.csv --images . a.csv b.csv --photos 2", "too few for 5 groups"),
        ("analyse sources q.csv --images photos --facts facts.csv --captions c.csv", "no caption"),
        ("analyse examples q.csv --images photos --model a --baseline b --out q.csv", "End its"),
        ("caption q.csv --images photos --out q.csv", "is an input"),
        ("caption q.csv --images photos --out no/c.csv", "does not exist"),
        ("caption q.csv --images empty --out new.csv", "None of the photos"),
    ],
)
def test_invalid_input_is_rejected(line, message):
    Path("empty").mkdir()
    Path("c.csv").write_text("image,caption\nother.png,A cat.")
    with pytest.raises(VkmnError, match=message):
        run_cli(line)


def test_examples_runs_with_saved_model(load_tiny_model, monkeypatch):
    model = load_tiny_model("facts.csv")
    monkeypatch.setattr(vkmn, "load", lambda *_, **__: model)
    run_cli("analyse examples q.csv --images photos --model a --baseline b --out p.html")
    assert "Showing 0 of 0, among 6 questions." in Path("p.html").read_text("utf-8")
