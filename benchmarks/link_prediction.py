"""TransE on standard link-prediction data: filtered metrics, or training speed against PyKEEN.

    python benchmarks/link_prediction.py DATA_DIRECTORY [--epochs N] [--seed N] [--valid-only]
    python benchmarks/link_prediction.py DATA_DIRECTORY --race [--valid-only]

A dataset is a directory with train.txt, valid.txt and test.txt: DATA_DIRECTORY itself, or a
subdirectory of it or of its link_prediction/. Tune with --valid-only, which never opens test.txt.

--race times each trainer on CoDEx-S until its validation MRR reaches 0.30, in at most four minutes.
It requires `pip install pykeen`. Run it on an idle machine.
"""

import argparse
import platform
import time
import warnings
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import torch

from vkmn.knowledge.embeddings.graph import KnowledgeGraph
from vkmn.knowledge.embeddings.link_prediction import RankingMetrics, compute_filtered_ranks
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.transe import TransESettings, iter_transe_epochs, train_transe

TARGET_MRR, SEED_COUNT = 0.30, 3
TIMEOUT_SECONDS = 40  # for one run, with its evaluation
# Both trainers' settings come from a search on the validation split; see docs/benchmarks.md.
TUNED_SETTINGS = TransESettings(width=64, epochs=6, batch_size=256, learning_rate=0.4)
PYKEEN_SETTINGS = {
    "width": 64,
    "loss": "crossentropy",
    "negatives": 16,
    "batch_size": 512,
    "learning_rate": 0.03,
    "epochs": 10,
    "inverse": True,
    "scoring_fct_norm": 2,
    "entity_constrainer": None,
}
PUBLISHED_METRICS = {
    "codex-s": "MRR 0.354, Hits@1 0.219, Hits@3 0.422, Hits@10 0.634",
    "wn18rr": "MRR 0.228, Hits@1 0.053, Hits@3 0.368, Hits@10 0.520",
}


def read_facts(path):
    lines = path.read_text(encoding="utf-8").splitlines()
    return [Fact(*line.split("\t"), path.name) for line in lines]


def read_splits(directory, valid_only):
    names = ["train", "valid"] if valid_only else ["train", "valid", "test"]
    splits = {name: read_facts(directory / f"{name}.txt") for name in names}
    graph = KnowledgeGraph.from_facts(fact for facts in splits.values() for fact in facts)
    return graph, {name: graph.encode_facts(facts) for name, facts in splits.items()}


def report_metrics(directory, settings, device, valid_only):
    graph, splits = read_splits(directory, valid_only)
    start = time.process_time()
    model = train_transe(graph, splits.pop("train"), settings, device)
    print(f"{directory.name}: trained in {time.process_time() - start:.0f} CPU seconds")
    for name, triples in splits.items():
        print(f"  {name:15}{model.evaluate(graph, triples)}", flush=True)
    if directory.name in PUBLISHED_METRICS:
        print(f"  {'published test':15}{PUBLISHED_METRICS[directory.name]}")


def create_vkmn_runner(settings):
    def run_training(graph, triples, seed, is_done):
        for model in iter_transe_epochs(graph, triples, replace(settings, seed=seed)):
            if is_done(model.compute_distances):
                break

    return run_training


def create_pykeen_runner(
    width, loss, negatives, batch_size, learning_rate, epochs, inverse, **options
):
    """Return a runner of PyKEEN's training loop, with Adam and linear decay to 0, as in vkmn."""
    from pykeen.models import TransE
    from pykeen.training import SLCWATrainingLoop
    from pykeen.training.callbacks import TrainingCallback
    from pykeen.triples import CoreTriplesFactory

    warnings.filterwarnings("ignore", "The epoch parameter in")  # from PyKEEN's scheduler calls

    def run_training(graph, triples, seed, is_done):
        relation_count = len(graph.relations)
        facts = CoreTriplesFactory(
            torch.from_numpy(triples), len(graph.entities), relation_count, inverse
        )
        model = TransE(
            triples_factory=facts, embedding_dim=width, loss=loss,
            random_seed=seed, **options,
        )  # fmt: skip

        @torch.inference_mode()
        def compute_distances(starts, relations):
            is_forward = relations < relation_count
            scores = torch.empty(len(starts), len(graph.entities))
            for rows in is_forward.nonzero()[:, 0].split(16):
                scores[rows] = model.predict_t(torch.stack([starts, relations], 1)[rows])
            for rows in (~is_forward).nonzero()[:, 0].split(16):
                scores[rows] = model.predict_h(
                    torch.stack([relations - relation_count, starts], 1)[rows]
                )
            return -scores

        class EarlyStoppingCallback(TrainingCallback):
            def post_epoch(self, *_, **__):
                self.training_loop._should_stop = is_done(compute_distances)

        optimizer = torch.optim.Adam(model.get_grad_params(), learning_rate, fused=True)
        loop = SLCWATrainingLoop(
            model=model,
            triples_factory=facts,
            optimizer=optimizer,
            lr_scheduler=torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs),
            negative_sampler_kwargs={"num_negs_per_pos": negatives},
            automatic_memory_optimization=False,
        )
        loop.train(
            facts,
            epochs,
            batch_size,
            callbacks=[EarlyStoppingCallback()],
            use_tqdm=False,
            pin_memory=False,
        )

    return run_training


def measure_time_to_target(
    run_training, graph, splits, seed, clock=time.perf_counter, timeout_seconds=TIMEOUT_SECONDS
):
    """Train until the validation MRR reaches TARGET_MRR, or for `timeout_seconds`.

    Return the training seconds, the epoch count, and the MRR of each other split. The evaluation
    after each epoch is the same code for both trainers, and is not timed.
    """
    seconds, epoch_count, mrr_scores, start = 0, 0, [], clock()
    resume_time = start

    def is_done(distances):
        nonlocal seconds, epoch_count, mrr_scores, resume_time
        seconds, epoch_count = seconds + clock() - resume_time, epoch_count + 1
        scores = (
            RankingMetrics.from_ranks(compute_filtered_ranks(distances, graph, triples)).mrr
            for name, triples in splits.items()
            if name != "train"
        )
        mrr_scores = [next(scores)]
        should_stop = mrr_scores[0] >= TARGET_MRR or clock() - start > timeout_seconds
        mrr_scores += scores if should_stop else []
        resume_time = clock()
        return should_stop

    run_training(graph, splits["train"], seed, is_done)
    return seconds, epoch_count, *mrr_scores


def compare_training_speed(directory, valid_only):
    graph, splits = read_splits(directory, valid_only)
    runners = {
        f"PyKEEN {version('pykeen')}, tuned": create_pykeen_runner(**PYKEEN_SETTINGS),
        "vkmn, tuned": create_vkmn_runner(TUNED_SETTINGS),
        "vkmn, defaults": create_vkmn_runner(TransESettings()),
    }
    for run_training in runners.values():  # warm up, so that lazy imports are not timed
        run_training(graph, splits["train"][:1000], 0, lambda _: True)
    print(
        f"{platform.machine()}, {torch.get_num_threads()} threads, median of {SEED_COUNT} seeds\n"
    )
    columns = ["Trainer", "Seconds", "Epochs", *(f"MRR, {name}" for name in list(splits)[1:])]
    print("|", " | ".join(columns), "| Speed |\n| --- |" + " ---: |" * len(columns))
    baseline_seconds = None  # if the baseline misses TARGET_MRR, the speedups are lower bounds
    for name, run_training in runners.items():
        results = [
            measure_time_to_target(run_training, graph, splits, seed)
            for seed in range(1, SEED_COUNT + 1)
        ]
        seconds, epochs, *mrr_scores = map(median, zip(*results, strict=True))
        baseline_seconds = baseline_seconds or seconds
        suffix = "" if mrr_scores[0] >= TARGET_MRR else " (stopped short)"
        cells = [f"{seconds:.2f}{suffix}", str(epochs), *(f"{mrr:.3f}" for mrr in mrr_scores)]
        print(f"| {name} | {' | '.join(cells)} | {baseline_seconds / seconds:.1f}× |", flush=True)


def main():
    defaults = vars(TransESettings())
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, metavar="DATA_DIRECTORY")
    parser.add_argument("--valid-only", action="store_true")
    parser.add_argument("--race", action="store_true")
    parser.add_argument("--device", default="cpu")
    for name, value in defaults.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(value), default=value)
    options = parser.parse_args()
    settings = TransESettings(**{name: getattr(options, name) for name in defaults})
    patterns = ["train.txt", "*/train.txt", "link_prediction/*/train.txt"]
    directories = [
        path.parent for pattern in patterns for path in sorted(options.data.glob(pattern))
    ]
    if not directories:
        parser.error(f"there is no train.txt in {options.data} or its subdirectories")
    if options.race:
        codex = [directory for directory in directories if directory.name == "codex-s"]
        if not codex or not find_spec("pykeen"):
            parser.error("--race needs a directory named codex-s, and `pip install pykeen`")
        compare_training_speed(codex[0], options.valid_only)
        return
    print(settings)
    for directory in directories:
        report_metrics(directory, settings, options.device, options.valid_only)


if __name__ == "__main__":
    main()
