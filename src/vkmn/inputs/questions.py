"""A validated and normalized question."""

from collections.abc import Iterable
from typing import NamedTuple, Self

from vkmn.inputs.limits import MAX_CHOICES, MAX_QUESTION_CHARACTERS
from vkmn.inputs.text import normalize_question
from vkmn.utils.errors import VkmnError


class Question(NamedTuple):
    """A question's normalized text, and its multiple-choice answers, if any."""

    text: str
    choices: tuple[str, ...] = ()

    @classmethod
    def from_user_input(cls, text: str, choices: Iterable[str] | None = None) -> Self:
        """Normalize `text`, and validate and deduplicate `choices`."""
        if isinstance(choices, str):
            raise VkmnError('The choices are one string. Give a list, such as ["red", "blue"].')
        texts = (str(choice).encode(errors="replace").decode() for choice in choices or ())
        unique_choices = tuple(dict.fromkeys(choice for choice in texts if choice.strip()))
        if len(unique_choices) > MAX_CHOICES or any(
            len(c) > MAX_QUESTION_CHARACTERS for c in unique_choices
        ):
            raise VkmnError(
                f"The choices are too many or too long. Give at most {MAX_CHOICES} choices, "
                f"of at most {MAX_QUESTION_CHARACTERS:,} characters each."
            )
        return cls(normalize_question(text), unique_choices)
