"""`vkmn serve`: selection of the editable knowledge base, startup errors and persistence."""

import signal
import socket
import subprocess
import sys

import pytest
from server_helpers import MUG_FACT, ApiClient

from vkmn import KnowledgeBase
from vkmn.cli import main
from vkmn.server.editable_base import get_read_only_reason, resolve_editable_base_path


@pytest.fixture(autouse=True)
def default_path(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_data_path", lambda _: tmp_path / "data")
    return tmp_path / "data" / "facts.kb"


def test_editable_base_path_falls_back_to_default(tmp_path, default_path, vases_csv):
    new_path = tmp_path / "new.db"
    assert resolve_editable_base_path([vases_csv, new_path], read_only=False) == new_path
    assert resolve_editable_base_path([vases_csv], read_only=True) is None
    assert (
        resolve_editable_base_path([vases_csv], read_only=False)
        == resolve_editable_base_path([], read_only=False)
        == default_path
    )
    KnowledgeBase(default_path, create=True).close()
    assert resolve_editable_base_path([], read_only=True) == default_path
    assert get_read_only_reason(default_path, read_only=False) == ""
    default_path.chmod(0o444)
    assert "write-protected" in get_read_only_reason(default_path, read_only=False)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--facts", "shop.cvs"], "no file shop.cvs"),
        (["--facts", "new.kb", "--read-only"], "no file new.kb"),
        (["--facts", "new.kb", "--model", "nothing"], "no model 'nothing'"),
        (["--token", "a", "--ask-token", "a"], "the same"),
        (["--port", "BUSY_PORT"], "another --port"),
        (["--port", "0"], 'pip install "fastapi'),
    ],
)
def test_startup_error_prints_one_line_and_creates_no_file(
    monkeypatch, capsys, tmp_path, arguments, expected_message
):
    if "pip" in expected_message:
        monkeypatch.setitem(sys.modules, "uvicorn", None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        resolved_arguments = [
            argument.replace("BUSY_PORT", str(listener.getsockname()[1])) for argument in arguments
        ]
        monkeypatch.setattr(sys, "argv", ["vkmn", "serve", "--port", "0", *resolved_arguments])
        with pytest.raises(SystemExit, match="2"):
            main()
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGINT])
def test_edits_are_visible_across_processes_and_persist_after_shutdown(tiny_model, stop_signal):
    base_command = [sys.executable, "-m", "vkmn"]
    options = ["--facts", "new.db", "--model", tiny_model, "--no-bundled-facts"]
    command = [*base_command, "serve", "--port", "0", "--ask-token", "my-own", *options]
    popen_options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **popen_options) as server:
        try:
            url, token = server.stdout.readline().strip().split("#token=")
            assert url.startswith("http://127.0.0.1:")
            with ApiClient(url, token) as api:
                assert api.ask(path="/spot").json() == {"facts": []}
                subprocess.run(
                    [*base_command, "kb", "add", "new.db", "--fact", *MUG_FACT.values()], check=True
                )
                retrieved_facts = api.ask(path="/spot").json()["facts"]  # ranked by a random reader
                assert "Amber Pottery" in [fact["object"] for fact in retrieved_facts]
                assert api.add_reference_images("Mug", 1).ok
                for price in range(20):
                    assert api.post("/facts", json=MUG_FACT | {"object": str(price)}).ok
                server.send_signal(stop_signal)
                stdout, stderr = server.communicate(timeout=30)
        finally:
            server.kill()
    assert server.returncode == (0 if stop_signal == signal.SIGINT else -stop_signal)
    assert (stdout, stderr.splitlines()) == (
        "",
        ["Edits are saved in new.db, a new base.", "Open that address. Ctrl+C stops the server."],
    )
    with KnowledgeBase("new.db") as knowledge_base:
        assert (len(knowledge_base), len(knowledge_base.things()[0].photos)) == (21, 1)
