"""From files to batches."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from surgformer_hf import SurgformerVideoProcessor, read_frames

from .measuring import Setup


def reading(setup: Setup) -> Iterator[str]:
    import cv2

    def with_opencv(path: Path) -> None:
        capture, index = cv2.VideoCapture(str(path)), 0
        fps = round(capture.get(cv2.CAP_PROP_FPS))
        while (frame := capture.read()[1]) is not None:
            if index % fps == 0:
                cv2.imwrite(str(setup.scratch / "frame.png"), frame)
            index += 1

    for path in sorted(setup.real("clips").glob("*.mp4")):
        work = {"ours": lambda path=path: sum(1 for _ in read_frames(path)), "OpenCV": partial(with_opencv, path)}
        ours, theirs = setup.medians(work, time.process_time).values()
        yield f"{path.name}: {ours:.2f} s of CPU, {ours / theirs:.2f}× OpenCV's {theirs:.2f} s"


def gathering(setup: Setup) -> Iterator[str]:
    from surgformer_hf.training.data_arguments import DataArguments
    from surgformer_hf.training.finetune.builder import prepare_clips
    from surgformer_hf.training.finetune.clips import as_uint8

    data = DataArguments(
        data_dir=str(setup.real("cholec80-sample")), dataset="cholec80", train_videos=["1"], test_videos=[]
    )
    processor = SurgformerVideoProcessor()
    clips = as_uint8(prepare_clips(data.find(), processor, setup.scratch).as_clips("train", processor))
    rows = np.random.default_rng(0).integers(len(clips), size=200).tolist()
    pictures = [setup.scratch / f"{index}.png" for index in range(16)]
    for path, frame in zip(pictures, clips[200]["pixel_values"], strict=True):
        Image.fromarray(frame.permute(1, 2, 0).numpy()).save(path)

    work = {
        "store": lambda: [clips[row]["labels"] for row in rows],
        "png": lambda: np.stack([Image.open(path) for path in pictures]),
    }
    store, png = setup.medians(work, time.process_time).values()
    store /= len(rows)
    yield f"{1000 * store:.2f} ms of CPU, {png / store:.0f}× faster than 16 such PNGs ({1000 * png:.0f} ms)"


def training_throughput(setup: Setup) -> Iterator[str]:
    """A real run, with the loader, all augmentation and the optimiser, timed over its second half."""
    setup.require_gpu()
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    from surgformer_hf.cases.synthetic import PHASES, write_dataset
    from surgformer_hf.training.run import Run
    from surgformer_hf.training.settings import run_settings

    batch, steps = 24, 60
    write_dataset(setup.scratch, count=16)
    settings = setup.sizes | {
        "data_dir": setup.scratch,
        "cache_dir": setup.scratch / "cache",
        "output_dir": setup.scratch / "run",
        "phases": ",".join(PHASES),
        "train_videos": "1-16",
        "per_device_train_batch_size": batch,
        "max_steps": steps,
        "logging_steps": steps // 2,
        "save_strategy": "no",
        "bf16": True,
        "torch_compile": not setup.tiny,
        "dataloader_num_workers": 2,
    }
    Run(run_settings(**settings)).train()
    (log,) = setup.scratch.rglob("events.out.tfevents.*")
    halfway, end = EventAccumulator(str(log)).Reload().Scalars("train/loss")
    yield f"{batch * (end.step - halfway.step) / (end.wall_time - halfway.wall_time):.0f} clips/s"
