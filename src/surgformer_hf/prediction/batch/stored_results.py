"""The results that an output folder holds already: which need not be computed again, and which may be replaced."""

from pathlib import PurePosixPath
from typing import NamedTuple

from ...cases.case import Case
from ...errors import InputError
from ...migrations.results import answers_with_facts, tie_to_whole_recording
from ...results.case_files import is_earlier_state
from ...results.exports import SUMMARY_NAME
from ...results.folder import Result, ResultFolder, name_suffix
from ...results.output_options import SUFFIXES
from ...results.recognising import adopt_unchanged
from ...runtime.feature_store import Features, RecordingFacts
from ...storage.identity import Identity, same_recording, sample_of
from ...storage.output_folder import OutputFolder
from ...stored_prediction import StoredPrediction
from ...timeline import Timeline
from .settings import PageExtras, Request


class Destination(NamedTuple):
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
    """A model's, with the features that they were just computed from, or the result that they were taken from."""

    timeline: Timeline
    facts: RecordingFacts
    dtype: str | None
    features: Features | None = None
    taken_from: StoredPrediction | None = None


class StoredResults:
    def __init__(self, folder: OutputFolder, request: Request) -> None:
        self.folder, self.results, self._request = folder, ResultFolder(folder.path), request
        adopt_unchanged(folder, self.results)

    def destination_for(self, case: Case, identity: str) -> Destination:
        """Under the case's name, unless that is the summary's, another recording's or that of someone else's JSON."""
        aside = case.name + name_suffix(identity)
        for name in (case.name, aside):  # Another process of this run may have written it.
            if self.results.named(name) is None:
                self.results.reread(name)
        earlier_name, outdated = None, dict[str, str]()
        for result in self.results.of_name(case.name):
            if result.recording and same_recording(result.recording, identity):
                earlier_name = earlier_name or result.name
            elif result.recording and is_earlier_state(result, case):
                outdated |= self._owners(result.name) | {f"{result.name}.json": result.recording}
        if earlier_name:
            return Destination(earlier_name, identity, outdated)
        if case.name.casefold() == PurePosixPath(SUMMARY_NAME).stem:
            return Destination(aside, identity, outdated)

        others = {file: owner for file, owner in self._owners(case.name).items() if file not in outdated}
        is_foreign = (self.folder.path / f"{case.name}.json").exists() and f"{case.name}.json" not in others | outdated
        if is_foreign or any(sample_of(owner) != sample_of(identity) for owner in others.values()):
            return Destination(aside, identity, outdated, is_taken=True)
        return Destination(
            case.name, identity, outdated | {f: o for f, o in others.items() if not same_recording(o, identity)}
        )

    def finished(self, case: Case, destination: Destination, page: PageExtras) -> Result | None:
        """The result that is all that is asked for, as far as the recording's identity is known.

        The JSON is written last, so one that matches vouches for the files that it lists.
        """
        result = self.results.named(destination.name)
        if not (result and result.recording and same_recording(result.recording, destination.identity)):
            return None
        stored = result.prediction
        is_asked = self._request.has_its_answers(case, stored) and self._request.has_its_outputs(case, stored, page)
        is_there = all((self.folder.path / (destination.name + suffix)).is_file() for suffix in stored.outputs)
        if not (is_asked and is_there):
            return None
        if Identity(destination.identity).is_whole and result.recording != destination.identity:
            return self.results.reread(result.name) if tie_to_whole_recording(self.folder, result, case) else None
        return result

    def is_corrected(self, destination: Destination) -> bool:
        """Whether someone has changed the case's table."""
        table = f"{destination.name}.csv"
        return self.folder.is_for(table, destination.identity) and not self.folder.owns(table, destination.identity)

    def check_before_overwriting(self, destination: Destination) -> None:
        if destination.name in self.results.damaged:
            raise InputError(f"{self.results.damaged[destination.name]}; delete it to have the case labelled again")
        for file, owner in destination.outdated.items():
            self.folder.check([file], owner)
        wanted = (destination.name + suffix for suffix in (".json", *self._request.suffixes))
        self.folder.check([file for file in wanted if file not in destination.outdated], destination.identity)

    def require_closed(self, destination: Destination) -> None:
        """Refuse before the long work a case whose files another program holds."""
        for file in (
            *destination.outdated,
            *(destination.name + suffix for suffix in (".json", *self._request.suffixes)),
        ):
            self.folder.require_closed(file)

    def remove_outdated(self, destination: Destination) -> None:
        self.check_before_overwriting(destination)
        self.require_closed(destination)
        for file in sorted(destination.outdated, key=lambda file: file.endswith(".json")):
            self.folder.remove([file], destination.outdated[file])
            if file.endswith(".json"):
                self.results.reread(file.removesuffix(".json"))

    def answers(self, case: Case) -> Answers | None:
        """From a result, under any name, whose table holds what the model would say of this recording now."""
        identity = case.identity()
        for result in self.results.of_recording(identity):
            if not self._request.has_its_answers(case, stored := result.prediction):
                continue
            if not all(self.folder.owns(result.name + suffix, identity) for suffix in (".json", ".csv")):
                continue
            if (timeline := result.timeline()).probabilities is None:
                continue
            if found := answers_with_facts(result, timeline, case):
                return Answers(*found, stored.settings.dtype, taken_from=stored)
        return None

    def _owners(self, name: str) -> dict[str, str]:
        files = (name + suffix for suffix in SUFFIXES)
        present = (file for file in files if (self.folder.path / file).exists())
        return {file: owner for file in present if (owner := self.folder.owner_of(file)) is not None}
