"""What is wrong, and what would put it right."""

from dataclasses import dataclass
from typing import Literal, Self

from ..errors import InputError

Doubt = Literal["recording", "gaps", "phases"]
"""What a person can confirm of a case's labels: that they fit this recording, that the time which they leave out has no
phase, or that the phases which were added since do not occur."""


@dataclass(frozen=True)
class Problem:
    """
    Attributes:
        doubt: What a person's confirmation would settle, if that is the remedy.

    >>> problem = Problem.of(InputError("has two columns with one heading; rename one", "cases.csv"), "correct it")
    >>> problem.cause, problem.remedy
    ('cases.csv: has two columns with one heading', 'rename one')
    """

    cause: str
    remedy: str
    doubt: Doubt | None = None

    @classmethod
    def of(cls, error: Exception | str, remedy: str) -> Self:
        """From a message, whose remedy follows a semicolon. `remedy` serves if it has none."""
        cause, _, stated = str(error).partition("; ")
        return cls(cause, stated or remedy)

    @property
    def can_confirm(self) -> bool:
        return self.doubt is not None

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"

    def error(self) -> InputError:
        return InputError(str(self))
