"""The scores that methods' own papers give, to set below those that were computed here."""

from collections.abc import Sequence
from typing import Any

from ...errors import InputError, listed
from .cells import Scores

_PUBLISHED_COLUMNS = ("accuracy", "precision", "recall", "jaccard")
# By data set and protocol: each figure, with its deviation where the paper gives one, on the standard test split.
_PUBLISHED: dict[str, dict[str, dict[str, Any]]] = {
    "cholec80": {
        "strict": {"Surgformer": ((92.4, 6.4), (87.9, 6.9), (89.3, 7.8), (79.9, 10.2))},
        "relaxed": {
            "Surgformer": ((93.4, 6.4), (91.9, 4.7), (92.1, 5.8), (84.1, 8.0)),
            "DACAT": ((95.5, None), (93.6, None), (93.4, None), (87.4, None)),
        },
    },
    "autolaparo": {"strict": {"Surgformer": ((85.7, 6.9), (82.3, None), (75.7, None), (66.7, None))}},
}


def published_figures(dataset: str) -> dict[str, dict[str, Scores]]:
    """By protocol and method, what the methods' own papers give."""
    if dataset not in _PUBLISHED:
        raise InputError(f"published figures are known only for {listed(list(_PUBLISHED))}")

    def by_measure(figures: Sequence[tuple[float, float | None]]) -> dict[str, float | None]:
        columns = list(zip(_PUBLISHED_COLUMNS, figures, strict=True))
        return {name: mean for name, (mean, _) in columns} | {f"{name}_std": std for name, (_, std) in columns}

    return {
        protocol: {method: by_measure(figures) for method, figures in methods.items()}
        for protocol, methods in _PUBLISHED[dataset].items()
    }
