"""A label file opened for a format's reader, with what the reader may need to know."""

import io
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from xml.etree.ElementTree import Element, ParseError

import msgspec
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from ...errors import InputError, MissingInputError
from ..names import video_key
from ..options import ReadOptions

if TYPE_CHECKING:
    from ..vocabulary import Vocabulary

MAX_BYTES = 200 << 20
MAX_XML_DEPTH = 50
SAVE_AS_UTF8 = "The file is not in Unicode, so its letters may be misread: save it as CSV UTF-8"

Shape = TypeVar("Shape")


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise MissingInputError("no such file", path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"is larger than {MAX_BYTES >> 20} MB, the limit for a label file", path)
    return path.read_bytes()


def read_text(path: Path) -> str:
    return _decode(path)[0]


def _decode(path: Path) -> tuple[str, str]:
    """The text, and its encoding."""
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(read_bytes(path) or b"\n", user_encodings=["utf-8", "windows-1252"])
    return io.StringIO(decoded.unicode_markup, newline=None).read(), decoded.original_encoding or "utf-8"


@dataclass
class LabelFile:
    path: Path
    options: ReadOptions
    vocabulary: "Vocabulary"
    wants: Callable[[str], bool] = lambda video: True
    """Whether a video's rows are needed, in a file that holds several."""
    key_of: Callable[[str], str] = video_key
    """Is the same for all spellings of a video's name."""
    others: Collection[Path] = ()
    """All the files that are being read."""
    heeded: set[str] = field(default_factory=set)
    """The options that some file had a use for."""
    notes: list[str] = field(default_factory=list)
    failures: list[tuple[tuple[str, ...], InputError]] = field(default_factory=list)
    """The names of each video whose part of the file cannot be read, and why."""
    raters: dict[str, None] = field(default_factory=dict)
    """Those that a column names, in order."""
    is_in_code_page: bool = False
    looks_like: Literal["labels", "numbers", "prose"] = "labels"
    """What a table that could not be read holds, if it names no phase."""

    @cached_property
    def text(self) -> str:
        text, encoding = _decode(self.path)
        self.is_in_code_page = not (encoding.startswith("utf") or text.isascii())
        return text

    @contextmanager
    def reading(self, *names: str) -> Iterator[None]:
        """An error in the block costs only that video, and not the others in the file."""
        try:
            yield
        except InputError as error:
            self.failures.append((names, error))

    def with_advice(self, error: InputError) -> InputError:
        if self.is_in_code_page and not error.cause.isascii():
            error.cause += f". {SAVE_AS_UTF8}"
            error.args = (f"{error.file}: {error.cause}",)
        return error

    def error(self, cause: str, line: int | None = None, kind: type[InputError] = InputError) -> InputError:
        return kind(cause, self.path if line is None else f"{self.path}, line {line}")

    def json(self, shape: type[Shape]) -> Shape:
        try:
            content = json.loads(self.text)
        except RecursionError:
            raise self.error("is nested too deeply to be a label file") from None
        except ValueError as error:
            raise self.error(f"is not valid JSON ({error})") from error
        return self.convert(content, shape)

    def convert(self, content: Any, shape: type[Shape]) -> Shape:
        try:
            return msgspec.convert(content, shape, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise self.error(f"is not laid out as its format requires ({error})") from error

    def xml(self) -> Element:
        depth = 0
        try:
            for event, element in iterparse(io.BytesIO(read_bytes(self.path)), ("start", "end")):
                depth += 1 if event == "start" else -1
                if depth == 0:
                    root: Element = element
                if depth > MAX_XML_DEPTH:
                    raise self.error("is nested too deeply to be a label file")
        except DefusedXmlException as error:
            raise self.error("declares XML entities, which label files do not use and we do not expand") from error
        except InputError:
            raise
        except (ParseError, LookupError, ValueError) as error:
            raise self.error(f"is not valid XML ({error})") from error
        return root
