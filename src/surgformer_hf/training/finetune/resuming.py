"""A run's checkpoints: which are whole, which are kept, and going on from one."""

import copy
import json
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from transformers import TrainerCallback, TrainerState

from ... import progress
from ...checkpoints.provenance import FILE_NAME, Provenance
from ...errors import InputError, setting_name
from ...runtime.backends.optimize import has_adapters
from ...storage.files import staged, write_json
from .lora import ADAPTER_CONFIG, ADAPTER_WEIGHTS, load_adapter
from .trainer import SurgformerTrainer
from .training_arguments import SurgformerTrainingArguments

STATE_NAME, WEIGHTS_NAME = "trainer_state.json", "model.safetensors"
_SCALER_NAME = "scaler.pt"


def checkpoints_in(output_dir: Path) -> dict[int, Path]:
    """By their step, from the first."""
    steps = {path: path.name.removeprefix("checkpoint-") for path in output_dir.glob("checkpoint-*")}
    return dict(sorted((int(step), path) for path, step in steps.items() if step.isdecimal()))


def named_checkpoint(args: SurgformerTrainingArguments, trains: bool) -> Path | None:
    """The one that `--resume_from_checkpoint` names. "true" asks for no more than a run does anyway."""
    if args.resume_from_checkpoint is None or args.resume_from_checkpoint.lower() == "true":
        return None
    weights = setting_name("model_name_or_path")
    if not trains:
        raise InputError(
            f"{setting_name('resume_from_checkpoint')} needs training; to score a checkpoint, use {weights}"
        )
    folder = Path(args.resume_from_checkpoint).expanduser()
    is_sharded = args.fsdp or args.deepspeed_plugin  # These store their state in files of their own.
    if not ((folder / STATE_NAME).is_file() if is_sharded else is_whole(folder)):
        raise InputError(f"is not a whole checkpoint; to start from weights alone, use {weights}", folder)
    return folder


def last_whole_checkpoint(output_dir: Path) -> Path | None:
    for folder in reversed(checkpoints_in(output_dir).values()):
        if is_whole(folder):
            return folder
        progress.note(f"{folder}: is incomplete, and is passed over")
    return None


def is_whole(folder: Path) -> bool:
    """Each of these formats shows when a file stops short."""
    is_adapter = (folder / ADAPTER_WEIGHTS).exists()
    try:
        json.loads((folder / STATE_NAME).read_bytes())
        json.loads((folder / (ADAPTER_CONFIG if is_adapter else "config.json")).read_bytes())
        safe_open(folder / (ADAPTER_WEIGHTS if is_adapter else WEIGHTS_NAME), "pt")
    except (OSError, ValueError, SafetensorError):
        return False
    # The random states need not be there, as every step is seeded anew, but the Trainer loads those that are.
    archives = [folder / "optimizer.pt", folder / "scheduler.pt", *folder.glob("rng_state*.pth")]
    return all(zipfile.is_zipfile(path) for path in archives)


def read_state(folder: Path) -> TrainerState:
    return TrainerState.load_from_json(str(folder / STATE_NAME))


def write_state(folder: Path, state: TrainerState) -> None:
    """Without the path of the best checkpoint, which its step stands for."""
    with staged(folder / STATE_NAME) as draft:
        stored = copy.copy(state)
        stored.best_model_checkpoint = None
        stored.save_to_json(str(draft))


def load_weights(trainer: SurgformerTrainer, folder: Path) -> None:
    if has_adapters(trainer.model):
        load_adapter(trainer.model, folder)
    else:
        trainer.model.load_state_dict(type(trainer.model).from_pretrained(folder).state_dict())


def train_from(trainer: SurgformerTrainer, checkpoint: Path) -> None:
    """Leave the trainer with the weights and the state that an unbroken run ends with."""
    state = read_state(checkpoint)
    if state.global_step >= trainer.total_steps:
        # The Trainer looks for the end only after a step, so within an epoch it would take one more.
        best = state.best_global_step if trainer.args.load_best_model_at_end else None
        load_weights(trainer, checkpoint.with_name(f"checkpoint-{best}") if best else checkpoint)
        trainer.learn_transitions()
        trainer.state = state
    elif trainer.accelerator.scaler is None and (checkpoint / _SCALER_NAME).exists():
        # The Trainer would load float16's loss scale into a scaler that no other precision has.
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(checkpoint, copy, ignore=shutil.ignore_patterns(_SCALER_NAME), dirs_exist_ok=True)
            trainer.train(resume_from_checkpoint=copy)
    else:
        trainer.train(resume_from_checkpoint=str(checkpoint))


class CheckpointKeeper(TrainerCallback):
    """Gives each checkpoint its provenance, and deletes the oldest but the best, down to `limit`.

    The Trainer's own limit would delete any folder whose name starts alike, such as someone's `checkpoint-best`.
    """

    def __init__(self, output_dir: Path, provenance: Provenance, limit: int | None, resumed: Path | None) -> None:
        self.output_dir, self.provenance, self.limit, self.resumed = output_dir, provenance, limit, resumed

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        if self.resumed and state.best_global_step:
            name = f"checkpoint-{state.best_global_step}"
            places = (self.resumed.with_name(name), self.output_dir / name)
            state.best_model_checkpoint = next((str(place) for place in places if place.is_dir()), None)

    def on_save(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        if args.should_save:
            folder = self.output_dir / f"checkpoint-{state.global_step}"
            write_state(folder, state)
            write_json(folder / FILE_NAME, self.provenance.to_json())
            self.prune(state.global_step, keep={state.global_step, state.best_global_step})

    def prune(self, last_step: int, keep: set[int | None]) -> None:
        if self.limit is None or self.limit <= 0:
            return
        saved = {step: folder for step, folder in checkpoints_in(self.output_dir).items() if step <= last_step}
        for step in [step for step in saved if step not in keep][: max(len(saved) - self.limit, 0)]:
            shutil.rmtree(saved[step])
