"""User-facing exceptions."""


class VkmnError(Exception):
    """Invalid input or a missing resource. The message is one line: the cause, then the remedy."""


class NotFoundError(VkmnError):
    """The requested thing, fact, image, source or edit does not exist."""


class ConflictError(VkmnError):
    """The target of a request exists, but is ambiguous or read-only."""


class MissingColumnError(VkmnError):
    """A table has no column `heading`."""

    def __init__(self, message: str, heading: str = "") -> None:
        super().__init__(message)
        self.heading = heading
