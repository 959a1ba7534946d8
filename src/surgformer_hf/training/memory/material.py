"""What a memory model learns from: the stored features of its cases, and other sites' files of features."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ...cases.case import Case
from ...cases.joined_video import seconds_without_picture
from ...cases.labelled import LabelledCase
from ...cases.operations import operation_keys
from ...cases.splits import Splits
from ...errors import InputError, counted, listed, setting_name
from ...labels.annotations import errors_together
from ...outside import OutsideMarks
from ...records import Records
from ...records.basis import teaching_outside
from ...runtime.feature_store import Features
from ...runtime.predictor import Floats, PredictorSettings
from ...runtime.run_options import RunOptions
from ...runtime.stored_encoder import NamedEncoder, StoredEncoder
from ...spot_checks import SpotChecks
from ...storage.identity import sampled_identity
from ...timeline import UNLABELLED, Timeline
from ..leaks import phases_shown, seen_among, why_not_scored
from ..settings import MemorySettings
from .arguments import MemoryRunArguments
from .choosing import INTERVALS, choose_interval
from .feature_files import FeatureFile, read_feature_files, without_repeats
from .fitting import Example

_ENCODER_CHOICES = ("image_size", "crop_margin", "architecture", "image_mean", "image_std")


class Sources:
    """The encoder and the feature files of a run's settings. All folds share them, and each is opened once."""

    def __init__(self, settings: MemorySettings) -> None:
        self.settings = settings
        self.encoder: Callable[[int | None], NamedEncoder] = cache(self._open_encoder)
        """At a frame interval, or at the encoder's usual one."""

    @property
    def encoder_name(self) -> str:
        if not (name := self.settings.model.model_name_or_path):
            raise InputError(f"name the encoder with {setting_name('encoder')}, such as facebook/dinov2-small")
        return name

    @property
    def encodes_clips(self) -> bool:
        return self.encoder(self.settings.model.frame_interval).predictor.settings.num_frames > 1

    @cached_property
    def feature_files(self) -> list[FeatureFile]:
        return read_feature_files(self.settings.model.feature_files, self.settings.data.preset.phases)

    def _open_encoder(self, frame_interval: int | None) -> NamedEncoder:
        model, data, training = self.settings
        choices = {name: getattr(model, name) for name in _ENCODER_CHOICES}
        choices |= {"frame_interval": frame_interval, "usual_crop_margin": data.usual_crop_margin}
        return NamedEncoder(self.encoder_name, run_options(training), data.cache_dir, **choices)


class Material:
    """One model's. Making it chooses the frame interval, and refuses all that can be refused without encoding.

    Attributes:
        files: The feature files that it trains on.
        steps: The encoder's settings, with the model's phases.
    """

    def __init__(self, sources: Sources, splits: Splits) -> None:
        self._sources, self._splits, self._data = sources, splits, sources.settings.data
        self._features: dict[str, Features] = {}
        phases = self._data.preset.phases
        self.files = without_repeats(sources.feature_files, self._own_recordings())
        labels = [video.annotation.timeline for video in splits.get("train", ())]
        labels += [file.timeline(phases) for file in self.files]
        self.encoder = self._choose_encoder(labels)
        self.steps = replace(self.encoder.predictor.settings, phase_names=phases)
        if errors := list(filter(None, map(self._misfit, self.files))):
            raise errors_together(errors)
        if "train" in splits:
            _require_examples(labels, self.steps)

    def encode(self) -> None:
        self._features = encode_videos(self.encoder, self._splits)

    def features(self, video: LabelledCase) -> Features:
        return self._features[video.name]

    def describe(self) -> Iterator[str]:
        """A line for each split, once it is encoded."""
        for split, videos in self._splits.items():
            labels = [self._labels_with_picture(video) for video in videos]
            labelled = sum(int((ids != UNLABELLED).sum()) for ids in labels)
            yield (
                f"{split}: {counted(len(videos), 'video', 'videos')}, {labelled} s labelled, "
                f"{sum(map(len, labels)) - labelled} s unlabelled and left out"
            )
        if self.files:
            labelled = sum(int((file.labels != UNLABELLED).sum()) * file.step_seconds for file in self.files)
            yield f"from elsewhere: {counted(len(self.files), 'feature file', 'feature files')}, {labelled} s labelled"

    def examples(self, videos: Sequence[LabelledCase], seen_by_encoder: Collection[str]) -> list[Example]:
        """Those videos' and the feature files'. What trained the encoder looks too easy to it, and tests nothing."""
        phases, names = self._data.preset.phases, [video.name for video in videos]
        operations = operation_keys(names, self._data.operation, {v.name: v.annotation.operation for v in videos})
        seen = {operations[name] for name in seen_among(videos, seen_by_encoder)}
        taught = phases_shown(videos) | {s.phase for file in self.files for s in file.timeline(phases).segments}
        examples = []
        for video in videos:
            is_testable = operations[video.name] not in seen and not why_not_scored(video, taught)
            examples.append(self._example(video, operations[video.name], is_testable))
        for file in self.files:
            knows_all = taught.isdisjoint(phases[phase] for phase in file.unknown_phases)
            is_testable = knows_all and file.identities.isdisjoint(seen_by_encoder)
            examples.append(file.example(self.steps.step_seconds, is_testable))
        examples = [example for example in examples if (example.labels != UNLABELLED).any()]
        _require_two_phases([example.labels for example in examples], phases)
        return examples

    def lessons_on_outside(self, records: Records) -> Iterator[tuple[Floats, int, OutsideMarks]]:
        """What people have marked as outside the body, or cleared, in any case that is not kept for scoring."""
        scored = {video.name for split, videos in self._splits.items() if split != "train" for video in videos}
        marked = [record for record in teaching_outside(records) if record.name not in scored]
        for record, features in zip(marked, self.encoder.features_of([each.case for each in marked]), strict=True):
            yield features.values, self.steps.step_seconds, record.outside_marks

    def _own_recordings(self) -> set[str]:
        drawn = SpotChecks.read(self._data.project).drawn if self._data.project else ()
        videos = (video for members in self._splits.values() for video in members)
        return {*drawn, *(identity for video in videos for identity in _identities(video.case))}

    def _choose_encoder(self, labels: Sequence[Timeline]) -> NamedEncoder:
        given = self._sources.settings.model.frame_interval
        encoder = self._sources.encoder(given)
        if given or self._sources.encodes_clips:  # A clip's interval is the one that its model was trained with.
            return encoder
        usual = encoder.predictor.settings.step_seconds
        interval = max([min(choose_interval(labels), usual), *(file.step_seconds for file in self.files)])
        return encoder if interval == usual else self._sources.encoder(interval)

    def _misfit(self, file: FeatureFile) -> InputError | None:
        """Why the file cannot train beside our features, if it cannot."""
        step = self.steps.step_seconds
        # A fingerprint covers the frame interval of the model that wrote the file, which changes no picture's feature.
        others = () if self._sources.encodes_clips else (None, file.step_seconds, *INTERVALS)
        encoders = chain([self.encoder], map(self._sources.encoder, others))
        if not any(file.is_from(encoder.predictor.network_fingerprint) for encoder in encoders):
            choices = f"{setting_name('crop_margin')} or {setting_name('image_size')}"
            cause = f"comes from another encoder than ours, or from one with another {choices}"
            return InputError(f"{cause}; both sites need the same", file.path)
        if step % file.step_seconds:
            cause = f"has a feature every {file.step_seconds} s, and the model takes one every {step} s"
            return InputError(f"{cause}; give {setting_name('frame_interval')} {file.step_seconds}", file.path)
        return None

    def _example(self, video: LabelledCase, operation: str, is_testable: bool) -> Example:
        """The head never sees a step with no picture, here or in prediction."""
        features, step = self.features(video), self.steps.step_seconds
        is_shown = ~seconds_without_picture(features.facts.gaps, features.seconds)[::step]
        labels = video.annotation.timeline.phase_ids[::step][is_shown]
        testing = video.testing.phase_ids[::step][is_shown] if is_testable and video.testing else None
        unknown = tuple(map(self.steps.phase_names.index, video.unknown_phases))
        return Example(partial(_rows, features, is_shown), labels, operation, testing, unknown)

    def _labels_with_picture(self, video: LabelledCase) -> NDArray[np.int64]:
        features, labels = self.features(video), video.annotation.timeline
        return np.where(seconds_without_picture(features.facts.gaps, features.seconds), UNLABELLED, labels.phase_ids)


def run_options(asked: MemoryRunArguments) -> RunOptions:
    return asked.part(RunOptions, device="cpu" if asked.use_cpu else asked.device)


def encode_videos(encoder: StoredEncoder, splits: Splits) -> dict[str, Features]:
    """By name, the features of all the splits' videos. Those that are not stored are encoded together."""
    videos = [video for members in splits.values() for video in members]
    encoded = {}
    for video, features in zip(videos, encoder.features_of([video.case for video in videos]), strict=True):
        if len(video.annotation.timeline) != features.seconds:
            cause = "changed while it was read; run the command again once it is complete"
            raise InputError(cause, video.case.files[0])
        encoded[video.name] = features
    return encoded


def _identities(case: Case) -> set[str]:
    return {sampled_identity(case.files), *case.file_samples()}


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
