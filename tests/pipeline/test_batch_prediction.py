import threading
from pathlib import Path

import model_fixtures
import pytest

from vkmn import Answerer, KnowledgeBase
from vkmn.datasets import ImageDirectory
from vkmn.datasets.readers.table import build_directory_dataset
from vkmn.models.slots import Basis
from vkmn.pipeline.batch_prediction import PredictionCheckpoint, predict_answers


def test_predictions_omit_attention_and_scores(load_tiny_model, tmp_path):
    model_fixtures.create_image(0).save(tmp_path / "a.png")
    dataset = build_directory_dataset(Path(), ["a.png"], ["What?", "Who?"], ["red", "blue"])
    answers = predict_answers(load_tiny_model(), dataset, ImageDirectory(tmp_path), pytest.fail)
    assert [example.id for example in dataset.examples] == ["a.png #1", "a.png #2"]
    assert [(answer.question, answer.attention.size, answer.scores) for answer in answers] == [
        ("What?", 0, {}),
        ("Who?", 0, {}),
    ]
    assert {answer.from_sight for answer in answers} <= {"red", "blue"}


def test_prefetch_encodes_each_image_once_and_preserves_answers(load_tiny_model, tmp_path):
    names = ["0.png", "1.png", "broken.png", "2.png", "3.png"]
    model, thread_ids = load_tiny_model(), []
    for seed, name in enumerate(names):
        model_fixtures.create_image(seed).save(tmp_path / name)
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    siglip = model.preprocessor.encoders.siglip
    encode_image = siglip.encode_image_with_patches
    siglip.encode_image_with_patches = lambda image: (
        thread_ids.append(threading.get_ident()) or encode_image(image)
    )
    dataset, errors = build_directory_dataset(Path(), names, ["What?"], []), []
    answers = predict_answers(model, dataset, ImageDirectory(tmp_path), errors.append)
    assert [thread_id == threading.get_ident() for thread_id in thread_ids] == [
        True,
        False,
        True,
        False,
    ]
    assert ["broken.png" in str(error) for error in errors] == [True]
    expected = [
        load_tiny_model().ask(tmp_path / name, "What?") for name in names if name != "broken.png"
    ]
    assert [answer.confidence for answer in answers if answer] == [
        answer.confidence for answer in expected
    ]


def test_image_modified_after_prefetch_is_reloaded(load_tiny_model, tmp_path):
    image_contexts = load_tiny_model().preprocessor.encoders.image_contexts
    path = tmp_path / "camera.png"
    model_fixtures.create_image(0).save(path)
    image_contexts.schedule_prefetch(path)
    image_contexts.prefetch_image()
    image_contexts._prefetched[path].result()
    model_fixtures.create_image(1).save(path)
    assert (
        image_contexts.get_context(path).key
        == image_contexts.get_context(model_fixtures.create_image(1)).key
        != image_contexts.get_context(model_fixtures.create_image(0)).key
    )


@pytest.fixture
def resume_job(load_tiny_model, tmp_path, monkeypatch):
    """Interrupt a job after two of three images, and return a function that runs it again.

    The function loads a new model, and returns the answers and the stems of the images it
    processed.
    """
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        model_fixtures.create_image(seed).save(f"{seed}.png")
    with KnowledgeBase("shop.kb", create=True) as knowledge_base:
        knowledge_base.add("mug", "maker", "Amber Pottery")
        knowledge_base.teach("mug", "0.png")
    Path("weights").write_text("1")

    def run_prediction(question="Who made this?", stop_after=None, **options):
        model, processed_stems = load_tiny_model("shop.kb", **options), []
        dataset = build_directory_dataset(Path(), ["0.png", "1.png", "2.png"], [question], [])

        def ask_many(image, *arguments, **keywords):
            if len(processed_stems) == stop_after:
                raise KeyboardInterrupt
            processed_stems.append(image.stem)
            return Answerer.ask_many(model, image, *arguments, **keywords)

        model.ask_many = ask_many
        checkpoint = PredictionCheckpoint(model, dataset, [Path("weights")])
        answers = predict_answers(model, dataset, ImageDirectory(Path()), pytest.fail, checkpoint)
        return answers, "".join(processed_stems)

    with pytest.raises(KeyboardInterrupt):
        run_prediction(stop_after=2)
    return run_prediction


def test_interrupted_job_resumes_with_same_answers(resume_job, load_tiny_model):
    answers, processed_stems = resume_job()
    dataset = build_directory_dataset(Path(), ["0.png", "1.png", "2.png"], ["Who made this?"], [])
    assert processed_stems == "2"
    assert answers == predict_answers(
        load_tiny_model("shop.kb"), dataset, ImageDirectory(Path()), pytest.fail
    )
    assert isinstance(answers[0].basis, Basis)


def test_replaced_image_is_predicted_again(resume_job):
    model_fixtures.create_image(9).save("0.png")
    assert resume_job()[1] == "02"


def test_changed_questions_options_model_or_code_invalidate_checkpoint(
    resume_job, tiny_model, monkeypatch
):
    assert resume_job(question="Who made that?")[1] == "012"
    assert resume_job(min_confidence=0.5)[1] == "012"
    Path("weights").write_text("2")
    assert resume_job()[1] == "012"
    (tiny_model.parent / "text/README.md").write_text("Retrained.")
    assert resume_job()[1] == "012"
    monkeypatch.setattr("vkmn.pipeline.batch_prediction._compute_package_fingerprint", bytes)
    assert resume_job()[1] == "012"


@pytest.mark.parametrize(("maker", "seed"), [("AMBER POTTERY", 0), ("Amber Pottery", 1)])
def test_changed_spelling_or_reference_image_invalidates_checkpoint(resume_job, maker, seed):
    with KnowledgeBase("other.kb", create=True) as knowledge_base:
        knowledge_base.add("mug", "maker", maker)
        knowledge_base.teach("mug", f"{seed}.png")
    Path("other.kb").replace("shop.kb")
    assert resume_job()[1] == "012"


def test_prediction_error_preserves_checkpoint(resume_job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Answerer, "ask_many", lambda *_, **__: int("injected error"))
        with pytest.raises(ValueError, match="injected error"):
            resume_job()
    assert resume_job()[1] == "2"


def test_corrupt_checkpoint_is_rebuilt(resume_job):
    (path,) = Path("cache").glob("answers-*.sqlite")
    path.write_bytes(path.read_bytes().replace(b'"confidence"', bytes(12)))
    assert resume_job()[1] == "012"
