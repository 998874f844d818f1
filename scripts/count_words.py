"""Build src/vkmn/bundled/english: a dictionary, and word and bigram counts of questions.

    python scripts/count_words.py /usr/share/dict/scowl ../shared/data/knowledge/vqa_v1_pairs.tsv.gz

The first argument is the directory of SCOWL 2020.12.07, as Debian's package `scowl` installs it.
"""

import gzip
import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from pretraining.starter_episodes import DATA_DIRECTORY

from vkmn.bundled import BUNDLED_DIRECTORY
from vkmn.inputs import english
from vkmn.inputs.spelling import generate_edit_candidates
from vkmn.inputs.tables import read_table
from vkmn.inputs.text import tokenize_words

COMMON_SCOWL_SIZE, RARE_SCOWL_SIZE = 70, 80
CATALOG_WEIGHT = 5  # catalog questions are rare compared with image questions
MIN_COUNT = 3
# A word outside the dictionary is a typo if a word one edit away is this many times as frequent.
TYPO_FREQUENCY_RATIO = 10


def read_scowl_words(scowl_directory: Path, max_size: int) -> set[str]:
    files = [
        path for path in scowl_directory.glob("*.[0-9][0-9]") if int(path.suffix[1:]) <= max_size
    ]
    lines = (line for path in files for line in path.read_text(encoding="utf-8").lower().split())
    return {english.strip_accents(line) for line in lines if line.isalpha()}


def read_catalog_questions() -> Iterator[str]:
    for path in [
        *(BUNDLED_DIRECTORY / "relations").glob("*.jsonl"),
        *DATA_DIRECTORY.glob("*.jsonl"),
    ]:
        for entry in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            for column in entry.get("columns", [entry]):
                for question in column.get("questions", []):
                    yield re.sub(r"\{\w+\}", "this", question)


def write_compressed_lines(name: str, lines: Iterable[str]) -> None:
    (english.DATA_DIRECTORY / name).write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


def main(scowl_directory: Path, table_path: Path) -> None:
    table = read_table(table_path, ["question"])
    column_index = table.find_column("question")
    assert column_index is not None
    questions = [row.cells[column_index] for row in table.rows]
    word_counts, bigram_counts = Counter[str](), Counter[tuple[str, str]]()
    for question in questions + list(read_catalog_questions()) * CATALOG_WEIGHT:
        tokens = [english.BOUNDARY_TOKEN, *tokenize_words(question)]
        word_counts.update(tokens)
        bigram_counts.update(pairwise([*tokens, english.BOUNDARY_TOKEN]))

    dictionary = read_scowl_words(scowl_directory, COMMON_SCOWL_SIZE)
    frequent_counts = {
        w: n for w, n in word_counts.items() if n >= MIN_COUNT and re.fullmatch("[a-z]+", w)
    }
    vocabulary_counts = {english.BOUNDARY_TOKEN: word_counts[english.BOUNDARY_TOKEN]} | {
        word: count
        for word, count in frequent_counts.items()
        if word in dictionary
        or all(
            word_counts[correction] < TYPO_FREQUENCY_RATIO * count
            for correction, _ in generate_edit_candidates(word)
        )
    }
    # Rare words are needed only within one edit of a frequent word. Short ones are usually typos.
    rare_words = {
        word for word in read_scowl_words(scowl_directory, RARE_SCOWL_SIZE) if len(word) > 4
    }
    dictionary |= {
        neighbor
        for word in vocabulary_counts.keys() & frequent_counts
        for neighbor, _ in generate_edit_candidates(word)
        if neighbor in rare_words
    }
    frequent_bigrams = {
        " ".join(p): n
        for p, n in bigram_counts.items()
        if n >= MIN_COUNT and all(w in vocabulary_counts for w in p)
    }
    write_compressed_lines(english.DICTIONARY_FILE, sorted(dictionary))
    for name, counts_by_text in (
        (english.WORD_COUNTS_FILE, vocabulary_counts),
        (english.BIGRAM_COUNTS_FILE, frequent_bigrams),
    ):
        write_compressed_lines(
            name, (str(part) for item in sorted(counts_by_text.items()) for part in item)
        )
    print(
        f"{len(dictionary):,} words, {len(vocabulary_counts):,} of them counted, "
        f"and {len(frequent_bigrams):,} pairs"
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
