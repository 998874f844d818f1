"""FVQA reader. Questions are keyed by id, each with one answer and one supporting fact."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from vkmn.datasets.example import Dataset, Example, Format
from vkmn.datasets.ids import format_id_list, parse_id
from vkmn.datasets.json_files import load_json, validate_document
from vkmn.inputs.table_parsers import read_text
from vkmn.inputs.text import normalize_text
from vkmn.utils.errors import VkmnError

_QUESTIONS_FILE = "all_qs_dict_release.json"
_SPLIT_FILENAME = re.compile(r"(?:train|test)_list_\d\.txt")
_FACTS_FILE = "all_fact_triples_release.json"
_FACT_SENTENCE = re.compile(r"\[\[(.+?)\]\](.+?)\[\[(.+?)\]\]")  # [[A mug]] is used to [[hold tea]]
_FACT_TRIPLE = re.compile(r"\((.+?),/r/(.+?),(.+)\)")  # (mug,/r/UsedFor,hold tea)


@dataclass
class _Question:
    question: str
    img_file: str
    answer: str = ""
    fact: tuple[str, ...] = ()
    fact_surface: str = ""


@dataclass
class _Fact:
    e1_label: str
    r: str
    e2_label: str


def read_fvqa(path: Path, document: object) -> Dataset:
    """Read `all_qs_dict_release.json`, and `_FACTS_FILE` if it is in the same directory."""
    questions = validate_document(document, dict[str, _Question], path, "an FVQA questions file")
    facts_path = path.with_name(_FACTS_FILE)
    facts: dict[str, _Fact] = {}
    if facts_path.is_file():
        facts = validate_document(
            load_json(facts_path), dict[str, _Fact], facts_path, "an FVQA facts file"
        )
    examples = tuple(
        Example(
            id=parse_id(key),
            question=question.question,
            image=question.img_file,
            answers=(question.answer,) if question.answer else (),
            fact=_get_supporting_fact(question, facts),
        )
        for key, question in questions.items()
    )
    return Dataset(path, Format.FVQA, examples, label_files=(facts_path,) if facts else ())


def is_split_file(path: Path) -> bool:
    """Return whether `path` is a `Name_Lists` file, which lists a split's train or test images."""
    return _SPLIT_FILENAME.fullmatch(path.name) is not None and path.is_file()


def find_questions_file(split_path: Path) -> Path:
    """Return the questions file of the release that contains `split_path`."""
    release_directory = split_path.resolve().parent.parent
    for directory in (
        split_path.parent,
        release_directory,
        release_directory / "new_dataset_release",
    ):
        if (directory / _QUESTIONS_FILE).is_file():
            return directory / _QUESTIONS_FILE
    raise VkmnError(
        f"{split_path} lists the photos of an FVQA split, but its questions file is missing. "
        f"Put {_QUESTIONS_FILE} in {release_directory}."
    )


def select_split(dataset: Dataset, split_path: Path) -> Dataset:
    """Return the examples whose image is listed in `split_path`, one file name per line."""
    names_by_key = {normalize_text(name): name for name in read_text(split_path).split()}
    examples = tuple(
        example for example in dataset.examples if normalize_text(example.image) in names_by_key
    )
    if names_by_key and not examples:
        raise VkmnError(
            f"{dataset.path} has no question on the photos in {split_path}, such as "
            f"{format_id_list(list(names_by_key.values()))}. Use the two files of one release."
        )
    input_paths = (dataset.path, *dataset.label_files)
    return replace(dataset, path=split_path, examples=examples, label_files=input_paths)


def _get_supporting_fact(
    question: _Question, facts: dict[str, _Fact]
) -> tuple[str, str, str] | None:
    if question.fact and (fact := facts.get(question.fact[0])):
        return fact.e1_label, fact.r.rpartition("/")[2], fact.e2_label
    if match := _FACT_SENTENCE.search(question.fact_surface) or _FACT_TRIPLE.search(
        question.fact_surface
    ):
        return match[1], match[2].strip(), match[3]
    return None
