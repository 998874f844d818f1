"""Accuracy of spelling correction and language detection on training questions. Loads no model.

    python benchmarks/spelling_and_language.py DATA_DIRECTORY [--show]

The bundled word counts come from other questions. `--show` lists the corrected and rejected
questions.
"""

import argparse
import re
import time
from pathlib import Path
from random import Random
from string import ascii_lowercase

from vkmn.inputs import english, question_preprocessing
from vkmn.inputs.language_detection import Language
from vkmn.inputs.questions import Question
from vkmn.inputs.tables import read_table
from vkmn.inputs.text import tokenize_words

TABLES = {
    "OK-VQA": "knowledge/okvqa_train_pairs.tsv.gz",
    "FVQA": "fvqa/without_images.csv",
    "COCO-QA": "cocoqa/train.csv",
}
NON_ENGLISH_PATH = (
    Path(__file__).parents[1] / "tests" / "inputs" / "samples" / "other_languages.csv"
)
TYPO_SAMPLE_SIZE = 2000  # questions per table


def preprocess_text(raw_text):
    """Return the preprocessed question, or None if it is not detected as English."""
    question, language = question_preprocessing.preprocess_question(
        Question.from_user_input(raw_text), raw_text
    )
    return question.text if language is Language.ENGLISH else None


def read_questions(path):
    table = read_table(path, ["question"])
    return [row.cells[table.find_column("question")] for row in table.rows]


def insert_typo(text, random):
    """Transpose, delete, duplicate or substitute one letter in a word of three or more letters."""
    word = random.choice(list(re.finditer("[a-z]{3,}", text)))
    index = random.randrange(word.start(), word.end() - 1)
    letter, next_letter = text[index : index + 2]
    substitute = random.choice(ascii_lowercase.replace(letter, ""))
    replacement = random.choice(
        [next_letter + letter, next_letter, letter + letter + next_letter, substitute + next_letter]
    )
    misspelled = text[:index] + replacement + text[index + 2 :]
    return misspelled if misspelled != text else insert_typo(text, random)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    start = time.process_time()
    preprocess_text("What is this?")
    first_call_seconds = time.process_time() - start
    change_lines = []
    print("| Questions | Count | Changed | Refused | Restored | Made wrong | Real words | ms |")
    print("| --- |" + " ---: |" * 7)
    for name, path in TABLES.items():
        raw_texts = read_questions(arguments.data / path)
        normalized = [Question.from_user_input(raw_text).text for raw_text in raw_texts]
        start = time.process_time()
        texts = list(map(preprocess_text, raw_texts))
        mean_ms = 1000 * (time.process_time() - start) / len(raw_texts)
        changed = [(a, b) for a, b in zip(normalized, texts, strict=True) if a != b]
        rejected_count = sum(b is None for _, b in changed)
        random = Random(0)
        sample = random.sample(
            [a for a, b in zip(normalized, texts, strict=True) if a == b], TYPO_SAMPLE_SIZE
        )
        trials = [
            (original, misspelled := insert_typo(original, random), preprocess_text(misspelled))
            for original in sample
        ]
        restored_count = sum(text == original for original, _, text in trials)
        miscorrected_count = sum(
            text not in (original, misspelled) for original, misspelled, text in trials
        )
        real_word_count = sum(
            all(map(english.is_word, {*tokenize_words(s)} - {*tokenize_words(m)}))
            for m, s, _ in trials
        )
        print(
            f"| {name} | {len(raw_texts):,} | {len(changed) - rejected_count} | {rejected_count} "
            f"| {restored_count / TYPO_SAMPLE_SIZE:.1%} "
            f"| {miscorrected_count / TYPO_SAMPLE_SIZE:.1%} "
            f"| {real_word_count / TYPO_SAMPLE_SIZE:.1%} | {mean_ms:.2f} |"
        )
        change_lines += [f"{a} -> {b}" for a, b in changed]
    non_english = read_questions(NON_ENGLISH_PATH)
    undetected = [question for question in non_english if preprocess_text(question)]
    print(f"\nThe first question takes {1000 * first_call_seconds:.0f} ms.")
    print(f"{len(undetected)} of {len(non_english)} in other languages are taken for English.")
    if arguments.show:
        print(*change_lines, *undetected, sep="\n")


if __name__ == "__main__":
    main()
