"""One training run, whatever the kind of model: its splits, leaks, provenance and scores. `Method` has the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import progress
from ..cases.labelled import LabelledCase
from ..cases.splits import Splits
from ..checkpoints.model_card import derive_license
from ..checkpoints.provenance import Provenance
from ..errors import InputError, listed, setting_name
from ..records import Records
from ..records.basis import Basis
from ..records.splits import labelled_case
from ..runtime.run_options import LaterFrames
from ..storage.files import digest
from ..timeline import UNLABELLED
from .data_arguments import DataArguments
from .leaks import as_scored, check_leaks, seen_after, usable_splits
from .method import Learner, Method
from .results import RunResult, SplitResult, card_entries, score_split
from .settings import MemorySettings, RunSettings

ONLINE = LaterFrames()


class Completed(NamedTuple):
    learner: Learner
    results: RunResult


class Run:
    """Trains and scores models of one kind, with one set of settings. All ranks take its steps together.

    Args:
        shaping: The settings that shape the model, as `shaping_settings` gives them. A model records their hashes, so
            that a project can tell when it is out of date.
    """

    def __init__(self, settings: RunSettings | MemorySettings, shaping: Mapping[str, Any] | None = None) -> None:
        self.settings, self.data, self.shaping = settings, settings.data, shaping or {}
        self.method = _method_for(settings)

    @property
    def is_idle(self) -> bool:
        """Whether this is one of a launcher's further processes, where one is enough."""
        return not (self.method.is_first_rank or self.method.uses_every_rank)

    def prepare(self) -> None:
        """Fill the cache that `train` will read."""
        splits = self.data.find(may_lack_training=self.method.has_cases_from_elsewhere)
        self.method.prepare(self._usable(splits))

    def train(self) -> RunResult:
        """Train and score as the `--do_` flags ask, or without any, on all the splits that the settings name.

        Only the first rank gets the results.
        """
        if (folder := self.settings.training.output_dir) is None:
            raise InputError(f"name a folder for the model with {setting_name('output_dir')}")
        if self.is_idle:
            return {}
        label_files = _LabelFiles(self.data)  # Before they are read, so that no edit is missed.
        return self.complete(self._find_splits(), Path(folder).expanduser(), label_files=label_files).results

    def complete(
        self,
        found: Splits,
        folder: Path | None,
        seed: int | None = None,
        later: LaterFrames = ONLINE,
        label_files: "_LabelFiles | None" = None,
    ) -> Completed:
        """Take one model from its starting weights to its scores.

        Args:
            folder: Gets the model. None for a fold's that is not kept.
            label_files: To watch, as people may go on labelling for the hours that a run takes.
        """
        splits = self._usable(found)
        with self.method.start(splits, folder, seed) as learner:
            leaks = self._check_and_prepare(learner, splits)
            # Several ranks might each read other labels.
            if label_files and not self.method.uses_every_rank and label_files.were_edited():
                progress.say("The labels were edited meanwhile, and are read again")
                splits = self._usable(found := self._find_splits())
                leaks = self._check_and_prepare(learner, splits)

            if "train" in splits:
                learner.fit(splits, self._provenance(learner, found, splits))
                if label_files and label_files.were_edited():
                    splits = self._with_todays_test_labels(learner, found, splits)

            scored = {
                split: self._score(learner, split, splits[split], later, leaks[split])
                for split in ("validation", "test")
                if split in splits
            }
            results = {split: result for split, result in scored.items() if result}
            if folder and self.method.is_first_rank:
                saved = {} if later.smooth or later.delay else results  # A card's figures are online ones.
                provenance, entries = self._provenance(learner, found, splits), card_entries(saved, self.data.preset)
                learner.save(saved, replace(provenance, results=entries, model_id=learner.model_id()))
        return Completed(learner, results)

    def _score(
        self, learner: Learner, split: str, videos: Sequence[LabelledCase], later: LaterFrames, seen: Sequence[str] = ()
    ) -> SplitResult | None:
        """Score the seconds that have a picture. Only the first rank gets the result."""
        if (predictions := learner.predict(split, videos, later.smooth, later.delay)) is None:
            return None
        pairs = {}
        for video in videos:
            truth, prediction = video.annotation.timeline, predictions.timelines[video.name]
            with_picture = np.where(prediction.phase_ids == UNLABELLED, UNLABELLED, truth.phase_ids)
            pairs[video.name] = replace(truth, phase_ids=with_picture), prediction
        is_unrecorded = learner.provenance.has_unrecorded_training
        return score_split(pairs, self.data.preset, predictions.num_frames, seen, videos, is_unrecorded)

    def _find_splits(self) -> Splits:
        asked = self.settings.training
        return self.data.find_asked(
            asked.do_train, asked.do_eval, asked.do_predict, may_lack_training=self.method.has_cases_from_elsewhere
        )

    def _usable(self, splits: Splits) -> Splits:
        return usable_splits(splits, self.method.learns_around_unknown_phases)

    def _check_and_prepare(self, learner: Learner, splits: Splits) -> dict[str, list[str]]:
        """Refuse a leak, or a licence that cannot be had, before the long work. Return the leaks that are allowed."""
        start = self._starting_provenance(learner)
        leaks = check_leaks(splits, start.seen_recordings, self.data.include_seen)
        derive_license(start)
        learner.prepare(splits)
        return leaks

    def _starting_provenance(self, learner: Learner) -> Provenance:
        return replace(learner.provenance, dataset=self.data.preset.name, license=self.settings.training.license)

    def _provenance(self, learner: Learner, found: Splits, splits: Splits) -> Provenance:
        start, training = self._starting_provenance(learner), splits.get("train", ())
        with_a_say = splits if self.method.chooses_on_validation else {"train": training}
        # It has the cases that were left out too, or the model would be out of date from the start.
        basis = Basis.of([*found.get("train", ()), *found.get("validation", ())], self.shaping)
        return replace(
            start,
            training_videos=len(training) + start.feature_files,
            seen_recordings=seen_after(with_a_say, start.seen_recordings),
            labels_digest=digest(Basis.of(training, {}).labels),
            basis=basis.to_json(),
        )

    def _with_todays_test_labels(self, learner: Learner, found: Splits, splits: Splits) -> Splits:
        """Training may take days. Test labels that were corrected meanwhile are scored as corrected."""
        videos = [video for members in found.values() for video in members]
        records = Records(self.data.source(), only={video.name for video in videos})
        now = {record.name: labelled_case(record) for record in records if record.vouched and not record.problem}
        changed = Basis.of(videos, {}).changes(now.values(), {}).labelled
        edited = {video.name for video in videos if video.name in changed or video.name not in now}
        if learnt := sorted(edited - {video.name for video in found.get("test", ())}):
            progress.note(
                f"the labels of {listed(learnt)} changed during the run; the model has learnt, and records, "
                "those that it began with"
            )
        tested = [video.name for video in splits.get("test", ())]
        if edited.isdisjoint(tested):
            return splits
        if lost := [name for name in tested if name not in now or now[name].testing is None]:
            raise InputError(f"the labels of {listed(lost)} changed during the run, and can no longer be scored")
        splits = {**splits, "test": [as_scored(now[name]) for name in tested]}
        learner.prepare(splits)
        return splits


class _LabelFiles:
    def __init__(self, data: DataArguments) -> None:
        self._labels = data.source().labels
        self._stamps = self._stamps_now()

    def were_edited(self) -> bool:
        """Since this was last asked."""
        before, self._stamps = self._stamps, self._stamps_now()
        return before != self._stamps

    def _stamps_now(self) -> dict[Path, tuple[int, int]]:
        statuses = {path: path.stat() for path in (self._labels.files() if self._labels else ())}
        return {path: (status.st_size, status.st_mtime_ns) for path, status in statuses.items()}


def _method_for(settings: RunSettings | MemorySettings) -> Method:
    """The one place that knows the ways to train. Each is imported only when it is used, as one needs torch."""
    match settings:
        case MemorySettings():
            from .memory.method import MemoryMethod

            return MemoryMethod(settings)
        case RunSettings():
            from .finetune.method import ClipMethod

            return ClipMethod(settings)
