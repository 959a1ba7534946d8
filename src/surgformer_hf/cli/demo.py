"""`surgformer demo`: the real work, in a user's order, on drawn videos."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..cases.synthetic import LOOK_ALIKES, PHASES, write_dataset
from ..errors import InputError
from ..labels.annotations import find_annotation_files, read_annotations
from ..labels.names import video_key
from ..labels.options import ReadOptions
from ..labels.presets import find_preset
from ..project import Project
from ..results.prediction_files import read_predictions
from ..settings import Settings, build, setting
from ..storage.output_folder import OutputFolder
from .parser import Command, Flags
from .streams import shell_line

_VIDEOS, _UNSEEN, _SHOWN = 12, "9-12", "case12"
_OWNER = "demo"


@dataclass(frozen=True, kw_only=True)
class DemoSettings(Settings):
    output: Path = setting(Path("surgformer-demo"), "The folder to work in; surgformer-demo by default.", "DIR")


COMMAND = Command([DemoSettings], "example:\n  surgformer demo --output my-demo")


def run(flags: Flags) -> None:
    path, project = build(DemoSettings, flags).output, Project(None)
    data, model, labelled = path / "data", path / "model", path / "labelled"
    videos, labels = data / "videos", data / "labels"
    of_data: dict[str, Any] = {"data_dir": data, "cache_dir": path / "cache", "phases": PHASES}

    with OutputFolder(path) as folder:
        print("This demo is SYNTHETIC: its videos are drawings, and its scores say nothing about real surgery.")
        print(f"\n1. Drawing {_VIDEOS} videos. {' and '.join(map(repr, LOOK_ALIKES))} differ only in what came before.")
        with folder.writing(_OWNER) as draft:
            write_dataset(draft / data.name, _VIDEOS)

        print("\n2. Training a tiny Surgformer on eight of them, and scoring it on the other four.")
        project.train_model(recipe="demo", output_dir=model, **of_data)

        print("\n3. Labelling one of those four.")
        shown = videos / f"{_SHOWN}.mp4"
        if project.predict_files(videos=shown, model=model, output=labelled, references=labels).failures:
            raise InputError("the demo stopped, as this could not be labelled", shown)
        with folder.writing(_OWNER) as draft:
            _draw_timelines(draft / "timeline.png", labels, labelled)

        print(
            "\n4. The road for a team with few operations: a memory model from those four alone, each left out in turn."
        )
        print("   Its frozen encoder is the Surgformer above; yours would be DINOv2, which is a download.")
        memory = {"recipe": "few-videos", "encoder": model, "train_videos": _UNSEEN, **of_data}
        project.cross_validate(output_dir=path / "check", **memory)
        project.train_model(output_dir=path / "memory-model", **memory)

    print(f"\nAccuracy on unseen synthetic videos: {_accuracy(model / 'test_scores.json'):.1f}%")
    print(f"The memory model's, cross-validated: {_accuracy(path / 'check' / 'scores.json'):.1f}%")
    print(f"Timelines:   {path / 'timeline.png'}\nReview page: {labelled / _SHOWN}.html")
    review = ["surgformer", "review", str(videos), f"--labels={path / 'my-labels'}", f"--results={labelled}"]
    print(f"To label and correct in the browser: {shell_line(review)}")


def _draw_timelines(path: Path, labels: Path, predictions: Path) -> None:
    from ..results.scores.figures import save_ribbons  # Matplotlib is slow to import.

    preset, key = find_preset(None, PHASES), video_key(_SHOWN)
    truth = read_annotations(find_annotation_files(labels), preset, ReadOptions())[key]
    prediction = read_predictions(predictions, preset, ReadOptions("prediction"))[key]
    save_ribbons(path, {_SHOWN: (truth.timeline, prediction.timeline)}, "A synthetic, unseen video")


def _accuracy(scores: Path) -> float:
    return json.loads(scores.read_bytes())["strict"]["accuracy"]
