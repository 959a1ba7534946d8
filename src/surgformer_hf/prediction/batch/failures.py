"""Going on with the other cases when one is refused."""

from collections.abc import Iterator
from contextlib import contextmanager

from ... import progress
from ...errors import FullDiskError
from ...runtime.predictor import NetworkError


class Failures:
    def __init__(self) -> None:
        self.errors: list[Exception] = []

    def add(self, error: Exception) -> None:
        self.errors.append(error)
        progress.failed(error)

    @contextmanager
    def caught(self) -> Iterator[None]:
        """What would befall every further case as well still ends the run."""
        try:
            yield
        except (FullDiskError, NetworkError, BrokenPipeError):
            raise
        except (ValueError, OSError) as error:
            self.add(error)
