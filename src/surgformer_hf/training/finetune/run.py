"""Training Surgformer on clips, with the Trainer: prepare the data, train, score, save and publish."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from huggingface_hub import HfApi
from transformers import set_seed

from ... import progress
from ...cases.finding import find_cases
from ...cases.labelled import LabelledCase, read_case_labels
from ...cases.splits import Splits
from ...checkpoints.model_card import derive_license
from ...checkpoints.model_files import read_settings
from ...checkpoints.provenance import Provenance
from ...checkpoints.publishing import open_repo, push_checkpoint
from ...checkpoints.weight_files import room_for
from ...errors import InputError, listed, setting_name
from ...runtime.loading import load_parts
from ...runtime.smoothing import count_transitions
from ...storage.files import digest
from ...storage.output_folder import OutputFolder
from ..label_digests import label_digest
from ..leaks import check_leaks, seen_after
from ..results import RunResult, card_entries
from ..settings import RunSettings
from .augmentation import ClipAugmentation
from .builder import ClipDataset, PreparedClips, prepare_clips
from .layer_decay import freeze_lower_layers
from .lora import with_lora
from .outputs import ResultFiles, save_calibration, save_card, save_model
from .preemption import StopOnSigterm
from .resuming import CheckpointKeeper, last_whole_checkpoint, load_weights, named_checkpoint, train_from
from .run_folder import RunFolder
from .run_identity import format_1_identity, recipe, run_identity
from .scoring import ClipScorer
from .starting_point import StartingPoint, load_starting_point
from .trainer import PhaseTrainer
from .training_arguments import PhaseTrainingArguments


def prepare(settings: RunSettings) -> PreparedClips:
    """Decode the videos as `train_clips` would, without training."""
    splits = settings.data.find()
    return _prepare(settings, splits, load_starting_point(settings.model, settings.data.preset))


def train_clips(settings: RunSettings, splits: Splits | None = None) -> RunResult:
    """Train on the "train" split, if there is one, and score the others. Only the first rank gets the result.

    Without `splits`, they are those that the `--do_` flags ask for, or without any, all that the settings name.
    """
    asked = settings.training
    splits = splits or settings.data.find_asked(asked.do_train, asked.do_eval, asked.do_predict)
    args = asked.settled(trains="train" in splits, has_validation="validation" in splits)
    clip_run = _ClipRun(settings._replace(training=args), splits)
    repo_id = _take_over_publishing(args, clip_run.trains)
    with OutputFolder(args.output_dir, joined=not args.should_save) as folder:
        results = clip_run.run_in(RunFolder(folder, clip_run.trains, named_checkpoint(args, clip_run.trains)))
        if repo_id and args.process_index == 0:
            is_public = args.hub_private_repo is False
            progress.say(f"Uploaded to {push_checkpoint(folder.path, repo_id, is_public, token=asked.hub_token)}")
    return results


class _ClipRun:
    """All ranks take these steps together. Only those that save look after the output folder."""

    def __init__(self, settings: RunSettings, splits: Splits) -> None:
        self.settings, self.args, self.preset = settings, settings.training, settings.data.preset
        self.splits, self.trains = splits, "train" in splits
        set_seed(self.args.seed)
        self.start = start = load_starting_point(settings.model, self.preset)
        if not self.trains and not start.has_trained_head:
            raise InputError(
                f"without training, {setting_name('model_name_or_path')} must be a Surgformer checkpoint "
                "that was trained on these phases"
            )
        freeze_lower_layers(start.model, settings.model.freeze_layers)
        self.model = start.model
        if settings.model.lora_rank and self.trains:
            if self.args.fsdp or self.args.deepspeed_plugin:
                raise InputError(f"{setting_name('lora_rank')} cannot be used with FSDP or DeepSpeed")
            self.model = with_lora(start.model, settings.model)
        self.leaks: dict[str, list[str]] = {}
        self.num_frames = dict.fromkeys(splits, start.model.config.num_frames)
        self.num_frames["test"] = settings.model.test_num_frames or start.model.config.num_frames
        label_digests = sorted(map(label_digest, splits.get("train", ())))
        self.provenance = replace(
            start.provenance,
            dataset=self.preset.name,
            license=self.args.license,
            settings=recipe(settings),
            training_videos=len(splits.get("train", ())),
            labels_digest=digest(label_digests),
            label_digests=label_digests,
        )
        derive_license(self.provenance)  # A licence that cannot be had is refused now, not after training.

    def run_in(self, folder: RunFolder) -> RunResult:
        files = ResultFiles(folder, self.settings, self.start, self.splits, self.num_frames)
        clips = self._check_and_prepare(folder, files)
        processor, phases = self.start.processor, len(self.preset.phases)
        data = {split: self._dataset(clips, split) for split in self.splits}
        trainer = PhaseTrainer(
            model=self.model,
            args=self.args,
            train_dataset=data.get("train"),
            eval_dataset=data.get("validation"),
            processing_class=processor,
            compute_metrics=self._scorer(clips, "validation") if "validation" in data else None,
            augmentation=ClipAugmentation(
                self.settings.augmentation, processor, phases, self.args.label_smoothing_factor
            ),
        )
        provenance = replace(self.provenance, seen_recordings=seen_after(self.splits, self._seen(folder)))
        if self.trains:
            trainer.model.config.smoothing = count_transitions((v.timeline for v in clips.videos["train"]), phases)
            self._train(trainer, folder, provenance)
            clips = self._with_labels_as_they_are_now(clips)

        results, model_id = self._score(trainer, clips, folder, files)
        if self.trains and self.args.should_save:
            save_card(folder, replace(provenance, results=card_entries(results, self.preset), model_id=model_id()))
        if folder.kept:
            kept = ", ".join(dict.fromkeys(folder.kept))
            progress.note(f"{folder.path}: these may have been edited, and are left as they are: {kept}")
        return results

    def _seen(self, folder: RunFolder) -> set[str]:
        return {*self.provenance.seen_recordings, *folder.seen}

    def _dataset(self, clips: PreparedClips, split: str) -> ClipDataset:
        return clips.as_clips(split, self.start.processor, self.num_frames[split], normalize=False)

    def _scorer(self, clips: PreparedClips, split: str) -> ClipScorer:
        return ClipScorer(
            clips.videos[split], self.preset, self.num_frames[split], self.leaks[split], self.splits[split]
        )

    def _score(
        self, trainer: PhaseTrainer, clips: PreparedClips, folder: RunFolder, files: ResultFiles
    ) -> tuple[RunResult, Callable[[], str]]:
        """Results carry the probabilities and the id that `predict` gives the saved model."""
        name = str(folder.path) if self.trains else self.settings.model.model_name_or_path or ""
        model_id = cache(lambda: load_parts(name).manifest.identify())
        results: RunResult = {}
        for split in [split for split in ("validation", "test") if split in self.splits]:
            trainer.compute_metrics = scorer = self._scorer(clips, split)
            output = trainer.predict(
                self._dataset(clips, split), metric_key_prefix="test" if split == "test" else "eval"
            )
            if not self.args.should_save:
                continue
            if self.trains and split == "validation":
                save_calibration(folder, scorer.result(output.predictions))
            learnt = (read_settings(name, "config.json") or {}).get("smoothing") or {}
            results[split] = scorer.result(output.predictions, learnt.get("temperature", 1))
            files.write(split, results[split], output.metrics, model_id())
        return results, model_id

    def _with_labels_as_they_are_now(self, clips: PreparedClips) -> PreparedClips:
        """Training may take days. Test labels that were corrected meanwhile are scored as corrected."""
        source = self.settings.data.source()
        assert source.labels is not None
        videos = [video for members in self.splits.values() for video in members]
        now = read_case_labels(find_cases(source), source.labels, {video.name for video in videos}).annotations
        edited = {
            name
            for video in videos
            if (name := video.name) not in now
            or not np.array_equal(now[name].timeline.phase_ids, video.annotation.timeline.phase_ids)
        }
        tested = self.splits.get("test", [])
        if learnt_from := sorted(edited - {video.name for video in tested}):
            progress.note(
                f"the labels of {listed(learnt_from)} changed during the run; the model has learnt, and records, "
                f"those that it began with. To learn the new ones, train into another {setting_name('output_dir')}"
            )
        if not any(video.name in edited for video in tested):
            return clips
        if lost := [video.name for video in tested if video.name not in now]:
            raise InputError(f"the model is saved, but the labels of {listed(lost)} can no longer be read")
        self.splits = {**self.splits, "test": [LabelledCase(video.case, now[video.name]) for video in tested]}
        return _prepare(self.settings, self.splits, self.start)

    def _check_and_prepare(self, folder: RunFolder, files: ResultFiles) -> PreparedClips:
        """All that can refuse the run comes before the decoding, where it can."""
        identity = run_identity(self.settings, self.start, self.splits) if self.trains and self.args.should_save else {}
        if identity:
            folder.check_run(identity)
            folder.add_what_the_checkpoint_saw(identity)
        if self.args.should_save:
            files.check()
        self.leaks = check_leaks(self.splits, self._seen(folder), self.settings.data.include_seen)
        clips = _prepare(self.settings, self.splits, self.start)
        if identity:
            folder.check_run(format_1_identity(self.settings, self.start, clips.videos["train"]), format_version=1)
            folder.begin(identity)
        if self.args.process_index == 0:
            progress.say(clips.describe())
            self.start.note_origin(is_scored=self.splits.keys() != {"train"})
        return clips

    def _train(self, trainer: PhaseTrainer, folder: RunFolder, provenance: Provenance) -> None:
        trainer.accelerator.wait_for_everyone()
        if folder.is_finished:
            self._say(f"{folder.path} holds this run, and its training has finished")
            load_weights(trainer, folder.path)
            return
        checkpoint = folder.named_checkpoint or last_whole_checkpoint(folder.path)
        keeper = CheckpointKeeper(folder.path, provenance, self.args.save_total_limit, checkpoint)
        stopper = StopOnSigterm(trainer.accelerator, trainer.steps_per_epoch)
        self.args.save_total_limit = None
        trainer.add_callback(keeper)
        trainer.add_callback(stopper)
        to_be_saved = list(trainer.model.parameters())
        if self.args.save_strategy != "no":
            to_be_saved += 2 * [weight for weight in to_be_saved if weight.requires_grad]  # Adam's two moments
        with stopper.listening(), room_for(to_be_saved, folder.path):
            if checkpoint:
                self._say(f"Resuming from {checkpoint}")
                train_from(trainer, checkpoint)
            else:
                trainer.train()
            trainer.accelerator.wait_for_everyone()
            save_model(folder, trainer, provenance)
            if self.args.should_save:
                keeper.prune(trainer.state.global_step, keep={trainer.state.best_global_step})

    def _say(self, text: str) -> None:
        if self.args.process_index == 0:
            progress.say(text)


def _take_over_publishing(args: PhaseTrainingArguments, trains: bool) -> str | None:
    """The Trainer would upload logs, predictions and local paths. The repo is opened now, to fail before training."""
    token, args.hub_token = args.hub_token, None  # The Trainer stores its arguments with every checkpoint.
    if not args.push_to_hub:
        return None
    if not trains or not args.hub_model_id:
        raise InputError(
            f"{setting_name('push_to_hub')} needs training and {setting_name('hub_model_id')}; "
            "for a saved model, use `surgformer push`"
        )
    args.push_to_hub = False
    if args.process_index == 0:
        open_repo(HfApi(token=token), args.hub_model_id, "model", args.hub_private_repo is False)
    return args.hub_model_id


def _prepare(settings: RunSettings, splits: Splits, start: StartingPoint) -> PreparedClips:
    return prepare_clips(splits, start.processor, settings.data.cache_dir)
