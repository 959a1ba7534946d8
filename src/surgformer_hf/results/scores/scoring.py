"""A report with all that a reader must know of it: what was left out, what flatters it, and what gave it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import __version__
from ...errors import InputError, listed, setting_name
from ...evaluation.bootstrap import Bootstrap
from ...evaluation.frame_scores import Rules
from ...evaluation.groups import Grouping
from ...evaluation.report import FORMAT_VERSION, Pairs, compare, labels_digest, resampling_settings, score_runs
from ...stored_prediction import StoredModel
from ...timeline import UNLABELLED, Timeline


@dataclass(frozen=True)
class MethodRun:
    """One run's predictions by video, and what made them, as far as that is known."""

    timelines: Mapping[str, Timeline]
    model: StoredModel | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    def trail(self) -> dict[str, Any]:
        return {
            "model": self.model and self.model.name,
            "model_id": self.model and self.model.fingerprint,
            "training_labels": self.model and self.model.labels_digest,
            "settings": dict(self.settings),
            "predictions": labels_digest(self.timelines.values()),
        }


@dataclass(frozen=True)
class Caveats:
    """
    Attributes:
        left_out: Why each video that is not scored was left out.
        seen: The scored videos that a model was trained or chosen on.
        copies: The scored videos that repeat another's recording.
        unrecorded: The models whose weights do not say what they were trained on.
        model_seconds: How much of the labels was inferred or merely accepted from a model.
    """

    left_out: Mapping[str, str] = field(default_factory=dict)
    seen: Sequence[str] = ()
    copies: Sequence[str] = ()
    model_seconds: float = 0
    unrecorded: Sequence[str] = ()

    def remarks(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            yield f"left out, as {reason}: {listed(names)}"
        if self.seen:
            yield f"the model was trained or chosen on {listed(self.seen)}, so these scores are too high for new cases"
        if self.unrecorded:
            yield (
                f"the weights of {listed(self.unrecorded)} have no record of their training videos, so none could be "
                "left out; these scores are too high if any of these videos was among them"
            )
        if self.copies:
            yield f"the same recording is counted more than once, as {listed(self.copies)}"
        if self.model_seconds:
            yield (
                f"{self.model_seconds:.0f} s of the labels were inferred or merely accepted from a model's prediction, "
                "so they lean towards that model"
            )


@dataclass(frozen=True)
class Scoring:
    """Methods on the same videos. All are scored on the same seconds: those for which every run has an answer.

    Attributes:
        truths: The labels of the videos that are scored.
        methods: Each method's runs, by its name.
    """

    truths: Mapping[str, Timeline]
    methods: Mapping[str, Sequence[MethodRun]]
    rules: Rules
    bootstrap: Bootstrap
    caveats: Caveats = field(default_factory=Caveats)
    grouping: Grouping | None = None

    def pairs(self, method: str) -> list[Pairs]:
        """For each run."""
        return [
            {name: (truth, _cut(run.timelines[name], len(truth))) for name, truth in self._answered.items()}
            for run in self.methods[method]
        ]

    def report(self, method: str, baseline: str | None = None) -> dict[str, Any]:
        """The object that `score --json` prints."""
        report = score_runs(self.pairs(method), self.rules, self.bootstrap, self.grouping)
        compared = [method] if baseline is None else [method, baseline]
        if baseline is not None:
            report |= {"comparison": self._compare(method, baseline), "baseline": self.report(baseline)}
            report["settings"] |= self._resampling(compared)
        return report | {
            "left_out": dict(self.caveats.left_out),
            "seen_videos": list(self.caveats.seen),
            "copies": list(self.caveats.copies),
            "model_labelled_seconds": self.caveats.model_seconds,
            "seconds_without_picture": self._seconds_without_picture,
            "warnings": self._warnings(compared),
            "trail": self._trail(compared),
        }

    def side_by_side(self) -> dict[str, Any]:
        """The object that `score --method --json` prints. Each method is compared with the first."""
        first, *others = names = list(self.methods)
        can_compare = self.bootstrap.can_resample(list(self.truths))
        return {
            "format_version": FORMAT_VERSION,
            "methods": {name: self.report(name) for name in names},
            "against": first,
            "differences": {name: self._compare(name, first) for name in others if can_compare},
            "settings": self._resampling(names),
            "warnings": self._warnings(names),
            "trail": self._trail(names),
        }

    def _compare(self, method: str, baseline: str) -> dict[str, Any]:
        if not self.bootstrap.can_resample(list(self.truths)):
            raise InputError("a comparison needs at least two operations, and bootstrap draws")
        return compare(self.pairs(method), self.pairs(baseline), self.rules, self.bootstrap)

    def _resampling(self, methods: Sequence[str]) -> dict[str, Any]:
        return resampling_settings(self.bootstrap, list(self.truths), max(len(self.methods[name]) for name in methods))

    def _warnings(self, methods: Sequence[str]) -> list[str]:
        runs, remarks = [self.methods[name] for name in methods], list(self.caveats.remarks())
        if self._seconds_without_picture:
            remarks.append(f"{self._seconds_without_picture:.0f} labelled seconds have no picture, and are left out")
        if self.bootstrap.draws and (count := len(self.bootstrap.operations(list(self.truths)))) < len(self.truths):
            remarks.append(
                f"the {len(self.truths)} videos count as {count} in the intervals, since those of one operation or "
                f"subfolder are not independent; {setting_name('operation')} says which belong together"
            )
        if len(runs) > 1 and min(map(len, runs)) == 1:
            remarks.append(
                "one run of a method hides the spread between seeds, so a difference may be luck in training"
            )
        if len({next(iter(first.timelines.values())).uses_later_frames for first, *_ in runs}) > 1:
            remarks.append("only some of the methods use later frames, so they are not on equal terms")
        return remarks

    def _trail(self, methods: Sequence[str]) -> dict[str, Any]:
        runs = [run.trail() for name in methods for run in self.methods[name]]
        return {"version": __version__, "labels": labels_digest(self.truths.values()), "runs": runs}

    @cached_property
    def _answered(self) -> dict[str, Timeline]:
        """The truths, cut to the shortest prediction, and unlabelled wherever one has no answer."""
        answered = {}
        for name, truth in sorted(self.truths.items()):
            answers = [run.timelines[name].phase_ids for runs in self.methods.values() for run in runs]
            length = min(len(truth), *map(len, answers))
            is_answered = np.all([ids[:length] != UNLABELLED for ids in answers], axis=0)
            answered[name] = replace(truth, phase_ids=np.where(is_answered, truth.phase_ids[:length], UNLABELLED))
        return answered

    @cached_property
    def _seconds_without_picture(self) -> float:
        hidden = (cut.phase_ids != self.truths[name].phase_ids[: len(cut)] for name, cut in self._answered.items())
        return sum(int(samples.sum()) for samples in hidden) / self.rules.fps


def _cut(timeline: Timeline, length: int) -> Timeline:
    probabilities = None if timeline.probabilities is None else timeline.probabilities[:length]
    return replace(timeline, phase_ids=timeline.phase_ids[:length], probabilities=probabilities, computed=None)
