"""Two processes fill one cache directory concurrently. As a script, this is the second process."""

import json
import os
import subprocess
import sys

import model_fixtures
import pytest

import vkmn
from vkmn.inputs.questions import Question

QUESTIONS = ["Who made this?", "What colour is it?"]


def load_model(model_directory, facts, cache_features=True):
    model = vkmn.load(
        model_directory, facts, bundled_facts=False, precision="float32", device="cpu"
    )
    if cache_features:  # as in training
        model.preprocessor.encoders.enable_feature_cache()
    return model


def predict_answers(model):
    answers = [
        answer
        for seed in range(12)
        for answer in model.ask_many(model_fixtures.create_image(seed), QUESTIONS)
    ]
    return [[result.answer, result.confidence] for result in answers]


def test_concurrent_cache_writers_match_single_process(tiny_fast_model, tmp_path, monkeypatch):
    rows = [f"mug {number},maker,potter {number}" for number in range(300)]
    (facts := tmp_path / "shop.csv").write_text("\n".join(["subject,relation,object", *rows]))
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path / "alone"))
    expected = [
        [text, pytest.approx(p, abs=2e-4)]
        for text, p in predict_answers(load_model(tiny_fast_model, facts))
    ]

    monkeypatch.setenv("VKMN_CACHE", str(tmp_path / "shared"))
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options["env"] = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen([sys.executable, __file__, tiny_fast_model, facts], **options) as process:
        model = load_model(tiny_fast_model, facts)
        assert process.stdout.readline() == "ready\n"
        print("go", file=process.stdin, flush=True)
        assert predict_answers(model) == expected
        assert json.loads(process.communicate(timeout=120)[0]) == expected

    # The cache is complete: a third model encodes no image, question or name.
    encoders = (model := load_model(tiny_fast_model, facts)).preprocessor.encoders
    for encoder in (encoders.siglip, encoders.sentence_encoder, encoders.relation_encoder):
        monkeypatch.setattr(encoder, "get_stage", pytest.fail)
    assert predict_answers(model) == expected


if __name__ == "__main__":
    model = load_model(*sys.argv[1:], cache_features=False)
    encoders = model.preprocessor.encoders
    # Load the graphs before synchronizing: loading takes longer than the work that must overlap.
    encoders.extract_features(model_fixtures.create_image(99), [Question("what?")])
    encoders.enable_feature_cache()
    print("ready", flush=True)
    input()
    print(json.dumps(predict_answers(model)))
