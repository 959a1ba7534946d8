"""`Guide`: labelling one operation by question and answer."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ... import progress
from ...cases.case import Case
from ...cases.joined_video import Videos, seconds_without_picture
from ...errors import InputError
from ...labels.presets import find_preset, preset_with_phases
from ...model.hmm import Ids
from ...runtime.encoding import encode_steps
from ...runtime.feature_store import RecordingFacts
from ...runtime.loading import ModelOrName, load_predictor, open_predictor
from ...runtime.predictor import Floats, Predictor
from ...runtime.stored_encoder import StoredEncoder
from ...timeline import UNLABELLED, Timeline
from .adviser import Adviser, Answer
from .prior import Prior


class Guide:
    """Labels a whole operation from a person's answers to "which phase is this?" at a few seconds that it chooses.

    Args:
        video: A file, or a list of files that are one operation.
        model: As for `label_recording`. A memory model's features come from the store, if they are in it.
        phases: Without a model, their names in the usual order.
        examples: Without a model, the labels of other operations, to learn the phases' order and lengths from.

    >>> guide = Guide("case.mp4", phases=["Access", "Repair"])
    >>> while (second := guide.question()) is not None:
    ...     guide.answer(second, "Access" if second < 15 else "Repair")
    >>> guide.timeline.segments[0]
    Segment(start=0.0, end=15.0, phase='Access')
    >>> guide.expected_accuracy >= 0.99
    True
    """

    def __init__(
        self,
        video: Videos,
        model: "ModelOrName | None" = None,
        phases: Sequence[str] | None = None,
        *,
        examples: Sequence[Timeline] = (),
    ) -> None:
        if model is None:
            if not phases or isinstance(phases, str):
                raise InputError("a guide needs a model, or a list of the phases in their usual order")
            self.phases = find_preset(None, phases).phases
            recording = _case_of(video, self.phases).open()
            prior = Prior.from_order(len(self.phases), recording.seconds, list(map(self._ids_by_second, examples)))
            facts = RecordingFacts.of(recording)
        else:
            predictor = open_predictor(model) if isinstance(model, str | os.PathLike) else load_predictor(model)
            self.phases = predictor.settings.phase_names
            if examples or (phases is not None and tuple(phases) != self.phases):
                raise InputError(f"the model knows its phases, {list(self.phases)}, so give no others and no examples")
            outputs, seconds, facts = _outputs(_case_of(video, self.phases), predictor)
            prior = Prior.from_head(predictor.head, outputs, predictor.settings.step_seconds, seconds)
        without_picture = seconds_without_picture(facts.gaps, len(prior.log_emissions))
        self._adviser = Adviser(prior, "order" if model is None else "model", without_picture)
        self._update([])

    def question(self) -> int | None:
        """The second to ask about next. None once 99% is expected to be right, or the rest cannot be told."""
        return self._advice.question

    def boundary_question(self) -> int | None:
        """The second to ask about, to settle every change of phase to the second. None once all are settled."""
        return self._advice.boundary_question

    def answer(self, second: float, phase: str | None) -> None:
        """Give the phase at any second, or None for "I can't tell". It replaces an earlier answer for that second."""
        if not 0 <= second < self._adviser.seconds:
            raise InputError(f"{second} s is outside the recording, which lasts {self._adviser.seconds} s")
        self._update([*self._answers, Answer(int(second), None if phase is None else self._id_of(phase))])

    def undo(self) -> None:
        """Take back the last answer, if there is one."""
        self._update(self._answers[:-1])

    @property
    def timeline(self) -> Timeline:
        """The likeliest phase at every second, with each phase's probability."""
        phase_ids, probabilities = self._advice.phase_ids.copy(), self._advice.probabilities.astype(np.float32)
        return Timeline(phase_ids, self.phases, probabilities=probabilities, uses_later_frames=True)

    @property
    def expected_accuracy(self) -> float:
        """The share of `timeline` that is expected to be right, from 0 to 1."""
        return self._advice.expected_accuracy

    def _update(self, answers: list[Answer]) -> None:
        self._advice, self._answers = self._adviser.advise(answers), answers

    def _id_of(self, phase: str) -> int:
        if phase not in self.phases:
            raise InputError(f"{phase!r} is not one of the phases, which are {list(self.phases)}")
        return self.phases.index(phase)

    def _ids_by_second(self, example: Timeline) -> Ids:
        own_ids = np.array([*map(self._id_of, example.phase_names), UNLABELLED])
        return own_ids[example.phase_ids[np.arange(0, len(example), example.fps).astype(int)]]


def _case_of(video: Videos, phases: Sequence[str]) -> Case:
    files = tuple(map(Path, [video] if isinstance(video, str | os.PathLike) else video))
    if not files:
        raise InputError("no video was given")
    return Case(files[0].stem, files, video_fps=preset_with_phases(phases).video_fps)


def _outputs(case: Case, predictor: Predictor) -> tuple[Floats, int, RecordingFacts]:
    """The network's outputs at every step, and the recording's length and gaps."""
    if predictor.head.is_stateful:
        features = StoredEncoder(predictor).features(case)
        return features.values, features.seconds, features.facts
    recording, batches = case.open(), []
    steps = predictor.settings.count_steps(recording.seconds)
    with progress.task(f"Predicting {case.name}", steps) as advance:
        for batch in encode_steps(recording.frames_at, predictor, range(steps)):
            batches.append(batch)
            advance(len(batch))
    return np.concatenate(batches), recording.seconds, RecordingFacts.of(recording)
