"""Training Surgformer on clips, with the Trainer: prepare the data, train, score, save and publish."""

import warnings
from dataclasses import replace

from huggingface_hub import HfApi
from transformers import set_seed

from ...cases.splits import Splits
from ...checkpoints.model_card import derive_license
from ...checkpoints.provenance import Provenance
from ...checkpoints.publishing import open_repo, push_checkpoint
from ...checkpoints.weight_files import room_for
from ...errors import InputError
from ...runtime.smoothing import count_transitions
from ...storage.output_folder import OutputFolder
from ..leaks import note_leaks, seen_after
from ..recipe_files import RunSettings
from ..results import RunResult, card_entries
from .augmentation import ClipAugmentation
from .builder import SurgicalClips, prepare_clips
from .layer_decay import freeze_lower_layers
from .outputs import ResultFiles, save_card, save_model, save_smoothing_weight
from .resuming import CheckpointKeeper, last_whole_checkpoint, load_weights, named_checkpoint, train_from
from .run_folder import RunFolder
from .run_identity import format_1_identity, recipe, run_identity
from .scoring import ClipScorer
from .starting_point import StartingPoint, load_starting_point
from .trainer import PhaseTrainer
from .training_arguments import PhaseTrainingArguments


def prepare(settings: RunSettings) -> SurgicalClips:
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
            print("Uploaded to", push_checkpoint(folder.path, repo_id, is_public, token=asked.hub_token))
    return results if args.process_index == 0 else {}


class _ClipRun:
    """All ranks take these steps together. Only those that save look after the output folder."""

    def __init__(self, settings: RunSettings, splits: Splits) -> None:
        self.settings, self.args, self.preset = settings, settings.training, settings.data.preset
        self.splits, self.trains = splits, "train" in splits
        set_seed(self.args.seed)
        self.start = start = load_starting_point(settings.model, self.preset)
        if not self.trains and not start.has_trained_head:
            raise InputError("without training, --model_name_or_path must be a Surgformer checkpoint with these phases")
        freeze_lower_layers(start.model, settings.model.freeze_layers)
        self.num_frames = dict.fromkeys(splits, start.model.config.num_frames)
        self.num_frames["test"] = settings.model.test_num_frames or start.model.config.num_frames
        self.provenance = replace(
            start.provenance,
            dataset=self.preset.name,
            license=self.args.license,
            settings=recipe(settings),
            training_videos=len(splits.get("train", ())),
        )
        derive_license(self.provenance)  # A licence that cannot be had is refused now, not after training.

    def run_in(self, folder: RunFolder) -> RunResult:
        files = ResultFiles(folder, self.settings, self.start, self.splits, self.num_frames)
        clips = self._check_and_prepare(folder, files)
        seen = {*self.provenance.seen_recordings, *folder.seen}
        leaks = note_leaks(self.splits, seen)
        scorers = {
            split: ClipScorer(clips.videos[split], self.preset, self.num_frames[split], leaks[split]) for split in leaks
        }
        processor, phases = self.start.processor, len(self.preset.phases)
        data = {
            split: clips.as_clips(split, processor, self.num_frames[split], normalize=False) for split in self.splits
        }
        trainer = PhaseTrainer(
            model=self.start.model,
            args=self.args,
            train_dataset=data.get("train"),
            eval_dataset=data.get("validation"),
            processing_class=processor,
            compute_metrics=scorers.get("validation"),
            augmentation=ClipAugmentation(
                self.settings.augmentation, processor, phases, self.args.label_smoothing_factor
            ),
        )
        provenance = replace(self.provenance, seen_recordings=seen_after(self.splits, seen))
        if self.trains:
            trainer.model.config.smoothing = count_transitions((v.timeline for v in clips.videos["train"]), phases)
            self._train(trainer, folder, provenance)

        results: RunResult = {}
        for split, scorer in scorers.items():
            trainer.compute_metrics = scorer
            output = trainer.predict(data[split], metric_key_prefix="test" if split == "test" else "eval")
            results[split] = scorer.result(output.predictions)
            if self.args.should_save:
                files.write(split, results[split], output.metrics)
        if self.trains and self.args.should_save:
            if "validation" in results:
                save_smoothing_weight(folder, results["validation"])
            save_card(folder, replace(provenance, results=card_entries(results, self.preset)))
        if folder.kept:
            kept = ", ".join(dict.fromkeys(folder.kept))
            warnings.warn(f"{folder.path}: these may have been edited, and are left as they are: {kept}", stacklevel=1)
        return results

    def _check_and_prepare(self, folder: RunFolder, files: ResultFiles) -> SurgicalClips:
        """All that can refuse the run comes before the decoding, where it can."""
        identity = run_identity(self.settings, self.start, self.splits) if self.trains and self.args.should_save else {}
        if identity:
            folder.check_run(identity)
        if self.args.should_save:
            files.check()
        clips = _prepare(self.settings, self.splits, self.start)
        if identity:
            folder.check_run(format_1_identity(self.settings, self.start, clips.videos["train"]), format_version=1)
            folder.begin(identity)
        if self.args.process_index == 0:
            print(clips.describe())
            self.start.note_caveats(is_scored=self.splits.keys() != {"train"})
        return clips

    def _train(self, trainer: PhaseTrainer, folder: RunFolder, provenance: Provenance) -> None:
        trainer.accelerator.wait_for_everyone()
        if folder.is_finished:
            trainer.accelerator.print(f"{folder.path} holds this run, and its training has finished")
            load_weights(trainer, folder.path)
            return
        keeper = CheckpointKeeper(folder.path, provenance, self.args.save_total_limit)
        self.args.save_total_limit = None
        trainer.add_callback(keeper)
        weights = list(trainer.model.parameters())
        adam_moments = [p for p in weights if p.requires_grad] * (0 if self.args.save_strategy == "no" else 2)
        with room_for(weights + adam_moments, folder.path):
            if checkpoint := folder.named_checkpoint or last_whole_checkpoint(folder.path):
                trainer.accelerator.print(f"Resuming from {checkpoint}")
                train_from(trainer, checkpoint)
            else:
                trainer.train()
            trainer.accelerator.wait_for_everyone()
            save_model(folder, trainer, provenance)
        if self.args.should_save:
            keeper.prune(trainer.state.global_step, keep={trainer.state.best_global_step})


def _take_over_publishing(args: PhaseTrainingArguments, trains: bool) -> str | None:
    """The Trainer would upload logs, predictions and local paths. The repo is opened now, to fail before training."""
    token, args.hub_token = args.hub_token, None  # The Trainer stores its arguments with every checkpoint.
    if not args.push_to_hub:
        return None
    if not trains or not args.hub_model_id:
        raise InputError("--push_to_hub needs training and --hub_model_id; for a saved model, use `surgformer push`")
    args.push_to_hub = False
    if args.process_index == 0:
        open_repo(HfApi(token=token), args.hub_model_id, "model", args.hub_private_repo is False)
    return args.hub_model_id


def _prepare(settings: RunSettings, splits: Splits, start: StartingPoint) -> SurgicalClips:
    data = settings.data
    return prepare_clips(
        splits, data.preset, start.processor, data.cache_dir, data.frame_fps, data.max_length_difference
    )
