"""The bundled model on the real encoders, end to end."""

import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import vkmn
from vkmn.bundled import BUNDLED_DIRECTORY, DEMO_PHOTO
from vkmn.datasets import ImageDirectory, read_dataset
from vkmn.evaluation import evaluate
from vkmn.inputs.questions import Question
from vkmn.models.compiled_model import CompiledModel
from vkmn.pipeline.batch_prediction import predict_answers

pytestmark = [pytest.mark.real, pytest.mark.usefixtures("real_models")]

CATALOG_CSV = """name,maker,bought in,kept in
Cup,Amber Pottery,2019,Dresser
Bicycle,Kestrel Works,2021,Shed
Guitar,Holt & Sons,1998,Attic
"""


@pytest.fixture(scope="module")
def shop_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    path.write_text(CATALOG_CSV)
    return vkmn.load(facts=path)


@pytest.mark.parametrize(
    ("question", "expected", "basis"),
    [
        ("Who made this?", "Amber Pottery", "facts"),
        ("When did we buy the cup?", "2019", "facts"),
        ("Where do I put this away?", "Dresser", "facts"),
        ("Was this made by Amber Pottery?", "yes", "facts"),
        ("Was this made by Kestrel Works?", "no", "facts"),
        ("What is lying on the saucer?", "spoon", "photo"),
        ("How many cups are there?", "1", "photo"),
    ],
)
def test_facts_are_cited_only_when_relevant(shop_model, question, expected, basis):
    answer = shop_model.ask(DEMO_PHOTO, question)
    assert (answer.answer, answer.basis) == (expected, basis)
    assert [fact.source for fact in answer.facts] == ["shop.csv:2"] * (basis == "facts")


DELI_CSV = """SKU,Product,Weight,Price,Cost,Origin,Stock,Allergens,Organic
D-1,Hazel Bar,45 g,£1.20,£0.55,Belgium,0,"milk, soy",yes
D-2,Rye Crackers,1.2 kg,£3.45,£2.00,,12,may contain nuts,FALSE
"""


@pytest.mark.parametrize(
    ("thing", "question", "expected"),
    [
        ("D-1", "Is this organic?", "yes"),
        ("D-2", "Is this organic?", "no"),
        ("D-1", "Is this in stock?", "no"),
        ("D-1", "How much does this cost?", "£1.20"),
        ("D-1", "Is the price under 20?", "yes"),
        ("D-2", "Is it heavier than a kilo?", "yes"),
        ("D-1", "Is it dairy-free?", "no"),
        ("D-2", "Does it contain nuts?", "may contain nuts"),
        ("D-2", "Where is it from?", "unknown"),
        ("D-1", "Who designed it?", "unknown"),
        ("D-1", "How much is D-99?", "unknown"),
        ("D-1", "What is this?", "Hazel Bar"),
        ("D-1", "¿Cuánto pesa?", "45 g"),
        (None, "Which one comes from Belgium?", "Hazel Bar"),
    ],
)
def test_record_questions_need_no_image(deli_model, thing, question, expected):
    assert deli_model.ask(None, question, thing=thing).answer == expected


def test_verb_cost_selects_price_unless_asked_as_seller(real_models, tmp_path):
    (tmp_path / "shop.csv").write_text("name,Price (€),Cost (€)\nMug,24,9\nJug,30,12\n")
    model = vkmn.load("fast", tmp_path / "shop.csv")
    expected = {
        "What does it cost?": ["24"],
        "Was kostet das?": ["24"],
        "Does it cost more than 15?": ["yes"],
        "What did we pay for it?": ["9"],
    }
    assert {q: model.ask(None, q, thing="Mug").values for q in expected} == expected


def test_summary_request_returns_record(deli_model):
    assert deli_model.ask(None, "Tell me about this", thing="D-1").record_of == "Hazel Bar"


@pytest.fixture(scope="module")
def deli_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("deli") / "deli.csv"
    path.write_text(DELI_CSV, encoding="utf-8")
    return vkmn.load("fast", path)


def test_thing_without_facts_returns_unknown():
    model = vkmn.load()
    model.knowledge.add("bicycle", "maker", "Kestrel Works")
    model.knowledge.add("guitar", "maker", "Holt & Sons")
    assert model.ask(DEMO_PHOTO, "Who is the maker of this?").basis == "unknown"


def test_demo_prints_expected_answers(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "demo.py"))
    blocks = capsys.readouterr().out.split("\n\n")[1:-1]
    visual, starter, before, _, after, _, _, flag, comparison, stock, unanswerable = blocks
    assert flag.startswith("Is this dishwasher safe?\n  yes ")
    assert comparison.startswith("Does it cost less than 20?\n  yes ")
    assert "computed: " in comparison
    assert "\n  no " in stock
    assert "\n  unknown " in unanswerable
    assert "spoon" in visual
    assert "from the photo" in visual
    assert "coffee | made from | coffee beans" in starter
    assert "Amber Pottery" not in before
    assert "cup | maker | Amber Pottery  (added)" in after


def test_compiled_model_matches_torch_model(shop_model, tmp_path):
    if not isinstance(shop_model.model, CompiledModel):
        pytest.skip("this device runs the PyTorch modules, not compiled graphs")
    (tmp_path / "shop.csv").write_text(CATALOG_CSV)
    torch_model = vkmn.load(BUNDLED_DIRECTORY / "default", tmp_path / "shop.csv")
    questions = ["Who made this?", "What is this drink made from?", "Which is on the saucer?"]
    choices = [(), (), ("a fork", "spoon", "quern")]
    answer_lists = (
        model.ask_many(DEMO_PHOTO, questions, choices) for model in (shop_model, torch_model)
    )
    for actual, expected in zip(*answer_lists, strict=True):
        assert actual.scores == pytest.approx(expected.scores, abs=1e-3)
    code = f"import sys, vkmn; vkmn.load().ask({str(DEMO_PHOTO)!r}, 'Why?'); print(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "torch" not in result.stdout.split()


def test_int8_top_proposal_matches_stock_blip(real_models):
    from transformers import AutoImageProcessor, BlipForQuestionAnswering

    blip, image = real_models.blip, Image.open(DEMO_PHOTO)
    float32_encoders = vkmn.load(precision="float32", device="cpu").preprocessor.encoders
    questions = [Question("what is in the cup?"), Question("what is the table made of?")]
    stock = BlipForQuestionAnswering.from_pretrained(blip.directory)
    pixels = AutoImageProcessor.from_pretrained(blip.directory)(
        image, return_tensors="pt"
    ).pixel_values
    feature_pairs = zip(
        float32_encoders.extract_features(image, questions),
        real_models.extract_features(image, questions),
        strict=True,
    )
    for reference, quantized in feature_pairs:
        tokens = torch.tensor(blip.tokenize([quantized.question.text])[0])
        expected = blip.tokenizer.decode(
            stock.generate(tokens, pixels, max_new_tokens=9)[0].tolist()
        )
        assert next(iter(quantized.blip_output.proposals)) == expected
        assert quantized.blip_output.proposals[expected] == pytest.approx(
            reference.blip_output.proposals[expected], abs=0.15
        )
        assert quantized.region_embeddings[0] @ reference.region_embeddings[0] > 0.98


def test_attention_map_localizes_question_subject(shop_model):
    image = Image.open(DEMO_PHOTO)
    padded = ImageOps.expand(image, (0, 0, image.width, 0), "grey")
    for variant, half_index in [(padded, 0), (ImageOps.mirror(padded), 1)]:
        attention = shop_model.ask(variant, "What is in the cup?").attention
        assert np.hsplit(attention, 2)[half_index].sum() > 0.6


def test_fvqa_accuracy_with_large_knowledge_base(data_directory, monkeypatch):
    # Encoding the default number of subjects takes minutes.
    monkeypatch.setattr("vkmn.retrieval.index.fact_index._MAX_SIGLIP_SUBJECTS", 300)
    dataset = read_dataset(data_directory / "fvqa/train.csv")
    dataset = replace(dataset, examples=dataset.examples[:60])
    model = vkmn.load(facts=data_directory / "fvqa/facts.tsv")
    answers = predict_answers(
        model, dataset, ImageDirectory(data_directory / "images"), pytest.fail
    )
    assert evaluate(dataset, [answer.answer for answer in answers]).accuracy_ignoring_plurals > 60
