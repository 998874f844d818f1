"""Load test of the server on loopback: many clients ask questions while one edits facts.

    python benchmarks/server_load.py DATA --images DIR [--facts FILE] [--requests 2000]

The questions are sorted by image, as in `predict`, and repeat if DATA has too few. The baseline is
`predict` without edits, after an untimed pass that fills the embedding cache for both. The server
gets SIGKILL before its knowledge base is checked. Neither time includes model loading. Run on an
idle machine. The exit status is 1 if a check fails.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path
from queue import Empty, SimpleQueue
from statistics import median

import psutil
import requests

import vkmn
from vkmn.datasets import ImageDirectory, read_dataset

SUBJECT, RELATION = "sample", "load test"
MAX_HEALTH_MS, MAX_MEMORY_GROWTH, MIN_THROUGHPUT_RATIO = 100, 0.05, 0.9


class LoadTest:
    def __init__(self, base_url, process):
        self.base_url, self.process, self.stop_event = base_url, process, threading.Event()
        self.statuses = []
        self.latencies_ms = {"ask": [], "edit": [], "health": []}
        self.rss_megabytes = []
        self.acknowledged_values = set()  # the values that the knowledge base must end with

    def send_request(self, session, kind, method, path, **options):
        """Send a request, retrying after a 503, and return whether it succeeded."""
        session.trust_env = False  # never through a proxy
        while True:
            start = time.perf_counter()
            try:
                response = session.request(method, self.base_url + path, timeout=600, **options)
            except requests.RequestException as error:
                self.statuses.append(type(error).__name__)
                return False
            self.statuses.append(response.status_code)
            if response.status_code != 503:
                self.latencies_ms[kind].append(1000 * (time.perf_counter() - start))
                return response.ok
            time.sleep(float(response.headers["Retry-After"]))

    def ask_questions(self, queue):
        with requests.Session() as session:
            while True:
                try:
                    image_path, example = queue.get_nowait()
                except Empty:
                    return
                form = {"question": example.question, "choices": example.choices}
                files = {"image": image_path.read_bytes()}
                self.send_request(session, "ask", "POST", "ask", data=form, files=files)

    def edit_facts(self, interval_seconds):
        def create_fact(value):
            return {"subject": SUBJECT, "relation": RELATION, "object": value}

        def iter_edits():
            for number in count():
                a, b, c = (f"{letter}{number}" for letter in "abc")
                yield "POST", create_fact(a), {a}
                yield "POST", create_fact(b), {b}
                yield "PUT", {"old": create_fact(a), "new": create_fact(c)}, {a, c}
                yield "DELETE", create_fact(b), {b}

        with requests.Session() as session:
            for method, body, changed_values in iter_edits():
                if self.send_request(session, "edit", method, "facts", json=body):
                    self.acknowledged_values ^= changed_values
                if self.stop_event.wait(interval_seconds):
                    return

    def monitor_server(self):
        with requests.Session() as session:
            while not self.stop_event.wait(0.1):
                self.send_request(session, "health", "GET", "health")
                self.rss_megabytes.append(self.process.memory_info().rss / 1e6)

    def run(self, questions, client_count, edit_interval_seconds):
        """Send all `questions`, and return the elapsed seconds."""
        queue = SimpleQueue()
        for question in questions:
            queue.put(question)
        with ThreadPoolExecutor(client_count + 2) as pool:
            background_futures = [
                pool.submit(self.edit_facts, edit_interval_seconds),
                pool.submit(self.monitor_server),
            ]
            start = time.perf_counter()
            try:
                list(pool.map(self.ask_questions, [queue] * client_count))
            finally:
                self.stop_event.set()
            seconds = time.perf_counter() - start
        for future in background_futures:
            future.result()
        return seconds


def run_server_test(options, knowledge_base_path, questions):
    command = [sys.executable, "-m", "vkmn", "serve", "--port", "0", "--token", "", "--ask-token"]
    command += ["", "--model", options.model, "--facts", knowledge_base_path]
    command += ["--no-bundled-facts"] * options.no_bundled_facts
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            base_url = server.stdout.readline().strip() or sys.exit("The server did not start.")
            load_test = LoadTest(base_url, psutil.Process(server.pid))
            return load_test, load_test.run(questions, options.clients, options.edit_every)
        finally:
            server.kill()


def measure_predict_seconds(options, knowledge_base_path, datasets, images):
    from vkmn.pipeline.batch_prediction import predict_answers

    model = vkmn.load(
        options.model, knowledge_base_path, bundled_facts=not options.no_bundled_facts
    )
    predict_answers(model, datasets[0], images, print)
    start = time.perf_counter()
    for dataset in datasets:
        predict_answers(model, dataset, images, print)
    return time.perf_counter() - start


def format_latencies(latencies_ms):
    return f"median {median(latencies_ms):,.0f} ms, worst {max(latencies_ms):,.0f} ms"


def report_checks(load_test, stored_values, question_count, seconds, baseline_seconds):
    """Print the checks, and return whether all passed."""
    statuses = Counter(load_test.statuses)
    health_ms = load_test.latencies_ms["health"]
    sample_count = len(load_test.rss_megabytes)
    memory = [
        median(load_test.rss_megabytes[sample_count * i // 5 : sample_count * (i + 1) // 5 + 1])
        for i in range(5)
    ]
    growth = memory[-1] / memory[1] - 1  # caches warm up in the first fifth
    mismatch_count = len(stored_values ^ load_test.acknowledged_values)
    throughput_ratio = baseline_seconds / seconds
    rate, baseline_rate = question_count / seconds, question_count / baseline_seconds
    memory_text = ", ".join(f"{megabytes:,.0f}" for megabytes in memory)
    checks = [
        ("No error but 503", f"statuses {dict(statuses)}", statuses.keys() <= {200, 503}),
        (
            "No lost edit",
            f"{mismatch_count} wrong after {len(load_test.latencies_ms['edit']):,} edits",
            not mismatch_count,
        ),
        ("Flat memory", f"{memory_text} MB by fifths ({growth:+.1%})", growth <= MAX_MEMORY_GROWTH),
        (
            f"/health within {MAX_HEALTH_MS} ms",
            f"{format_latencies(health_ms)} of {len(health_ms):,}",
            max(health_ms) <= MAX_HEALTH_MS,
        ),
        (
            f"{MIN_THROUGHPUT_RATIO:.0%} of predict's throughput",
            f"{rate:.2f} against {baseline_rate:.2f} a second ({throughput_ratio:.0%})",
            throughput_ratio >= MIN_THROUGHPUT_RATIO,
        ),
    ]
    print("| Check | Measured | |\n| --- | --- | --- |")
    for name, measured, passed in checks:
        print(f"| {name} | {measured} | {'passed' if passed else 'FAILED'} |")
    for kind in ("ask", "edit"):
        print(f"| Time to {kind} | {format_latencies(load_test.latencies_ms[kind])} | |")
    return all(passed for *_, passed in checks)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--images", type=Path, required=True)
    parser.add_argument("--model", default="default")
    parser.add_argument("--facts", action="append", default=[], help="file to import for the test")
    parser.add_argument("--no-bundled-facts", action="store_true")
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--edit-every", type=float, default=1.0, metavar="SECONDS")
    options = parser.parse_args()

    dataset, images = read_dataset(options.data), ImageDirectory(options.images)
    examples = tuple(sorted(dataset.examples, key=images.find_image))
    starts = range(0, options.requests, len(examples))
    rounds = [replace(dataset, examples=examples[: options.requests - start]) for start in starts]
    questions = [
        (images.find_image(example), example) for batch in rounds for example in batch.examples
    ]
    with tempfile.TemporaryDirectory() as directory:
        knowledge_base_path = Path(directory, "load.kb")
        with vkmn.KnowledgeBase(knowledge_base_path, create=True) as knowledge_base:
            knowledge_base.add_files(options.facts)
        baseline_seconds = measure_predict_seconds(options, knowledge_base_path, rounds, images)
        load_test, seconds = run_server_test(options, knowledge_base_path, questions)
        with vkmn.KnowledgeBase(knowledge_base_path) as knowledge_base:
            facts = knowledge_base.about(SUBJECT, sys.maxsize)
            stored_values = {fact.object for fact in facts if fact.relation == RELATION}
    sys.exit(not report_checks(load_test, stored_values, len(questions), seconds, baseline_seconds))


if __name__ == "__main__":
    main()
