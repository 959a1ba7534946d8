"""`surgformer demo`: the real commands, in a user's order, on drawn videos."""

import json
import shlex
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ..cases.synthetic import LOOK_ALIKES, PHASES, write_dataset
from ..errors import InputError
from ..labels.annotations import find_annotation_files, read_annotations
from ..labels.names import video_key
from ..labels.options import ReadOptions
from ..labels.presets import find_preset
from ..results.prediction_files import read_predictions
from ..storage.output_folder import OutputFolder
from . import command_parser

_VIDEOS, _UNSEEN, _SHOWN = 12, "9-12", "case12"
_OWNER = "demo"


def main(argv: Sequence[str]) -> None:
    parser = command_parser("demo", "example:\n  surgformer demo --output /tmp/demo")
    parser.add_argument(
        "--output", type=Path, default=Path("surgformer-demo"), metavar="DIR", help="%(default)s by default"
    )
    path = parser.parse_args(argv).output
    data, model, labelled = path / "data", path / "model", path / "labelled"
    videos, labels = data / "videos", data / "labels"
    data_flags = [f"--data_dir={data}", f"--cache_dir={path / 'cache'}", "--phases", *PHASES]

    with OutputFolder(path) as folder:
        print("This demo is SYNTHETIC: its videos are drawings, and its scores say nothing about real surgery.")
        print(f"\n1. Drawing {_VIDEOS} videos. {' and '.join(map(repr, LOOK_ALIKES))} differ only in what came before.")
        with folder.writing(_OWNER) as draft:
            write_dataset(draft / data.name, _VIDEOS)

        print("\n2. Training a tiny Surgformer on eight of them, and scoring it on the other four.")
        _run("train", "--recipe=demo", f"--output_dir={model}", *data_flags)

        print("3. Labelling one of those four.")
        shown = str(videos / f"{_SHOWN}.mp4")
        _run("predict", f"--model={model}", f"--output={labelled}", f"--references={labels}", "--", shown)
        with folder.writing(_OWNER) as draft:
            _draw_timelines(draft / "timeline.png", labels, labelled)

        print(
            "\n4. The road for a team with few operations: a memory model from those four alone, each left out in turn."
        )
        print("   Its frozen encoder is the Surgformer above; yours would be DINOv2, which is a download.")
        memory = ["--recipe=few-videos", f"--model_name_or_path={model}", f"--train_videos={_UNSEEN}", *data_flags]
        _run("cross-validate", f"--output_dir={path / 'check'}", *memory)
        _run("train", f"--output_dir={path / 'memory-model'}", *memory)

    print(f"\nAccuracy on unseen synthetic videos: {_accuracy(model / 'test_scores.json'):.1f}%")
    print(f"The memory model's, cross-validated: {_accuracy(path / 'check' / 'scores.json'):.1f}%")
    print(f"Timelines:   {path / 'timeline.png'}\nReview page: {labelled / _SHOWN}.html")
    review = ["surgformer", "review", str(videos), f"--labels={path / 'my-labels'}", f"--results={labelled}"]
    print(f"To label and correct in the browser: {shlex.join(review)}")


def _run(command: str, *arguments: str) -> None:
    if import_module(f".{command.replace('-', '_')}", __package__).main(arguments):
        raise InputError(f"the demo stopped at `surgformer {command}`")


def _draw_timelines(path: Path, labels: Path, predictions: Path) -> None:
    from ..results.scores.figures import save_ribbons  # Matplotlib is slow to import.

    preset, key = find_preset(None, PHASES), video_key(_SHOWN)
    truth = read_annotations(find_annotation_files(labels), preset, ReadOptions())[key]
    prediction = read_predictions(predictions, preset, ReadOptions("prediction"))[key]
    save_ribbons(path, {_SHOWN: (truth.timeline, prediction.timeline)}, "A synthetic, unseen video")


def _accuracy(scores: Path) -> float:
    return json.loads(scores.read_bytes())["strict"]["accuracy"]
