"""Mining the paper's visual knowledge base (section 4.2) from question-answer pairs."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from vkmn.datasets import Dataset, Example
from vkmn.inputs.coco import parse_coco_id
from vkmn.knowledge.fact_file import FactFile
from vkmn.knowledge.mining.parser import format_for_parser, load_parser
from vkmn.knowledge.mining.phrases import Phrase, extract_phrases
from vkmn.knowledge.mining.relation_mapping import EncodeFunction, find_nearest_relations
from vkmn.knowledge.mining.rules import extract_triples, is_uninformative_answer
from vkmn.knowledge.mining.triple_counter import TripleCounter
from vkmn.utils.errors import VkmnError
from vkmn.utils.progress import track_progress


def photo_name(example: Example) -> str:
    """Return the image name stored for `example`: its COCO id, else its filename, else ""."""
    name = example.image.replace("\\", "/").rpartition("/")[2].lower()
    if (image_id := parse_coco_id(name, allow_any_extension=True)) is not None:
        return str(image_id)
    return example.image or ("" if example.image_id is None else str(example.image_id))


def mine_facts(
    dataset: Dataset, relations: Collection[str], aliases: Mapping[str, str], encode: EncodeFunction
) -> FactFile:
    """Mine at most one fact per pair, mapped to Visual Genome's `relations` and `aliases`.

    If both are empty, relations keep the question's words. `encode` maps texts to unit vectors.
    """
    if not dataset.is_labeled:
        raise VkmnError(
            f"{dataset.path} has no answers to mine. "
            "Add an answer column, or put the annotations file beside it."
        )
    examples = dataset.examples
    locations = (
        [row.number for row in dataset.table.rows] if dataset.table else [e.id for e in examples]
    )
    pairs = [
        (location, photo_name(example), format_for_parser(example.question), answer)
        for location, example in zip(locations, examples, strict=True)
        if not is_uninformative_answer(answer := _get_majority_answer(example))
    ]
    phrases_by_question = _parse_questions(question for _, _, question, _ in pairs)
    candidates = [
        extract_triples(phrases_by_question[question], answer) for _, _, question, answer in pairs
    ]
    mined_relations = {triple.relation for triples in candidates for triple in triples}
    relation_map = find_nearest_relations(
        mined_relations, relations if relations or aliases else mined_relations, aliases, encode
    )
    counter = TripleCounter(dataset.path)
    for (location, image_name, _, _), triples in zip(pairs, candidates, strict=True):
        if best_triple := next(
            (triple for triple in triples if triple.relation in relation_map), None
        ):
            counter.add_triple(
                best_triple._replace(relation=relation_map[best_triple.relation]),
                location,
                image_name,
            )
    return counter.to_fact_file(
        f"{counter.counts.total():,} of {len(examples):,} pairs gave a triple"
    )


def _get_majority_answer(example: Example) -> str:
    most_common = Counter(example.answers).most_common(1)
    return most_common[0][0] if most_common else example.correct_choice


def _parse_questions(questions: Iterable[str]) -> dict[str, list[Phrase]]:
    distinct_questions = list(dict.fromkeys(questions))
    documents = load_parser().pipe(
        track_progress(distinct_questions, "Parsing questions"), batch_size=256
    )
    return dict(zip(distinct_questions, map(extract_phrases, documents), strict=True))
