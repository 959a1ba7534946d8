"""The one road from pixels to tensors, shared by training, the pipeline, prediction and live use."""

import copy
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from transformers import BaseVideoProcessor, BatchFeature, PreTrainedConfig
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, PILImageResampling
from transformers.processing_utils import VideosKwargs

from .clip_sampling import clip_seconds
from .frame_preparation import FramePreparation
from .hub_defaults import PrivateUploads
from .input_error import InputError
from .video_classifiers import clip_length, picture_size
from .video_reading import Recording

# Settings of transformers' other video processors, each with the only value that agrees with what this one does.
_FIXED_SETTINGS = {
    "resample": PILImageResampling.BILINEAR,
    "do_center_crop": False,
    "crop_size": None,
    "do_pad": False,
    "data_format": "channels_first",
    "input_data_format": None,
    "device": "cpu",
    "fps": None,
    "return_metadata": False,
}


class SurgformerVideoProcessorKwargs(VideosKwargs, total=False):  # type: ignore[call-arg]
    frame_interval: int
    do_crop_margin: bool


class SurgformerVideoProcessor(PrivateUploads, BaseVideoProcessor):
    """Makes the causal, sparse clip that ends at one second of a video. The defaults are for Cholec80.

    Args:
        num_frames: Frames in a clip.
        frame_interval: Whole seconds between them.
        do_crop_margin: Whether to cut away the black margin around the endoscope's picture.
        size: `{"height": ..., "width": ...}`. Frames are resized to it with no antialiasing and no crop.
        image_mean, image_std: For normalisation, on the scale that `rescale_factor` gives: 0 to 1 by default.
        do_resize, do_rescale, do_normalize: False leaves that step out.

    >>> processor = SurgformerVideoProcessor(num_frames=8)
    >>> processor("case.mp4", at_seconds=30).pixel_values.shape
    torch.Size([1, 8, 3, 224, 224])
    """

    valid_kwargs = SurgformerVideoProcessorKwargs
    model_input_names = ["pixel_values"]  # noqa: RUF012

    num_frames = 16
    frame_interval = 4
    do_crop_margin = True
    size = {"height": 224, "width": 224}  # noqa: RUF012
    image_mean = IMAGENET_DEFAULT_MEAN
    image_std = IMAGENET_DEFAULT_STD
    do_resize = do_rescale = do_normalize = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._check_settings()

    @property
    def preparation(self) -> FramePreparation:
        """The margin cut and the resize, in NumPy."""
        return FramePreparation(self.size["height"], self.size["width"], self.do_crop_margin, self.do_resize)

    @property
    def normalization(self) -> tuple[Tensor, Tensor]:
        """The mean and the deviation of each channel, in grey levels from 0 to 255."""
        full_scale = 1 / self.rescale_factor if self.do_rescale else 1
        stated = (self.image_mean, self.image_std) if self.do_normalize else (0, 1)
        mean, std = (full_scale * torch.tensor(values, dtype=torch.float32).reshape(-1) for values in stated)
        return mean, std

    @classmethod
    def for_config(cls, config: PreTrainedConfig, **kwargs: Any) -> Self:
        """A processor with the clip length and the picture size of a Surgformer or of another video classifier."""
        return cls(num_frames=clip_length(config), size=picture_size(config), **kwargs)

    def preprocess(
        self,
        videos: Any,
        *,
        num_frames: int | None = None,
        at_seconds: float | None = None,
        video_metadata: Any = None,
        do_sample_frames: bool | None = None,
        return_tensors: str | None = "pt",
        **settings: Any,
    ) -> BatchFeature:
        """Give `pixel_values`, (videos, frames, 3, height, width), for a video or a list of videos.

        Args:
            videos: A path, a uint8 RGB array or tensor (frames first; channels first or last), or a list of frames.
            at_seconds: The time that the clip ends at, rounded down; the last whole second by default.
            video_metadata: `{"fps": ...}`, the rate of frames given as arrays, or a list of such for each video.
                Without a rate, `num_frames` frames are taken to be a clip already.
            do_sample_frames: False takes frames given as arrays for a clip, however many they are.
            settings: Any of the processor's own, for this call only.
        """
        processor = self.with_settings(**settings, num_frames=num_frames)
        batch = list(videos) if _is_batch(videos) else [videos]
        metadata = video_metadata if isinstance(video_metadata, list) else [video_metadata] * len(batch)
        clips = []
        for video, about in zip(batch, metadata, strict=True):
            if isinstance(video, str | os.PathLike):
                clips.append(processor._clip_from_file(video, processor.num_frames, at_seconds))
            elif do_sample_frames is False:
                if at_seconds is not None:
                    raise InputError("at_seconds cannot be heeded with do_sample_frames=False")
                clips.append(processor._prepare_all(video))
            else:
                clips.append(processor._clip_from_frames(video, processor.num_frames, at_seconds, about))
        if len(shapes := {tuple(clip.shape) for clip in clips}) > 1:
            raise InputError(f"these videos give clips of different shapes, {sorted(shapes)}: pass one at a time")
        pixel_values = processor.normalize_frames(torch.stack(clips))
        return BatchFeature({"pixel_values": pixel_values}, tensor_type=return_tensors)

    def with_settings(self, **settings: Any) -> Self:
        """A copy with other settings. None leaves a setting as it is."""
        if unknown := settings.keys() - self.valid_kwargs.__annotations__.keys():
            raise TypeError(f"{type(self).__name__} has no setting {', '.join(sorted(unknown))}")
        changed = copy.copy(self)
        given = {name: value for name, value in settings.items() if value is not None}
        changed.__dict__.update(self._standardize_kwargs(**vars(self) | given))
        changed._check_settings()
        return changed

    def prepare_frame(self, frame: Any) -> Tensor:
        """Cut the margin from one uint8 RGB frame and resize it, giving uint8 (3, height, width)."""
        return torch.from_numpy(self.preparation(frame))

    def normalize_frames(self, frames: Tensor) -> Tensor:
        """Prepared uint8 frames, (..., 3, height, width), as the model's float32 input on the same device."""
        return normalize(frames, *self.normalization)

    def _check_settings(self) -> None:
        if self.frame_interval < 1 or self.frame_interval % 1:
            raise InputError(f"frame_interval must be a whole number of seconds, not {self.frame_interval}")
        self.frame_interval = int(self.frame_interval)
        if self.num_frames < 1:
            raise InputError(f"num_frames must be at least 1, not {self.num_frames}")
        if not (self.size.get("height") and self.size.get("width")):
            raise InputError(f'size must be {{"height": ..., "width": ...}}, not {dict(self.size)}')
        for name, fixed in _FIXED_SETTINGS.items():
            if getattr(self, name, None) not in (None, fixed):
                raise InputError(f"{type(self).__name__} does not support {name}={getattr(self, name)!r}")
        self.preparation  # noqa: B018  It refuses settings that contradict each other.

    def _prepare_all(self, frames: Iterable[Any]) -> Tensor:
        return torch.stack([self.prepare_frame(frame) for frame in frames])

    def _clip_from_file(self, path: str | os.PathLike[str], num_frames: int, at_seconds: float | None) -> Tensor:
        recording = Recording(path)
        target = target_second(at_seconds, recording.count_frames(fps=1) - 1, str(path))
        seconds, order = np.unique(clip_seconds(target, num_frames, self.frame_interval), return_inverse=True)
        return self._prepare_all(recording.clip_at(seconds))[order]

    def _clip_from_frames(
        self, frames: Any, num_frames: int, at_seconds: float | None, metadata: Mapping[str, Any] | None
    ) -> Tensor:
        fps = metadata.get("fps") if metadata else None
        if not fps:
            if len(frames) != num_frames or at_seconds is not None:
                raise InputError(
                    f"cannot sample a clip of {num_frames} frames from {len(frames)} without their rate: "
                    'pass video_metadata={"fps": ...}'
                )
            return self._prepare_all(frames)
        target = target_second(at_seconds, math.floor((len(frames) - 1) / fps + 1e-6), "the video")
        indices = np.floor(clip_seconds(target, num_frames, self.frame_interval) * fps + 1e-6).astype(int)
        return self._prepare_all(frames[index] for index in indices)


def normalize(frames: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return (frames - mean.to(frames.device)[:, None, None]).div_(std.to(frames.device)[:, None, None])


def _is_batch(videos: Any) -> bool:
    if not isinstance(videos, list | tuple):
        return getattr(videos, "ndim", None) == 5
    if not videos:
        raise InputError("no video was given")
    return isinstance(videos[0], str | os.PathLike | list | tuple) or getattr(videos[0], "ndim", None) == 4


def target_second(at_seconds: float | None, last_second: int, name: str) -> int:
    """The whole second to classify at, in the video of that name."""
    if at_seconds is None:
        return last_second
    if isinstance(at_seconds, str) or np.ndim(at_seconds):
        raise InputError(f"the time must be one number of seconds, not {at_seconds!r}; ask for each time on its own")
    if not 0 <= at_seconds < last_second + 1:
        raise InputError(f"has no frame at {at_seconds} s; its last whole second is {last_second}", name)
    return math.floor(at_seconds)
