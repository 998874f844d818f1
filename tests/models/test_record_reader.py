"""The record reader's inference code, on a tiny random cross-encoder."""

import shutil

import numpy as np
import pytest

from vkmn import VkmnError
from vkmn.reasoning.labels import Tag
from vkmn.record_reader.inputs import MAX_CELL_TOKENS, MAX_QUESTION_TOKENS, pack_inputs
from vkmn.record_reader.reader import DEFAULT_READER, load_reader

QUESTION = "Who made this red mug?"
CELLS = ["maker: Holt", "price: 12.50", "notes: " + "blue glaze " * 30, "name: Mug"]


def load_from_directory(directory, precision="float32"):
    return load_reader(str(directory), directory, "cpu", precision)


@pytest.fixture(scope="module")
def reader(tiny_reader):
    return load_from_directory(tiny_reader)


def compute_logits(reader, cells, question=QUESTION):
    """Return (len(cells), output_count): the relevance, and log probabilities of both heads."""
    return np.array(
        [
            [scores.relevance, *np.log([*scores.operators.values(), *scores.verdicts.values()])]
            for scores in reader.score_cells(question, cells)
        ]
    )


def test_scores_are_independent_of_other_cells_and_order(reader):
    expected = np.concatenate([compute_logits(reader, [cell]) for cell in CELLS])
    assert np.diff(np.sort(expected[:, 0])).min() > 1e-3
    np.testing.assert_allclose(compute_logits(reader, CELLS), expected, atol=1e-4)
    np.testing.assert_allclose(compute_logits(reader, CELLS[::-1])[::-1], expected, atol=1e-4)
    padding = [f"size: {number}" for number in range(22)]  # `CELLS` then span two sequences
    np.testing.assert_allclose(compute_logits(reader, padding + CELLS)[22:], expected, atol=1e-4)


def test_scores_depend_on_question(reader):
    other_logits = compute_logits(reader, CELLS, "What is this?")
    assert not np.allclose(compute_logits(reader, CELLS), other_logits, atol=1e-3)


def test_weights_file_determines_every_head(reader, tiny_reader):
    reloaded = load_from_directory(tiny_reader)
    np.testing.assert_array_equal(compute_logits(reloaded, CELLS), compute_logits(reader, CELLS))
    first, second = (instance.analyze_question(QUESTION) for instance in (reader, reloaded))
    assert (first.intent, first.scope) == (second.intent, second.scope)
    np.testing.assert_array_equal(first.tag_probabilities, second.tag_probabilities)


def test_long_cell_is_marked_truncated(reader):
    scores = reader.score_cells(QUESTION, CELLS)
    assert [cell_scores.is_truncated for cell_scores in scores] == [False, False, True, False]
    assert reader.score_cells(QUESTION, []) == []


@pytest.mark.parametrize("question", [QUESTION, "这是什么？", "😀 x", "is it long " * 90])
def test_every_character_has_tag_distribution(reader, question):
    probabilities = reader.analyze_question(question).tag_probabilities
    assert probabilities.shape == (len(question), len(Tag))
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)


def test_subword_tokens_share_tags(reader):
    probabilities = reader.analyze_question("is 1250 red").tag_probabilities
    assert len(np.unique(probabilities[3:7], axis=0)) == 1
    assert not np.array_equal(probabilities[3], probabilities[8])


def test_packed_cells_restart_positions():
    packed = pack_inputs([2, 7, 3], [[2, 8, 9, 3], [2, 5, 3]])
    assert packed.tokens == [2, 7, 3, 2, 8, 9, 2, 5]
    assert packed.positions == [0, 1, 2, 0, 4, 5, 0, 4]
    assert (packed.segments, packed.cell_starts) == ([0, 0, 0, 1, 1, 1, 2, 2], [3, 6])
    assert len(pack_inputs([1] * 500, [[1] * 500]).tokens) == MAX_QUESTION_TOKENS + MAX_CELL_TOKENS


def test_int8_stays_close_to_float32(reader, tiny_reader):
    actual = compute_logits(load_from_directory(tiny_reader, "auto"), CELLS)
    np.testing.assert_allclose(actual, compute_logits(reader, CELLS), atol=0.2)


@pytest.mark.parametrize(
    ("name", "content"),
    [("reader.json", "{"), ("reader.json", "{}"), ("reader.safetensors", "truncated")],
)
def test_corrupt_reader_file_is_reported(tiny_reader, tmp_path, name, content):
    (shutil.copytree(tiny_reader, tmp_path / "copy") / name).write_text(content)
    with pytest.raises(VkmnError, match="is damaged"):
        load_from_directory(tmp_path / "copy")


def test_bundled_reader_is_disabled_in_quick_tests(tmp_path):
    with pytest.raises(VkmnError, match="bundled-reader-is-disabled"):
        load_reader(DEFAULT_READER, tmp_path, "cpu", "float32")
