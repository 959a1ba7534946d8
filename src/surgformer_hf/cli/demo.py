"""`surgformer demo`."""

from collections.abc import Sequence
from pathlib import Path

from ..data.annotations import find_annotation_files, read_annotations
from ..data.names import video_key
from ..data.options import ReadOptions
from ..data.presets import find_preset
from ..data.synthetic import LOOK_ALIKES, PHASES, write_dataset
from ..reporting.figures import save_ribbons
from ..reporting.prediction_files import read_predictions
from ..reporting.score_tables import print_tables, protocol_table
from ..training.recipe_files import parse_settings
from ..training.run import run
from . import command_parser, predict

_VIDEOS, _SHOWN = 12, "case12"


def main(argv: Sequence[str]) -> int:
    parser = command_parser("demo")
    parser.add_argument("--output", type=Path, default=Path("surgformer-demo"), metavar="DIR")
    folder = parser.parse_args(argv).output
    data, model, labelled = folder / "data", folder / "model", folder / "labelled"

    print("This demo is SYNTHETIC: its videos are drawings, and its scores say nothing about real surgery.")
    print(f"\n1. Drawing {_VIDEOS} videos. {' and '.join(map(repr, LOOK_ALIKES))} differ only in what came before.")
    write_dataset(data, _VIDEOS)

    print("\n2. Training a tiny Surgformer on eight of them.")
    folders = [f"--data_dir={data}", f"--output_dir={model}", f"--cache_dir={folder / 'cache'}"]
    scores = run(parse_settings(["--recipe", "demo", *folders, "--phases", *PHASES]))["test"]
    print_tables([protocol_table(scores, "\n3. Scores on the four unseen synthetic videos")])

    print("4. Labelling one of those.")
    video = data / "videos" / f"{_SHOWN}.mp4"
    if status := predict.main(
        [f"--model={model}", f"--output={labelled}", f"--references={data / 'labels'}", "--", str(video)]
    ):
        return status
    preset, key = find_preset(None, PHASES), video_key(_SHOWN)
    truth = read_annotations(find_annotation_files(data / "labels"), preset, ReadOptions())[key]
    prediction = read_predictions(labelled, preset, ReadOptions("prediction"))[key]
    save_ribbons(folder / "timeline.png", {_SHOWN: (truth.timeline, prediction.timeline)}, "A synthetic, unseen video")

    print(f"\nAccuracy on unseen synthetic videos: {scores['strict']['accuracy']:.1f}%")
    print(f"Timelines:   {folder / 'timeline.png'}\nReview page: {labelled / _SHOWN}.html")
    return 0
