"""A label file opened for a format's reader, with what the reader may need to know."""

import io
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from xml.etree.ElementTree import Element, ParseError

import msgspec
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from ...errors import InputError, MissingInputError
from ..options import ReadOptions

if TYPE_CHECKING:
    from ..vocabulary import Vocabulary

MAX_BYTES = 200 << 20
MAX_XML_DEPTH = 50

Shape = TypeVar("Shape")


def read_bytes(path: Path) -> bytes:
    if not path.is_file():
        raise MissingInputError("no such file", path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"is larger than {MAX_BYTES >> 20} MB, the limit for a label file", path)
    return path.read_bytes()


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(read_bytes(path) or b"\n", user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return io.StringIO(text, newline=None).read()


@dataclass
class Source:
    path: Path
    options: ReadOptions
    vocabulary: "Vocabulary"
    wants: Callable[[str], bool] = lambda video: True
    """Whether a video's rows are needed, in a file that holds several."""
    others: Collection[Path] = ()
    """All the files that are being read."""
    heeded: set[str] = field(default_factory=set)
    """The options that some file had a use for."""
    notes: list[str] = field(default_factory=list)

    @cached_property
    def text(self) -> str:
        return read_text(self.path)

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(cause, self.path if line is None else f"{self.path}, line {line}")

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
