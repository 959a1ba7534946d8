"""Training a video classifier on clips, with `SurgformerTrainer`. All ranks take these steps together."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from accelerate import PartialState
from huggingface_hub import HfApi
from transformers import set_seed

from ... import progress
from ...cases.labelled import LabelledCase
from ...cases.splits import Splits
from ...checkpoints.model_files import read_settings
from ...checkpoints.provenance import Provenance
from ...checkpoints.publishing import open_repo, push_checkpoint
from ...checkpoints.weight_files import room_for
from ...errors import InputError, setting_name
from ...prediction.labelling import timeline_from
from ...runtime.loading import load_parts
from ...runtime.predictor import PredictorSettings
from ...runtime.smoothing import ClipHead
from ...storage.output_folder import OutputFolder
from ...timeline import Timeline
from ..method import Learner, Method, Predictions
from ..results import RunResult
from ..settings import RunSettings
from .builder import PreparedClips, PreparedVideo, prepare_clips
from .clips import ClipDataset
from .layer_decay import freeze_lower_layers
from .lora import with_lora
from .outputs import ResultFiles, save_calibration, save_card, save_model
from .preemption import StopOnSigterm
from .resuming import CheckpointKeeper, last_whole_checkpoint, load_weights, named_checkpoint, train_from
from .run_folder import RunFolder
from .run_identity import format_1_identity, model_settings, recipe, run_identity
from .scoring import network_timelines
from .starting_point import StartingPoint, load_starting_point
from .trainer import SurgformerTrainer
from .training_arguments import SurgformerTrainingArguments


class ClipMethod(Method):
    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings

    @property
    def is_first_rank(self) -> bool:
        return self._settings.training.process_index == 0

    def recipe(self) -> dict[str, Any]:
        return {"method": "clips", **model_settings(self._settings), **recipe(self._settings)}

    def prepare(self, splits: Splits) -> None:
        start = load_starting_point(self._settings.model, self._settings.data)
        clips = prepare_clips(splits, start.processor, self._settings.data.cache_dir)
        if self.is_first_rank:
            progress.say(clips.describe())

    @contextmanager
    def start(self, splits: Splits, folder: Path | None, seed: int | None = None) -> Iterator[Learner]:
        assert folder is not None
        trains, asked = "train" in splits, copy.copy(self._settings.training)
        asked.output_dir, asked.seed = str(folder), asked.seed if seed is None else seed
        args = asked.settled(trains, has_validation="validation" in splits)
        PartialState().wait_for_everyone()  # The first rank may be moving an earlier run's folds away.
        set_seed(args.seed)
        start = load_starting_point(self._settings.model, self._settings.data)
        if not trains and not start.has_trained_head:
            raise InputError(
                f"without training, {setting_name('model_name_or_path')} must be a checkpoint "
                "that was trained on these phases"
            )
        repo_id = _take_over_publishing(args, trains)
        with OutputFolder(folder, joined=not args.should_save) as output:
            run_folder = RunFolder(output, trains, named_checkpoint(args, trains))
            yield ClipLearner(self._settings._replace(training=args), splits, start, run_folder)
            if kept := ", ".join(dict.fromkeys(run_folder.kept)):
                progress.note(f"{folder}: these may have been edited, and are left as they are: {kept}")
            if repo_id and self.is_first_rank:
                address = push_checkpoint(folder, repo_id, public=not args.hub_private_repo, token=asked.hub_token)
                progress.say(f"Uploaded to {address}")


class ClipLearner(Learner):
    """Only the ranks that save look after the output folder. Making it refuses what would stand in the run's way."""

    def __init__(self, settings: RunSettings, splits: Splits, start: StartingPoint, folder: RunFolder) -> None:
        self._settings, self._args, self._start, self._folder = settings, settings.training, start, folder
        self._trains = "train" in splits
        self._model = self._model_to_train() if self._trains else start.model
        self._saved_as = str(folder.path) if self._trains else settings.model.model_name_or_path or ""
        self._num_frames = dict.fromkeys(splits, start.processor.num_frames)
        self._num_frames["test"] = settings.model.test_num_frames or start.processor.num_frames
        self._files = ResultFiles(folder, settings, start, splits, self._num_frames)
        self._metrics: dict[str, dict[str, float]] = {}
        self._clips: PreparedClips | None = None

        self._identity = run_identity(settings, start, splits) if self._trains and self._args.should_save else {}
        if self._identity:
            folder.check_run(self._identity)
            folder.add_what_the_checkpoint_saw(self._identity)
        if self._args.should_save:
            self._files.check()

    @property
    def provenance(self) -> Provenance:
        start = self._start.provenance
        seen = sorted({*start.seen_recordings, *self._folder.seen})
        return replace(start, settings=recipe(self._settings), seen_recordings=seen)

    def prepare(self, splits: Splits) -> None:
        was_prepared = self._clips is not None
        self._clips = clips = prepare_clips(splits, self._start.processor, self._settings.data.cache_dir)
        if was_prepared:
            return
        if self._identity:
            as_format_1 = format_1_identity(self._settings, self._start, clips.videos["train"])
            self._folder.check_run(as_format_1, format_version=1)
            self._folder.begin(self._identity)
        self._say(clips.describe())
        if self._args.process_index == 0:
            self._start.note_origin(is_scored=splits.keys() != {"train"})

    def fit(self, splits: Splits, provenance: Provenance) -> None:
        trainer, folder = self._trainer, self._folder
        trainer.accelerator.wait_for_everyone()
        if folder.is_finished:
            self._say(f"{folder.path} holds this run, and its training has finished")
            load_weights(trainer, folder.path)
            return
        checkpoint = folder.named_checkpoint or last_whole_checkpoint(folder.path)
        keeper = CheckpointKeeper(folder.path, provenance, trainer.args.save_total_limit, checkpoint)
        stopper = StopOnSigterm(trainer.accelerator, trainer.steps_per_epoch)
        trainer.args.save_total_limit = None
        trainer.add_callback(keeper)
        trainer.add_callback(stopper)
        to_be_saved = list(trainer.model.parameters())
        if trainer.args.save_strategy != "no":
            to_be_saved += 2 * [weight for weight in to_be_saved if weight.requires_grad]  # Adam's two moments
        with stopper.listening(), room_for(to_be_saved, folder.path):
            if checkpoint:
                self._say(f"Resuming from {checkpoint}")
                train_from(trainer, checkpoint)
            else:
                trainer.train()
            trainer.accelerator.wait_for_everyone()
            save_model(folder, trainer, provenance)
            if trainer.args.should_save:
                keeper.prune(trainer.state.global_step, keep={trainer.state.best_global_step})

    def predict(self, split: str, videos: Sequence[LabelledCase], smooth: bool, delay: int) -> Predictions | None:
        """The answers are those that `surgformer predict` gives with the saved model."""
        prefix = "test" if split == "test" else "eval"
        output = self._trainer.predict(self._dataset(split), metric_key_prefix=prefix)
        if not self._args.should_save:
            return None
        assert self._clips is not None
        self._metrics[split], prepared = output.metrics, self._clips.videos[split]
        answers = network_timelines(prepared, output.predictions)
        if self._trains and split == "validation":
            save_calibration(self._folder, {video.name: (video.timeline, answers[video.name]) for video in prepared})
        head = ClipHead((read_settings(self._saved_as, "config.json") or {}).get("smoothing"))
        timelines = {video.name: _through_head(video, answers[video.name], head, smooth, delay) for video in prepared}
        return Predictions(timelines, self._num_frames[split])

    def model_id(self) -> str:
        trust = self._settings.model.trust_remote_code
        return load_parts(self._saved_as, trust_remote_code=trust).manifest.identify()

    def save(self, results: RunResult, provenance: Provenance) -> None:
        for split, result in results.items():
            self._files.write(split, result, self._metrics[split], provenance.model_id)
        if self._trains:
            save_card(self._folder, provenance)

    @cached_property
    def _trainer(self) -> SurgformerTrainer:
        return SurgformerTrainer(
            model=self._model,
            args=self._args,
            train_dataset=self._dataset("train") if self._trains else None,
            eval_dataset=self._dataset("validation") if "validation" in self._num_frames else None,
            processing_class=self._start.processor,
        )

    def _dataset(self, split: str) -> ClipDataset:
        assert self._clips is not None
        return self._clips.as_clips(split, self._start.processor, self._num_frames[split])

    def _model_to_train(self) -> Any:
        model, asked = self._start.model, self._settings.model
        freeze_lower_layers(model, asked.freeze_layers)
        if asked.lora_rank and (self._args.fsdp or self._args.deepspeed_plugin):
            raise InputError(f"{setting_name('lora_rank')} cannot be used with FSDP or DeepSpeed")
        return with_lora(model, asked) if asked.lora_rank else model

    def _say(self, text: str) -> None:
        if self._args.process_index == 0:
            progress.say(text)


def _through_head(video: PreparedVideo, answers: Timeline, head: ClipHead, smooth: bool, delay: int) -> Timeline:
    """The network's answers, calibrated, and smoothed or delayed if that is asked."""
    assert answers.probabilities is not None
    each_second = PredictorSettings(answers.phase_names, num_frames=1, frame_interval=1)
    weight = head.smoothing_weight if smooth else None
    gaps = video.store.gaps
    return timeline_from(answers.probabilities, head, each_second, len(answers), weight, delay=delay, gaps=gaps)


def _take_over_publishing(args: SurgformerTrainingArguments, trains: bool) -> str | None:
    """The Trainer would upload logs and predictions. The repo is opened now, to fail before training."""
    if not args.push_to_hub:
        return None
    if not trains or not args.hub_model_id:
        raise InputError(
            f"{setting_name('push_to_hub')} needs training and {setting_name('hub_model_id')}; "
            "for a saved model, use `surgformer push`"
        )
    args.push_to_hub = False
    if args.process_index == 0:
        open_repo(HfApi(token=args.hub_token), args.hub_model_id, "model", public=not args.hub_private_repo)
    return args.hub_model_id
