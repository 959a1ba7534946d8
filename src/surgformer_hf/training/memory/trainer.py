"""Training a memory model: encode each recording once, fit a head to the stored features, and score it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...cases.joined_video import seconds_without_picture
from ...cases.labelled import LabelledCase
from ...cases.operations import operation_keys
from ...cases.splits import Splits
from ...checkpoints.model_card import derive_license
from ...checkpoints.provenance import provenance_from
from ...errors import InputError, listed, setting_name
from ...labels.presets import Preset
from ...prediction.labelling import timeline_from
from ...runtime.feature_store import Features
from ...runtime.fingerprints import memory_fingerprint
from ...runtime.manifest import Manifest
from ...runtime.predictor import Floats, Head, PredictorSettings
from ...runtime.run_options import RunOptions
from ...runtime.stored_encoder import NamedEncoder
from ...timeline import UNLABELLED, Timeline
from ..leaks import check_leaks
from ..results import RunResult, SplitResult, score_split
from ..settings import MemorySettings
from .arguments import MemoryRunArguments
from .choosing import FittedHead, choose_interval, fit_head, refit_head
from .fitting import Example


class MemoryTrainer:
    """One encoder, under which any number of heads can be fitted in turn.

    Attributes:
        encoder: At the frame interval of the last fit.
        head: The last that `fit_and_score` fitted.
        seed: For the next fit of a TCN.
    """

    head: FittedHead

    def __init__(self, settings: MemorySettings) -> None:
        self._given, self._data, self._preset = settings.model, settings.data, settings.data.preset
        self.seed, given = settings.training.seed or 0, settings.model
        if not (name := given.model_name_or_path):
            raise InputError(f"name the encoder with {setting_name('encoder')}, such as facebook/dinov2-small")
        choices = ("image_size", "crop_margin", "architecture", "image_mean", "image_std")
        self._open_encoder = cache(
            partial(
                NamedEncoder,
                name,
                run_options(settings.training),
                self._data.cache_dir,
                usual_crop_margin=self._preset.crop_margin,
                **{choice: getattr(given, choice) for choice in choices},
            )
        )
        self.encoder = self._open_encoder(frame_interval=given.frame_interval)
        self._encoded: dict[tuple[int, str], Features] = {}

        kind = "a frozen Surgformer" if self._steps.num_frames > 1 else "a frozen image backbone"
        self.provenance = replace(
            provenance_from(name, kind), dataset=self._preset.name, license=settings.training.license
        )
        derive_license(self.provenance)  # A licence that cannot be had is refused now, not after encoding.

    @property
    def chosen(self) -> dict[str, Any]:
        """The settings of the last fit, by the names of the flags that would fix them."""
        return {"frame_interval": self._steps.step_seconds} | self.head.chosen()

    @property
    def manifest(self) -> Manifest:
        """As loading the saved model would give it."""
        arrays, settings = self.head.arrays, self.head.settings.stored()
        fingerprint = memory_fingerprint(
            self.encoder.manifest.identify_network(), arrays, settings, self._preset.phases
        )
        own = {"head_arrays": arrays, "head_settings": settings, "identify": lambda: fingerprint}
        return replace(self.encoder.manifest, settings=self._steps, **own)  # type: ignore[arg-type]

    def prepare(self, splits: Splits) -> dict[str, list[str]]:
        """All that needs no features: choose the frame interval, refuse what would fail, and return the leaks."""
        leaks = check_leaks(splits, self.provenance.seen_recordings, self._data.include_seen)
        labels = [video.annotation.timeline for video in splits["train"]]
        self.encoder = self._open_encoder(frame_interval=self._given.frame_interval)
        # A Surgformer's interval is that of its clips, which it was trained with.
        is_open = self._given.frame_interval is None and self._steps.num_frames == 1
        if is_open and (interval := choose_interval(labels)) < self._steps.step_seconds:
            self.encoder = self._open_encoder(frame_interval=interval)
        _require_examples(labels, self._steps)
        return leaks

    def features(self, video: LabelledCase) -> Features:
        if (key := (self._steps.step_seconds, video.name)) not in self._encoded:
            self._encoded[key] = self.encoder.features(video.case)
        return self._encoded[key]

    def fit_and_score(self, splits: Splits, smooth: bool = False, delay: int = 0) -> RunResult:
        """Choose and fit a new head on the "train" split alone, and score the others."""
        leaks = self.prepare(splits)
        examples = self._examples(splits["train"])
        self.head = fit_head(examples, len(self._preset.phases), self._given, self.seed)
        return {split: self._score(self.head, splits[split], smooth, delay, own) for split, own in leaks.items()}

    def refit_and_score(
        self, train: Sequence[LabelledCase], test: Sequence[LabelledCase], smooth: bool = False, delay: int = 0
    ) -> SplitResult:
        """One plain fit on other videos, with the settings that were last chosen."""
        head = refit_head(self._examples(train), len(self._preset.phases), self._given, self.head, self.seed)
        return self._score(head, test, smooth, delay, ())

    @property
    def _steps(self) -> PredictorSettings:
        return replace(self.encoder.predictor.settings, phase_names=self._preset.phases)

    def _examples(self, videos: Sequence[LabelledCase]) -> list[Example]:
        """The head never sees a step with no picture, here or in prediction."""
        names, step = [video.name for video in videos], self._steps.step_seconds
        operations = operation_keys(names, self._data.operation, {v.name: v.annotation.operation for v in videos})
        examples = []
        for video in videos:
            features = self.features(video)
            is_shown = ~seconds_without_picture(features.facts.gaps, features.seconds)[::step]
            labels = visible_labels(video, features).phase_ids[::step][is_shown]
            if (labels != UNLABELLED).any():
                examples.append(Example(partial(_rows, features, is_shown), labels, operations[video.name]))
        _require_two_phases([example.labels for example in examples], self._preset.phases)
        return examples

    def _score(
        self, head: FittedHead, videos: Sequence[LabelledCase], smooth: bool, delay: int, leaked: Sequence[str]
    ) -> SplitResult:
        encoded = [(video, self.features(video)) for video in videos]
        return score_head(head.memory(), self._steps, encoded, self._preset, leaked, smooth, delay)


def run_options(asked: MemoryRunArguments) -> RunOptions:
    return RunOptions(
        device="cpu" if asked.use_cpu else asked.device, dtype=asked.dtype or "float32", backend=asked.backend
    )


def visible_labels(video: LabelledCase, features: Features) -> Timeline:
    """A case's labels, without those of seconds that have no picture."""
    labels = video.annotation.timeline
    if len(labels) != features.seconds:
        raise InputError("changed while it was read; run the command again once it is complete", video.case.files[0])
    is_blank = seconds_without_picture(features.facts.gaps, features.seconds)
    return replace(labels, phase_ids=np.where(is_blank, UNLABELLED, labels.phase_ids))


def score_head(
    head: Head,
    steps: PredictorSettings,
    videos: Sequence[tuple[LabelledCase, Features]],
    preset: Preset,
    leaked: Sequence[str],
    smooth: bool = False,
    delay: int = 0,
) -> SplitResult:
    weight = head.smoothing_weight if smooth else None
    pairs = {
        video.name: (
            visible_labels(video, own),
            timeline_from(own.values, head, steps, own.seconds, weight, delay=delay, gaps=own.facts.gaps),
        )
        for video, own in videos
    }
    return score_split(pairs, preset, seen_videos=leaked, cases=[video for video, _ in videos])


def _rows(features: Features, is_shown: NDArray[np.bool_]) -> Floats:
    return features.values if is_shown.all() else features.values[is_shown]


def _require_examples(labels: Sequence[Timeline], steps: PredictorSettings) -> None:
    phases, step = steps.phase_names, steps.step_seconds
    absent = _require_two_phases([timeline.phase_ids for timeline in labels], phases)
    at_steps = np.unique(np.concatenate([timeline.phase_ids[::step] for timeline in labels]))
    if missed := [phase for index, phase in enumerate(phases) if index not in at_steps and phase not in absent]:
        raise InputError(
            f"{listed(missed)}: too short for a frame every {step} s, so no frame shows "
            f"{'them' if len(missed) > 1 else 'it'}; give {setting_name('frame_interval')} 1"
        )


def _require_two_phases(labels: Sequence[NDArray[np.int64]], phases: Sequence[str]) -> list[str]:
    """Return those that do not occur."""
    present = {phase for ids in labels for phase in np.unique(ids).tolist()}
    absent = [phase for index, phase in enumerate(phases) if index not in present]
    if len(phases) - len(absent) < 2:
        raise InputError(f"the training videos show fewer than two phases; label some of {', '.join(absent)}")
    return absent
