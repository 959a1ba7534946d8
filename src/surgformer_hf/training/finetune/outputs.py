"""What a run of the Trainer leaves in its folder besides checkpoints: the model, its card and the results."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...cases.splits import Splits
from ...checkpoints.model_card import card_for_folder, describe_checkpoint
from ...checkpoints.provenance import Provenance, load_provenance
from ...runtime.backends.optimize import has_adapters
from ...runtime.smoothing import calibrate
from ...storage.files import digest, write_json, write_text
from ...timeline import Timeline
from ..leaks import file_identities
from ..results import SplitResult, result_names, write_results
from ..settings import RunSettings
from .lora import save_merged
from .resuming import write_state
from .run_folder import MODEL_OWNER, RunFolder
from .run_identity import input_settings
from .starting_point import StartingPoint
from .trainer import SurgformerTrainer

# The Trainer's customary files, with the loss and the speed beside the figures.
_METRICS_FILES = {"validation": "eval_results.json", "test": "test_results.json"}
_ALL_METRICS, _CONFIG = "all_results.json", "config.json"


class ResultFiles:
    """A split's files are replaced only by those of the same model on the same recordings, seen in the same way."""

    def __init__(
        self,
        folder: RunFolder,
        settings: RunSettings,
        start: StartingPoint,
        splits: Splits,
        num_frames: Mapping[str, int],
    ) -> None:
        self.folder = folder
        is_own_model = (
            "train" in splits or Path(settings.model.model_name_or_path or "").resolve() == folder.path.resolve()
        )
        model = (None if is_own_model else start.weights_identity, input_settings(settings, start))
        self.scored = {split: videos for split, videos in splits.items() if split != "train"}
        self.owners = {
            split: digest(model, num_frames[split], sorted(map(file_identities, videos)))
            for split, videos in self.scored.items()
        }

    def check(self) -> None:
        for split, videos in self.scored.items():
            names = result_names({split: [video.name for video in videos]})
            self.folder.check([*names, _METRICS_FILES[split]], self.owners[split])
            self.folder.check([_ALL_METRICS], MODEL_OWNER)

    def write(self, split: str, result: SplitResult, metrics: Mapping[str, float], model_id: str | None) -> None:
        with self.folder.writing(self.owners[split]) as draft:
            write_results(draft, {split: result}, self.folder.path.resolve().name, model_id)
            write_json(draft / _METRICS_FILES[split], metrics)
        path = self.folder.path / _ALL_METRICS
        earlier = json.loads(path.read_bytes()) if self.folder.output.owns(_ALL_METRICS, MODEL_OWNER) else {}
        with self.folder.writing() as draft:
            write_json(draft / _ALL_METRICS, {**earlier, **metrics})


def save_model(folder: RunFolder, trainer: SurgformerTrainer, provenance: Provenance) -> None:
    is_lora = has_adapters(trainer.model)
    if not trainer.args.should_save:
        trainer.save_model()  # It writes nothing, but sharded weights are gathered from every rank.
        return
    with folder.writing(key_file=_CONFIG) as draft:
        if is_lora:
            save_merged(trainer.model, draft)
            trainer.processing_class.save_pretrained(draft)
        else:
            trainer.save_model(str(draft))
        describe_checkpoint(draft, provenance)
        write_state(draft, trainer.state)


def save_calibration(folder: RunFolder, validation: Mapping[str, tuple[Timeline, Timeline]]) -> None:
    """Fit the temperatures and the weight for smoothing, once: results that carry the model's id would go stale."""
    config = json.loads((folder.path / _CONFIG).read_bytes())
    if "weight" not in config["smoothing"]:
        config["smoothing"] |= calibrate(validation, config["smoothing"])
        with folder.writing() as draft:
            write_text(draft / _CONFIG, json.dumps(config, indent=2, sort_keys=True) + "\n")


def save_card(folder: RunFolder, provenance: Provenance) -> None:
    """What was measured on these weights before stays on the card, for the splits that were not scored now."""
    results = {result["split"]: result for result in (*load_provenance(folder.path).results, *provenance.results)}
    with folder.writing() as draft:
        saved = replace(provenance, results=list(results.values())).save(draft, weights_folder=folder.path)
        write_text(draft / "README.md", card_for_folder(folder.path, "OWNER/surgformer", saved))
