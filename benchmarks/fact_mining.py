"""The accuracy change from facts mined from question-answer pairs, on OK-VQA's training set.

    python benchmarks/fact_mining.py DATA_DIRECTORY [--model NAME]

Only pairs on other images are mined, so no question can retrieve the fact mined from its answer.
The mined facts are loaded as additional bundled facts.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from accuracy import TestSet, format_difference, print_row, print_table_header

from vkmn.datasets import read_dataset
from vkmn.knowledge.mining import mine_facts
from vkmn.knowledge.store import KnowledgeBase
from vkmn.retrieval.collection import KnowledgeBaseCollection

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from pretraining.mixture import is_validation_name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    arguments = parser.parse_args()
    test = TestSet(arguments.data, "okvqa/train_questions.json")
    model = test.load_model(arguments.model)
    pairs = read_dataset(arguments.data / "knowledge" / "okvqa_train_pairs.tsv.gz")
    disjoint_pairs = [
        pair for pair in pairs.examples if not test.image_directory.find_image(pair).exists()
    ]
    with KnowledgeBase() as knowledge_base:
        encode = model.preprocessor.encoders.sentence_encoder.encode_texts
        knowledge_base.update(
            [mine_facts(replace(pairs, examples=disjoint_pairs, table=None), (), {}, encode)]
        )
        occurrence_counts = dict(
            zip(knowledge_base.facts(), knowledge_base.times_seen(), strict=True)
        )
    is_validation = [
        is_validation_name(test.image_directory.find_image(example).name)
        for example in test.dataset.examples
    ]
    baseline_scores = test.compute_scores(test.predict_answers(model))

    def evaluate_facts(label, facts):
        """Print the accuracy change, and return each fact's score gain on the training split."""
        with TemporaryDirectory() as directory:
            with KnowledgeBase(path := Path(directory, "mined.kb"), create=True) as knowledge_base:
                knowledge_base.update(manual_facts=facts)
            model.knowledge_collection = KnowledgeBaseCollection(
                [], [*model.model.fact_paths, path]
            )
            answers = test.predict_answers(model)
        scores, gains = test.compute_scores(answers), Counter()
        for index, answer in enumerate(answers):
            for fact in () if is_validation[index] else answer.facts:
                gains[fact.subject, fact.relation, fact.object] += (
                    scores[index] - baseline_scores[index]
                )
        differences = (
            format_difference(
                *([s[i] for i in s if is_validation[i] == split] for s in (scores, baseline_scores))
            )
            for split in (False, True)
        )
        print_row(
            label, f"{len(facts):,}", *differences, f"{fmean(bool(a.facts) for a in answers):.0%}"
        )
        return gains

    print_table_header("Mined facts", "Count", "Training photos", "Held-back photos", "From facts")
    gains = evaluate_facts("all", list(occurrence_counts))
    evaluate_facts(
        "those given twice or more",
        [fact for fact in occurrence_counts if occurrence_counts[fact] > 1],
    )
    evaluate_facts(
        "those that gained on training photos",
        helpful_facts := [f for f in occurrence_counts if gains[f[:3]] > 0],
    )
    print("\n".join(" | ".join(fact[:3]) for fact in helpful_facts))


if __name__ == "__main__":
    main()
