"""Help, version, shell completion and declared dependencies."""

import ast
import errno
import os
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, version
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import vkmn
from vkmn.cli import app, main

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def iter_command_paths(command, command_path=()):
    yield command_path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from iter_command_paths(subcommand, (*command_path, name))


def run_module(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "vkmn", *arguments], text=True, **options)


@pytest.mark.parametrize(
    "command_path", list(iter_command_paths(typer.main.get_command(app))), ids=" ".join
)
def test_help_includes_example_of_command(command_path):
    help_text = CliRunner().invoke(app, [*command_path, "--help"]).stdout
    assert " ".join(["Example: vkmn", *command_path]) in help_text


def test_module_entry_point_prints_version():
    assert run_module("--version", capture_output=True).stdout == f"vkmn {version('vkmn')}\n"


def test_bash_completion_suggests_subcommand():
    completion_environment = {
        "_VKMN_COMPLETE": "complete_bash",
        "COMP_WORDS": "vkmn kb te",
        "COMP_CWORD": "2",
    }
    assert (
        run_module(env=os.environ | completion_environment, capture_output=True).stdout == "teach\n"
    )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_on_stdout_prints_one_line_error():
    with Path("/dev/full").open("w") as full_device:
        process = run_module("--version", stdout=full_device, stderr=subprocess.PIPE)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert os.strerror(errno.ENOSPC) in process.stderr


def test_missing_extra_error_names_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.setattr(sys, "argv", ["vkmn", "serve"])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert re.search(r'pip install .*"uvicorn>=', capsys.readouterr().err)


def test_dependencies_have_lower_bounds_and_no_pins():
    extras = [spec for extra in PROJECT["optional-dependencies"].values() for spec in extra]
    specs = [*PROJECT["dependencies"], *extras]
    assert [spec for spec in specs if not re.fullmatch(r"[\w-]+>=[\d.]+(,<[\d.]+)?", spec)] == []


def test_top_level_imports_are_declared_dependencies():
    """Tests run with every extra installed, so no other test detects a missing dependency."""
    root, distributions = Path(vkmn.__file__).parent, packages_distributions()
    declared = {spec.partition(">")[0] for spec in PROJECT["dependencies"]}
    missing = set()
    for path in set(root.rglob("*.py")) - set(root.glob("server/**/*.py")):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) else []
            for name in {n.partition(".")[0] for n in names} - {"vkmn", *sys.stdlib_module_names}:
                if not declared & {
                    distribution.lower().replace("_", "-") for distribution in distributions[name]
                }:
                    missing.add((path.name, name))
    assert missing == set()
