"""transformers' `video-classification` pipeline, with what it lacks for long recordings.

Importing this makes it the task's class. Models of other families still get the stock pipeline.
"""

import os
from collections.abc import Iterable, Iterator, Sized
from itertools import groupby
from typing import Any

import torch
from torch.utils.data import DataLoader
from transformers import BatchFeature
from transformers.modeling_outputs import ImageClassifierOutput
from transformers.pipelines import SUPPORTED_TASKS
from transformers.pipelines.pt_utils import PipelineDataset, PipelineIterator
from transformers.pipelines.video_classification import VideoClassificationPipeline

from ..errors import InputError
from ..model import SurgformerVideoProcessor
from ..model.hub_defaults import PrivateUploads

_PROCESSOR_OPTIONS = ("at_seconds", "frame_interval", "video_metadata")


class SurgformerPipeline(PrivateUploads, VideoClassificationPipeline):
    """The phase at one time of each video: at `at_seconds`, or else at its last whole second.

    A video is a path, or frames as the processor takes them, or a dict with one of those as `"video"` and its own
    `at_seconds` or `video_metadata`. A list of videos gives a list of answers, computed `batch_size` at a time.

    >>> from transformers import pipeline
    >>> classify = pipeline("video-classification", model="surgformer-cholec80")
    >>> answers = classify([{"video": "case.mp4", "at_seconds": time} for time in (10, 20)], batch_size=2, top_k=1)
    >>> [sorted(answer[0]) for answer in answers]
    [['label', 'score'], ['label', 'score']]
    """

    def __new__(cls, model: Any = None, *args: Any, **kwargs: Any) -> Any:
        if model is None or model.config.model_type.startswith("surgformer"):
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
        ours = {name: options.pop(name) for name in _PROCESSOR_OPTIONS if name in options}
        preprocessing, forwarding, postprocessing = super()._sanitize_parameters(**options)
        return preprocessing | ours, forwarding, postprocessing

    def preprocess(self, video: Any, **options: Any) -> BatchFeature:
        options = {"num_frames": getattr(self.model.config, "num_frames", None)} | options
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
    ) -> Iterator[Any]:
        """The stock one batches by padding, which would put false frames into a memory model's past."""
        if isinstance(inputs, Sized):
            videos = PipelineDataset(inputs, self.preprocess, preprocess_params)
        else:  # Each worker would read all of a generator.
            videos, num_workers = PipelineIterator(inputs, self.preprocess, preprocess_params), min(num_workers, 1)
        for batch in DataLoader(videos, batch_size, num_workers=num_workers, collate_fn=list):
            for _, alike in groupby((video["pixel_values"] for video in batch), key=torch.Tensor.size):
                logits = self.forward({"pixel_values": torch.cat(list(alike))}, **forward_params).logits
                for row in logits.split(1):
                    yield self.postprocess(ImageClassifierOutput(logits=row), **postprocess_params)

    def postprocess(self, output: Any, function_to_apply: str | None = None, **options: Any) -> list[dict[str, Any]]:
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


# `register_pipeline` would write this class into saved configs, which then load only with `trust_remote_code`.
SUPPORTED_TASKS["video-classification"]["impl"] = SurgformerPipeline
