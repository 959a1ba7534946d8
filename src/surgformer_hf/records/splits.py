"""The labelled cases of each split, with the seconds that may be trained and tested on."""

from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from .. import progress
from ..cases.case import Case
from ..cases.finding import CaseSource, search_cases
from ..cases.labelled import LabelledCase
from ..cases.operations import stated_operations
from ..cases.splits import ALL, Selection, expand_selection, select_cases, shared_between
from ..errors import InputError, listed, setting_name
from ..labels.annotations import errors_together
from ..timeline import UNLABELLED, Timeline
from .record import Record
from .records import Records


def find_splits(
    source: CaseSource,
    splits: Mapping[str, Selection],
    only: Container[str] | None = None,
    operation: str | None = None,
    may_lack_training: bool = False,
) -> dict[str, list[LabelledCase]]:
    """Find the cases of each split that names any, or `only` of some. One error lists all that is wrong with them.

    Args:
        operation: A pattern for what the names of one operation's cases share; see `group_by_operation`.
        may_lack_training: Whether the "train" split may be empty, as there is something else to learn from.
    """
    assert source.labels is not None
    found, videos_dir, labels_dir = search_cases(source).cases, source.videos[0], source.labels.path
    words = {split: chosen for split, selection in splits.items() if (chosen := expand_selection(selection, found))}
    if not (used := [split for split in words if only is None or split in only]):
        flags = [setting_name(f"{split}_videos") for split in ("train", "validation", "test")]
        raise InputError(f"no split has any videos: name them with {flags[0]}, {flags[1]} or {flags[2]}")
    taking_all = [split for split in used if words[split] == [ALL] and not select_cases(found, ALL)]

    errors: list[InputError] = []
    named: dict[str, list[Case]] = {}
    for split, chosen in words.items():
        by_word = {word: select_cases(found, word) for word in chosen}
        named[split] = list(dict.fromkeys(case for cases in by_word.values() for case in cases))
        if split in used and split not in taking_all and (missing := [word for word in chosen if not by_word[word]]):
            remedy = f"choose others with {setting_name(f'{split}_videos')}"
            errors.append(InputError(f"has no video {listed(missing)}; {remedy}", videos_dir))

    records = Records(source, only=None if taking_all else {case.name for split in used for case in named[split]})
    records.verify(record.name for record in records)
    chosen_records = {split: _records_of(named[split], records) for split in used}
    spoken_for = {record.name for cases in named.values() for record in _records_of(cases, records)}
    others = sorted((record for record in records if record.name not in spoken_for), key=lambda record: record.name)
    for split in taking_all:
        chosen_records[split] = [record for record in others if records.has_labels(record.name)]
        left_out = [record for record in chosen_records[split] if _counts_as_unlabelled(record)]
        chosen_records[split] = [record for record in chosen_records[split] if record not in left_out]
        named[split] = [record.case for record in chosen_records[split]]
        if split == "train" and may_lack_training:
            continue
        if not chosen_records[split]:
            errors += [record.problem.error() for record in left_out if record.problem]
        if not (chosen_records[split] or errors or records.stray_errors):
            cause = f"has labels for no video in {videos_dir} that is left for the {split} split"
            errors.append(InputError(cause, labels_dir))

    wanted = [record for split in used for record in chosen_records[split]]
    errors += _problems(records, wanted, labels_dir, bool(taking_all))
    links = stated_operations({record.name: record.vouched.annotation for record in wanted if record.vouched})
    errors += shared_between(named, operation, links)
    if errors:
        raise errors_together(errors)
    records.report_notes()
    if taking_all:
        _report_left_out(records, [record for record in others if record not in wanted], videos_dir, labels_dir)
    for record in wanted:
        if record.waits_for:
            progress.note(f"{record.name}: {record.waits_for}")
    if spot_checks := [record.name for record in chosen_records.get("train", ()) if record.is_spot_check]:
        progress.note(f"left out of training, being the study's spot checks: {listed(spot_checks)}")
        if len(spot_checks) == len(chosen_records["train"]) and not may_lack_training:
            raise InputError("has no labels to train on but those of the study's spot checks; label others", labels_dir)
    return {
        split: [labelled_case(record) for record in chosen if split == "test" or not record.is_spot_check]
        for split, chosen in chosen_records.items()
    }


def labelled_case(record: Record) -> LabelledCase:
    """A case that has labels, as the trainers take it."""
    assert record.vouched is not None
    annotation = record.vouched.annotation
    training = record.for_training or Timeline(np.full(len(annotation.timeline), UNLABELLED), record.phases)
    return LabelledCase(
        record.case,
        annotation._replace(timeline=training),
        record.for_testing,
        record.why_not("testing"),
        record.vouched.unknown_phases,
    )


def _records_of(cases: Sequence[Case], records: Records) -> list[Record]:
    """Twins have one record. A copy of a part of a joined case has none."""
    leaders = (records.cases.other_names.get(case.name, case.name) for case in cases)
    return [records[name] for name in dict.fromkeys(leaders) if name in records]


def _counts_as_unlabelled(record: Record) -> bool:
    """Labels for another recording count for nothing. Any other problem is an error, lest a case go missing unseen."""
    if record.problem:
        return record.problem.doubt == "recording"
    return record.for_training is None and not record.is_spot_check


def _problems(records: Records, wanted: Sequence[Record], labels_dir: Path, takes_all: bool) -> Iterator[InputError]:
    yield from (record.problem.error() for record in wanted if record.problem)
    unlabelled = [record for record in wanted if not (record.problem or record.vouched)]
    if len(unlabelled) == 1:
        yield InputError(f"has no labels in {labels_dir}", unlabelled[0].files[0])
    elif unlabelled:
        yield InputError(f"has no labels for {listed([record.name for record in unlabelled], most=20)}", labels_dir)
    # A file that is named after no case matters if it may hold the labels that are looked for.
    for error in records.stray_errors.values():
        if takes_all or unlabelled:
            yield error
        else:
            progress.note(f"passed over, as it is named after no video in use: {error}")


def _report_left_out(records: Records, left_out: Sequence[Record], videos_dir: Path, labels_dir: Path) -> None:
    if records.strays:
        progress.note(f"{labels_dir}: no video was found for the labels of {listed(records.strays)}")
    for record in left_out:
        if records.has_labels(record.name):
            progress.note(f"{record.name} is left out: {record.why_not('training')}")
    if unlabelled := [record.name for record in left_out if not records.has_labels(record.name)]:
        progress.note(f"{videos_dir}: {len(unlabelled)} without labels, and so left out: {listed(unlabelled)}")
