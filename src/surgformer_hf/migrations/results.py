"""Results of releases 0.1 and 0.2, which know a recording by its sample alone, and nothing of its gaps or its cut."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from ..cases.case import Case
from ..cases.joined_video import seconds_without_picture
from ..results.folder import Result
from ..results.output_options import SUFFIXES
from ..runtime.feature_store import RecordingFacts
from ..runtime.loading import load_parts
from ..runtime.manifest import is_export
from ..runtime.predictor import Predictor
from ..storage.output_folder import OutputFolder
from ..stored_prediction import StoredPrediction
from ..timeline import UNLABELLED, Timeline


class OlderResults:
    """Puts results in today's terms, for one run of `predict`. Their files stay as they are.

    Args:
        thumbnails: As the run was given it. Those releases made thumbnails unless they were told not to.
    """

    def __init__(self, model: str, predictor: Predictor, thumbnails: bool | None) -> None:
        self._model, self._predictor, self._thumbnails = model, predictor, thumbnails

    def upgraded(self, stored: StoredPrediction) -> StoredPrediction:
        if stored.package_version:
            return stored
        model, settings = stored.model, stored.settings
        if self._thumbnails is None:
            settings = msgspec.structs.replace(settings, thumbnails=False)
        may_be_rounded = settings.dtype in ("float16", "bfloat16") and model.fingerprint != self._predictor.fingerprint
        if may_be_rounded and model.fingerprint in self._rounded_fingerprints:
            model = msgspec.structs.replace(model, fingerprint=self._predictor.fingerprint)
        return msgspec.structs.replace(stored, model=model, settings=settings)

    @cached_property
    def _rounded_fingerprints(self) -> list[str]:
        """On torch in half precision, a model's fingerprint was taken from its rounded weights."""
        if is_export(Path(self._model)):
            return []
        import torch

        fingerprints = []
        for dtype in (torch.float16, torch.bfloat16):
            # The run has been allowed the checkpoint's code, or it would have no predictor.
            parts = load_parts(self._model, self._predictor.settings.num_frames, trust_remote_code=True)
            parts.graph.to(dtype)
            fingerprints.append(parts.manifest.identify())
        return fingerprints


def tie_to_whole_recording(folder: OutputFolder, result: Result, case: Case) -> bool:
    """Note the recording's whole identity in the ledger, unless the result misses a cut or a gap in it."""
    recording, identity = case.open(), case.identity()
    if RecordingFacts.of(recording) != RecordingFacts() or recording.seconds != result.seconds:
        return False
    files = (result.name + suffix for suffix in SUFFIXES)
    folder.adopt([file for file in files if folder.owns(file, identity)], identity)
    return True


def answers_with_facts(result: Result, timeline: Timeline, case: Case) -> tuple[Timeline, RecordingFacts] | None:
    """A result's answers, and what reading its recording shows. None if they are not as long as the recording."""
    stored = result.prediction
    if stored.package_version:
        return timeline, RecordingFacts(stored.incomplete, joints=stored.joints)
    if (recording := case.open()).seconds != result.seconds:
        return None
    assert timeline.probabilities is not None
    facts = RecordingFacts.of(recording)
    is_blank = seconds_without_picture(facts.gaps, len(timeline))
    phase_ids = np.where(is_blank, UNLABELLED, timeline.phase_ids)
    probabilities = np.where(is_blank[:, None], np.float32(1 / len(timeline.phase_names)), timeline.probabilities)
    return replace(timeline, phase_ids=phase_ids, probabilities=probabilities), facts
