from pathlib import Path

from vkmn.cli.arguments import expand_path_arguments


def test_only_path_patterns_are_expanded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("Whos", "[1] a.jpg", "[1] b.jpg"):
        Path(name).touch()
    values = ["~1850", "$$", "$PATH", "%PATH%", "*", "Who?", "*.png"]
    assert expand_path_arguments(values) == values
    assert expand_path_arguments(["[1] *.jpg"]) == ["[1] a.jpg", "[1] b.jpg"]
    assert Path(*expand_path_arguments(["~/a.kb"])) == Path.home() / "a.kb"
