"""`vkmn identify`, the candidates of an ambiguous answer, and the check in `vkmn kb teach`."""

import csv
import json
import shlex
import shutil
import sys
from pathlib import Path

import model_fixtures
import pytest
from answer_fixtures import create_answer
from huggingface_hub import constants

from vkmn import Answerer, Identification, KnowledgeBase
from vkmn.cli import main
from vkmn.inputs.boxes import Box
from vkmn.knowledge.facts import RecognizedThing
from vkmn.pipeline.answer import ReasonCode

JUG = Identification("J-1", "Jug", 0.98, ["its barcode", "42 points"], True, Box(0.1, 0, 0.5, 1))
URN = Identification("Urn", "Urn", 0.02, ["similar shape"], False)


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path, tiny_model):
    """Return a command runner that gives (status, stdout, stderr). J-1 in shop.kb has 0.png."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(Answerer.__init__.__kwdefaults__, "precision", "float32")
    Path("photos").mkdir()
    for seed in range(20):
        model_fixtures.create_image(seed).save(f"photos/{seed}.png")
    Path("broken.jpg").write_text("not a photo")
    Path("shop.csv").write_text("id,name,maker\nJ-1,Jug,Holt\nM-1,Mug,Birch\n")
    with KnowledgeBase("shop.kb", create=True) as knowledge_base:
        knowledge_base.add_files(["shop.csv"])
        knowledge_base.teach("J-1", "photos/0.png")

    def run_command(line, model=tiny_model):
        monkeypatch.setattr(sys, "argv", ["vkmn", *shlex.split(line), "--model", str(model)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.fixture
def mock_identify(monkeypatch):
    """Stub `Answerer.identify` to return JUG and URN, and return the list of its inputs."""
    images = []
    monkeypatch.setattr(Answerer, "identify", lambda _, image: images.append(image) or [JUG, URN])
    return images


def count_reference_images(id):
    with KnowledgeBase("shop.kb") as knowledge_base:
        return len(knowledge_base.find_things(id)[0].photos)


@pytest.mark.usefixtures("exact_recognition")
def test_json_has_one_list_per_image_including_unreadable(run_cli):
    line = "identify broken.jpg photos/0.png --facts shop.kb --no-bundled-facts --json"
    status, output, errors = run_cli(line)
    skipped, (match, *_) = json.loads(output)
    assert (status, skipped, "broken.jpg" in errors) == (1, [], True)
    assert (match["id"], match["recognised"], match["image"]) == ("J-1", True, "photos/0.png")
    assert match["evidence"]


def test_text_lists_evidence_for_each_image_in_directory(run_cli, mock_identify):
    status, output, errors = run_cli("identify photos --facts shop.kb")
    assert (status, errors, len(mock_identify)) == (0, "", 20)
    assert output.split("\n\n")[0].splitlines() == [
        "photos/0.png",
        "  Jug [J-1]  98%",
        "    evidence: its barcode; 42 points",
        "    box: left 10%, top 0%, right 50%, bottom 100%",
        "  candidate: Urn  2%",
        "    evidence: similar shape",
    ]


def test_knowledge_base_without_images_prints_teach_hint(run_cli, monkeypatch):
    monkeypatch.setattr(Answerer, "identify", lambda *_: [])
    status, output, errors = run_cli("identify photos/1.png --facts shop.csv")
    assert (status, output) == (0, "photos/1.png\n  nothing recognised\n")
    assert "vkmn kb teach things.kb" in errors


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("photos/0.png", "--facts"), ("broken.jpg --facts shop.kb", "not a supported image")],
)
def test_invalid_input_is_rejected_before_model_loads(run_cli, arguments, cause):
    status, _, errors = run_cli(f"identify {arguments}", model="missing")
    assert (status, cause in errors) == (2, True)


def test_ask_and_predict_list_candidates_with_reference_images(run_cli, monkeypatch):
    with KnowledgeBase("shop.kb") as knowledge_base:
        (digest,) = knowledge_base.find_things("J-1")[0].photos
    things = [
        RecognizedThing("Jug", 0.9, "J-1", JUG.box, digest),
        RecognizedThing("Mug", 0.8, "M-1", Box(0.5, 0, 1, 1)),
    ]
    ambiguous_answer = create_answer(
        "unknown", reason_code=ReasonCode.AMBIGUOUS_THING, seen=things, closest=things
    )
    monkeypatch.setattr(Answerer, "ask_many", lambda *_, **__: [ambiguous_answer])
    _, output, errors = run_cli("ask photos/1.png Who? --facts shop.kb")
    assert "closest: Jug [J-1] 90% (example 0.png), Mug [M-1] 80%" in output
    assert "--thing" in errors
    Path("quiz.csv").write_text("image,question\n1.png,Who?\n")
    run_cli("predict quiz.csv --images photos --out out.csv --facts shop.kb")
    (row,) = csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines())
    assert row["closest"] == "Jug [J-1] 90% (example 0.png); Mug [M-1] 80%"


@pytest.mark.usefixtures("exact_recognition")
def test_teach_stores_image_of_another_thing_with_warning(run_cli):
    status, output, errors = run_cli("kb teach shop.kb Mug photos/0.png --as kind")
    assert (status, count_reference_images("M-1")) == (0, 1)
    assert output.startswith("M-1 | Mug | 3 facts, 1 photo")
    assert errors.startswith("vkmn: 0.png was recognised as Jug [J-1] (")


def test_teach_checks_sample_and_ignores_self_matches(run_cli, mock_identify):
    run_cli("kb teach shop.kb Mug photos/1.png --no-check")
    assert mock_identify == []
    _, _, errors = run_cli("kb teach shop.kb jug photos")
    assert errors == "vkmn: 8 of 20 photos were compared with other things.\n"
    assert (len(mock_identify), count_reference_images("J-1")) == (8, 20)


def test_teach_loads_no_model_if_no_other_thing_has_images(run_cli):
    status, _, errors = run_cli("kb teach shop.kb Jug photos/1.png", model="missing")
    assert (status, errors, count_reference_images("J-1")) == (0, "", 2)


def test_teach_succeeds_without_downloading_a_model(run_cli, tiny_model, tmp_path, monkeypatch):
    path = shutil.copytree(tiny_model, tmp_path / "remote") / "model.json"
    manifest = json.loads(path.read_text())
    manifest["input"]["encoders"]["blip"]["name"] = "example/not-downloaded"
    path.write_text(json.dumps(manifest))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    addresses = []

    def record_lookup(*address, **_):
        addresses.append(address)
        raise RuntimeError("This test allows no network access.")

    monkeypatch.setattr("socket.getaddrinfo", record_lookup)
    status, _, errors = run_cli("kb teach shop.kb Mug photos/1.png", model=path.parent)
    assert (status, count_reference_images("M-1"), addresses) == (0, 1, [])
    assert "the model is not downloaded" in errors
