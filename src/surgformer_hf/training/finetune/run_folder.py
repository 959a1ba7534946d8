"""A run's output folder: whether it holds this run, how far that got, and which of its files may be replaced."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ... import model as model_package
from ... import progress
from ...checkpoints.provenance import FILE_NAME, seen_by
from ...errors import InputError, setting_name
from ...model import SurgformerVideoProcessor
from ...storage.files import read_versioned_json, write_json
from ...storage.ledger import checksum
from ...storage.output_folder import OutputFolder
from ..earlier import copy_to_earlier, files_matching
from .lora import ADAPTER_FOLDER
from .resuming import STATE_NAME, WEIGHTS_NAME, checkpoints_in, is_whole, read_state
from .run_identity import Identity, differences

FORMAT_VERSION = 2
MODEL_OWNER = "a Surgformer's training run"
"""One owner serves every run, since `run_settings.json` tells them apart and a folder holds only one."""

_RECORD = "run_settings.json"
_MODEL_FILES = (
    *(WEIGHTS_NAME, "config.json", "video_preprocessor_config.json", "training_args.bin", STATE_NAME),
    *("README.md", FILE_NAME, ADAPTER_FOLDER),
    *(path.name for path in Path(model_package.__file__).parent.glob("[!_]*.py")),
)
# A checkpoint's weights and optimiser state have a meaning only under these.
_FIXED_BY_A_CHECKPOINT = frozenset(
    {
        *("phases", "num_frames", "image_size", "patch_size", "hidden_size", "intermediate_size", "num_hidden_layers"),
        *("num_attention_heads", "temporal_attention", "num_temporal_segments", "cls_aggregation"),
        *("freeze_layers", "optim", "lora_rank", "lora_alpha", "lora_targets"),
    }
)


class RunFolder:
    """
    Attributes:
        is_finished: Whether training has ended here. The Trainer's state is saved with the model, and marks that.
        seen: The recordings that an earlier run had seen, if this one went on from its checkpoint.
        kept: The files, such as an edited card, that a finished run left as they were and would have changed.
    """

    def __init__(self, folder: OutputFolder, trains: bool, named_checkpoint: Path | None) -> None:
        self.output, self.path, self.named_checkpoint = folder, folder.path, named_checkpoint
        self._record = _read_record(self.path) if trains else None
        has_ended = all((self.path / name).exists() for name in (WEIGHTS_NAME, STATE_NAME))
        self.is_finished = self._record is not None and has_ended and named_checkpoint is None
        self.seen: list[str] = self._record.get("seen_recordings", []) if self._record else []
        self.kept: list[str] = []

    def check_run(self, identity: Identity, format_version: int = FORMAT_VERSION) -> None:
        """Refuse a folder that holds another run's work, if it is recorded in that format."""
        if self.named_checkpoint and (its_run := _read_record(self.named_checkpoint.parent)):
            changed = differences(its_run["settings"], identity) if its_run["format_version"] == format_version else []
            # An adapter's checkpoint holds nothing of the weights that it adapts.
            also_fixed = {"starting weights"} if identity["lora_rank"] else set()
            if fixed := sorted((_FIXED_BY_A_CHECKPOINT | also_fixed).intersection(changed)):
                advice = f"to start from its weights alone, use {setting_name('model_name_or_path')}"
                raise InputError(f"cannot go on with another {', '.join(fixed)}; {advice}", self.named_checkpoint)
        if self._record is None:
            self.output.check([_RECORD, *(path.name for path in checkpoints_in(self.path).values())], MODEL_OWNER)
        elif self._record["format_version"] == format_version:
            changed = differences(self._record["settings"], identity)
            if changed and self._would_replace_work():
                raise InputError(
                    f"holds a run with other settings ({', '.join(changed)}); "
                    f"choose another {setting_name('output_dir')}, "
                    f"or name its last checkpoint with {setting_name('resume_from_checkpoint')} to go on regardless",
                    self.path,
                )
        if self._record and self.named_checkpoint and self.output.owner_of(WEIGHTS_NAME) is None:
            self._set_aside_copied_files()
        self.check(_MODEL_FILES, MODEL_OWNER)

    def add_what_the_checkpoint_saw(self, identity: Identity) -> None:
        if self.named_checkpoint:
            its_run = _read_record(self.named_checkpoint.parent)
            if its_run is None or differences(its_run["settings"], identity):
                self.seen = sorted({*self.seen, *seen_by(str(self.named_checkpoint))})

    def check(self, names: Iterable[str], owner: str) -> None:
        if self.is_finished:
            names = [name for name in names if self.output.owner_of(name) not in (None, owner)]
        self.output.check(names, owner)

    def begin(self, identity: Identity) -> None:
        """Record the run, once nothing stands in its way."""
        if self._record and self._record["format_version"] == 1:
            progress.note(f"{self.path}: its record names no validation videos or optimiser, so these are not compared")
        if self.named_checkpoint:
            self.output.remove([STATE_NAME], MODEL_OWNER)
        self.output.adopt([_RECORD], MODEL_OWNER)  # Having been read as ours, or being absent.
        with self.output.writing(MODEL_OWNER) as draft:
            record = {"format_version": FORMAT_VERSION, "settings": identity, "seen_recordings": self.seen}
            write_json(draft / _RECORD, record)

    @contextmanager
    def writing(self, owner: str = MODEL_OWNER, key_file: str | None = None) -> Iterator[Path]:
        """As `OutputFolder.writing`, but a finished run passes over the files that it may not replace."""
        with self.output.writing(owner, key_file) as draft:
            yield draft
            for path in sorted(draft.rglob("*")) if self.is_finished else ():
                name = path.relative_to(draft).as_posix()
                if (self.path / name).is_file() and not self.output.owns(name, owner):
                    if checksum(path) != checksum(self.path / name):
                        self.kept.append(name)
                    path.unlink()

    def _set_aside_copied_files(self) -> None:
        """In a folder that was copied without its ledger, nothing shows which files were edited, so all are kept."""
        patterns = [*_MODEL_FILES, f"{ADAPTER_FOLDER}/*", "*_scores.json", "*_results.json", "predictions/**/*"]
        if names := files_matching(self.path, patterns):
            progress.say(f"The model and the results that were here are kept in {copy_to_earlier(self.output, names)}")
            self.output.adopt(names, MODEL_OWNER)
            self.output.remove(names, MODEL_OWNER)

    def _would_replace_work(self) -> bool:
        """Going on from the folder's own last checkpoint replaces nothing that the user has not asked to."""
        steps, named = checkpoints_in(self.path), self.named_checkpoint
        if named and named.resolve() in [path.resolve() for path in steps.values()]:
            return any(is_whole(path) for step, path in steps.items() if step > read_state(named).global_step)
        return bool(steps) or (self.path / WEIGHTS_NAME).exists()


def _read_record(folder: Path) -> dict[str, Any] | None:
    if not (folder / _RECORD).exists():
        return None
    record = read_versioned_json(folder / _RECORD, FORMAT_VERSION)
    if not isinstance(record.get("settings"), dict):
        raise InputError("is not the record of a training run", folder / _RECORD)
    record["settings"] = {"lora_rank": 0, "train_every": 1} | record["settings"]
    if record["format_version"] == 1 and (saved := sorted(folder.glob("**/video_preprocessor_config.json"))):
        # It left out the normalisation, which was ImageNet's whatever the starting weights had been made for.
        processor = SurgformerVideoProcessor.from_pretrained(saved[0].parent)
        record["settings"] |= {"image_mean": list(processor.image_mean), "image_std": list(processor.image_std)}
    return record
