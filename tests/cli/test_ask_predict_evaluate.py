"""`ask`, `predict` and `evaluate`, through the entry point that sets the exit status."""

import csv
import io
import json
import socket
import subprocess
import sys

import model_fixtures
import pytest
from PIL import Image

from vkmn.cli import main
from vkmn.encoders.blip import Blip
from vkmn.encoders.dinov2 import Dinov2
from vkmn.encoders.sentence import RelationEncoder, SentenceEncoder
from vkmn.encoders.siglip import Siglip
from vkmn.knowledge.store import KnowledgeBase
from vkmn.pipeline.answerer import Answerer
from vkmn.reasoning.labels import Scope
from vkmn.record_reader.reader import RecordReader
from vkmn.runtime.openvino_backend import OpenVinoBackend
from vkmn.runtime.torch_backend import TorchBackend


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path, tiny_model):
    """Return a function that runs a command and returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    for seed in range(2):
        model_fixtures.create_image(seed).save(f"{seed}.jpg")
    (tmp_path / "broken.jpg").write_bytes(b"not a photo")
    (tmp_path / "facts.csv").write_text("subject,relation,object\nmug,maker,Amber Pottery\n")
    (tmp_path / "bad.csv").write_text("subject,relation,object\nmug,maker,\n")
    (tmp_path / "quiz.csv").write_text(
        "image,question,answer,choices\n0.jpg,Is it?,yes,yes\n1.jpg,What?,red,blue\n"
        "0.jpg,How many?,2,2\n"
    )

    def run(command, *arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin), "utf-8"))
        model = ["--model", str(tiny_model), "--no-bundled-facts"]
        monkeypatch.setattr(sys, "argv", ["vkmn", command, *model, *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def vase_options(scripted_reader, tmp_path):
    """Write three vases for the scripted reader, and return the options that load them."""
    rows = "".join(f"V-{n},Vase,Maker {n}\n" for n in range(3))
    (tmp_path / "vases.csv").write_text(f"id,name,maker\n{rows}")
    return "--facts", "vases.csv"


def read_csv_rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_ask_json_has_one_object_per_question(run_cli):
    status, output, _ = run_cli(
        "ask", "0.jpg", "What?", "Who?", "--json", "--choices", 'red, "a, b"'
    )
    answers = json.loads(output)
    assert status == 0
    assert [answer["question"] for answer in answers] == ["What?", "Who?"]
    assert {answer["answer"] for answer in answers} <= {"red", "a, b"}


def test_ask_prints_confidence_and_escapes_control_characters(run_cli):
    _, output, _ = run_cli("ask", "0.jpg", "What\x1b[2J?", "--choices", "red")
    assert output == "What\\x1b[2J?\n  red  (confidence 100%, from the photo)\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ask", "gone.jpg", "What?"], "gone.jpg"),
        (["ask", "broken.jpg", "What?"], "broken.jpg"),
        (["ask", "0.jpg", "  "], "question is empty"),
        (["ask", "0.jpg", "What?", "--facts", "bad.csv"], "bad.csv, row 2: the object is empty"),
        (["ask", "0.jpg", "What?", "--facts", "gone.kb"], "gone.kb"),
        (["ask", "0.jpg", "What?", "--model", "nothing"], "no model 'nothing'"),
        (["ask", "0.jpg", "What?", "--min-confidence", "80"], "from 0 to 1"),
        (["predict", "quiz.csv", "--images", ".", "--out", "quiz.csv"], "quiz.csv"),
        (["predict", "quiz.csv", "--images", "nowhere", "--out", "a.csv"], "nowhere"),
        (
            ["predict", "quiz.csv", "--images", ".", "--out", "facts.csv", "--facts", "facts.csv"],
            "facts.csv is an input",
        ),
        (["predict", "quiz.csv", "--images", ".", "--out", "a.json", "--scores", "a.json"], "both"),
        (["predict", "quiz.csv", "--out", "a.csv"], "Give --images"),
        (["predict", "quiz.csv", "--question", "What?", "--out", "a.csv"], "for a directory"),
        (["predict", ".", "--out", "a.csv"], "with --question"),
        (["predict", ".", "--question", "?", "--out", "a.csv"], "question is empty"),
        (["ask", "0.jpg", "What?", "--thing", "urn", "--facts", "facts.csv"], "no thing 'urn'"),
        (["ask", "0.jpg", "What?", "--explain", "./0.jpg"], "is an input"),
        (["ask", "0.jpg", "What?", "--explain", "1.jpg"], "add --force"),
        (["ask", "0.jpg", "--explain", "What?"], "End its name with .png"),
        (["ask", "0.jpg"], "There is no question"),
        (["evaluate", "quiz.csv", "--images", ".", "--report", "quiz.csv"], "with .html"),
        (["evaluate", "quiz.csv", "--images", ".", "--results", "quiz.csv"], "either --images"),
        (["evaluate", "quiz.csv"], "either --images"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_2(run_cli, arguments, cause):
    status, output, errors = run_cli(*arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert cause in errors


def test_evaluate_scores_results_file_and_model_equally(run_cli, tmp_path):
    assert run_cli("predict", "quiz.csv", "--images", ".", "--out", "out.json")[0] == 0
    assert json.loads((tmp_path / "out.json").read_text()) == [
        {"question_id": index, "answer": answer}
        for index, answer in enumerate(["yes", "blue", "2"])
    ]
    from_results, from_model = (
        json.loads(run_cli("evaluate", "quiz.csv", "--json", *source)[1])
        for source in (["--results", "out.json"], ["--images", "."])
    )
    assert (from_model["accuracy"], from_model["count"]) == (66.67, 3)
    assert {name: a["accuracy"] for name, a in from_model["by_answer_type"].items()} == {
        "yes/no": 100,
        "number": 100,
        "other": 0,
    }
    assert from_results.items() <= from_model.items()
    assert from_results["made_by"]["base"] == {"facts": 0}


def test_unreadable_image_gives_empty_answer_and_exits_1(run_cli, tmp_path):
    with (tmp_path / "quiz.csv").open("a") as file:
        file.write("broken.jpg,What?,red,red\n")
    status, _, errors = run_cli("predict", "quiz.csv", "--images", ".", "--out", "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["answer"] for row in csv.DictReader(file)] == ["yes", "blue", "2", ""]
    assert status == 1
    assert "broken.jpg" in errors
    status, output, _ = run_cli("evaluate", "quiz.csv", "--images", ".")
    assert status == 1
    assert ["all", "50.00", "4"] in [line.split() for line in output.splitlines()]


def test_unknown_answer_prints_reason_and_selection_hint(run_cli, vase_options):
    _, output, errors = run_cli("ask", "0.jpg", "Who made this?", "Who made this?", *vase_options)
    assert "unknown  (3 things are called Vase" in output
    assert "closest: Vase [V-0] 33%, Vase [V-1] 33%, Vase [V-2] 33%" in output
    assert errors.count("add --thing NAME_OR_ID") == 1
    assert "vkmn kb teach things.kb NAME_OR_ID 0.jpg and add --facts things.kb" in errors
    _, output, errors = run_cli("ask", "0.jpg", "Who made this?", "--thing", "v-1", *vase_options)
    assert (output.splitlines()[-1], errors) == (
        "  fact: Vase [V-1] | maker | Maker 1  (vases.csv:3)",
        "",
    )


def test_facts_only_applies_to_every_command(run_cli, tmp_path):
    assert "unknown  (no fact answers this)" in run_cli("ask", "0.jpg", "What?", "--facts-only")[1]
    run_cli("predict", "quiz.csv", "--images", ".", "--out", "a.csv", "--facts-only")
    assert {row["answer"] for row in read_csv_rows(tmp_path / "a.csv")} == {"unknown"}
    result = run_cli("evaluate", "quiz.csv", "--images", ".", "--facts-only", "--json")
    assert json.loads(result[1])["accuracy"] == 0


@pytest.mark.parametrize("command", ["ask", "predict", "evaluate"])
def test_images_option_resolves_fact_table_images(run_cli, tmp_path, command):
    (tmp_path / "sheets").mkdir()
    (tmp_path / "sheets/shop.csv").write_text("name,photo\nZorb,1.jpg\nQuill,gone.jpg\n")
    arguments = {"ask": ["0.jpg", "What?"], "predict": ["quiz.csv", "--out", "a.csv"]}
    facts = ["--facts", "sheets/shop.csv", "--images", "."]
    status, _, errors = run_cli(command, *arguments.get(command, ["quiz.csv"]), *facts)
    assert status == 0
    assert "1 photo could not be read. The first is 'gone.jpg'" in errors


def test_thing_column_selects_thing_and_invalid_cell_skips_row(run_cli, vase_options, tmp_path):
    rows = "".join(f"0.jpg,Who made this?,{thing}\n" for thing in ["V-2", "urn", "", "V-0"])
    (tmp_path / "q.csv").write_text(f"image,question,thing\n{rows}")
    status, _, errors = run_cli(
        "predict", "q.csv", "--images", ".", "--out", "a.csv", *vase_options
    )
    rows = read_csv_rows(tmp_path / "a.csv")
    assert [row["answer"] for row in rows] == ["Maker 2", "", "unknown", "Maker 0"]
    assert rows[0]["fact"] == "Vase [V-2] | maker | Maker 2  (vases.csv:4)"
    assert status == 1
    assert "question 1: Your facts have no thing 'urn'" in errors


def test_prompt_continues_after_invalid_lines(run_cli, vase_options):
    lines = b"\xef\xbb\xbfWho?\r\n\n\xff?\n:thing V-1\n:thing urn\nWho made it?\nquit\nWhy?\n"
    status, output, errors = run_cli("ask", "0.jpg", "--json", *vase_options, stdin=lines)
    answers = [(answer["question"], answer["answer"]) for answer in json.loads(output)]
    assert answers == [("Who?", "unknown"), ("Who made it?", "Maker 1")]
    assert (status, errors.count("\n")) == (1, 2)


def test_prompt_works_after_image_file_is_deleted(run_cli, monkeypatch, tmp_path):
    expected, ask = run_cli("ask", "0.jpg", "What?", "Who?"), Answerer.ask

    def delete_image_and_ask(*arguments, **options):
        (tmp_path / "0.jpg").unlink(missing_ok=True)
        return ask(*arguments, **options)

    monkeypatch.setattr(Answerer, "ask", delete_image_and_ask)
    assert run_cli("ask", "0.jpg", stdin=b"What?\nWho?") == expected


def test_explain_overwrites_previous_explanation(run_cli):
    heights = []
    for questions in (["What?"], ["What?", "Who?"]):
        assert run_cli("ask", "0.jpg", *questions, "--explain", "why.png")[0] == 0
        with Image.open("why.png") as image:
            heights.append(image.height)
    assert heights[1] > 1.8 * heights[0]


def test_predict_asks_question_of_each_image_in_directory(run_cli, tmp_path):
    (tmp_path / "shelf").mkdir()
    for name in ("shelf/=a.PNG", "shelf/._a.png"):
        model_fixtures.create_image(3).save(name)
    status, _, _ = run_cli(
        "predict", ".", "--question", "What?", "--choices", "red", "--out", "a.csv"
    )
    answers = {row["image"]: row["answer"] for row in read_csv_rows(tmp_path / "a.csv")}
    assert answers == {"0.jpg": "red", "1.jpg": "red", "broken.jpg": "", "shelf/=a.PNG": "red"}
    assert status == 1


def test_predict_does_not_overwrite_hard_linked_input_or_model(run_cli, tmp_path, tiny_model):
    (tmp_path / "link.csv").hardlink_to(tmp_path / "facts.csv")
    for output_path in ("link.csv", str(tiny_model / "model.json")):
        arguments = ["quiz.csv", "--images", ".", "--facts", "facts.csv", "--out", output_path]
        assert "is an input" in run_cli("predict", *arguments)[2]


def test_predict_does_not_overwrite_unused_model_or_knowledge_base(run_cli, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/model.json").write_text("{}")
    KnowledgeBase("shop.kb", create=True).close()
    (tmp_path / "shop.kb").rename("shop.json")
    for output_path, cause in [
        ("other/model.json", "part of a model"),
        ("shop.json", "knowledge base"),
    ]:
        status, _, errors = run_cli("predict", "quiz.csv", "--images", ".", "--out", output_path)
        assert (status, cause in errors) == (2, True)


@pytest.fixture
def asked_images(monkeypatch):
    """Record the filename of each image passed to `Answerer.ask_many`."""
    filenames, ask_many = [], Answerer.ask_many

    def record_image(model, image, *arguments, **options):
        filenames.append(image.name)
        return ask_many(model, image, *arguments, **options)

    monkeypatch.setattr(Answerer, "ask_many", record_image)
    return filenames


EXIT_AT_SECOND_IMAGE_SCRIPT = """
import os, vkmn.cli, vkmn.pipeline.batch_prediction
vkmn.pipeline.batch_prediction._compute_package_fingerprint = bytes
ask = vkmn.Answerer.ask_many
vkmn.Answerer.ask_many = lambda m, p, *a, **k: os._exit(9) if p.stem == "1" else ask(m, p, *a, **k)
vkmn.cli.main()"""


def test_killed_predict_keeps_old_results_and_resumes(
    run_cli, asked_images, tmp_path, tiny_model, monkeypatch
):
    # A constant fingerprint keeps the checkpoint valid if a source file changes during the test.
    monkeypatch.setattr("vkmn.pipeline.batch_prediction._compute_package_fingerprint", bytes)
    (tmp_path / "q.csv").write_text("image,question\n0.jpg,Who made this?\n1.jpg,What?\n")
    command = ["predict", "q.csv", "--images", ".", "--facts", "facts.csv", "--out", "a.csv"]
    command += ["--scores", "s.json", "--model", str(tiny_model), "--no-bundled-facts"]
    results_path, scores_path = tmp_path / "a.csv", tmp_path / "s.json"
    results_path.write_text("old")
    command.append("--force")
    killed = subprocess.run([sys.executable, "-c", EXIT_AT_SECOND_IMAGE_SCRIPT, *command])
    assert (killed.returncode, results_path.read_text()) == (9, "old")
    assert "resuming" in run_cli(*command)[2]
    assert asked_images == ["1.jpg"]
    command.remove("--force")
    resumed = results_path.read_bytes(), scores_path.read_bytes()
    assert "resuming" not in run_cli(*command)[2]
    assert asked_images == ["1.jpg", "0.jpg", "1.jpg"]
    assert (results_path.read_bytes(), scores_path.read_bytes()) == resumed


def test_evaluate_rerun_retries_only_skipped_image(run_cli, asked_images, tmp_path):
    (tmp_path / "q.csv").write_text("image,question,answer,choices\n0.jpg,A?,a,a\nx.jpg,B?,b,b\n")
    command = "evaluate", "q.csv", "--images", ".", "--json"
    assert json.loads(run_cli(*command)[1])["accuracy"] == 50
    model_fixtures.create_image(2).save("x.jpg")
    status, output, _ = run_cli(*command)
    assert (status, json.loads(output)["accuracy"]) == (0, 100)
    assert asked_images == ["0.jpg", "x.jpg", "x.jpg"]


def test_prepare_loads_all_stages_and_caches_index(run_cli, scripted_reader, monkeypatch, tmp_path):
    scripted_reader.set_script(scope=Scope.VISIBLE)
    (tmp_path / "new.csv").write_text("name,zq glaze,photo\nzq urn,zq ash,1.jpg\nzq jar,zq tin,\n")
    stages, texts = set(), set()
    for backend in (OpenVinoBackend, TorchBackend):

        def record_stage(self, stage, *arguments, load_stage=backend.load_stage):
            stages.add(stage)
            return load_stage(self, stage, *arguments)

        monkeypatch.setattr(backend, "load_stage", record_stage)
    for encoder in (SentenceEncoder, Siglip):

        def record_texts(self, batch, encode=encoder.encode_texts):
            texts.update((type(self).__name__, text) for text in batch)
            return encode(self, batch)

        monkeypatch.setattr(encoder, "encode_texts", record_texts)
    indexed_texts = {
        ("Siglip", "zq jar"),
        ("SentenceEncoder", "zq ash"),
        ("RelationEncoder", "zq glaze: zq ash"),
    }
    encoder_classes = Blip, Siglip, SentenceEncoder, RelationEncoder, RecordReader, Dinov2
    all_stages = {stage for encoder_class in encoder_classes for stage in encoder_class.stages}

    assert run_cli("prepare", "--facts", "new.csv")[0] == 0
    assert ("Siglip", "zq jar") in texts
    stages.clear()
    texts.clear()
    run_cli("prepare", "--facts", "new.csv")  # loads the index from the cache
    assert stages == all_stages

    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the network was used"))
    assert run_cli("ask", "0.jpg", "Who made this?", "Is it red?", "--facts", "new.csv")[0] == 0
    assert not indexed_texts & texts


def test_report_is_written_from_model_and_from_results(run_cli, vase_options, tmp_path):
    rows = "0.jpg,Who made this?,V-2,Maker 2,Maker 2|x\n1.jpg,Who made this?,V-0,x,Maker 0|x\n"
    (tmp_path / "q.csv").write_text(f"image,question,thing,answer,choices\n{rows}")
    run_cli("predict", "q.csv", "--images", ".", "--out", "a.csv", *vase_options)
    for extra_arguments in [], ["--results", "a.csv"]:
        arguments = [
            "q.csv",
            "--images",
            ".",
            "--report",
            "p.html",
            "--json",
            *vase_options,
            *extra_arguments,
        ]
        metrics = json.loads(run_cli("evaluate", *arguments)[1])
        assert metrics["expected_calibration_error"] == pytest.approx(50, abs=1)
        page = (tmp_path / "p.html").read_text("utf-8")
        assert '<img alt="1.jpg"' in page
        assert "Photo alone" not in page  # no image model runs for an answer from a record


def test_report_has_image_only_comparison_only_with_model(run_cli, tmp_path):
    run_cli("predict", "quiz.csv", "--images", ".", "--out", "a.csv")
    for extra_arguments, has_comparison in ([], True), (["--results", "a.csv"], False):
        run_cli("evaluate", "quiz.csv", "--images", ".", "--report", "p.html", *extra_arguments)
        page = (tmp_path / "p.html").read_text("utf-8")
        assert ("Photo alone" in page, "is not shown" in page) == (
            has_comparison,
            not has_comparison,
        )


def test_cli_import_does_not_load_torch_or_numpy():
    code = "import sys, vkmn.cli; print([m for m in ('torch', 'numpy') if m in sys.modules])"
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert process.stdout == "[]\n"


def test_non_english_question_is_unknown_and_typo_is_corrected(run_cli, tmp_path):
    status, stdout, _ = run_cli("ask", "0.jpg", "Wer ist das?", "Waht is this")
    assert (status, stdout.count("read as: what is this?")) == (0, 1)
    assert "unknown  (the question does not seem to be in English)" in stdout
    (tmp_path / "q.csv").write_text("image,question\n0.jpg,Что это?\n", encoding="utf-8")
    assert run_cli("predict", "q.csv", "--images", ".", "--out", "a.csv")[0] == 0
    with (tmp_path / "a.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert (row["answer"], float(row["confidence"])) == ("unknown", 0)
