"""What a way of training must supply. `run.py` does the rest for all of them: splits, leaks, provenance and scores."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..cases.labelled import LabelledCase
from ..cases.splits import Splits
from ..checkpoints.provenance import Provenance
from ..timeline import Timeline
from .results import RunResult


class Predictions(NamedTuple):
    timelines: dict[str, Timeline]
    """By the videos' names: a sample a second, with probabilities, and unlabelled where there is no picture."""
    num_frames: int | None = None
    """The length of the clips that the model was shown; None for a model that sees no clips."""


class Learner(Protocol):
    """One model, on its way from the starting weights to its folder. The run calls its methods in this order."""

    @property
    def provenance(self) -> Provenance:
        """What only the method knows: the starting weights, what they have seen, and the `settings` for the card.

        It is read before `prepare`, and again after `predict`. The run adds the videos and the results.
        """

    def prepare(self, splits: Splits) -> None:
        """Decode or encode the videos. It is called again if the labels were edited meanwhile."""

    def fit(self, splits: Splits, provenance: Provenance) -> None:
        """Train on the "train" split. The provenance is for any checkpoints. A run that only scores skips this."""

    def predict(self, split: str, videos: Sequence[LabelledCase], smooth: bool, delay: int) -> Predictions | None:
        """Label the "validation" videos, and then the "test" ones. Only the first rank gets the answers."""

    def model_id(self) -> str:
        """The id that `predict` will give the saved model."""

    def save(self, results: RunResult, provenance: Provenance) -> None:
        """Write the results, the card, and whatever else the folder still lacks. Only the first rank is asked."""

    def refit(self, videos: Sequence[LabelledCase]) -> "Learner | None":
        """A model of fewer videos with the same settings, for a learning curve; None if that takes too long."""
        return None

    def chosen_settings(self) -> dict[str, Any]:
        """Those that `fit` chose for itself."""
        return {}


class Method(Protocol):
    """A way of training, made from a run's settings. Making it loads no weights."""

    uses_every_rank: bool = True
    """If not, a launcher's further processes have nothing to do."""
    chooses_on_validation: bool = True
    """Whether validation videos have a say in the model, which has then seen them."""
    keeps_fold_models: bool = True
    """Whether a cross-validation gives each fold a folder, so that it can resume."""
    learns_around_unknown_phases: bool = False
    """Whether a case that was labelled before a phase was added can train, without teaching that phase's absence."""
    has_cases_from_elsewhere: bool = False
    """Whether it has cases besides the run's videos, so that the "train" split may be empty."""

    @property
    def is_first_rank(self) -> bool: ...

    def recipe(self) -> dict[str, Any]:
        """All that shapes a model, but for its videos. A cross-validation's folder is known by it."""

    def prepare(self, splits: Splits) -> None:
        """Fill the cache that training on these videos will read, and say what it holds."""

    def start(self, splits: Splits, folder: Path | None, seed: int | None = None) -> AbstractContextManager[Learner]:
        """Load the starting weights, hold the folder, and refuse all that can be refused before decoding.

        Args:
            splits: Without "train", a saved model is only scored.
            folder: None for a fold whose model is not kept.
            seed: A fold's, in place of the settings' own.
        """
