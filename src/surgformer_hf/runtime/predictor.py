"""The seam between models and their users. Nothing past it knows which model or back end answers.

Every model is a network without state, run on one clip at each step, under a head that may remember:

                    network, on any back end          head, in NumPy
    Surgformer      16 frames -> probabilities        passes them on
    memory model    1 frame or a clip -> a feature    centring, classifier and HMM
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import InputError
from ..model.clip_sampling import clip_seconds
from ..model.hmm import PhaseHMM, Values
from .run_options import check_delay

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float32]
Ints = NDArray[np.int64]


class NetworkError(InputError):
    """The network cannot be loaded or run, so no further case can be encoded either."""


class Prediction(NamedTuple):
    """The phase at one whole second, and each phase's probability."""

    time: int
    phase: str
    probabilities: dict[str, float]


class Network(Protocol):
    """What a back end provides."""

    @property
    def backend(self) -> str: ...

    @property
    def dtype(self) -> str: ...

    @property
    def batch_size(self) -> int:
        """The clips that it is best given at once."""

    @property
    def is_accelerated(self) -> bool:
        """Whether it runs elsewhere than on the CPU."""

    def run(self, frames: Pixels, clips: Ints) -> Floats:
        """(clips, outputs), for clips given as rows of indices into prepared frames, (frames, 3, height, width)."""


class Stream(Protocol):
    """All the state of one case or live feed."""

    @property
    def unfamiliar(self) -> bool | None:
        """`Head.is_unfamiliar` of the steps so far."""

    def push(self, outputs: Floats) -> Floats:
        """Take the network's outputs for the next steps, and give the probabilities, (steps, phases), that are due.

        Without a delay they are those of the same steps. With one they trail by that many, so at first there are none.
        """

    def finish(self) -> Floats:
        """At the recording's end, the probabilities of the steps that were still waiting."""


class Head(Protocol):
    """What a kind of model provides. `outputs` are the network's, a row for each step of one recording."""

    @property
    def is_stateful(self) -> bool:
        """Whether an online answer depends on all earlier steps. If not, steps may be skipped or taken out of order."""

    @property
    def is_calibrated(self) -> bool:
        """Whether its online probabilities were fitted to held-out videos. If not, expect them to be too sure."""

    @property
    def smoothing_weight(self) -> float:
        """The weight of the emissions in `smooth`, unless the user gives another."""

    @property
    def least_steps(self) -> Sequence[int] | None:
        """The steps that each phase took up in nearly every training video, at the least; None if that is unknown."""

    def start(self, delay_steps: int = 0) -> Stream:
        """A stream with a delay must be given every step, whatever `is_stateful` says."""

    def emissions_and_hmm(self, outputs: Floats) -> tuple[Values, PhaseHMM]:
        """Each step's log-probabilities, (steps, phases), before the HMM and with no weight; and that HMM."""

    def smooth(self, outputs: Floats, weight: float) -> tuple[Ints, Floats]:
        """Each step's phase id and probabilities, given the whole recording."""

    def is_unfamiliar(self, outputs: Floats) -> bool | None:
        """Whether the video is unlike the training videos; None if the model cannot tell."""


@dataclass(frozen=True)
class PredictorSettings:
    phase_names: tuple[str, ...]
    num_frames: int
    """Frames in a clip."""
    frame_interval: int
    """Seconds between them."""
    step_seconds: int = 1
    """The network runs at every multiple of this, which divides `frame_interval`. An answer holds until the next."""

    @property
    def history_steps(self) -> int:
        """How far a clip reaches back."""
        return (self.num_frames - 1) * self.frame_interval // self.step_seconds

    def count_steps(self, seconds: int) -> int:
        return -(-seconds // self.step_seconds)

    def delay_steps(self, delay: int) -> int:
        """The later steps that an answer may use, if it is due `delay` seconds after its own."""
        return check_delay(delay) // self.step_seconds

    def clip_steps(self, steps: ArrayLike) -> Ints:
        """The steps whose frames make up each step's clip, on a new last axis."""
        return clip_seconds(steps, self.num_frames, self.frame_interval // self.step_seconds)


@dataclass(frozen=True)
class Predictor:
    """A model that is ready to answer, from `load_predictor`."""

    settings: PredictorSettings
    prepare: Callable[[Any], Pixels]
    """From a uint8 RGB frame of any size to a new array, (3, height, width), that the network takes."""
    network: Network
    head: Head
    identify: Callable[[], str]
    identify_network: Callable[[], str]
    asked_dtype: str | None = None
    """The precision that the user named. Without one, what was computed in any precision will do."""

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights, and with any setting of the checkpoint that changes a prediction."""
        return self.identify()

    @cached_property
    def network_fingerprint(self) -> str:
        """Changes with the network's outputs for a recording, and not with the head or the phases' names."""
        return self.identify_network()

    def run(self, frames: Pixels, clips: Ints) -> Floats:
        outputs = self.network.run(frames, clips)
        if not np.isfinite(outputs).all():  # The first phase would otherwise win every such second.
            raise InputError(f"the model's output is not a number in {self.network.dtype}; if not float32, try that")
        return outputs

    def accepts(self, dtype: str | None) -> bool:
        """Tell whether what was computed earlier in that precision will do. The network is not loaded for it."""
        if self.asked_dtype in (None, dtype):
            return True
        is_more_exact = dtype == "float32" or (dtype, self.asked_dtype) == ("float16", "bfloat16")
        return is_more_exact and self.head.is_stateful  # A Surgformer runs in the very precision that is named.

    def prediction(self, second: int, probabilities: Floats) -> Prediction:
        names = self.settings.phase_names
        return Prediction(second, names[probabilities.argmax()], dict(zip(names, probabilities.tolist(), strict=True)))
