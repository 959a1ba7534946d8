"""Settings are declared once, as fields of dataclasses, and merged in one place.

A flag, a key of a file and a keyword all become a `Given` in a `Layer`. `lay_over` stacks layers, and `build` turns the
result into a dataclass. The parser, `help()` and the manual's list of settings are made from the same declarations.
"""

from .declaring import REQUIRED, Declared, Settings, declarations, like, setting
from .merging import Given, Layer, build, keywords, lay_over, refuse_unknown, take
from .signatures import signature_of, signature_of_all
from .spellings import known_name, plain_name

__all__ = [
    "REQUIRED",
    "Declared",
    "Given",
    "Layer",
    "Settings",
    "build",
    "declarations",
    "keywords",
    "known_name",
    "lay_over",
    "like",
    "plain_name",
    "refuse_unknown",
    "setting",
    "signature_of",
    "signature_of_all",
    "take",
]
