"""Accuracy on questions about one record, with all of a file's records in one knowledge base.

    python benchmarks/records.py DATA_DIRECTORY [--models MODEL... | --rivals] [--tests TEST...]
        [--sample N] [--validation] [--show]

Each answer is written to runs/records/SYSTEM-TEST.jsonl. The baselines (--rivals) resume from those
files: delete them after changing a baseline. Tune with --validation, never on the test files.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from dataclasses import asdict
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from accuracy import GRAY_IMAGE, RUNS_DIRECTORY, format_interval, print_row, print_table_header
from record_test_sets import (
    TESTS,
    VALIDATION_TESTS,
    Outcome,
    Response,
    find_lost_cells,
    is_unverifiable,
    load_questions,
    read_json_lines,
    score_response,
)

import vkmn
from vkmn.utils.progress import track_progress

OUTPUT_DIRECTORY = RUNS_DIRECTORY / "records"
BASELINES = ("nearest-cell", "flan-t5-base")
HIGH_CONFIDENCE = 0.9
# In report order. A group without a target is left out of the pooled accuracy.
TARGETS = {
    "semipqa": "right ≥ 75, wrong ≤ 8",
    "sgd": "right ≥ 92, wrong ≤ 2",
    "shoppers, answerable": "right ≥ 85, wrong ≤ 3",
    "simplequestions": "right ≥ 82, wrong ≤ 6",
    "shoppers, unanswerable": "wrong ≤ 6, guessed ≤ 10",
    "sgd-removed": "wrong ≤ 8",
    "simplequestions-removed": "wrong ≤ 8",
    "operations, lookup": "right ≥ 92, wrong ≤ 4",
    "operations, boolean": "right ≥ 88, wrong ≤ 4",
    "operations, contains": "right ≥ 88, wrong ≤ 4",
    "operations, compare": "right ≥ 88, wrong ≤ 4",
    "operations, missing cell": "right ≥ 92",
    "operations, missing column": "right ≥ 88",
    "operations, multilingual": "right ≥ 78, wrong ≤ 6",
    "zsre": "right ≥ 70, wrong ≤ 6",
    "sgd-multilingual": "",
}


def run_model(name, questions, log_path):
    responses, table_path = [], None
    with log_path.open("w", encoding="utf-8") as log:
        for question in track_progress(questions, log_path.stem):
            if question.table_path != table_path:
                table_path = question.table_path
                model = vkmn.load(name, facts=table_path)
            responses.append(ask_model(model, question))
            write_response(log, question, responses[-1])
    return responses


def ask_model(model, question):
    image = GRAY_IMAGE if question.uses_image else None
    start = time.perf_counter()
    try:
        answer = model.ask(image, question.text, thing=question.thing_id)
    except vkmn.VkmnError as error:  # scored as unanswered, even where `unknown` is right
        print(f"{question.group}, {question.thing_id}: {error}", file=sys.stderr)
        return Response(str(error), "error", 1000 * (time.perf_counter() - start))
    return Response(
        answer=answer.answer,
        basis=answer.basis.value,
        milliseconds=1000 * (time.perf_counter() - start),
        facts=[(fact.id, fact.relation, fact.object) for fact in answer.facts],
        confidence=answer.confidence,
        reason_code=answer.reason_code.value,
        operation=answer.operation,
    )


@cache
def load_baseline(name, data_directory):
    from record_baselines import NearestCell, PromptedT5

    if name == "flan-t5-base":
        return PromptedT5()
    baseline = NearestCell()
    baseline.fit_threshold(data_directory)
    print(f"{name} abstains below a cosine of {baseline.threshold:.3f}.", file=sys.stderr)
    return baseline


def run_baseline(name, questions, log_path, data_directory):
    def get_key(text, record):
        return text, frozenset(record.items())

    responses = {
        get_key(entry["question"], entry["record"]): Response(**entry["response"])
        for entry in (read_json_lines(log_path) if log_path.exists() else [])
    }
    if pending := [q for q in questions if get_key(q.text, q.record) not in responses]:
        with log_path.open("a", encoding="utf-8") as log:
            for question, response in load_baseline(name, data_directory).answer_questions(pending):
                responses[get_key(question.text, question.record)] = response
                write_response(log, question, response)
    return [responses[get_key(question.text, question.record)] for question in questions]


def write_response(log, question, response):
    entry = {
        "group": question.group,
        "question": question.text,
        "thing": question.thing_id,
        "column": question.column,
        "claim": question.claim,
        "outcome": score_response(question, response),
        "response": asdict(response),
        "record": question.record,
    }
    print(json.dumps(entry, ensure_ascii=False), file=log, flush=True)


def print_failures(pairs):
    for question, response in pairs:
        if (outcome := score_response(question, response)) is Outcome.RIGHT:
            continue
        expected = "unknown" if question.cell is None else f"{question.column}: {question.cell}"
        if question.claim and question.cell is not None:
            expected = f"{question.claim} ({expected})"
        fields = [
            f"{question.group} [{outcome}] {question.thing_id}",
            question.text,
            f"expected {expected}",
            f"got {response.answer}",
            response.reason_code,
            "" if response.confidence is None else f"{response.confidence:.2f}",
            response.operation,
            "; ".join(f"{key} {relation}: {value}" for key, relation, value in response.facts),
        ]
        print(*filter(None, fields), sep=" | ", flush=True)


def print_results(system, pairs):
    groups = defaultdict(list)
    for question, response in pairs:
        groups[question.group].append((question, response))
    print(f"\n## {system}")
    print_table_header(
        "Test", "Questions", "Right", "Wrong", "Guessed", "Unverifiable", "Median ms", "Target"
    )
    for group in sorted(groups, key=list(TARGETS).index):
        questions, responses = zip(*groups[group], strict=True)
        outcomes = [score_response(*pair) for pair in groups[group]]
        is_labeled_cell = questions[0].cell is not None and not group.startswith("operations")
        print_row(
            group,
            len(questions),
            format_interval([outcome is Outcome.RIGHT for outcome in outcomes]),
            format_interval([outcome is Outcome.WRONG for outcome in outcomes]),
            format_interval([o is Outcome.GUESSED for o in outcomes])
            if questions[0].uses_image
            else "",
            sum(is_unverifiable(*pair) for pair in groups[group]) if is_labeled_cell else "",
            f"{median(response.milliseconds for response in responses):.0f}",
            TARGETS[group],
        )
    confident = [
        score_response(question, response)
        for question, response in pairs
        if TARGETS[question.group]
        and response.basis == "facts"
        and (response.confidence or 0) >= HIGH_CONFIDENCE
    ]
    if decided := [outcome for outcome in confident if outcome is not Outcome.UNDECIDED]:
        accuracy = format_interval([outcome is Outcome.RIGHT for outcome in decided])
        label = f"From facts, confidence ≥ {HIGH_CONFIDENCE}"
        print_row(label, len(decided), accuracy, "", "", "", "", "right ≥ 95")
    print(
        "\nPercentages with 95% intervals. Where no cell answers, right is `unknown` and wrong is"
        " any cited answer. Unverifiable counts the wrong answers that are a yes or no from the"
        " right column, on a row with no `claim`."
    )
    if undecided_count := len(confident) - len(decided):
        print(f"The last row omits {undecided_count} answers that are neither right nor wrong.")


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    systems = parser.add_mutually_exclusive_group()
    systems.add_argument("--models", nargs="+", default=["default", "fast"])
    systems.add_argument("--rivals", action="store_true", help="run the baselines instead")
    parser.add_argument("--tests", nargs="+", choices=TESTS)
    parser.add_argument("--sample", type=int, metavar="N", help="ask N seeded questions per test")
    parser.add_argument("--validation", action="store_true", help="use held-out training rows")
    parser.add_argument("--show", action="store_true", help="print each answer that is not right")
    arguments = parser.parse_args()
    available_tests = VALIDATION_TESTS if arguments.validation else TESTS
    arguments.tests = arguments.tests or available_tests
    if unavailable := [test for test in arguments.tests if test not in available_tests]:
        parser.error(f"--validation has no training rows for: {', '.join(unavailable)}")
    if arguments.sample is not None and arguments.sample < 1:
        parser.error(f"--sample must be at least 1, not {arguments.sample}")
    return arguments


def run_benchmark(arguments, table_directory):
    tests = {
        f"validation-{test}" if arguments.validation else test: load_questions(
            arguments.data, test, table_directory, arguments.sample, arguments.validation
        )
        for test in arguments.tests
    }
    for path in sorted({q.table_path for questions in tests.values() for q in questions}):
        for thing_id, heading, cell in find_lost_cells(path):
            print(f"{path.name}: {thing_id} {heading}: {cell!r} did not load.", file=sys.stderr)
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for system in BASELINES if arguments.rivals else arguments.models:
        pairs = []
        for test, questions in tests.items():
            log_path = OUTPUT_DIRECTORY / f"{Path(system).name}-{test}.jsonl"
            if arguments.rivals:
                responses = run_baseline(system, questions, log_path, arguments.data)
            else:
                responses = run_model(system, questions, log_path)
            test_pairs = list(zip(questions, responses, strict=True))
            if arguments.show:
                print_failures(test_pairs)
            pairs += test_pairs
        print_results(f"{system} (validation)" if arguments.validation else system, pairs)


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        run_benchmark(parse_arguments(), Path(directory))
