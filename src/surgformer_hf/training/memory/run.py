"""`train` for a memory model: find the videos, fit a head, say what was chosen, and save."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ... import progress
from ...cases.labelled import LabelledCase
from ...checkpoints.model_card import card_for_folder
from ...checkpoints.provenance import FILE_NAME, load_provenance
from ...errors import InputError, MissingInputError, listed, setting_name
from ...runtime.loading import open_predictor, remember_checkpoint
from ...runtime.stored_encoder import StoredEncoder
from ...storage.files import digest, write_text
from ...storage.output_folder import OutputFolder
from ...timeline import UNLABELLED
from ..data_arguments import DataArguments
from ..label_digests import label_digest
from ..leaks import check_leaks, seen_after
from ..results import RunResult, card_entries, result_names, write_results
from ..settings import MemorySettings
from .choosing import LEAST_OPERATIONS
from .model_folder import MemoryFolder
from .trainer import MemoryTrainer, run_options, score_head, visible_labels


def train_memory_model(settings: MemorySettings) -> RunResult:
    """Train and score as the `--do_` flags ask, or without any, on all the splits that the settings name."""
    asked = settings.training
    if asked.output_dir is None:
        raise InputError(f"name a folder for the model with {setting_name('output_dir')}")
    if int(os.environ.get("RANK", 0)):
        return {}  # Under a launcher, one process is enough.
    output = OutputFolder(Path(asked.output_dir).expanduser())
    is_scoring_only = (asked.do_eval or asked.do_predict) and not asked.do_train
    return _score_saved_model(settings, output) if is_scoring_only else _train(settings, output)


def store_features(settings: MemorySettings) -> None:
    """At the frame interval that training on these videos will choose."""
    splits, trainer = settings.data.find(), MemoryTrainer(settings)
    if "train" in splits:
        trainer.prepare(splits)
    for split, videos in splits.items():
        progress.say(_describe_split(split, videos, trainer))


def _train(settings: MemorySettings, output: OutputFolder) -> RunResult:
    data, asked = settings.data, settings.training
    label_stamps, splits = _label_stamps(data), _find_splits(settings)
    with output:
        trainer = MemoryTrainer(settings)

        def check_and_encode() -> MemoryFolder:
            trainer.prepare(splits)
            folder = MemoryFolder(output, trainer.encoder, data.preset.phases, data.cache_dir)
            folder.check({split: [video.name for video in own] for split, own in splits.items()}, asked.replace_model)
            for videos in splits.values():
                for video in videos:
                    trainer.features(video)
            return folder

        folder = check_and_encode()
        if _label_stamps(data) != label_stamps:  # Encoding can take an hour, in which people go on labelling.
            progress.say("The labels were edited meanwhile, and are read again")
            splits = _find_splits(settings)
            folder = check_and_encode()
        for split, videos in splits.items():
            progress.say(_describe_split(split, videos, trainer))

        results = trainer.fit_and_score(splits)
        _report_choice(trainer, splits["train"], data.preset.phases)
        manifest, label_digests = trainer.manifest, sorted(map(label_digest, splits["train"]))
        provenance = replace(
            trainer.provenance,
            training_videos=len(splits["train"]),
            settings=_recorded_settings(trainer, settings),
            results=card_entries(results, data.preset),
            seen_recordings=seen_after({"train": splits["train"]}, trainer.provenance.seen_recordings),
            model_id=manifest.identify(),
            labels_digest=digest(label_digests),
            label_digests=label_digests,
        )
        folder.save(trainer.head, provenance, results)
        remember_checkpoint(output.path, manifest)
        progress.say(f"Saved the model in {output.path}")
    return results


def _score_saved_model(settings: MemorySettings, output: OutputFolder) -> RunResult:
    data, asked = settings.data, settings.training
    splits = data.find_asked(False, asked.do_eval, asked.do_predict)
    with output:
        if not (output.path / "config.json").is_file():
            raise MissingInputError(f"holds no model to score; add {setting_name('do_train')}", output.path)
        predictor = open_predictor(output.path, run_options(asked))
        if not predictor.head.is_stateful:
            raise InputError("holds a Surgformer, and the recipe is a memory model's", output.path)
        if (phases := predictor.settings.phase_names) != data.preset.phases:
            raise InputError(f"holds a model of other phases: {listed(phases, 20)}", output.path)
        owner, provenance = output.owner_of("config.json") or "", load_provenance(output.path)
        output.check(result_names({split: [video.name for video in own] for split, own in splits.items()}), owner)

        encoder, results = StoredEncoder(predictor, data.cache_dir), {}
        for split, leaked in check_leaks(splits, provenance.seen_recordings, data.include_seen).items():
            encoded = [(video, encoder.features(video.case)) for video in splits[split]]
            results[split] = score_head(predictor.head, predictor.settings, encoded, data.preset, leaked)

        entries = [entry for entry in provenance.results if entry["split"] not in results]
        stale = {name for name in output.names(owner) if name.startswith("predictions/") and "test" in results}
        with output.writing(owner) as draft:
            write_results(draft, results, output.path.name, predictor.fingerprint)
            if all(output.owns(name, owner) for name in (FILE_NAME, "README.md")):
                updated = replace(provenance, results=entries + card_entries(results, data.preset))
                card = card_for_folder(output.path, "OWNER/surgformer", updated.save(draft, output.path))
                write_text(draft / "README.md", card)
            stale -= {path.relative_to(draft).as_posix() for path in draft.rglob("*")}
        output.remove(stale, owner)
    return results


def _find_splits(settings: MemorySettings) -> dict[str, list[LabelledCase]]:
    asked = settings.training
    splits = settings.data.find_asked(asked.do_train, asked.do_eval, asked.do_predict)
    if "train" not in splits:
        raise InputError(f"there are no train videos: name them with {setting_name('train_videos')}")
    return splits


def _label_stamps(data: DataArguments) -> dict[Path, tuple[int, int]]:
    labels = data.source().labels
    statuses = {path: path.stat() for path in (labels.files() if labels else ())}
    return {path: (status.st_size, status.st_mtime_ns) for path, status in statuses.items()}


def _describe_split(split: str, videos: Sequence[LabelledCase], trainer: MemoryTrainer) -> str:
    ids = np.concatenate([visible_labels(video, trainer.features(video)).phase_ids for video in videos])
    unlabelled = int((ids == UNLABELLED).sum())
    return (
        f"{split}: {len(videos)} {'videos' if len(videos) > 1 else 'video'}, {len(ids) - unlabelled} s labelled, "
        f"{unlabelled} s unlabelled and left out"
    )


def _report_choice(trainer: MemoryTrainer, videos: Sequence[LabelledCase], phases: Sequence[str]) -> None:
    head = trainer.head
    present = {segment.phase for video in videos for segment in video.annotation.timeline.segments}
    if absent := [phase for phase in phases if phase not in present]:
        progress.note(
            f"no training video has an example of {', '.join(absent)}, so the model will never predict "
            f"{'them' if len(absent) > 1 else 'it'}"
        )
    if len(videos) == 1:
        progress.note(
            "there is only one training video: the model cannot tell a phase from this patient's looks, "
            "and will do poorly on others; label at least three"
        )

    lone = f"only one operation has {listed([phases[phase] for phase in head.lone_phases])}"
    chosen = ", ".join(f"{setting_name(name)} {str(value).lower()}" for name, value in trainer.chosen.items())
    if head.is_chosen:
        progress.say(f"Chosen by leaving out training operations, where not given: {chosen}")
        if head.lone_phases:
            progress.say(f"That check leaves out what it cannot test: {lone}")
    else:
        cause = f"choosing needs {LEAST_OPERATIONS} operations" if head.operations < LEAST_OPERATIONS else lone
        progress.say(f"Trained with the defaults, where not given, as {cause}: {chosen}")
    if head.expected_accuracy:
        online, smoothed = head.expected_accuracy
        progress.say(f"Accuracy to expect on new operations: about {online:.0f}% online, and {smoothed:.0f}% smoothed")


def _recorded_settings(trainer: MemoryTrainer, settings: MemorySettings) -> dict[str, object]:
    recorded: dict[str, object] = trainer.head.chosen()
    if trainer.head.design.head == "tcn":
        recorded |= {name: value for name, value in vars(settings.model).items() if name.startswith("tcn_") and value}
        recorded["seed"] = settings.training.seed or 0
    if expected := trainer.head.expected_accuracy:
        recorded |= dict(zip(("held_out_accuracy", "held_out_accuracy_smoothed"), expected, strict=True))
    return recorded
