"""The results that an output folder holds already: which need not be computed again, and which may be replaced."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from ...cases.case import Case
from ...cases.joined_video import seconds_without_picture
from ...errors import InputError
from ...results.case_files import adopt, is_earlier_state
from ...results.exports import SUMMARY_NAME
from ...results.folder import Result, ResultFolder, name_suffix
from ...results.output_options import SUFFIXES
from ...runtime.feature_store import RecordingFacts
from ...storage.identity import same_recording, sample_of
from ...storage.output_folder import OutputFolder
from ...timeline import UNLABELLED, Timeline
from .settings import Request


class Place(NamedTuple):
    """Where a recording's results go.

    Attributes:
        outdated: The owner key of each file about an earlier state of the recording, which they replace.
        is_taken: Whether the case's own name is that of files about something else.
    """

    name: str
    identity: str
    outdated: dict[str, str]
    is_taken: bool = False


class Answers(NamedTuple):
    timeline: Timeline
    dtype: str | None
    facts: RecordingFacts


class StoredResults:
    def __init__(self, folder: OutputFolder, request: Request) -> None:
        self.folder, self.results, self._request = folder, ResultFolder(folder.path), request

    def place_for(self, case: Case, identity: str) -> Place:
        """Under the case's name, unless that is the summary's, another recording's or that of someone else's JSON."""
        aside = case.name + name_suffix(identity)
        for name in (case.name, aside):  # Another process of this run may have written it.
            if self.results.named(name) is None:
                self.results.reread(name)
        own, outdated = None, dict[str, str]()
        for result in self.results.of_name(case.name):
            if result.recording and same_recording(result.recording, identity):
                own = own or result.name
            elif result.recording and is_earlier_state(result, case):
                adopt(self.folder, result)
                outdated |= self._owners(result.name) | {f"{result.name}.json": result.recording}
        if own:
            return Place(own, identity, outdated)
        if case.name.casefold() == PurePosixPath(SUMMARY_NAME).stem:
            return Place(aside, identity, outdated)

        others = {file: owner for file, owner in self._owners(case.name).items() if file not in outdated}
        is_foreign = (self.folder.path / f"{case.name}.json").exists() and f"{case.name}.json" not in others | outdated
        if is_foreign or any(sample_of(owner) != sample_of(identity) for owner in others.values()):
            return Place(aside, identity, outdated, is_taken=True)
        return Place(
            case.name, identity, outdated | {f: o for f, o in others.items() if not same_recording(o, identity)}
        )

    def finished(self, case: Case, place: Place, truth: Timeline | None) -> Result | None:
        """The JSON is written last, so one that matches vouches for the files that it lists."""
        result = self.results.named(place.name)
        if not (result and result.recording and same_recording(result.recording, place.identity)):
            return None
        stored = result.prediction
        is_asked = self._request.has_its_answers(case, stored) and self._request.has_its_outputs(case, stored, truth)
        is_there = all((self.folder.path / (place.name + suffix)).is_file() for suffix in stored.outputs)
        return result if is_asked and is_there else None

    def identify_fully(self, result: Result, case: Case) -> Result | None:
        """Tie an older release's result to the whole of its recording, in the ledger alone.

        None if the result has to be written again, as it does not show that the recording is cut off or has gaps.
        """
        if result.recording == (identity := case.identity()):
            return result
        recording = case.open()
        if RecordingFacts.of(recording) != RecordingFacts() or recording.seconds != result.seconds:
            return None
        adopt(self.folder, result)
        self.folder.adopt([file for file in self._owners(result.name) if self.folder.owns(file, identity)], identity)
        return self.results.reread(result.name)

    def is_corrected(self, place: Place) -> bool:
        """Whether someone has changed the case's table."""
        table = f"{place.name}.csv"
        return self.folder.is_for(table, place.identity) and not self.folder.owns(table, place.identity)

    def check_before_overwriting(self, place: Place) -> None:
        if place.name in self.results.damaged:
            raise InputError(f"{self.results.damaged[place.name]}; delete it to have the case labelled again")
        if result := self.results.named(place.name):
            adopt(self.folder, result)
        for file, owner in place.outdated.items():
            self.folder.check([file], owner)
        wanted = (place.name + suffix for suffix in (".json", *self._request.suffixes))
        self.folder.check([file for file in wanted if file not in place.outdated], place.identity)

    def remove_outdated(self, place: Place) -> None:
        self.check_before_overwriting(place)
        for file in sorted(place.outdated, key=lambda file: file.endswith(".json")):
            self.folder.remove([file], place.outdated[file])
            if file.endswith(".json"):
                self.results.reread(file.removesuffix(".json"))

    def answers(self, case: Case) -> Answers | None:
        """From a result, under any name, whose table holds what the model would say of this recording now."""
        identity = case.identity()
        for result in self.results.of_recording(identity):
            if not self._request.has_its_answers(case, stored := result.prediction):
                continue
            adopt(self.folder, result)
            if not all(self.folder.owns(result.name + suffix, identity) for suffix in (".json", ".csv")):
                continue
            if (timeline := result.timeline()).probabilities is None:
                continue
            if stored.package_version:
                return Answers(timeline, stored.settings.dtype, RecordingFacts(stored.incomplete, joints=stored.joints))
            recording = case.open()
            if recording.seconds == result.seconds:
                facts = RecordingFacts.of(recording)
                return Answers(_without_gaps(timeline, facts), stored.settings.dtype, facts)
        return None

    def _owners(self, name: str) -> dict[str, str]:
        files = (name + suffix for suffix in SUFFIXES)
        present = (file for file in files if (self.folder.path / file).exists())
        return {file: owner for file in present if (owner := self.folder.owner_of(file)) is not None}


def _without_gaps(timeline: Timeline, facts: RecordingFacts) -> Timeline:
    assert timeline.probabilities is not None
    is_blank = seconds_without_picture(facts.gaps, len(timeline))
    even = np.float32(1 / len(timeline.phase_names))
    return replace(
        timeline,
        phase_ids=np.where(is_blank, UNLABELLED, timeline.phase_ids),
        probabilities=np.where(is_blank[:, None], even, timeline.probabilities),
    )
