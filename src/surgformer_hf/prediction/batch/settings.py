"""What a run of `predict` is asked to do, and what each of its results records of that."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ...checkpoints.provenance import seen_by
from ...errors import InputError
from ...labels.annotations import Annotation
from ...results.case_files import OutputOptions
from ...runtime.loading import RunOptions
from ...runtime.predictor import Predictor
from ...runtime.smoothing import check_weight
from ...storage.files import digest
from ..search import Search
from .references import References


@dataclass(frozen=True)
class ArchiveSettings:
    model: str
    running: RunOptions = field(default_factory=RunOptions)
    fast: Mapping[str, Any] | None = None
    """The fields of `Search` that the user chose, if there is to be one. The others depend on the model."""
    smooth: bool = False
    smoothing_weight: float | None = None
    """The checkpoint's by default."""
    outputs: OutputOptions = field(default_factory=OutputOptions)
    references: References | None = None
    workers: int | None = None
    """Cases at once; sized to the machine by default."""

    def __post_init__(self) -> None:
        Search(**self.fast or {})
        check_weight(self.smoothing_weight)
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers must be at least 1, not {self.workers}")

    def search_for(self, predictor: Predictor) -> Search | None:
        return None if self.fast is None else Search.suited_to(predictor, **self.fast)

    def weight_for(self, predictor: Predictor) -> float | None:
        return (self.smoothing_weight or predictor.head.smoothing_weight) if self.smooth else None

    def about(self, predictor: Predictor, source: Mapping[str, Any], reference: Annotation | None) -> dict[str, Any]:
        """The part of a case's record that is known before the model runs."""
        folder, search = Path(self.model), self.search_for(predictor)
        is_seen = not self._seen_recordings.isdisjoint(source.get("parts", [source["content"]]))
        return {
            "source": source,
            "model": {
                "name": folder.resolve().name if folder.exists() else self.model,
                "fingerprint": predictor.fingerprint,
                **({"has_seen_recording": True} if is_seen else {}),
            },
            "settings": {
                "num_frames": predictor.settings.num_frames,
                "frame_interval": predictor.settings.frame_interval,
                "dtype": predictor.network.dtype,
                "fast": search and asdict(search),
                "smoothing_weight": self.weight_for(predictor),
                "reference": reference and digest(reference.timeline.phase_ids.tolist()),
                **asdict(self.outputs) | {"formats": list(self.outputs.formats)},
            },
        }

    @cached_property
    def _seen_recordings(self) -> set[str]:
        return set(seen_by(self.model))
