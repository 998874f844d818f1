"""Things with reference and query images: real image pairs, and pairs derived from COCO."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from random import Random
from typing import NamedTuple

from PIL import Image, ImageDraw

from vkmn.datasets import ImageDirectory, read_dataset
from vkmn.inputs.images import read_image
from vkmn.inputs.text import tokenize_words
from vkmn.training.data.image_augmentation import augment_image

INSTANCE_SOURCES = ("dvds", "buildings", "dreambooth", "grocery")
NOUNS = ("dog", "cat", "bus", "train", "horse", "bear", "vase", "clock", "bathroom", "kitchen")
_IMAGES_PER_NOUN, _REFERENCES_PER_NOUN, _BACKGROUND_COUNT, _OBJECTS_PER_BACKGROUND = 10, 4, 8, 4


class Source(NamedTuple):
    names: dict[str, str]  # by id
    references: dict[str, list[Path]]  # by id, the best first
    queries: list[tuple[Path, str]]  # with the id of the thing shown


def read_instances(data_directory: Path, source: str, split: str) -> Source:
    directory = data_directory / "instances" / source

    def read_rows(name: str) -> Iterable[dict[str, str]]:
        return csv.DictReader((directory / name).read_text(encoding="utf-8").splitlines(True))

    def read_images(name: str) -> list[tuple[Path, str]]:
        return [(directory / r["image"], r["id"]) for r in read_rows(name) if r["id"] in names]

    names = {row["id"]: row["name"] for row in read_rows("things.csv") if row["split"] == split}
    references = defaultdict(list)
    for path, thing_id in read_images("examples.csv"):
        references[thing_id].append(path)
    return Source(names, dict(references), read_images("queries.csv"))


def find_images_by_noun(data_directory: Path) -> dict[str, list[Path]]:
    """Return the training images whose questions most often mention each noun."""
    directory = ImageDirectory(data_directory / "images")
    counts: dict[str, Counter[Path]] = defaultdict(Counter)
    for example in read_dataset(data_directory / "vqa/train_questions.json").examples:
        for noun in set(NOUNS) & set(tokenize_words(example.question)):
            counts[noun][directory.find_image(example)] += 1
    return {noun: [path for path, _ in counts[noun].most_common()] for noun in NOUNS}


def build_same_noun_source(
    images_by_noun: Mapping[str, list[Path]], output_directory: Path
) -> Source:
    """Build a source whose things are images named by noun, so one dog is a negative for another.

    The only positives are augmented copies.
    """
    names, references, queries = {}, {}, []
    for noun, paths in images_by_noun.items():
        for index, path in enumerate(paths[:_IMAGES_PER_NOUN]):
            if index >= _REFERENCES_PER_NOUN:
                queries.append((path, ""))
            elif path.stem not in names:
                names[path.stem], references[path.stem] = noun, [path]
                augmented = augment_image(read_image(path), Random(path.name))
                queries.append(
                    (_save_image(augmented, output_directory / f"copy_{path.stem}.png"), path.stem)
                )
    return Source(names, references, queries)


def build_same_background_source(
    images_by_noun: Mapping[str, list[Path]], output_directory: Path
) -> Source:
    """Paste different objects on one background, as when all are photographed on one desk."""
    random, size = Random(0), (448, 448)
    backgrounds = images_by_noun["kitchen"][_IMAGES_PER_NOUN:][:_BACKGROUND_COUNT]
    names: dict[str, str] = {}
    references, queries = {}, []
    for background, noun in zip(backgrounds, NOUNS, strict=False):
        for index, path in enumerate(images_by_noun[noun][:_OBJECTS_PER_BACKGROUND]):
            composite, side = read_image(background).resize(size), random.randint(230, 310)
            mask = Image.new("L", (side, side))
            ImageDraw.Draw(mask).ellipse((0, 0, side, side), 255)
            left, top = ((length - side) // 2 + random.randint(-20, 20) for length in size)
            composite.paste(read_image(path).resize((side, side)), (left, top), mask)
            thing_id = f"{background.stem}_{index}"
            if index < 2:
                names[thing_id] = f"Item {len(names)}"
                references[thing_id] = [
                    _save_image(composite, output_directory / f"{thing_id}.png")
                ]
            if index:
                composite = augment_image(composite, random)
                queries.append(
                    (_save_image(composite, output_directory / f"copy_{thing_id}.png"), thing_id)
                )
    return Source(names, references, queries)


def _save_image(image: Image.Image, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path
