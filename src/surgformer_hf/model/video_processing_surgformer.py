"""The one road from pixels to tensors, shared by training, the pipeline, prediction and live use."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2.functional import resize
from transformers import BaseVideoProcessor, BatchFeature
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from transformers.processing_utils import VideosKwargs

from .clip_sampling import clip_seconds
from .configuration_surgformer import SurgformerConfig
from .margin_cropping import crop_margin
from .video_reading import Recording


class SurgformerVideoProcessorKwargs(VideosKwargs, total=False):  # type: ignore[call-arg]
    frame_interval: int
    do_crop_margin: bool


class SurgformerVideoProcessor(BaseVideoProcessor):
    """Makes the causal, sparse clip that ends at one second of a video. The defaults are for Cholec80.

    Args:
        num_frames: Frames in a clip.
        frame_interval: Whole seconds between them.
        do_crop_margin: Whether to cut away the black margin around the endoscope's picture.
        size: `{"height": ..., "width": ...}`. Frames are resized to it with no antialiasing and no crop.
        image_mean, image_std: For normalisation, on a scale of 0 to 1.
    """

    valid_kwargs = SurgformerVideoProcessorKwargs
    model_input_names = ["pixel_values"]  # noqa: RUF012

    num_frames = 16
    frame_interval = 4
    do_crop_margin = True
    size = {"height": 224, "width": 224}  # noqa: RUF012
    image_mean = IMAGENET_DEFAULT_MEAN
    image_std = IMAGENET_DEFAULT_STD

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.frame_interval < 1 or self.frame_interval % 1:
            raise ValueError(f"frame_interval must be a whole number of seconds, not {self.frame_interval}")
        self.frame_interval = int(self.frame_interval)

    @classmethod
    def for_config(cls, config: SurgformerConfig, **kwargs: Any) -> "SurgformerVideoProcessor":
        """A processor with the clip length and the picture size of a model."""
        size = {"height": config.image_size, "width": config.image_size}
        return cls(num_frames=config.num_frames, size=size, **kwargs)

    def preprocess(
        self,
        videos: Any,
        *,
        num_frames: int | None = None,
        at_seconds: float | None = None,
        video_metadata: Any = None,
        do_sample_frames: bool | None = None,
        return_tensors: str | None = "pt",
    ) -> BatchFeature:
        """Give `pixel_values`, (videos, frames, 3, height, width), for a video or a list of videos.

        Args:
            videos: A path, a uint8 RGB array or tensor (frames first; channels first or last), or a list of frames.
            at_seconds: The time that the clip ends at, rounded down; the last whole second by default.
            video_metadata: `{"fps": ...}`, the rate of frames given as arrays, or a list of such for each video.
                Without a rate, `num_frames` frames are taken to be a clip already.
            do_sample_frames: False takes frames given as arrays for a clip, however many they are.
        """
        batch = list(videos) if _is_batch(videos) else [videos]
        metadata = video_metadata if isinstance(video_metadata, list) else [video_metadata] * len(batch)
        num_frames = num_frames or self.num_frames
        clips = []
        for video, about in zip(batch, metadata, strict=True):
            if isinstance(video, str | os.PathLike):
                clips.append(self._clip_from_file(video, num_frames, at_seconds))
            elif do_sample_frames is False:
                clips.append(self._prepare_all(video))
            else:
                clips.append(self._clip_from_frames(video, num_frames, at_seconds, about))
        return BatchFeature({"pixel_values": self.normalize_frames(torch.stack(clips))}, tensor_type=return_tensors)

    def prepare_frame(self, frame: Any) -> Tensor:
        """Cut the margin from one uint8 RGB frame and resize it, giving uint8 (3, height, width)."""
        pixels = frame if isinstance(frame, Tensor) else torch.from_numpy(np.require(frame, requirements=["C", "W"]))
        if pixels.dtype != torch.uint8 or pixels.ndim != 3 or 3 not in (pixels.shape[0], pixels.shape[-1]):
            raise ValueError(f"a frame must be uint8 RGB, not {pixels.dtype} of shape {tuple(pixels.shape)}")
        if pixels.shape[-1] == 3:
            pixels = pixels.permute(2, 0, 1)
        if self.do_crop_margin:
            pixels = crop_margin(pixels)
        resized = resize(pixels, [self.size["height"], self.size["width"]], antialias=False)
        # Always a copy: a frame of the right size comes back as it is, and cameras reuse their buffers.
        return resized.clone(memory_format=torch.contiguous_format)

    def normalize_frames(self, frames: Tensor) -> Tensor:
        """Prepared uint8 frames, (..., 3, height, width), as the model's float32 input on the same device."""
        mean, std = (255 * torch.tensor([self.image_mean, self.image_std])).to(frames.device)[..., None, None]
        return (frames - mean).div_(std)

    def _prepare_all(self, frames: Iterable[Any]) -> Tensor:
        return torch.stack([self.prepare_frame(frame) for frame in frames])

    def _clip_from_file(self, path: str | os.PathLike[str], num_frames: int, at_seconds: float | None) -> Tensor:
        recording = Recording(path)
        target = _target_second(at_seconds, recording.count_frames(fps=1) - 1, str(path))
        seconds, order = np.unique(clip_seconds(target, num_frames, self.frame_interval), return_inverse=True)
        return self._prepare_all(recording.frames_at(seconds))[order]

    def _clip_from_frames(
        self, frames: Any, num_frames: int, at_seconds: float | None, metadata: Mapping[str, Any] | None
    ) -> Tensor:
        fps = metadata.get("fps") if metadata else None
        if not fps:
            if len(frames) != num_frames or at_seconds is not None:
                raise ValueError(
                    f"cannot sample a clip of {num_frames} frames from {len(frames)} without their rate: "
                    'pass video_metadata={"fps": ...}'
                )
            return self._prepare_all(frames)
        target = _target_second(at_seconds, math.floor((len(frames) - 1) / fps + 1e-6), "the video")
        indices = np.floor(clip_seconds(target, num_frames, self.frame_interval) * fps + 1e-6).astype(int)
        return self._prepare_all(frames[index] for index in indices)


def _is_batch(videos: Any) -> bool:
    if not isinstance(videos, list | tuple):
        return getattr(videos, "ndim", None) == 5
    if not videos:
        raise ValueError("no video was given")
    return isinstance(videos[0], str | os.PathLike | list | tuple) or getattr(videos[0], "ndim", None) == 4


def _target_second(at_seconds: float | None, last_second: int, name: str) -> int:
    if at_seconds is None:
        return last_second
    if not 0 <= at_seconds < last_second + 1:
        raise ValueError(f"{name}: has no frame at {at_seconds} s; its last whole second is {last_second}")
    return math.floor(at_seconds)
