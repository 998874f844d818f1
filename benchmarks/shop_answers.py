"""Print every answer to the shop and museum catalog questions, for inspection.

    python benchmarks/shop_answers.py DATA_DIRECTORY [--models MODEL...] [--tests TEST...]

The expected answers are free text, so nothing is scored. `recognised` passes only the image.
`given` also passes the thing's id, and skips the questions that have none. `catalogues` passes the
id and no image.
"""

import argparse
import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import vkmn
from vkmn.knowledge.fact_file import Columns

TESTS = ("recognised", "given", "catalogues")
CATALOG_COLUMNS = {
    "met.csv": Columns(id="Object Number", name="Title"),
    "tate.csv": Columns(id="accession_number", name="title"),
}
LINE_FORMAT = "kind | thing | question | expected | answer | reason_code | confidence | operation"


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def print_heading(title):
    print(f"\n## {title}\n{LINE_FORMAT} | cited facts")


def ask_and_print(model, image, row, thing_id):
    try:
        answer = model.ask(image, row["question"], thing=thing_id)
    except vkmn.VkmnError as error:
        result = [f"error: {error}"]
    else:
        result = [
            "; ".join(answer.values),
            answer.reason_code,
            f"{answer.confidence:.2f}",
            answer.operation,
            "; ".join(f"{f.id or f.subject} {f.relation}: {f.object}" for f in answer.facts),
        ]
    fields = [row["kind"], row["shows"], row["question"], row["expected"], *result]
    print(*(" ".join(field.split()) or "-" for field in fields), sep=" | ", flush=True)


def run_shop(name, data_directory, tests):
    image_directory = data_directory / "instances" / "grocery" / "images"
    sheet_path = data_directory / "shop" / "sheet.csv"
    thing_ids = {row["SKU"] for row in read_rows(sheet_path)}
    model = vkmn.load(name, facts=sheet_path, images=image_directory)
    for test in tests:
        print_heading(f"{name}: shop, thing {test}")
        for row in read_rows(data_directory / "shop" / "questions.csv"):
            image = image_directory / row["image"] if row["image"] else None
            if test == "recognised":
                ask_and_print(model, image, row, None)
            elif row["shows"] in thing_ids:
                ask_and_print(model, image, row, row["shows"])


def run_catalogs(name, data_directory, work_directory):
    catalog_directory = data_directory / "catalogues"
    remaining_rows = [
        row | {"shows": row["thing id"], "expected": row["expected answer"]}
        for row in read_rows(catalog_directory / "questions.csv")
    ]
    for file_name, columns in CATALOG_COLUMNS.items():
        knowledge_base_path = (work_directory / file_name).with_suffix(".kb")
        with vkmn.KnowledgeBase(knowledge_base_path, create=True) as knowledge_base:
            knowledge_base.add_files([catalog_directory / file_name], columns=columns)
            rows = [row for row in remaining_rows if knowledge_base.find_things(row["shows"])]
        remaining_rows = [row for row in remaining_rows if row not in rows]
        model = vkmn.load(name, facts=knowledge_base_path)
        print_heading(f"{name}: {file_name}")
        for row in rows:
            ask_and_print(model, None, row, row["shows"])
    if remaining_rows:
        raise SystemExit(f"Ids in no catalogue: {sorted({row['shows'] for row in remaining_rows})}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", nargs="+", default=["default"])
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=TESTS)
    arguments = parser.parse_args()
    for name in arguments.models:
        if shop_tests := [test for test in arguments.tests if test != "catalogues"]:
            run_shop(name, arguments.data, shop_tests)
        if "catalogues" in arguments.tests:
            with TemporaryDirectory() as directory:
                run_catalogs(name, arguments.data, Path(directory))


if __name__ == "__main__":
    main()
