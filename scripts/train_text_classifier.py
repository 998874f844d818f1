"""Train the classifier of questions about text, and write it to src/vkmn/bundled/scene_text.

    python scripts/train_text_classifier.py DATA_DIRECTORY

Positive and hard negative examples come from model-written templates. Further negatives are the
training questions of COCO-QA, OK-VQA, FVQA and VQA, without those that may be about text. Half of
VQA's are held out, to measure how often an ordinary question triggers OCR.
"""

import argparse
import csv
import json
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from vkmn.bundled import TEXT_CLASSIFIER
from vkmn.runtime.backend import Array
from vkmn.scene_text.classifier import FEATURE_COUNT, RequestKind, ValueType, hash_features
from vkmn.training.optimization import minimize_loss

TEMPLATES_PATH = Path(__file__).with_name("text_question_templates.json")
SAMPLES_PER_TEMPLATE = 30
SAMPLES_PER_CODE_TEMPLATE = 200  # each of the many field names needs examples
VQA_QUESTION_COUNT = 11_160  # benchmarks/scene_text_accuracy.py uses the rest
STEP_COUNT = 100
L2_PENALTY = 1e-5
FEATURE_DROPOUT = 0.15
# The public questions have no label for this task, so those that may be positives are dropped.
POSSIBLE_POSITIVE = re.compile(
    r"\b(says?|read|writ\w+|print\w*|brands?|names?|words?|numbers?|letters?|compan\w+|airlines?"
    r"|logos?|text|title|price|cost|how much|year|date|model|manufactur\w+|sponsor\w*|advertis\w+"
    r"|who (makes|made)|calories|speed limit|address|website|percent\w*|author"
    r"|(what|which) (sign|street|store|restaurant|bank|team|make))\b",
    re.IGNORECASE,
)
CERTAIN_NEGATIVE = re.compile(r"(is|are|does|do|has|was|why|what colou?r)\b", re.IGNORECASE)
FINAL_PHRASE = re.compile(
    r"\b(?:on|in|at|by|with|near|behind|under|wearing) (?:the|this|a|his|her) [\w' ]{3,45}$"
)


def fill_template(template: str, slots: Mapping[str, list[str]], generator: random.Random) -> str:
    def fill_slot(match: re.Match[str]) -> str:
        return fill_template(generator.choice(slots[match[1]]), slots, generator)

    return re.sub(r"\{(\w+)\}", fill_slot, template)


def generate_examples(negatives: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield each question with its label: a `RequestKind`, then a `ValueType` unless `other`."""
    document, generator = json.loads(TEMPLATES_PATH.read_bytes()), random.Random(0)
    # Shared with the negatives, so that the nouns of a scene carry no weight.
    phrases = (FINAL_PHRASE.search(question.rstrip(" ?")) for question in negatives)
    document["slots"]["public_phrase"] = [match[0] for match in phrases if match]
    for label, templates in document["templates"].items():
        count = SAMPLES_PER_CODE_TEMPLATE if label == "explicit code" else SAMPLES_PER_TEMPLATE
        for template in templates * count:
            yield fill_template(template, document["slots"], generator), label.split()


def read_negatives(data_directory: Path) -> list[str]:
    questions = []
    for name, count in (("okvqa", None), ("vqa", VQA_QUESTION_COUNT)):
        document = json.loads((data_directory / name / "train_questions.json").read_bytes())
        questions += [row["question"] for row in document["questions"][:count]]
    for name in ("cocoqa/train.csv", "fvqa/without_images.csv"):
        with (data_directory / name).open(encoding="utf-8", newline="") as file:
            questions += [row["question"] for row in csv.DictReader(file)]
    return [q for q in questions if CERTAIN_NEGATIVE.match(q) or not POSSIBLE_POSITIVE.search(q)]


def fit_head(examples: Sequence[tuple[str, str]], classes: type[StrEnum]) -> Array:
    """Return the weights (FEATURE_COUNT, len(classes)) of a logistic regression."""
    features = [hash_features(question) for question, _ in examples]
    indices = torch.tensor([index for row in features for index in row])
    offsets = torch.tensor(np.cumsum([0, *map(len, features[:-1])]))
    targets = torch.tensor([list(classes).index(classes(label)) for _, label in examples])
    weights = torch.zeros(FEATURE_COUNT, len(classes), requires_grad=True)
    optimizer = torch.optim.Adam([weights], lr=0.25)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEP_COUNT)

    def compute_loss(_step: int) -> torch.Tensor:
        mask = torch.nn.functional.dropout(torch.ones(len(indices)), FEATURE_DROPOUT)
        logits = torch.nn.functional.embedding_bag(
            indices, weights, offsets, mode="sum", per_sample_weights=mask
        )
        loss = torch.nn.functional.cross_entropy(logits, targets)
        return loss + L2_PENALTY * weights.square().sum()

    minimize_loss(compute_loss, range(STEP_COUNT), scheduler)
    return weights.detach().half().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    negatives = read_negatives(parser.parse_args().data)
    examples = [*generate_examples(negatives), *((question, ["other"]) for question in negatives)]
    kinds = [(question, label[0]) for question, label in examples]
    types = [(question, label[1]) for question, label in examples if label[1:]]
    torch.manual_seed(0)
    heads = {
        "kind": fit_head(kinds, RequestKind),
        "type": fit_head(types, ValueType),
    }
    TEXT_CLASSIFIER.write_bytes(safetensors.numpy.save(heads))
    print(f"{len(examples):,} questions, of which {len(types):,} ask for text")


if __name__ == "__main__":
    main()
