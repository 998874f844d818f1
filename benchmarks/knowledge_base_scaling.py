"""Time and memory of import, opening, retrieval and edits in large knowledge bases.

    python benchmarks/knowledge_base_scaling.py [--large] [--shape triples|catalogue]
        [--table FILE] [--questions questions.csv --images DIR]

`triples` is generated like ConceptNet, with one entity per 1.6 facts. `catalogue` is a table of
things with ids and eight columns. --table measures your file. Each step ends with a question, whose
image features, question features and proposals are precomputed. The embedding cache starts empty.
Recall is the fraction of exact retrieval's rows that approximate retrieval returns.

With --stub, a phrase in a large batch gets the sum of its words' real embeddings, and the encoders'
time is extrapolated from a sample. --large adds a run with ten times the facts, and implies --stub.
Run on an idle machine.
"""

import argparse
import csv
import os
import re
import resource
import sys
import tempfile
import time
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import psutil

import vkmn
from vkmn.bundled import DEMO_PHOTO
from vkmn.encoders.embedding_cache import EmbeddingCache
from vkmn.inputs.text import tokenize_words
from vkmn.knowledge.store import create_manual_fact
from vkmn.linking.matches import Recognition
from vkmn.retrieval.collection import KnowledgeBaseCollection, load_facts

QUESTIONS = ["Who made this?", "What is this used for?", "Which thing here can hold a drink?"]
COLUMNS = ["maker", "price", "colour", "material", "room", "year", "in stock"]
REPEAT_COUNT, MAX_QUESTION_COUNT = 5, 24
MIN_STUB_BATCH_SIZE = 100  # phrases
# Words, and ids in groups of three digits, so that the stub does not encode every id.
TOKEN_PATTERN = re.compile(r"[^\W\d]+|\d{1,3}")
IMPORT_LABELS = "Importing", "Importing, less the encoders"


def write_knowledge_base(path, shape, size, starter_facts):
    random = np.random.default_rng(size)
    vocabulary = np.array(
        sorted({w for fact in starter_facts for w in tokenize_words(fact.object)}), object
    )
    names = np.array(
        [" ".join(words) for words in random.choice(vocabulary, (size * 5 // 8, 3))], object
    )
    if shape == "triples":
        relations = np.array(sorted({fact.relation for fact in starter_facts}), object)
        entities = np.append(
            names, names[(random.random(2 * size - len(names)) ** 4 * size / 2).astype(int)]
        )
        random.shuffle(entities)
        header = ["subject", "relation", "object"]
        columns = [entities[:size], random.choice(relations, size), entities[size:]]
    else:
        row_count, header = size // 8, ["id", "name", *COLUMNS]
        columns = [(f"T-{row}" for row in range(row_count)), names[:row_count]]
        columns += [
            random.choice(names[row_count:][:count], row_count) for count in (row_count, 999, 30)
        ]
        columns += [
            random.choice(names[-count:], row_count) for count in (row_count // 2, 200, 80, 2)
        ]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *zip(*columns, strict=True)])


class TimedEncoder:
    """Times an encoder. `stub` replaces it on large batches, whose real time is extrapolated."""

    def __init__(self, encode, clock, stub=None):
        self.encode, self.clock, self.stub = encode, clock, stub
        self.embedding_dim = encode(["cup"]).shape[1]
        self.elapsed_seconds = self.estimated_seconds = self.seconds_per_phrase = 0

    def __call__(self, phrases):
        start = self.clock()
        is_stubbed = self.stub and len(phrases) >= MIN_STUB_BATCH_SIZE
        if is_stubbed and not self.seconds_per_phrase:
            self.encode(sample := phrases[:1000])
            self.seconds_per_phrase = (self.clock() - start) / len(sample)
        embeddings = (self.stub if is_stubbed else self.encode)(phrases)
        self.elapsed_seconds += (seconds := self.clock() - start)
        self.estimated_seconds += self.seconds_per_phrase * len(phrases) if is_stubbed else seconds
        return embeddings


def create_encoder_stubs(encoders):
    """Return stubs of the sentence encoder and of SigLIP's text encoder.

    The first sums real word embeddings. The second applies the model's affine map to the first.
    """
    embed_words = encoders.text_embeddings
    projection = encoders.statistics.text_to_siglip_projection
    # Subtracted from each word, so that the shared component does not accumulate in the sum.
    mean_embedding = embed_words(encoders.statistics.background_class_names).mean(0)

    def embed_phrases(phrases):
        word_lists = [TOKEN_PATTERN.findall(phrase) or [""] for phrase in phrases]
        centered = embed_words([word for words in word_lists for word in words]) - mean_embedding
        counts = np.array([len(words) for words in word_lists])
        total = (
            np.add.reduceat(centered, counts.cumsum() - counts) / np.sqrt(counts)[:, None]
            + mean_embedding
        )
        return total / np.linalg.norm(total, axis=1, keepdims=True)

    return embed_phrases, lambda phrases: embed_phrases(phrases) @ projection[:-1] + projection[-1]


class Benchmark:
    def __init__(self, model, queries, use_stubs, clock):
        """`queries` are (image path, question) pairs."""
        self.model, self.queries, self.clock = model, queries, clock
        self.encoders = encoders = model.preprocessor.encoders
        extract_features = encoders.extract_features
        get_features = cache(lambda image, question: extract_features(image, [question])[0])
        regions = encoders.get_cached_regions(queries[0][0])
        encoders.extract_features = lambda image, questions: [
            get_features(image, item) for item in questions
        ]
        generate_proposals = model.preprocessor.proposal_generator.generate_proposals
        proposal_cache = {}
        model.preprocessor.proposal_generator.generate_proposals = lambda item: (
            proposal_cache.get(id(item))
            or proposal_cache.setdefault(id(item), generate_proposals(item))
        )
        for image, text in queries:
            model.run_memory_network(image, [text])
        encoders.compute_presence_log_odds = lambda _, names: np.zeros(len(names))
        encoders.encode_reference_images = lambda digests, _: [regions] * len(digests)
        model.recognizer.recognize_things = lambda *_: Recognition()
        answers = list(model.preprocessor.proposal_generator.answer_indices)
        # The proposer's answer embeddings are stored with the model, so they are not timed.
        self.answer_embeddings = answers, encoders.siglip_text_embeddings(answers)
        text_stub, siglip_stub = create_encoder_stubs(encoders) if use_stubs else (None, None)
        # By the name of the `FeatureExtractor` attribute that caches each encoder.
        self.timed_encoders = {
            "text_embeddings": TimedEncoder(
                encoders.sentence_encoder.encode_texts, clock, text_stub
            ),
            "siglip_text_embeddings": TimedEncoder(
                encoders.siglip.encode_texts, clock, siglip_stub
            ),
            "relation_embeddings": TimedEncoder(encoders.relation_encoder.encode_texts, clock),
        }
        self.model_gigabytes = psutil.Process().memory_info().rss / 1e9

    def open_knowledge_base(self, path):
        """Open the knowledge base at `path` with empty in-memory caches, as a new process would."""
        for name, encode in self.timed_encoders.items():
            batch_size = 128 if name == "siglip_text_embeddings" else 4096
            setattr(
                self.encoders, name, EmbeddingCache(encode, name, encode.embedding_dim, batch_size)
            )
        self.encoders.siglip_text_embeddings.add_embeddings(*self.answer_embeddings)
        self.model.preprocessor.get_registry([])
        self.model.knowledge_collection = KnowledgeBaseCollection([path], ())

    def measure_ms(self, step=lambda: None, query=None):
        image, question = query or self.queries[0]
        start = self.clock()
        step()
        self.model.run_memory_network(image, [question])
        return 1000 * (self.clock() - start)

    def measure_import(self, knowledge_base, table):
        """Return the import's seconds with the encoders' estimated time, and without it."""

        def import_table():
            knowledge_base.add_files([table])
            self.open_knowledge_base(knowledge_base.path)

        encoders = self.timed_encoders.values()
        for encoder in encoders:
            encoder.elapsed_seconds = encoder.estimated_seconds = 0
        seconds = self.measure_ms(import_table) / 1000
        seconds -= sum(encoder.elapsed_seconds for encoder in encoders)
        return seconds + sum(encoder.estimated_seconds for encoder in encoders), seconds

    def measure_recall(self):
        def retrieve_rows():
            inputs = (
                self.model.run_memory_network(image, [text])[0][0] for image, text in self.queries
            )
            return {
                (query_index, row.facts)
                for query_index, model_input in enumerate(inputs)
                for row in model_input.facts
            }

        (index,) = self.model.knowledge_collection.get_indexes(self.model.preprocessor.build_index)
        approximate, quantized = retrieve_rows(), index.quantized_embeddings
        index.quantized_embeddings = None
        exact, index.quantized_embeddings = retrieve_rows(), quantized
        return (
            f"{len(approximate & exact) / len(exact):.1%} of {len(exact):,}"
            if quantized
            else "exact"
        )

    def measure_table(self, table, path):
        # A separate connection, as another process would have.
        with vkmn.KnowledgeBase(path, create=True) as knowledge_base:
            seconds, peak = self.measure_import(knowledge_base, table), get_peak_gigabytes()
            rows = {
                name: f"{duration:.1f} s"
                for name, duration in zip(IMPORT_LABELS, seconds, strict=True)
            }
            rows["Peak memory so far"] = f"{peak:.1f} GB"
            rows["Of that, beyond the model's"] = f"{peak - self.model_gigabytes:.1f} GB"
            return seconds, rows | self.measure_operations(knowledge_base)

    def measure_operations(self, knowledge_base):
        rows = {
            "Opening": [
                self.measure_ms(lambda: self.open_knowledge_base(knowledge_base.path))
                for _ in range(3)
            ]
        }
        times = [self.measure_ms(query=item) for item in self.queries * REPEAT_COUNT]
        rows["Spotting and reading the memory"] = times[len(self.queries) :]
        rows["Recall"] = self.measure_recall()
        facts = knowledge_base.search("", 2 * REPEAT_COUNT)
        names = list(
            dict.fromkeys(fact.subject for fact in knowledge_base.search("", 10 * REPEAT_COUNT))
        )
        edits = {
            "Adding a fact": lambda n: knowledge_base.add(names[n], "glaze", f"ash {n}"),
            "Replacing one": lambda n: knowledge_base.replace(
                facts[n], create_manual_fact(*facts[n][:2], f"oak {n}", facts[n].thing)
            ),
            "Removing one": lambda n: knowledge_base.remove_fact(facts[-1 - n]),
            "Teaching a photo": lambda n: knowledge_base.teach(
                names[n], np.full((8, 8, 3), n, "u1")
            ),
        }
        for name, edit in edits.items():
            rows[name] = [self.measure_ms(lambda n=n, e=edit: e(n)) for n in range(REPEAT_COUNT)]
        return {
            name: item if isinstance(item, str) else f"{median(item):,.0f} ms"
            for name, item in rows.items()
        }


def get_peak_gigabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e9 if sys.platform == "darwin" else 1e6)


def read_queries(table, images):
    with table.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    sample = rows[:: max(len(rows) // MAX_QUESTION_COUNT, 1)][:MAX_QUESTION_COUNT]
    return [(images / row["image"], row["question"]) for row in sample]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--facts", type=int, default=160_000)
    parser.add_argument("--shape", choices=["triples", "catalogue"], action="append")
    parser.add_argument("--table", type=Path, help="a file of facts to use instead of --shape")
    parser.add_argument("--questions", type=Path, help="a CSV with image and question columns")
    parser.add_argument("--images", type=Path, default=Path())
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--stub", action="store_true")
    parser.add_argument("--cpu-time", action="store_true", help="measure CPU time, not wall time")
    options = parser.parse_args()

    model = vkmn.load(options.model, bundled_facts=False)
    starter_facts = load_facts(Path(DEMO_PHOTO).with_name("starter_facts.csv"))
    clock = time.process_time if options.cpu_time else time.perf_counter
    queries = [(DEMO_PHOTO, text) for text in QUESTIONS]
    if options.questions:
        queries = read_queries(options.questions, options.images)
    benchmark = Benchmark(model, queries, options.stub or options.large, clock)
    shapes = options.shape or ["triples", "catalogue"]
    sizes = [options.facts] + [10 * options.facts] * options.large
    runs = [(0, options.table.name)] if options.table else product(sizes, shapes)
    results, base_seconds = {}, {}
    for size, shape in runs:
        with tempfile.TemporaryDirectory() as directory:
            os.environ["VKMN_CACHE"] = directory
            table, path = options.table or Path(directory, "facts.csv"), Path(directory, "facts.kb")
            if size:
                write_knowledge_base(table, shape, size, starter_facts)
            seconds, rows = benchmark.measure_table(table, path)
            benchmark.open_knowledge_base(path)  # releases the index
        if options.large:
            ratios = np.divide(seconds, base_seconds.setdefault(shape, seconds))
            rows["Import ratio; less the encoders"] = "{:.1f}; {:.1f}".format(*ratios)
        results[f"{size:,}, {shape}" if size else shape] = rows
    print(f"| Until it has answered | {' | '.join(results)} |\n| --- |{' ---: |' * len(results)}")
    for name in next(iter(results.values())):
        print(f"| {name} | {' | '.join(rows[name] for rows in results.values())} |")


if __name__ == "__main__":
    main()
