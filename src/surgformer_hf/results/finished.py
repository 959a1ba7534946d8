"""Whether a stored result holds the answers that are asked for. `predict`, `status` and the app all go by this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..stored_prediction import StoredPrediction


@dataclass(frozen=True)
class AskedAnswers:
    """What is None is not known without opening the model, and is taken to be as the result has it.

    Attributes:
        search: With `fast`, those of its settings that are known.
    """

    model_id: str | None
    smooth: bool = False
    smoothing_weight: float | None = None
    delay: int = 0
    search: Mapping[str, Any] | None = None

    def are_in(self, stored: StoredPrediction) -> bool:
        found = stored.settings
        is_smoothed = found.smoothing_weight is not None and not stored.delay
        if self.search is None or found.fast is None:
            is_same_search = self.search is None and found.fast is None
        else:
            is_same_search = self.search.items() <= found.fast.items()
        return (
            self.model_id in (None, stored.model.fingerprint)
            and (is_smoothed, stored.delay) == (self.smooth, self.delay)
            and self.smoothing_weight in (None, found.smoothing_weight)
            and is_same_search
        )
