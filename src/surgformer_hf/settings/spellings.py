"""The other names under which a setting may be given."""

from collections.abc import Container

_OF_LABEL_FILES = ("fps", "first_id", "column", "tier", "unit", "origin")

# A command that has a setting of that very name keeps it.
_MEANINGS = {
    "output": "output_dir",
    "output_dir": "output",
    "encoder": "model_name_or_path",
    "cases": "case_table",
    **{prefix + option: f"label_{option}" for prefix in ("", "labels_", "reference_") for option in _OF_LABEL_FILES},
}


def plain_name(spelling: str) -> str:
    """
    >>> plain_name("--Label-FPS")
    'label_fps'
    """
    return spelling.strip().lstrip("-").lower().replace("-", "_")


def known_name(spelling: str, names: Container[str]) -> str:
    """The one of `names` that a flag, a key or a keyword means. If there is none, its plain name.

    >>> known_name("--reference-fps", {"label_fps", "prediction_fps"})
    'label_fps'
    """
    name = plain_name(spelling)
    return _MEANINGS[name] if name not in names and _MEANINGS.get(name, name) in names else name
