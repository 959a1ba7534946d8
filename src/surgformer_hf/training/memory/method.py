"""The memory model's way of training: encode each recording once, and fit a head to the stored features."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ... import progress
from ...cases.labelled import LabelledCase
from ...cases.splits import Splits
from ...checkpoints.provenance import FROZEN_BACKBONE, Provenance, load_provenance, provenance_from
from ...errors import InputError, MissingInputError, listed, setting_name
from ...prediction.labelling import timeline_from
from ...records import Records
from ...records.basis import marks_digest
from ...runtime.feature_store import Features
from ...runtime.fingerprints import memory_fingerprint
from ...runtime.loading import open_predictor, remember_checkpoint
from ...runtime.manifest import Manifest
from ...runtime.predictor import Head, PredictorSettings
from ...runtime.stored_encoder import StoredEncoder
from ...storage.output_folder import OutputFolder
from ..leaks import has_accepted, seen_among, without_accepted
from ..method import Learner, Method, Predictions
from ..results import RunResult
from ..settings import MemorySettings
from .choosing import LEAST_OPERATIONS, FittedHead, fit_as_chosen, fit_head, refit_head
from .fitting import Example
from .material import Material, Sources, encode_videos, run_options
from .model_folder import Lessons, MemoryFolder, ScoresFolder, is_memory_model, take_over_copied_model


class MemoryMethod(Method):
    uses_every_rank = False
    chooses_on_validation = False
    keeps_fold_models = False
    learns_around_unknown_phases = True

    def __init__(self, settings: MemorySettings) -> None:
        self._settings, self._sources = settings, Sources(settings)
        self.has_cases_from_elsewhere = bool(settings.model.feature_files)

    @property
    def is_first_rank(self) -> bool:
        return not int(os.environ.get("RANK", 0))

    def recipe(self) -> dict[str, Any]:
        model, _, running = self._settings
        of_model = {name: value for name, value in asdict(model).items() if name != "feature_files"}
        return {"method": "memory", **of_model, "backend": running.backend, "dtype": running.dtype}

    def prepare(self, splits: Splits) -> None:
        material = Material(self._sources, splits)
        material.encode()
        for line in material.describe():
            progress.say(line)

    @contextmanager
    def start(self, splits: Splits, folder: Path | None, seed: int | None = None) -> Iterator[Learner]:
        asked = self._settings.training
        if "train" not in splits and not (asked.do_eval or asked.do_predict):
            raise InputError(f"there are no train videos: name them with {setting_name('train_videos')}")
        with OutputFolder(folder) if folder else nullcontext() as output:
            if output:
                take_over_copied_model(output)
            if "train" in splits:
                seed = (asked.seed or 0) if seed is None else seed
                yield NewModel(self._sources, self._starting_provenance, output, seed)
            else:
                assert output is not None
                yield _SavedModel(self._settings, output)

    @cached_property
    def _starting_provenance(self) -> Provenance:
        name = self._sources.encoder_name
        kind = "a frozen Surgformer" if self._sources.encodes_clips else FROZEN_BACKBONE
        if is_memory_model(name):
            progress.note(
                f"{name} is a memory model. Only its frozen encoder is used, and nothing that it has learnt of phases. "
                f"To use that, predict with it; to learn from its operations too, give their "
                f"{setting_name('feature_files')}"
            )
        return provenance_from(name, kind)


class NewModel(Learner):
    """
    Attributes:
        material: What it learns from, once it is prepared.
        head: Once it is fitted.
    """

    material: Material
    head: FittedHead
    _folder: MemoryFolder

    def __init__(self, sources: Sources, start: Provenance, output: OutputFolder | None, seed: int) -> None:
        self._sources, self._start, self._output, self._seed = sources, start, output, seed
        self._given, self._phases = sources.settings.model, sources.settings.data.preset.phases
        self._learnt: dict[str, Any] = {}

    @property
    def provenance(self) -> Provenance:
        return replace(self._start, **self._learnt)

    def prepare(self, splits: Splits) -> None:
        _, data, asked = self._sources.settings
        self.material = Material(self._sources, splits)
        if self._output:
            self._folder = MemoryFolder(self._output, self.material.encoder, self._phases, data.cache_dir)
            self._folder.check(_names(splits), asked.replace_model)
        self.material.encode()

    def fit(self, splits: Splits, provenance: Provenance) -> None:
        examples, files = self.material.examples(splits["train"], self._start.seen_recordings), self.material.files
        is_fold = self._output is None
        for line in () if is_fold else self.material.describe():
            progress.say(line)
        self.head = self._fit_head(examples, splits["train"])
        self._learnt = {
            "settings": self._settings_for_card(),
            "feature_files": len(files),
            "seen_recordings": sorted(set(self._start.seen_recordings).union(*(file.identities for file in files))),
        }
        if not is_fold:
            self._report_caveats(examples, splits["train"])
            self._report_choice()

    def predict(self, split: str, videos: Sequence[LabelledCase], smooth: bool, delay: int) -> Predictions:
        features = {video.name: self.material.features(video) for video in videos}
        return _predict(self.head.memory(), self.material.steps, features, smooth, delay)

    def model_id(self) -> str:
        network = self.material.encoder.manifest.identify_network()
        return memory_fingerprint(network, self.head.arrays, self.head.settings.stored(), self._phases)

    def save(self, results: RunResult, provenance: Provenance) -> None:
        assert self._output is not None and provenance.basis is not None
        lessons: Lessons = ()
        if not self._sources.encodes_clips:  # Else the default encoder looks for what is outside the body.
            records = Records(self._sources.settings.data.source(may_be_empty=True), measure=False)
            lessons = self.material.lessons_on_outside(records)
            provenance = replace(provenance, basis=provenance.basis | {"outside_marks": marks_digest(records)})
        self._folder.save(self.head, provenance, results, lessons)
        remember_checkpoint(self._output.path, self._manifest())
        progress.say(f"Saved the model in {self._output.path}")

    def refit(self, videos: Sequence[LabelledCase]) -> "NewModel":
        examples, fewer = self.material.examples(videos, self._start.seen_recordings), copy(self)
        fewer.head = refit_head(examples, len(self._phases), self._given, self.head, self._seed)
        return fewer

    def chosen_settings(self) -> dict[str, Any]:
        """By the names of the flags that would fix them."""
        return {"frame_interval": self.material.steps.step_seconds} | self.head.chosen()

    def _fit_head(self, examples: Sequence[Example], videos: Sequence[LabelledCase]) -> FittedHead:
        """Accepted labels teach the final head, and none of those that are scored on the operations left out."""
        phases, given, seed = len(self._phases), self._given, self._seed
        if not any(map(has_accepted, videos)):
            return fit_head(examples, phases, given, seed)
        try:
            by_people = self.material.examples(without_accepted(videos), self._start.seen_recordings)
        except InputError:  # People's own labels show too little to choose anything on.
            return fit_head([example._replace(testing=None) for example in examples], phases, given, seed)
        return fit_as_chosen(examples, phases, given, fit_head(by_people, phases, given, seed), seed)

    def _manifest(self) -> Manifest:
        """As loading the saved model would give it."""
        model_id = self.model_id()
        return replace(
            self.material.encoder.manifest,
            settings=self.material.steps,
            head_arrays=self.head.arrays,
            head_settings=self.head.settings.stored(),
            identify=lambda: model_id,
        )

    def _settings_for_card(self) -> dict[str, Any]:
        settings = self.head.chosen()
        if self.head.design.head == "tcn":
            settings |= {name: value for name, value in vars(self._given).items() if name.startswith("tcn_") and value}
            settings["seed"] = self._seed
        if expected := self._expected_accuracy:
            settings |= dict(zip(("held_out_accuracy", "held_out_accuracy_smoothed"), expected, strict=True))
        return settings

    @property
    def _expected_accuracy(self) -> tuple[float, float] | None:
        """None where the encoder may have been trained on the very operations that were left out."""
        return None if self._start.has_unrecorded_training else self.head.expected_accuracy

    @property
    def _inherits_uncut_margin(self) -> bool:
        data = self._sources.settings.data
        is_open = self._given.crop_margin is None and not (data.dataset or self._sources.encodes_clips)
        return is_open and data.follows_uncropped_model

    def _report_caveats(self, examples: Sequence[Example], videos: Sequence[LabelledCase]) -> None:
        absent = [name for phase, name in enumerate(self._phases) if not any(phase in each.labels for each in examples)]
        if absent:
            progress.note(
                f"no training video has an example of {', '.join(absent)}, so the model will never predict "
                f"{'them' if len(absent) > 1 else 'it'}"
            )
        if len(examples) == 1:
            progress.note(
                "there is only one training video: the model cannot tell a phase from this patient's looks, "
                "and will do poorly on others; label at least three"
            )
        if seen := seen_among(videos, self._start.seen_recordings):
            progress.note(
                f"the encoder was trained or chosen on {listed(seen)}; they train the head, and have no say in its "
                "settings, its confidence or the accuracy to expect"
            )
        if self._inherits_uncut_margin:
            progress.note(
                "black margins and bars are left on, as they were for the earlier model, whose stored features serve; "
                f"to cut them, which is safer, give {setting_name('crop_margin')} true"
            )
        if self._start.has_unrecorded_training:
            progress.note("the encoder does not record what it was trained on, so no accuracy to expect is given")

    def _report_choice(self) -> None:
        head = self.head
        lone = f"only one operation has {listed([self._phases[phase] for phase in head.lone_phases])}"
        chosen = ", ".join(
            f"{setting_name(name)} {str(value).lower()}" for name, value in self.chosen_settings().items()
        )
        if head.is_chosen:
            progress.say(f"Chosen by leaving out training operations, where not given: {chosen}")
            if head.lone_phases:
                progress.say(f"That check leaves out what it cannot test: {lone}")
        else:
            too_few = f"choosing needs {LEAST_OPERATIONS} operations that can be tested on"
            cause = too_few if head.tested_operations < LEAST_OPERATIONS else lone
            progress.say(f"Trained with the defaults, where not given, as {cause}: {chosen}")
        if self._expected_accuracy:
            online, smoothed = self._expected_accuracy
            progress.say(
                f"Accuracy to expect on new operations: about {online:.0f}% online, and {smoothed:.0f}% smoothed"
            )


class _SavedModel(Learner):
    """The model that is in the output folder, for a run that only scores."""

    def __init__(self, settings: MemorySettings, output: OutputFolder) -> None:
        if not (output.path / "config.json").is_file():
            raise MissingInputError(f"holds no model to score; add {setting_name('do_train')}", output.path)
        predictor = open_predictor(output.path, run_options(settings.training))
        if not predictor.head.is_stateful:
            raise InputError("holds a Surgformer, and the recipe is a memory model's", output.path)
        if (phases := predictor.settings.phase_names) != settings.data.preset.phases:
            raise InputError(f"holds a model of other phases: {listed(phases, 20)}", output.path)
        self._predictor, self._encoder = predictor, StoredEncoder(predictor, settings.data.cache_dir)
        self._folder, self._provenance = ScoresFolder(output), load_provenance(output.path)
        self._features: dict[str, Features] = {}

    @property
    def provenance(self) -> Provenance:
        return self._provenance

    def prepare(self, splits: Splits) -> None:
        self._folder.check(_names(splits))
        self._features = encode_videos(self._encoder, splits)

    def fit(self, splits: Splits, provenance: Provenance) -> None:
        raise AssertionError("a run that only scores fits nothing")

    def predict(self, split: str, videos: Sequence[LabelledCase], smooth: bool, delay: int) -> Predictions:
        features = {video.name: self._features[video.name] for video in videos}
        return _predict(self._predictor.head, self._predictor.settings, features, smooth, delay)

    def model_id(self) -> str:
        return self._predictor.fingerprint

    def save(self, results: RunResult, provenance: Provenance) -> None:
        """What was measured before stays on the card, for the splits that were not scored now."""
        earlier = [entry for entry in self._provenance.results if entry["split"] not in results]
        self._folder.save(results, replace(self._provenance, results=earlier + provenance.results), self.model_id())


def _predict(
    head: Head, steps: PredictorSettings, features: Mapping[str, Features], smooth: bool, delay: int
) -> Predictions:
    weight = head.smoothing_weight if smooth else None
    return Predictions(
        {
            name: timeline_from(each.values, head, steps, each.seconds, weight, delay=delay, gaps=each.facts.gaps)
            for name, each in features.items()
        }
    )


def _names(splits: Splits) -> dict[str, list[str]]:
    return {split: [video.name for video in videos] for split, videos in splits.items()}
