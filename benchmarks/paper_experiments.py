"""The paper's experiments on the shared data, scaled down to two CPU cores.

    python benchmarks/paper_experiments.py DATA_DIRECTORY [--out runs/study] [--seeds 3]
        [--parts NAME...]

Each step is a `vkmn` command, which is printed when it runs and skipped if its output exists. An
interrupted run therefore resumes, even during training.
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path

from vkmn.datasets import read_dataset

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from pretraining.mixture import is_validation_name

TRAINING_PATHS = ["vqa/train_questions.json", "vqa/train_v2_questions.json", "cocoqa/train.csv"]
SMALL_MODEL_OVERRIDES = [
    *["network.width=256", "input.word_width=128", "input.image_side=160"],
    *["input.rectify=true", "input.image_dropout=0.65", "network.dropout=0.15"],
    *["training.learning_rate=0.001", "training.schedule=cosine", "training.mixed_precision=true"],
    *["training.optimiser=adamw", "training.weight_decay=0.1"],
]
EPOCH_COUNT = 8
CAPTIONED_IMAGE_COUNT = 500
ABLATIONS = {
    "full": [],
    "word vectors": ["input.entries=words"],
    "blind": ["network.blind=true"],
    "no memory": ["network.blocks=0"],
    "one block": ["network.blocks=1"],
}
# Design choices that the paper does not specify, compared on held-out training images.
DESIGN_CHOICES = {
    "as chosen": [],
    "no memory": ["network.blocks=0"],
    "a softmax for each block": ["network.softmax=block"],
    "one A for all blocks": ["network.shared_address=true"],
    "commonest facts first": ["input.ranking=common"],
    "TransE not frozen": ["input.learn_entries=true"],
    "sigmoid": ["network.activation=sigmoid"],
}


class Study:
    def __init__(self, data_directory, output_directory, seed_count):
        self.data_directory, self.output_directory = data_directory, output_directory
        self.seeds = range(seed_count)
        self.image_options = ["--images", data_directory / "images"]
        self.val_path = data_directory / "vqa/val_questions.json"
        output_directory.mkdir(parents=True, exist_ok=True)

    def ensure_output(self, output_path, *command):
        """Run `command` unless `output_path` exists. Commands write their outputs atomically."""
        if not output_path.exists():
            run_vkmn(*command)
        return output_path

    def print_report(self, name, *command):
        path = self.output_directory / f"{name}.txt"
        if not path.exists():
            path.write_text(run_vkmn(*command), encoding="utf-8")
        print(f"\n## {name}\n\n{path.read_text(encoding='utf-8')}", flush=True)

    def build_knowledge_base(self):
        directory, path = self.data_directory / "knowledge", self.output_directory / "visual.kb"
        command = ["kb", "mine", path, directory / "vqa_v1_pairs.tsv.gz"]
        for genome_path in sorted(directory.glob("visual_genome_*.gz")):
            command += ["--genome", genome_path]
        command += ["--aliases", directory / "visual_genome_predicate_alias.txt"]
        return self.ensure_output(path, *command)

    def train_model(self, name, overrides, seed, *options):
        facts_path = self.build_knowledge_base()
        method = "words" if "input.entries=words" in overrides else "transe"
        entries_path = self.output_directory / f"{method}.safetensors"
        command = ["kb", "embed", facts_path, "--method", method, "--out", entries_path]
        self.ensure_output(entries_path, *command)

        directory = self.output_directory / "models" / f"{name.replace(' ', '-')}-{seed}"
        command = ["train", *(self.data_directory / path for path in TRAINING_PATHS)]
        command += [*self.image_options, "--out", directory, "--preset", "paper"]
        command += ["--backbone", "microsoft/resnet-50", "--epochs", EPOCH_COUNT]
        command += ["--facts", facts_path, "--entries", entries_path, "--seed", seed, *options]
        for override in [*SMALL_MODEL_OVERRIDES, *overrides]:
            command += ["--set", override]
        self.ensure_output(directory / "model.json", *command)
        return directory

    def predict_answers(self, model_directory, dataset_path, name, *options):
        output_path = model_directory / f"{name}.json"
        scores_path = model_directory / f"{name}-scores.json"
        command = ["predict", dataset_path, *self.image_options, "--model", model_directory]
        command += ["--out", output_path, "--scores", scores_path, *options]
        self.ensure_output(scores_path, *command)
        return output_path

    def predict_ablation(self, name, seed=0):
        model_directory = self.train_model(name, ABLATIONS[name], seed)
        return self.predict_answers(model_directory, self.val_path, "val")

    def report_ablations(self):
        rows = [
            f"{name}={self.predict_ablation(name, seed)}"
            for seed in self.seeds
            for name in ABLATIONS
        ]
        title = f"ablations, seeds {len(self.seeds)}"
        self.print_report(title, "analyse", "ablation", self.val_path, *rows)
        pair = self.predict_ablation("full"), self.predict_ablation("no memory")
        self.print_report("full against MLB", "compare", self.val_path, *pair)

    def write_validation_split(self):
        path = self.output_directory / "held_back.json"
        if not path.exists():
            examples = read_dataset(self.data_directory / TRAINING_PATHS[0]).examples
            rows = [
                {"image_id": e.image_id, "question": e.question, "answer": e.answers[0]}
                for e in examples
                if is_validation_name(str(e.image_id))
            ]
            path.write_text(json.dumps(rows), encoding="utf-8")
        return path

    def report_design_choices(self):
        split_path = self.write_validation_split()
        models = {
            name: self.train_model(f"choice {name}", overrides, 0, "--hold-out", split_path)
            for name, overrides in DESIGN_CHOICES.items()
        }
        rows = [
            f"{name}={self.predict_answers(model, split_path, 'held')}"
            for name, model in models.items()
        ]
        self.print_report("open choices", "analyse", "ablation", split_path, *rows)

    def report_controls(self):
        """Train the ablated models for longer, to rule out a difference in convergence speed."""
        rows = [f"full={self.predict_ablation('full')}"]
        for name, factor in [("no memory", 3), ("blind", 2)]:
            epoch_count = factor * EPOCH_COUNT
            model = self.train_model(f"{name} longer", ABLATIONS[name], 0, "--epochs", epoch_count)
            results_path = self.predict_answers(model, self.val_path, "val")
            rows.append(f"{name}, {epoch_count} epochs={results_path}")
        self.print_report("trained for longer", "analyse", "ablation", self.val_path, *rows)

    def report_multiple_choice(self):
        test_path, rows = self.data_directory / "aokvqa/test.json", []
        for name in ("full", "no memory"):
            for seed in self.seeds:
                model = self.train_model(name, ABLATIONS[name], seed)
                rows.append(f"{name}={self.predict_answers(model, test_path, 'aokvqa')}")
        title = f"multiple choice, seeds {len(self.seeds)}"
        self.print_report(title, "analyse", "ablation", test_path, *rows)

    def report_ensembles(self):
        final_model = self.train_model("snapshots", ["training.snapshots=2"], 0)
        snapshots = [
            self.predict_answers(model, self.val_path, "val")
            for model in (final_model / "snapshots/1", final_model)
        ]
        ensembles = {
            "snapshots": snapshots,
            "with MLB": [*snapshots, self.predict_ablation("no memory")],
        }
        rows = [f"one model={self.predict_ablation('full')}", f"last snapshot={snapshots[-1]}"]
        for name, members in ensembles.items():
            path = self.output_directory / f"ensemble-{len(members)}.json"
            score_paths = [member.with_name("val-scores.json") for member in members]
            self.ensure_output(path, "ensemble", self.val_path, *score_paths, "--out", path)
            rows.append(f"{name}={path}")
        self.print_report("ensembles", "analyse", "ablation", self.val_path, *rows)

    def report_analyses(self):
        full, mlb = self.predict_ablation("full"), self.predict_ablation("no memory")
        inputs, limit = [self.val_path, *self.image_options], ["--photos", CAPTIONED_IMAGE_COUNT]
        captions_path = self.output_directory / "captions.csv"
        page_path = self.output_directory / "examples.html"
        captions = ["--captions", captions_path]
        self.print_report("memory", "analyse", "memory", *inputs, "--model", full.parent)
        self.ensure_output(captions_path, "caption", *inputs, "--out", captions_path, *limit)
        sources = ["--facts", self.build_knowledge_base(), *captions, "--results", full]
        self.print_report("sources", "analyse", "sources", *inputs, *sources, *limit)
        captioned = self.predict_answers(full.parent, self.val_path, "captioned", *captions)
        self.print_report("spotting from captions too", "compare", self.val_path, captioned, full)
        self.print_report("object sizes", "analyse", "sizes", *inputs, full, mlb, *limit)
        options = ["--model", full.parent, "--baseline", mlb.parent, "--out", page_path]
        self.ensure_output(page_path, "analyse", "examples", *inputs, *options, *limit)


def run_vkmn(*arguments):
    argv = [str(argument) for argument in arguments]
    print("$ vkmn", shlex.join(argv), file=sys.stderr, flush=True)
    command = [sys.executable, "-m", "vkmn", *argv]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


if __name__ == "__main__":
    parts = {
        "choices": Study.report_design_choices,
        "ablations": Study.report_ablations,
        "controls": Study.report_controls,
        "multiple_choice": Study.report_multiple_choice,
        "ensembles": Study.report_ensembles,
        "analyses": Study.report_analyses,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    study = Study(arguments.data, arguments.out, arguments.seeds)
    for part in arguments.parts:
        parts[part](study)
