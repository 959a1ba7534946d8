"""Training a memory model: encode each recording once, fit the head to the stored features, score and save."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...cases.labelled import LabelledCase
from ...cases.pictures import PictureFolder
from ...cases.splits import Splits
from ...checkpoints.encoders import load_encoder
from ...checkpoints.model_card import derive_license
from ...checkpoints.provenance import provenance_from
from ...errors import InputError
from ...model import SurgformerMemoryForVideoClassification
from ...model.hmm import mean_lengths
from ...model.phase_memory import PhaseMemory
from ...prediction.labelling import timeline_from
from ...runtime.feature_store import Features
from ...runtime.run_options import RunOptions
from ...runtime.stored_encoder import open_encoder
from ...storage.files import digest
from ...storage.output_folder import OutputFolder
from ...timeline import UNLABELLED, Timeline
from ..leaks import note_leaks, seen_after
from ..recipe_files import MemorySettings
from ..results import RunResult, SplitResult, card_entries, score_split
from .fitting import Example, fit_head
from .model_folder import MemoryFolder

_USUAL_STATES = 4
# Frames closer together than 4 s are more alike, so the evidence of one counts for less.
_EVIDENCE_PER_SECOND, _SECONDS_TO_DIFFER = 0.0375, 4


def train_memory_model(settings: MemorySettings) -> RunResult:
    """Train, and score the splits that the `--do_` flags ask for, or without any, all that the settings name."""
    asked = settings.training
    if asked.output_dir is None:
        raise InputError("name a folder for the model with --output_dir")
    if int(os.environ.get("RANK", 0)):
        return {}  # Under a launcher, one process is enough.
    if asked.seed is not None:
        warnings.warn("--seed changes nothing: a memory model is fitted without randomness", stacklevel=1)
    is_selective = asked.do_train or asked.do_eval or asked.do_predict
    splits = settings.data.find_asked(is_selective, asked.do_eval, asked.do_predict)
    if "train" not in splits:
        raise InputError("there are no train videos: name them with --train_videos")

    with OutputFolder(Path(asked.output_dir).expanduser()) as output:
        trainer = MemoryTrainer(settings)
        folder = MemoryFolder(output, trainer.owner)
        folder.check({split: [video.name for video in videos] for split, videos in splits.items()})
        for split, videos in splits.items():
            print(trainer.describe(split, videos))
        results = trainer.fit_and_score(splits)
        provenance = replace(
            trainer.provenance,
            training_videos=len(splits["train"]),
            settings={"shrinkage": settings.model.shrinkage},
            results=card_entries(results, settings.data.preset),
            seen_recordings=seen_after({"train": splits["train"]}, trainer.provenance.seen_recordings),
        )
        if earlier := folder.save(trainer.model, trainer.processor, provenance, results):
            print(f"The model that was here is kept in {earlier}")
        print(f"Saved the model in {output.path}")
    return results


class _EncodedVideo(NamedTuple):
    features: Features
    truth: Timeline


class MemoryTrainer:
    """One encoder, under which any number of heads can be fitted in turn."""

    def __init__(self, settings: MemorySettings) -> None:
        self._settings, self._data, self._preset = settings.model, settings.data, settings.data.preset
        chosen = settings.model
        if not (name := chosen.model_name_or_path):
            raise InputError("name the encoder with --model_name_or_path, such as facebook/dinov2-small")
        encoder = load_encoder(
            name, chosen.image_size, chosen.frame_interval, chosen.crop_margin, self._preset.crop_margin
        )
        self.processor, self._step = encoder.processor, encoder.processor.frame_interval
        usual_weight = _EVIDENCE_PER_SECOND * min(self._step, _SECONDS_TO_DIFFER)
        self._head_settings = {
            "centring": chosen.centring,
            "evidence_weight": usual_weight if chosen.evidence_weight is None else chosen.evidence_weight,
        }
        self._build_model = encoder.build_model
        self.model = self._blank_model(_USUAL_STATES if chosen.states_per_phase is None else chosen.states_per_phase)

        kind = "a frozen Surgformer" if self.model.config.encodes_clips else "a frozen image backbone"
        self.provenance = replace(
            provenance_from(name, kind), dataset=self._preset.name, license=settings.training.license
        )
        derive_license(self.provenance)  # A licence that cannot be had is refused now, not after encoding.
        asked = settings.training
        options = RunOptions(device="cpu" if asked.use_cpu else asked.device, dtype=asked.dtype, backend=asked.backend)
        self._encoder = open_encoder(encoder, options, self._data.cache_dir)
        self._encoded: dict[str, _EncodedVideo] = {}

    @property
    def owner(self) -> str:
        """What the models of one team's rounds of labelling and training have in common."""
        return "memory " + digest(self._encoder.identity, self._preset.phases)

    def describe(self, split: str, videos: Sequence[LabelledCase]) -> str:
        """It encodes the videos, unless their features are stored."""
        ids = np.concatenate([self._encode(video).truth.phase_ids for video in videos])
        unlabelled = int((ids == UNLABELLED).sum())
        return (
            f"{split}: {len(videos)} video{'s' * (len(videos) > 1)}, {len(ids) - unlabelled} s labelled, "
            f"{unlabelled} s unlabelled and left out"
        )

    def fit_and_score(
        self, splits: Splits, smooth: bool = False, delay: int = 0, operation: str | None = None
    ) -> RunResult:
        """Fit a new head, as `model`, on the "train" split alone, and score the others."""
        leaks = note_leaks(splits, self.provenance.seen_recordings)
        self._fit(splits["train"])
        return {split: self._score(splits[split], smooth, delay, leaked) for split, leaked in leaks.items()}

    def _blank_model(self, states: int) -> SurgformerMemoryForVideoClassification:
        return self._build_model(self._preset.phases, states_per_phase=states, **self._head_settings)

    def _encode(self, video: LabelledCase) -> _EncodedVideo:
        if video.name not in self._encoded:
            case = video.case
            pictures = PictureFolder(case.files[0], case.frame_fps, case.video_fps) if case.is_pictures else None
            features = self._encoder.features(video.name, pictures or case.files)
            last_frame = int(pictures.times[-1]) if pictures else features.seconds - 1
            truth = video.labels_for(features.seconds, last_frame, self._data.max_length_difference)
            self._encoded[video.name] = _EncodedVideo(features, truth)
        return self._encoded[video.name]

    def _fit(self, videos: Sequence[LabelledCase]) -> None:
        examples, phases = [], self._preset.phases
        for features, truth in map(self._encode, videos):
            labels = truth.phase_ids[:: self._step]
            examples.append(Example(features.values[: len(labels)], labels))
        lengths = mean_lengths([labels[labels != UNLABELLED] for _, labels in examples], len(phases))
        _note_thin_evidence(dict(zip(phases, lengths.tolist(), strict=True)), len(videos), self._step)

        # A phase cannot be passed in fewer steps than it has states.
        states = self._settings.states_per_phase or int(np.clip(lengths[lengths > 0].min() // 2, 1, _USUAL_STATES))
        self.model = self._blank_model(states)
        arrays = fit_head(examples, len(phases), states, shrinkage=self._settings.shrinkage, **self._head_settings)
        self.model.memory_head.set_arrays(arrays)

    def _score(self, videos: Sequence[LabelledCase], smooth: bool, delay: int, leaked: Sequence[str]) -> SplitResult:
        head = PhaseMemory(self.model.memory_head.arrays(), **self.model.head_settings())
        settings = replace(self._encoder.predictor.settings, phase_names=self._preset.phases)
        weight, pairs = head.smoothing_weight if smooth else None, {}
        for video in videos:
            features, truth = self._encode(video)
            pairs[video.name] = truth, timeline_from(features.values, head, settings, len(truth), weight, delay=delay)
        return score_split(pairs, self._preset, seen_videos=leaked)


def _note_thin_evidence(mean_steps: dict[str, float], videos: int, step_seconds: int) -> None:
    absent = [phase for phase, steps in mean_steps.items() if not steps]
    if len(mean_steps) - len(absent) < 2:
        raise InputError(f"the training videos show fewer than two phases; label some of {', '.join(absent)}")
    if absent:
        warnings.warn(
            f"no training video has an example of {', '.join(absent)}, so the model will never predict "
            f"{'them' if len(absent) > 1 else 'it'}",
            stacklevel=1,
        )
    if step_seconds > 1 and (short := [phase for phase, steps in mean_steps.items() if 0 < steps < 3]):
        warnings.warn(
            f"{', '.join(short)}: too short for a frame every {step_seconds} s; try --frame_interval 1", stacklevel=1
        )
    if videos == 1:
        warnings.warn(
            "there is only one training video: the model cannot tell a phase from this patient's looks, "
            "and will do poorly on others; label at least three",
            stacklevel=1,
        )
