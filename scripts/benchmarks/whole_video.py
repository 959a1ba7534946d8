"""The pipeline's `return_timestamps` beside `label_recording`, on twenty minutes of video."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from transformers import pipeline

from surgformer_hf import label_recording
from surgformer_hf.cases.pictures import PictureFolder
from surgformer_hf.cases.synthetic import write_video

from .few_videos import trained_model
from .measuring import Setup

_SECONDS = 20 * 60


def pipeline_cost(setup: Setup) -> Iterator[str]:
    """The start of sample operation 41, at a frame a second, so that decoding hides little of the rest."""
    model, video = setup.checkpoint or trained_model(setup), setup.scratch / "operation.mp4"
    operation = PictureFolder(setup.real("cholec80-sample/frames/video41"), frame_fps=25, video_fps=None)
    write_video(video, operation.frames_at(np.arange(_SECONDS)), fps=1)
    classify = pipeline("video-classification", model=model, device="cpu")
    work = {
        "pipeline": partial(classify, video, return_timestamps=True),
        "label_recording": partial(label_recording, video, model, device="cpu"),
    }
    answers = {}
    keeping = {name: lambda name=name: answers.update({name: work[name]()}) for name in work}
    ours, plain = setup.medians(keeping, time.process_time).values()
    segments = [(*segment["timestamp"], segment["label"]) for segment in answers["pipeline"]]
    verdict = "the same as" if segments == answers["label_recording"].segments else "NOT those of"
    yield f"{len(segments)} segments, {verdict} label_recording's"
    yield f"{ours:.1f} s of CPU, {ours / plain:.2f}× label_recording's {plain:.1f} s"
