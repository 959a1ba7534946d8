"""Phase ribbons and the confusion matrix, sized for a paper's page."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from ...storage.files import printable, staged
from ...timeline import Timeline
from ..colours import colour_of, hatch_of

# Past this many phases, the confusion matrix's cells shrink and lose their numbers, so that it stops growing.
_MOST_NUMBERED_PHASES = 20
_MOST_PIXELS = 10_000_000

_STYLE = {
    "font.size": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "surgformer",
    "text.parse_math": False,  # Names are text, even with dollar signs.
    "hatch.color": "white",
    "axes.linewidth": 0.6,
}


def save_ribbons(path: Path, videos: Mapping[str, tuple[Timeline, Timeline]], title: str | None = None) -> None:
    """Each video's true phases above its predicted ones, on its own time axis. Unlabelled stretches stay white."""
    phases = next(iter(videos.values()))[0].phase_names
    columns = min(len(phases), 4)
    height = 0.62 * len(videos) + 0.17 * -(-len(phases) // columns) + (0.55 if title else 0.35)
    with _figure(path, 7.0, height) as figure:
        all_axes = figure.subplots(len(videos), squeeze=False)[:, 0]
        for axes, (name, timelines) in zip(all_axes, videos.items(), strict=True):
            _draw_ribbon_pair(axes, name, *timelines)
        all_axes[-1].set_xlabel("Time (minutes)")
        patches = [Patch(facecolor=colour_of(index), hatch=hatch_of(index)) for index in range(len(phases))]
        figure.legend(patches, phases, loc="outside lower center", ncols=columns, frameon=False, columnspacing=1.2)
        if title:
            figure.suptitle(title, fontsize=9)


def save_confusion(path: Path, counts: Sequence[Sequence[int]], phases: Sequence[str], title: str) -> None:
    """Each true phase's row adds up to 100%."""
    matrix = np.array(counts, dtype=float)
    totals = matrix.sum(axis=1, keepdims=True)
    shares = np.divide(100 * matrix, totals, out=np.full_like(matrix, np.nan), where=totals > 0)
    side = 0.42 * min(len(phases), _MOST_NUMBERED_PHASES)
    with _figure(path, side + 2.5, side + 1.4) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
        for (row, column), share in np.ndenumerate(shares) if len(phases) <= _MOST_NUMBERED_PHASES else ():
            text = "–" if np.isnan(share) else f"{share:.1f}" if share >= 0.05 else "<0.1" if share else ""
            axes.text(column, row, text, ha="center", va="center", color="white" if share > 60 else "black")
        axes.set_xticks(range(len(phases)), phases, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(phases)), phases)
        axes.tick_params(labelsize=min(8, 60 * side / len(phases)))
        axes.set(xlabel="Predicted phase", ylabel="True phase")
        axes.set_title(title, fontsize=8)
        figure.colorbar(image, label="Share of the true phase (%)", fraction=0.046, pad=0.03)


def _draw_ribbon_pair(axes: Axes, name: str, truth: Timeline, prediction: Timeline) -> None:
    for bottom, timeline in ((1.06, truth), (0, prediction)):
        segments = timeline.segments
        for index, phase in enumerate(timeline.phase_names):
            spans = [(start / 60, (end - start) / 60) for start, end, own in segments if own == phase]
            if spans:
                axes.broken_barh(spans, (bottom, 0.94), facecolor=colour_of(index), hatch=hatch_of(index), linewidth=0)
    axes.set(xlim=(0, truth.duration / 60), ylim=(-0.08, 2))
    axes.set_yticks([1.53, 0.47], ["Truth", "Prediction"])
    axes.set_ylabel(printable(name), rotation=0, ha="right", va="center", fontweight="bold")
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", length=2, pad=1.5, labelsize=7)
    axes.spines[["top", "right", "left"]].set_visible(False)


@contextmanager
def _figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), staged(path) as draft:  # type: ignore[arg-type]
        figure = Figure((width, height), layout="constrained")
        yield figure
        dpi = min(300, int((_MOST_PIXELS / (width * height)) ** 0.5))
        figure.savefig(draft, dpi=dpi, bbox_inches="tight", pad_inches=0.04, metadata={"Date": None})
