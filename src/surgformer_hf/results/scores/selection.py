"""Which videos `score` can fairly score, and the refusal of predictions that do not belong together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...cases.case import Cases
from ...cases.operations import Link, group_by_operation, stated_operations
from ...errors import InputError, listed, setting_name
from ...evaluation.bootstrap import Bootstrap
from ...evaluation.frame_scores import Rules
from ...labels.annotations import Annotation, errors_together
from ...labels.pairing import trim_reference
from ...storage.identity import sample_of
from ...stored_prediction import StoredPrediction
from ...timeline import UNLABELLED, Timeline
from ..prediction_files import Predictions
from .grouping import cases_by_name, group_videos, operation_names
from .scoring import Caveats, MethodRun, Scoring

SEEN = "the model was trained or chosen on them"

_COPY = "they repeat another video's recording"
_INCOMPLETE = "their recordings are cut off"
_UNPREDICTED = "they have no prediction"
_TIMING = ("fps", "unit")


@dataclass(frozen=True)
class Selection:
    """
    Attributes:
        skip_unpaired: Whether a video that lacks labels or a prediction is left out, and not refused.
        include_seen: Whether copies, and videos that a model was trained or chosen on, are scored and marked.
        operation: The pattern of `group_by_operation`. By default it is the one that cross-validation used, if any.
        by: A column of the `case_table`, or "subfolder".
        cases: Those that the table's rows may name, if the recordings are at hand.
        left_out: Why cases that have labels are not among the references.
    """

    skip_unpaired: bool = False
    include_seen: bool = False
    max_length_difference: float = 2
    operation: str | None = None
    by: str | None = None
    case_table: Path = Path("cases.csv")
    cases: Cases | None = None
    left_out: Mapping[str, str] = field(default_factory=dict)


def select(
    references: Mapping[str, Annotation],
    methods: Mapping[str, Sequence[Predictions]],
    selection: Selection,
    rules: Rules,
    bootstrap: Bootstrap,
) -> Scoring:
    """A video that is left out for one run is left out for all, so that the methods can be compared."""
    runs = [run for method in methods.values() for run in method]
    stored = [(name, result) for run in runs for name, result in run.stored.items()]
    pattern = selection.operation or _recorded_pattern([result for _, result in stored])
    recordings = [(name, identity) for name, result in stored for identity in _recordings(result)]

    left_out = {**selection.left_out, **{name: _INCOMPLETE for name, result in stored if result.incomplete}}
    seen = _seen(stored, [*recordings, *stated_operations(references)])
    if not selection.include_seen:
        left_out |= {name: SEEN for name in sorted(seen) if name in references}
    left_out |= _unpaired(references, runs, {*left_out, *seen.difference(references)}, selection.skip_unpaired)
    copies = _copies([name for name in references if name not in left_out], recordings)
    if not selection.include_seen:
        left_out |= dict.fromkeys(copies, _COPY)
    if not (names := sorted(name for name in references if name not in left_out)):
        raise _nothing_to_score(left_out)

    scored = {name: references[name] for name in names}
    cases = selection.cases or cases_by_name({*references, *(name for run in runs for name in run.annotations)})
    grouping = None if selection.by is None else group_videos(names, selection.by, selection.case_table, cases)
    operations = operation_names(names, pattern, [*recordings, *stated_operations(scored)], grouping)
    kept_seen, kept_copies = ([name for name in names if name in kind] for kind in (seen, copies))
    model_seconds = sum(labels.model_seconds for labels in scored.values())
    unrecorded = sorted({result.model.name for name, result in stored if name in scored and _is_unrecorded(result)})
    return Scoring(
        _truths(scored, runs, selection.max_length_difference),
        {name: _method_runs(method, names) for name, method in methods.items()},
        rules,
        replace(bootstrap, operation_of=operations),
        Caveats(left_out, kept_seen, kept_copies, model_seconds, unrecorded),
        grouping,
    )


def _recorded_pattern(stored: Sequence[StoredPrediction]) -> str | None:
    patterns = sorted({result.settings.operation for result in stored if result.settings.operation})
    if len(patterns) > 1:
        raise InputError(
            f"these runs grouped their videos in different ways, {listed(patterns)}; "
            f"say which holds with {setting_name('operation')}"
        )
    return patterns[0] if patterns else None


def _recordings(stored: StoredPrediction) -> Sequence[str]:
    """The sampled identity of each of its files, which a retouched copy shares."""
    return (stored.source.parts or [sample_of(stored.source.content)]) if stored.source else []


def _seen(stored: Sequence[tuple[str, StoredPrediction]], links: Sequence[Link]) -> set[str]:
    """With the other videos of the same operations. A pattern has no say: it may group a surgeon's new operations."""
    if not (seen := {name for name, result in stored if result.model.has_seen_recording}):
        return set()
    operations = group_by_operation(sorted({name for name, _ in stored}), links=links)
    return {name for members in operations if not seen.isdisjoint(members) for name in members}


def _is_unrecorded(result: StoredPrediction) -> bool:
    """Whether its weights do not say what they were trained on. Those that were trained here name their labels."""
    is_from_predict = result.settings.frame_interval is not None  # A training run knows what it held out.
    return result.model.lacks_training_record or (is_from_predict and result.model.labels_digest is None)


def _copies(names: Sequence[str], recordings: Sequence[tuple[str, str]]) -> list[str]:
    """Of the videos that share a file, all but the one that has the most."""
    files: dict[str, set[str]] = {name: set() for name in names}
    for name, identity in recordings:
        files.get(name, set()).add(identity)
    copies, counted = [], set[str]()
    for name in sorted(names, key=lambda name: (-len(files[name]), len(name), name)):
        if counted.isdisjoint(files[name]):
            counted |= files[name]
        else:
            copies.append(name)
    return sorted(copies)


def _unpaired(
    references: Mapping[str, Annotation], runs: Sequence[Predictions], settled: set[str], may_skip: bool
) -> dict[str, str]:
    left_out, errors = dict[str, str](), []
    for run in runs:
        sides = (references, run.annotations, "prediction"), (run.annotations, references, "reference")
        for side, others, lacking in sides:
            if names := [name for name in side if name not in others and name not in settled]:
                left_out |= dict.fromkeys(names, _UNPREDICTED if side is references else "they have no labels")
                remedy = f"to score only the videos that have both, give {setting_name('skip_unpaired')}"
                errors.append(InputError(f"no {lacking} for {listed(names)}; {remedy}", side[names[0]].path))
    if errors and not may_skip:
        raise errors_together(errors)
    return left_out


def _nothing_to_score(left_out: Mapping[str, str]) -> InputError:
    reasons = "; ".join(Caveats(left_out).remarks())
    if SEEN in left_out.values():
        return InputError(
            f"no video is left to score ({reasons}). Label a new case, or run `surgformer cross-validate`, which tests "
            f"each case on a model that has not seen it. {setting_name('include_seen')} scores these all the same"
        )
    return InputError(f"no video has both a reference and a whole prediction; they are paired by name ({reasons})")


def _truths(references: Mapping[str, Annotation], runs: Sequence[Predictions], slack: float) -> dict[str, Timeline]:
    truths, errors = {}, []
    for name, reference in references.items():
        try:
            truths[name] = min((_fitted(reference, run, name, slack) for run in runs), key=len)
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors_together(errors)
    return truths


def _fitted(reference: Annotation, run: Predictions, name: str, slack: float) -> Timeline:
    """A prediction may have a gap only where its JSON does too, since the recording has no picture there."""
    prediction = run.annotations[name]
    rates, units = (f"{setting_name(f'label_{kind}')} and {setting_name(f'prediction_{kind}')}" for kind in _TIMING)
    truth = trim_reference(reference, len(prediction.timeline), prediction.path, slack, f"{rates} (or {units})")
    is_labelled = truth.phase_ids != UNLABELLED
    gaps = np.flatnonzero(is_labelled & (prediction.timeline.phase_ids[: len(truth)] == UNLABELLED))
    if len(gaps) == is_labelled.sum():
        raise InputError(f"has no prediction for any second that {reference.path} labels", prediction.path)
    if len(gaps) and name in run.stored:
        gaps = gaps[np.take(run.stored[name].timeline().phase_ids, (gaps / truth.fps).astype(int), mode="clip") >= 0]
    # Labels may be filled up to the recording's length, a little past a prediction's end.
    if len(gaps) and (len(truth) - gaps[0]) / truth.fps <= slack:
        return replace(truth, phase_ids=truth.phase_ids[: gaps[0]])
    if len(gaps):
        cause = f"has no prediction at {gaps[0] / truth.fps:g} s, which is labelled"
        raise InputError(f"{cause}; fill the gap, or check {setting_name('prediction_fps')}", prediction.path)
    return truth


def _method_runs(runs: Sequence[Predictions], names: Sequence[str]) -> list[MethodRun]:
    """Runs of one method differ in their models, and in what each model chose for itself."""
    found = [_method_run(run, names) for run in runs]
    known = [(run, run.model) for run in found if run.model]
    ids = [model.fingerprint for _, model in known if model.fingerprint]
    remedy = (
        f"they are not seeds of one method; to set methods side by side, give each as {setting_name('method')} NAME=DIR"
    )
    for run, _ in known[1:]:
        if differences := list(_differences(known[0][0].settings, run.settings, but=("seed", "smoothing_weight"))):
            raise InputError(f"the runs differ in {listed(differences)}, so {remedy}")
    if len(set(ids)) < len(ids):
        raise InputError(f"two of the runs are from the same model, so {remedy}")
    return found


def _method_run(run: Predictions, names: Sequence[str]) -> MethodRun:
    timelines = {name: run.annotations[name].timeline for name in names}
    if not (stored := {name: run.stored[name] for name in names if name in run.stored}):
        return MethodRun(timelines)
    (first_name, first), *others = stored.items()
    for name, other in others:
        if other.uses_later_frames != first.uses_later_frames:
            continue  # The report refuses that, for any method's files.
        if (other.model.fingerprint or other.model.name) != (first.model.fingerprint or first.model.name):
            models = (f"{result.model.name} (id {result.model.fingerprint})" for result in (first, other))
            cause = f"{first_name} and {name} were predicted by different models, {' and '.join(models)}"
        elif differences := list(_differences(_settings(first), _settings(other))):
            cause = f"{first_name} and {name} were predicted with a different {listed(differences)}"
        else:
            continue
        raise InputError(
            f"{cause}; predict all with one, or keep each one's results in its own folder", run.annotations[name].path
        )
    return MethodRun(timelines, first.model, _settings(first))


def _settings(stored: StoredPrediction) -> dict[str, Any]:
    """Those that make a method what it is."""
    names = ("num_frames", "frame_interval", "fast", "smoothing_weight", "recipe", "seed")
    return {name: value for name in names if (value := getattr(stored.settings, name)) is not None}


def _differences(one: Mapping[str, Any], other: Mapping[str, Any], but: Sequence[str] = ()) -> Iterator[str]:
    return (name for name in sorted({*one, *other} - {*but}) if one.get(name) != other.get(name))
