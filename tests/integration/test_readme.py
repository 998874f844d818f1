"""Run the commands in the README. `make demo` is tested in test_real_models.py."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import model_fixtures
import pytest

from vkmn import KnowledgeBase
from vkmn.bundled import DEMO_PHOTO
from vkmn.cli import main
from vkmn.pipeline.answerer import Answerer

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")
CODE_BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", README, re.MULTILINE | re.DOTALL)


def join_code_blocks(language):
    return "".join(text for block_language, text in CODE_BLOCKS if block_language == language)


def parse_commands(program):
    lines = (shlex.split(line, comments=True) for line in join_code_blocks("sh").splitlines())
    return [line[1:] for line in lines if line[0] == program]


@pytest.fixture
def run_vkmn(monkeypatch, capsys, tmp_path):
    """A function that runs a command in a directory with the README's files, and returns stdout."""
    monkeypatch.chdir(tmp_path)
    for path in (DEMO_PHOTO.relative_to(DEMO_PHOTO.parents[3]), Path("photo.jpg")):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(DEMO_PHOTO, path)
    Path("photos").mkdir()
    for seed, name in enumerate(["front", "side", *(f"photos/{n}" for n in range(8))]):
        model_fixtures.create_image(seed).save(f"{name}.jpg")
    rows = (f"{n}.jpg,Which grade?,{'AB'[n % 2]}\n" for n in range(8))
    Path("table.csv").write_text("image,question,answer\n" + "".join(rows))

    def run_command(arguments):
        monkeypatch.setattr(sys, "argv", ["vkmn", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        stdout, stderr = capsys.readouterr()
        assert not exit_info.value.code, stderr
        return stdout

    return run_command


def test_commands_run_on_tiny_model(run_vkmn, tiny_fast_model, monkeypatch, tmp_path):
    monkeypatch.setitem(Answerer.__init__.__kwdefaults__, "precision", "float32")
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    monkeypatch.setattr("vkmn.training.data.replay._MIN_RELATION_COUNT", 1)
    monkeypatch.setattr("vkmn.training.data.replay._RECORD_EXAMPLE_STRIDE", 40)
    (starter_path := tmp_path / "starter.csv").write_text(
        "subject,relation,object\ncow,eats,grass\n"
    )
    for module in ("training.fine_tuning", "models.manifest"):
        monkeypatch.setattr(f"vkmn.{module}.STARTER_FACTS", starter_path)
    extra_options = {
        "ask": ["--model", tiny_fast_model],
        "serve": ["--model", tiny_fast_model, "--port", 0],
        "train": ["--preset", tiny_fast_model, "--epochs", 1],
    }
    outputs = {
        line[0]: run_vkmn([*line, *extra_options.get(line[0], [])])
        for line in parse_commands("vkmn")
    }
    assert outputs["ask"].startswith("Who made this?\n")
    assert outputs["serve"].startswith("http://127.0.0.1:")
    assert Path("my-model", "model.json").is_file()
    with KnowledgeBase("shop.kb") as knowledge_base:
        assert len(knowledge_base) == 1
        assert [len(thing.photos) for thing in knowledge_base.things()] == [2]


@pytest.mark.real
@pytest.mark.usefixtures("real_models")
def test_output_matches_readme(run_vkmn):
    add_command, ask_command, *_ = parse_commands("vkmn")
    run_vkmn(add_command)
    # Percentages, and therefore the listed alternatives, depend on the CPU's rounding.
    actual, expected = (
        re.sub(r"  also: .*\n|\d+%", "", text)
        for text in (run_vkmn(ask_command), join_code_blocks(""))
    )
    assert actual == expected
    exec(join_code_blocks("python"), namespace := {})
    assert namespace["answer"].answer == "Amber Pottery"


def test_make_targets_and_links_exist():
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {target for (target,) in parse_commands("make")} <= set(targets)
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target_path = page.parent / (file or page.name)
            assert target_path.exists(), (page.name, file)
            if anchor:
                titles = re.findall(
                    r"^#+ (.*)", target_path.read_text("utf-8").lower(), re.MULTILINE
                )
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in anchors, (page.name, file, anchor)
