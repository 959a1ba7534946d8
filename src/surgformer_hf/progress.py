"""The one way in which the library tells whoever runs it how the work goes.

The library calls the functions here. A terminal, a page or a caller listens by giving `reporting_to` a `Reporter`.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

Advance = Callable[[float], object]
"""Is told of each further amount of a task that is done. Any thread may call it."""


class Reporter:
    """Hears how the work goes. This one turns notes and failures into warnings, and is otherwise silent.

    >>> import surgformer_hf
    >>> class Printing(surgformer_hf.Reporter):
    ...     def say(self, text):
    ...         print(text)
    >>> with surgformer_hf.reporting_to(Printing()):
    ...     say("Saved the model")
    Saved the model
    """

    def say(self, text: str) -> None:
        """A line on what was done or chosen."""

    def note(self, text: str) -> None:
        """A plain fact about the input. It never announces a guess or a wrong result."""
        warnings.warn(text, stacklevel=3)

    def failed(self, error: Exception) -> None:
        """One case was refused, and the work goes on with the others."""
        warnings.warn(str(error), stacklevel=3)

    def task(self, description: str, total: float) -> AbstractContextManager[Advance]:
        """Long work of a known size. Tasks may nest, and may run side by side in threads."""
        return nullcontext(lambda _: None)


# One for the whole process, as with logging, so that worker threads report where their caller does.
_reporters = [Reporter()]


@contextmanager
def reporting_to(reporter: Reporter) -> Iterator[None]:
    """Within the block, the whole process reports to `reporter`.

    >>> with reporting_to(Reporter()):
    ...     say("Nobody hears this")
    """
    _reporters.append(reporter)
    try:
        yield
    finally:
        _reporters.remove(reporter)


def say(text: str) -> None:
    _reporters[-1].say(text)


def note(text: str) -> None:
    _reporters[-1].note(text)


def failed(error: Exception) -> None:
    _reporters[-1].failed(error)


def task(description: str, total: float) -> AbstractContextManager[Advance]:
    return _reporters[-1].task(description, total)
