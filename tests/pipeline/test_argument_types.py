from unittest.mock import MagicMock

import pytest

import vkmn


@pytest.mark.parametrize(
    "facts",
    [[("urn", "price", 4)], {"urn": "4"}, 4, MagicMock(spec=["columns", "__iter__"])],
    ids=["tuples", "mapping", "number", "data frame"],
)
def test_facts_that_are_not_paths_raise(facts):
    with pytest.raises(vkmn.VkmnError, match="takes file paths"):
        vkmn.load("missing", facts)


@pytest.mark.parametrize("question", [["Who?", "Why?"], None, 4])
def test_question_that_is_not_text_raises(question):
    answerer = object.__new__(vkmn.Answerer)  # validation precedes any use of the model
    with pytest.raises(vkmn.VkmnError, match="must be a str"):
        answerer.ask(None, question)
