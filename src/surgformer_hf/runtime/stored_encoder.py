"""Running a memory model's encoder over recordings, by way of the feature store."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from tqdm.auto import tqdm

from ..cases.joined_video import JoinedVideo
from ..cases.pictures import PictureFolder
from ..checkpoints.encoders import Encoder
from ..errors import InputError
from ..storage.cache import cache_folder
from ..storage.files import digest, printable
from ..storage.identity import sampled_identity
from .encoding import encode_steps
from .feature_store import Features, FeatureStore
from .loading import RunOptions, load_predictor
from .predictor import Floats, Predictor

_ANY_PHASES = ("first", "second")  # Only the encoder is run.


class StoredEncoder:
    """Gives a recording's features, one for each step, and computes only those that are not stored."""

    def __init__(self, predictor: Predictor, width: int, cache_dir: str | os.PathLike[str] | None = None) -> None:
        self.predictor = predictor
        self.identity = digest(predictor.network_fingerprint, predictor.network.dtype, predictor.settings.step_seconds)
        self._store = FeatureStore(cache_folder("features", cache_dir) / self.identity, width)

    def features(self, name: str, source: Sequence[Path] | PictureFolder) -> Features:
        """Of the files of one operation, or of a folder of pictures. The name is for the progress bar."""

        def encode(first_step: int) -> tuple[int, Iterator[Floats]]:
            recording = source if isinstance(source, PictureFolder) else JoinedVideo(source)
            return recording.seconds, self._encode(name, recording, first_step)

        return self._store.get(source.state if isinstance(source, PictureFolder) else sampled_identity(source), encode)

    def _encode(self, name: str, recording: JoinedVideo | PictureFolder, first_step: int) -> Iterator[Floats]:
        total = self.predictor.settings.count_steps(recording.seconds)
        with tqdm(None, f"Encoding {printable(name)}", total, initial=first_step, unit="frame", disable=None) as bar:
            for batch in encode_steps(recording.frames_at, self.predictor, range(first_step, total)):
                yield batch
                bar.update(len(batch))


def open_encoder(
    encoder: Encoder,
    options: RunOptions,
    cache_dir: str | os.PathLike[str] | None = None,
    step_seconds: int | None = None,
) -> StoredEncoder:
    """On the accelerator, if there is one, and in float32, unless the options say otherwise."""
    options = replace(options, dtype=options.dtype or "float32")
    if options.device is None and options.backend in (None, "torch") and torch.accelerator.is_available():
        options = replace(options, device=str(torch.accelerator.current_accelerator()))
    predictor = load_predictor(encoder.build_model(_ANY_PHASES), options, encoder.processor)
    if step_seconds is not None:
        settings = predictor.settings
        interval = settings.frame_interval if settings.num_frames > 1 else step_seconds
        if step_seconds < 1 or interval % step_seconds:
            raise InputError(f"--every must be at least 1, and divide the {interval} s between a clip's frames")
        predictor = replace(predictor, settings=replace(settings, frame_interval=interval, step_seconds=step_seconds))
    return StoredEncoder(predictor, encoder.feature_size, cache_dir)
