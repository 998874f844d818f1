"""The API contract of `Answerer`, on tiny untrained encoders. Accuracy is not tested here."""

import json
import logging
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from model_fixtures import create_image
from model_stubs import override_config
from scripted_reader import RELEVANT_LOGIT
from server_helpers import bias_toward_fact_slots

import vkmn
from vkmn import KnowledgeBase, VkmnError
from vkmn.inputs.text import normalize_relation
from vkmn.reasoning.labels import Scope
from vkmn.retrieval.config import RetrievalConfig

pytestmark = pytest.mark.usefixtures("scripted_reader")


@pytest.fixture
def shop_csv(tmp_path):
    path = tmp_path / "shop.csv"
    path.write_text("name,maker\nMug,Amber Pottery\n")
    return path


def test_answer_without_facts_has_photo_basis(load_tiny_model):
    answer = load_tiny_model().ask(create_image(0), "What is this?")
    assert (answer.basis, answer.facts, answer.seen) == ("photo", [], [])
    assert json.loads(json.dumps(answer.as_dict())).keys() == {
        *["question", "answer", "confidence", "basis", "facts", "alternatives", "seen", "reason"],
        *["values", "closest", "read_as", "record_of", "operation", "reason_code", "things"],
        "words",
    }


def test_fact_answer_keeps_spelling_and_cites_source(load_tiny_model, shop_csv):
    answer = load_tiny_model(shop_csv).ask(create_image(0), "Who made this?")
    assert (answer.answer, answer.basis) == ("Amber Pottery", "facts")
    assert answer.as_dict()["facts"] == [
        {"subject": "Mug", "relation": "maker", "object": "Amber Pottery"}
        | {"weight": 1.0, "source": "shop.csv:2", "id": ""}
    ]


def test_edit_applies_immediately_without_modifying_csv(load_tiny_model, shop_csv):
    original_text, model = shop_csv.read_text(), load_tiny_model(shop_csv)
    model.ask(create_image(0), "Who made this?")
    model.knowledge.remove("mug")
    model.knowledge.add("mug", "maker", "Holt & Sons")
    assert model.ask(create_image(0), "Who made this?").answer == "Holt & Sons"
    assert shop_csv.read_text() == original_text


def test_edits_are_shared_between_connections(load_tiny_model, tmp_path):
    with KnowledgeBase(tmp_path / "shop.kb", create=True) as other_connection:
        model = load_tiny_model(other_connection.path)
        model.knowledge.add("mug", "maker", "Amber Pottery")
        assert model.ask(create_image(0), "Who made this?").answer == "Amber Pottery"
        assert other_connection.remove("mug") == 1
        other_connection.add("mug", "maker", "Studio Ono")
    assert model.ask(create_image(0), "Who made this?").answer == "Studio Ono"


def test_answer_below_min_confidence_is_unknown(load_tiny_model):
    baseline = load_tiny_model().ask(create_image(0), "What is this?", ["red", "blue"])
    abstention = load_tiny_model(min_confidence=1).ask(
        create_image(0), "What is this?", ["red", "blue"]
    )
    assert (abstention.answer, abstention.basis, abstention.facts) == ("unknown", "unknown", [])
    assert abstention.alternatives[0].answer == baseline.answer


def test_answer_is_verbatim_choice(load_tiny_model, shop_csv):
    model = load_tiny_model(shop_csv)
    assert model.ask(create_image(0), "Who?", ["Ono", "AMBER POTTERY"]).answer == "AMBER POTTERY"
    assert model.ask(create_image(0), "Who?", ["Ono", "Holt"]).reason_code == "no_matching_choice"
    assert load_tiny_model().ask(create_image(0), "Who?", ["Ono", "Holt"]).answer in {"Ono", "Holt"}


@pytest.mark.parametrize("pair", [("Denis", "Denise"), ("Mary", "Marie"), ("glass", "glasses")])
def test_similar_choices_are_not_merged(load_tiny_model, pair):
    for value in pair:
        model = load_tiny_model()
        model.knowledge.add("mug", "maker", value)
        assert model.ask(create_image(0), "Who?", pair).answer == value


def test_similar_names_are_distinct_candidates(load_tiny_model, monkeypatch):
    # With this limit, four subjects count as general facts and not as a catalog.
    monkeypatch.setattr("vkmn.retrieval.index.fact_index._MAX_SIGLIP_SUBJECTS", 3)
    override_config(monkeypatch, RetrievalConfig, min_single_valued_fraction=2)
    model = bias_toward_fact_slots(load_tiny_model())
    for value in ("Mary", "Marie", "potters", "the Potter"):
        model.knowledge.add(f"mug of {value}", "maker", value)
    scores = model.ask(create_image(0), "Who?").scores
    assert len([score for score in scores.values() if score > 0.05]) == 3


def test_surrogates_and_numbers_are_converted_to_text(load_tiny_model):
    assert load_tiny_model().ask(create_image(0), "What is this caf\udce9?", [7]).answer == "7"


def test_case_and_final_punctuation_are_ignored(load_tiny_model):
    questions = ["What is this?", "WHAT IS THIS", " what  is this ?"]
    answers = load_tiny_model().ask_many(create_image(0), questions)
    assert [answer.question for answer in answers] == questions
    assert len({(answer.answer, answer.confidence) for answer in answers}) == 1


@pytest.mark.parametrize(
    "text", ["???", "_", "😀", "日本 茶碗", "\x1b[2J", "a" * 5000, "the", "\u200b"]
)
def test_fact_entries_accept_any_text(load_tiny_model, scripted_reader, text):
    scripted_reader.set_script(relevance={normalize_relation(text): RELEVANT_LOGIT})
    model = load_tiny_model()
    model.knowledge.add(text, text, text)
    assert model.ask(create_image(0), "Is it?").answer == text


def test_concurrent_answers_equal_sequential_answers(load_tiny_model, scripted_reader, shop_csv):
    scripted_reader.set_script(scope=Scope.VISIBLE)
    model = load_tiny_model(shop_csv, precision="auto")

    def ask_questions(seed):
        return model.ask_many(create_image(seed), ["What is this?", "Who made this?"])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask_questions, range(8))) == [ask_questions(seed) for seed in range(8)]


@pytest.mark.parametrize(("question", "message"), [(" ?", "is empty"), ("a" * 1001, "Shorten")])
def test_invalid_question_is_rejected(load_tiny_model, question, message):
    with pytest.raises(VkmnError, match=message):
        load_tiny_model().ask(create_image(0), question)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.json", '{"format": 99}', "has format 99"),
        ("model.json", "[1]", "is damaged"),
        ("network.safetensors", "cut", "is damaged"),
        ("calibration.safetensors", "", "is damaged"),
        ("proposer.safetensors", "", "is damaged"),
        ("vocabulary.json", '{"answers": ["one"]}', "is damaged"),
    ],
)
def test_newer_or_corrupt_model_is_rejected(tiny_model, tmp_path, file, content, message):
    (shutil.copytree(tiny_model, tmp_path / "copy") / file).write_text(content)
    with pytest.raises(VkmnError, match=message):
        vkmn.load(tmp_path / "copy")


def test_warm_start_does_not_import_transformers(load_tiny_model, tiny_model):
    if (model := load_tiny_model(precision="auto")).preprocessor.precision != "int8":
        pytest.skip("this CPU runs the encoders through transformers")
    model.ask(create_image(0), "What is this?")
    code = f"""
import sys, numpy, vkmn
model = vkmn.load({str(tiny_model)!r}, bundled_facts=False, device="cpu")
model.ask(numpy.zeros((9, 9, 3), "uint8"), "Why?")
print([name for name in ("transformers", "spacy", "huggingface_hub") if name in sys.modules])"""
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert process.stdout == "[]\n"


def test_context_manager_closes_knowledge_bases(load_tiny_model, tmp_path):
    KnowledgeBase(tmp_path / "shop.kb", create=True).close()
    with load_tiny_model(tmp_path / "shop.kb") as model:
        model.knowledge.add("mug", "maker", "Holt")
    assert [path.name for path in tmp_path.glob("shop.kb*")] == ["shop.kb"]
    with pytest.raises(Exception, match="closed"):
        model.knowledge.facts()
    model.close()  # close() is idempotent


def test_stages_are_logged_without_facts_or_questions(load_tiny_model, caplog):
    caplog.set_level(logging.DEBUG, "vkmn")
    model = load_tiny_model()
    model.knowledge.add("teapot", "maker", "Holt")
    model.ask(create_image(0), "Who made the teapot?")
    assert "Loaded the model" in caplog.text
    assert "reason_code=" in caplog.text
    assert "teapot" not in caplog.text.lower()
    assert "holt" not in caplog.text.lower()


def test_retrieval_config_is_read_from_manifest(tiny_model, tmp_path):
    directory = shutil.copytree(tiny_model, tmp_path / "model")
    manifest = json.loads((directory / "model.json").read_bytes())
    manifest["input"]["retrieval"] |= {"user_quotas": [1, 0, 0, 0, 0], "first_hop_count": 0}
    (directory / "model.json").write_text(json.dumps(manifest))
    model = vkmn.load(directory, bundled_facts=False, precision="float32", device="cpu")
    for name in ("mug", "vase", "bowl"):
        model.knowledge.add(name, "maker", "Holt")
    ((inputs, _),) = model.run_memory_network(create_image(0), ["Who made this?"])
    assert len(inputs.facts) == 1
