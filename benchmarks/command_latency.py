"""Latency of commands as whole processes, and of routes on loopback, on small and large inputs.

    python benchmarks/command_latency.py DATA_DIRECTORY [--only commands|routes]

The facts are a generated catalog, the questions are VQA's, repeated, and the model is `fast`. Each
command runs once. A read-only route's time is the median of three. Run on an idle machine.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import chdir
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import requests
from accuracy import print_row, print_table_header
from knowledge_base_scaling import write_knowledge_base
from startup_time import measure_process

from vkmn.bundled import DEMO_PHOTO, STARTER_FACTS
from vkmn.datasets import read_dataset
from vkmn.inputs.tables import write_table
from vkmn.retrieval.collection import load_facts

SIZES = (1_600, 160_000)  # of facts, and of questions
COMMANDS = [
    "kb add shop.kb shop.csv",
    "kb add shop.kb shop.csv",
    "kb add shop.kb --fact T-1 glaze ash",
    "kb teach shop.kb T-1 photo.jpg",
    "kb alias shop.kb T-1 beaker",
    "kb search shop.kb nowhere",
    "kb things shop.kb",
    "kb sources shop.kb",
    "kb export shop.kb --out facts.csv",
    "kb export shop.kb --out facts.jsonl",
    "kb embed shop.kb --out words.safetensors --method words",
    "kb remove shop.kb --thing T-1",
    "kb remove shop.kb --source shop.csv",
    "ensemble questions.csv first.csv second.csv --out mix.json",
    "evaluate questions.csv --results mix.json",
    "evaluate questions.csv --results first.csv --report page.html",
    "compare questions.csv first.csv second.csv",
    "analyse ablation questions.csv a=first.csv b=second.csv",
    "cache",
]
FACT = {"subject": "T-1", "relation": "glaze", "object": "ash"}


def write_inputs(data_directory, size):
    write_knowledge_base(Path("shop.csv"), "catalogue", size, load_facts(STARTER_FACTS))
    Path(DEMO_PHOTO).copy("photo.jpg")
    examples = read_dataset(data_directory / "vqa/val_questions.json").examples
    rows = [
        (str(question_id), "photo.jpg", example.question, example.answers[0])
        for question_id, example in enumerate(islice(cycle(examples), size))
    ]
    write_table(Path("questions.csv"), ["id", "image", "question", "answer"], rows)
    for name, period in (("first.csv", 2), ("second.csv", 3)):
        predictions = (
            (question_id, "no" if int(question_id) % period else answer)
            for question_id, *_, answer in rows
        )
        write_table(Path(name), ["id", "answer"], predictions)


def measure_commands():
    for index, command in enumerate(COMMANDS):
        seconds, _ = measure_process(["-m", "vkmn", *command.split()])
        suffix = ", again" * (command in COMMANDS[:index])
        yield f"`{command}`{suffix}", f"{seconds:.1f} s"


def iter_requests():
    """Yield the method, path, `requests` options and repeat count of each request."""
    image_files = {"image": Path("photo.jpg").read_bytes()}
    ask_options = {"files": image_files, "data": {"question": "Who made this?"}}
    import_options = {"files": {"file": ("shop.csv", Path("shop.csv").read_bytes())}}
    teach_options = {"data": {"id": "T-1"}, "files": {"photos": image_files["image"]}}
    yield from (("POST", path, import_options, 1) for path in ("import/preview", "import"))
    yield from (("POST", path, ask_options, 3) for path in ("ask", "spot"))
    yield "POST", "preview", {"files": image_files}, 3
    for path in (
        *("info", "facts", "facts?q=nowhere", "facts?about=T-1", "facts?offset=100000", "things"),
        *("things?q=nowhere", "thing?id=T-1", "neighbours?of=T-1", "sources"),
        *("export?format=csv", "export?format=zip"),
    ):
        yield "GET", path, {}, 3
    yield "POST", "facts", {"json": FACT}, 1
    yield "POST", "thing/photos", teach_options, 1
    yield "POST", "thing/names", {"json": {"id": "T-1", "name": "beaker"}}, 1
    yield "DELETE", "thing?id=T-1", {}, 1


def measure_routes():
    command = [sys.executable, "-m", "vkmn", "serve", "--port", "0", "--model", "fast"]
    command += ["--token", "", "--ask-token", "", "--facts", "served.kb"]
    measure_process(["-m", "vkmn", "kb", "add", "served.kb", "--fact", "cup", "maker", "Amber"])
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        requests.Session() as session,
    ):
        session.trust_env = False  # never through a proxy
        try:
            base_url = server.stdout.readline().strip() or sys.exit("The server did not start.")
            for method, path, options, repeat_count in iter_requests():
                latencies_ms = []
                for _ in range(repeat_count):
                    start = time.perf_counter()
                    response = session.request(method, base_url + path, timeout=3600, **options)
                    latencies_ms.append(1000 * (time.perf_counter() - start))
                    response.raise_for_status()
                yield f"`{method} /{path}`", f"{median(latencies_ms):,.0f} ms"
        finally:
            server.kill()


def main():
    parts = {"commands": measure_commands, "routes": measure_routes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    cells = defaultdict(list)
    for size in SIZES:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            write_inputs(arguments.data, size)
            for name, measure_part in parts.items():
                for label, cell in measure_part() if arguments.only in (None, name) else ():
                    cells[label].append(cell)
    print_table_header("Facts, or questions", *(f"{size:,}" for size in SIZES))
    for label, row_cells in cells.items():
        print_row(label, *row_cells)


if __name__ == "__main__":
    main()
