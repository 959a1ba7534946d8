"""transformers' `video-classification` pipeline, with what it lacks for long recordings.

Importing this makes it the task's class. A model that has no processor of ours still gets the stock pipeline.
"""

import os
from collections.abc import Iterable, Iterator, Sized
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import BatchFeature
from transformers.modeling_outputs import ImageClassifierOutput
from transformers.pipelines import SUPPORTED_TASKS
from transformers.pipelines.pt_utils import PipelineDataset, PipelineIterator
from transformers.pipelines.video_classification import VideoClassificationPipeline

from ..cases.joined_video import JoinedVideo
from ..checkpoints.named_models import makes_causal_clips
from ..errors import InputError
from ..model import SurgformerVideoProcessor
from ..model.hub_defaults import PrivateUploads
from ..model.video_classifiers import clip_length, clips_argument, logits_in
from ..runtime.loading import Checkpoint, RunOptions, load_parts
from ..runtime.manifest_cache import ManifestCache
from ..runtime.predictor import Predictor
from ..runtime.run_options import check_delay
from ..timeline import Segment, Timeline
from .labelling import label_case

_PROCESSOR_OPTIONS = ("at_seconds", "frame_interval", "video_metadata")
_TIMELINE_OPTIONS = ("return_timestamps", "smooth", "delay")

Answer = list[dict[str, Any]]


class SurgformerPipeline(PrivateUploads, VideoClassificationPipeline):
    """The phase at one time of each video: at `at_seconds`, or else at its last whole second.

    A video is a path, or frames as the processor takes them, or a dict with one of those as `"video"` and its own
    `at_seconds` or `video_metadata`. A list of videos gives a list of answers, computed `batch_size` at a time.

    With `return_timestamps=True` the answer is the segments that `label_recording` gives for the whole of a file, each
    with its phase's mean probability. `smooth` and `delay` then mean what they do there.

    >>> from transformers import pipeline
    >>> classify = pipeline("video-classification", model="surgformer-cholec80")
    >>> answers = classify([{"video": "case.mp4", "at_seconds": time} for time in (10, 20)], batch_size=2, top_k=1)
    >>> [sorted(answer[0]) for answer in answers]
    [['label', 'score'], ['label', 'score']]
    >>> sorted(classify("case.mp4", return_timestamps=True)[0])
    ['label', 'score', 'timestamp']
    """

    def __new__(cls, model: Any = None, *args: Any, **kwargs: Any) -> Any:
        has_our_processor = makes_causal_clips(type(kwargs.get("video_processor")))
        if model is None or model.config.model_type.startswith("surgformer") or has_our_processor:
            return super().__new__(cls)
        return VideoClassificationPipeline(model, *args, **kwargs)

    def __init__(self, *args: Any, image_processor: Any = None, **kwargs: Any) -> None:
        if isinstance(image_processor, SurgformerVideoProcessor):  # The name that transformers' guide passes it by.
            kwargs["video_processor"] = image_processor
        elif image_processor is not None:
            raise InputError(
                "an image_processor cannot make this model's clips, which end at the second in question; "
                "leave it out, or pass a SurgformerVideoProcessor as video_processor"
            )
        super().__init__(*args, **kwargs)

    def _sanitize_parameters(self, frame_sampling_rate: int | None = None, **options: Any) -> tuple[dict, dict, dict]:
        if frame_sampling_rate is not None:
            raise InputError(
                "frame_sampling_rate counts frames, and this model's clips are spaced in seconds: "
                "pass frame_interval=SECONDS instead"
            )
        ours = {name: options.pop(name) for name in (*_PROCESSOR_OPTIONS, *_TIMELINE_OPTIONS) if name in options}
        preprocessing, forwarding, postprocessing = super()._sanitize_parameters(**options)
        return preprocessing | ours, forwarding, postprocessing

    def run_single(self, inputs: Any, preprocess_params: dict[str, Any], *later_params: dict[str, Any]) -> Answer:
        return next(self.get_iterator([inputs], 0, 1, preprocess_params, *later_params))

    def preprocess(self, video: Any, **options: Any) -> BatchFeature:
        options = {"num_frames": clip_length(self.model.config)} | options
        options |= video if isinstance(video, dict) else {"video": video}
        if "video" not in options:
            raise InputError(f'a dict needs its path or frames under "video", and this has only {", ".join(video)}')
        return self.video_processor([options.pop("video")], **options).to(self.dtype)

    def get_iterator(
        self,
        inputs: Iterable[Any],
        num_workers: int,
        batch_size: int,
        preprocess_params: dict[str, Any],
        forward_params: dict[str, Any],
        postprocess_params: dict[str, Any],
    ) -> Iterator[Answer]:
        """The stock one batches by padding, which would put false frames into a memory model's past."""
        if preprocess_params.pop("return_timestamps", False):
            yield from self._segments_of(inputs, **preprocess_params)
            return
        if given := [name for name in _TIMELINE_OPTIONS if preprocess_params.pop(name, None)]:
            raise InputError(f"{given[0]} is for a whole video, so it needs return_timestamps=True")
        if isinstance(inputs, Sized):
            videos = PipelineDataset(inputs, self.preprocess, preprocess_params)
        else:  # Each worker would read all of a generator.
            videos, num_workers = PipelineIterator(inputs, self.preprocess, preprocess_params), min(num_workers, 1)
        for batch in DataLoader(videos, batch_size, num_workers=num_workers, collate_fn=list):
            for _, alike in groupby((video["pixel_values"] for video in batch), key=torch.Tensor.size):
                outputs = self.forward({clips_argument(self.model): torch.cat(list(alike))}, **forward_params)
                for row in logits_in(outputs).split(1):
                    yield self.postprocess(ImageClassifierOutput(logits=row), **postprocess_params)

    def postprocess(self, output: Any, function_to_apply: str | None = None, **options: Any) -> Answer:
        """Probabilities are calibrated, as those of `surgformer predict` are."""
        config = self.model.config
        by_problem = {"multi_label_classification": "sigmoid", "regression": "none"}  # transformers 5.17 lacks this.
        function = function_to_apply or by_problem.get(config.problem_type, "softmax")
        temperature = (getattr(config, "smoothing", None) or {}).get("temperature", 1) if function == "softmax" else 1
        tempered = ImageClassifierOutput(logits=output.logits.float() / temperature)
        return super().postprocess(tempered, function_to_apply=function, **options)

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        """Save the model and, unlike the stock pipeline, the video processor too."""
        super().save_pretrained(save_directory, **kwargs)
        self.video_processor.save_pretrained(save_directory, **kwargs)

    def _segments_of(
        self,
        videos: Iterable[Any],
        smooth: bool = False,
        delay: int = 0,
        num_frames: int | None = None,
        frame_interval: int | None = None,
        **of_one_time: Any,
    ) -> Iterator[Answer]:
        if of_one_time:
            raise InputError(f"return_timestamps labels all of a file, so it takes no {', '.join(of_one_time)}")
        check_delay(delay, smooth)
        predictor = self._predictor(num_frames, self.video_processor.with_settings(frame_interval=frame_interval))
        for video in videos:
            if not isinstance(video, str | os.PathLike):
                raise InputError(f"return_timestamps needs the path of a video file, not a {type(video).__name__}")
            weight = predictor.head.smoothing_weight if smooth else None
            timeline = label_case(JoinedVideo(video), predictor, smoothing_weight=weight, delay=delay)
            yield [_described(segment, timeline) for segment in timeline.segments]

    def _predictor(self, num_frames: int | None, processor: SurgformerVideoProcessor) -> Predictor:
        """On a CPU in float32 nothing was chosen, so the model runs as fast as a named one, on the best back end."""
        is_as_loaded = self.device.type == "cpu" and self.dtype == torch.float32
        options = RunOptions(num_frames=num_frames, device="cpu" if is_as_loaded else None)
        load = partial(load_parts, self.model, num_frames, processor)
        name = self.model.name_or_path if is_as_loaded else None
        checkpoint = Checkpoint(name or None, load, ManifestCache(None), options)
        return checkpoint.manifest.predictor(checkpoint.network())


def _described(segment: Segment, timeline: Timeline) -> dict[str, Any]:
    assert timeline.probabilities is not None
    start, end, phase = segment
    probabilities = timeline.probabilities[int(start) : int(end), timeline.phase_names.index(phase)]
    return {"label": phase, "score": float(probabilities.mean()), "timestamp": (start, end)}


# `register_pipeline` would write this class into saved configs, which then load only with `trust_remote_code`.
SUPPORTED_TASKS["video-classification"]["impl"] = SurgformerPipeline
