"""Every later version must give the recorded answers of this format 1 export. Never regenerate it.

The archive holds an ONNX export of a tiny random model with BLIP, made by commit ede47dd, and that
commit's answers. Paths were then removed from the graphs' metadata and from the encoders' names.
"""

import json
import shutil
from pathlib import Path

import pytest

import vkmn

ARCHIVE_PATH = Path(__file__).parent / "samples" / "format-1-export.tar.xz"


@pytest.mark.parametrize("bundled_facts", [False, True])
def test_export_gives_recorded_answers(bundled_facts, tmp_path, monkeypatch):
    shutil.unpack_archive(ARCHIVE_PATH, tmp_path)
    monkeypatch.setattr("vkmn.models.manifest.STARTER_FACTS", tmp_path / "starter.csv")
    model = vkmn.load(tmp_path / "model", bundled_facts=bundled_facts)
    recorded_cases = json.loads((tmp_path / "answers.json").read_bytes())
    cases = [case for case in recorded_cases if case["bundled_facts"] == bundled_facts]
    assert cases
    for expected in cases:
        actual = model.ask(tmp_path / "image.png", expected["question"], expected["choices"])
        assert (actual.answer, actual.basis) == (expected["answer"], expected["basis"])
        assert [fact.object for fact in actual.considered] == expected["considered"]
        assert actual.scores == pytest.approx(expected["scores"], abs=2e-4)
        assert actual.confidence == pytest.approx(expected["confidence"], abs=2e-4)
