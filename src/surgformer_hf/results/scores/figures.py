"""The pictures of scores, sized for a paper's page. Each carries its `trail`, a line on what gave it, as metadata."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from ...evaluation.frame_scores import Floats
from ...timeline import Timeline
from ..colours import colour_of, hatch_of
from ..plotting import PAGE_WIDTH, Lettering, plain_axes, saved_figure

# Past this many phases, the confusion matrix's cells shrink and lose their numbers, so that it stops growing.
_MOST_NUMBERED_PHASES = 20


def save_ribbons(
    path: Path,
    videos: Mapping[str, Sequence[Timeline]],
    title: str = "",
    trail: str = "",
    rows: Sequence[str] = ("Truth", "Prediction"),
    first_number: int = 1,
) -> None:
    """Each video's timelines, one for each of the `rows`, on its own time axis. Unlabelled stretches stay white."""
    lettering = Lettering.for_file(path)
    phases = lettering.labels(next(iter(videos.values()))[0].phase_names, "Phase")
    names, rows = lettering.labels(videos, "Video", first_number), lettering.labels(rows, "Row")
    columns = min(len(phases), 4 if max(map(len, phases)) < 26 else 2)
    height = (0.26 + 0.18 * len(rows)) * len(videos) + 0.17 * math.ceil(len(phases) / columns) + 0.35
    with saved_figure(path, PAGE_WIDTH, height, title, trail, lettering) as figure:
        all_axes = figure.subplots(len(videos), squeeze=False)[:, 0]
        for axes, name, timelines in zip(all_axes, names, videos.values(), strict=True):
            _draw_ribbons(axes, name, timelines, rows)
        all_axes[-1].set_xlabel("Time (minutes)")
        patches = [Patch(facecolor=colour_of(index), hatch=hatch_of(index)) for index in range(len(phases))]
        figure.legend(patches, phases, loc="outside lower center", ncols=columns, frameon=False, columnspacing=1.2)


def save_confusion(
    path: Path, counts: Sequence[Sequence[int]], phases: Sequence[str], title: str, trail: str = ""
) -> None:
    """Each true phase's row adds up to 100%."""
    lettering = Lettering.for_file(path)
    phases = lettering.labels(phases, "Phase")
    matrix = np.array(counts, dtype=float)
    totals = matrix.sum(axis=1, keepdims=True)
    shares = np.divide(100 * matrix, totals, out=np.full_like(matrix, np.nan), where=totals > 0)
    side, names_width = 0.42 * min(len(phases), _MOST_NUMBERED_PHASES), 0.065 * max(23, *map(len, phases))
    with saved_figure(path, side + names_width + 1, side + 0.6 * names_width + 0.4, title, trail, lettering) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
        for (row, column), share in np.ndenumerate(shares) if len(phases) <= _MOST_NUMBERED_PHASES else ():
            text = "–" if np.isnan(share) else f"{share:.1f}" if share >= 0.05 else "<0.1" if share else ""
            axes.text(column, row, text, ha="center", va="center", color="white" if share > 60 else "black")
        axes.set_xticks(range(len(phases)), phases, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(phases)), phases)
        axes.tick_params(labelsize=min(8, 60 * side / len(phases)))
        axes.set(xlabel="Predicted phase", ylabel="True phase")
        figure.colorbar(image, label="Share of the true phase (%)", fraction=0.046, pad=0.03)


def save_durations(
    path: Path, true: Floats, predicted: Floats, durations: Mapping[str, Mapping[str, Any]], title: str, trail: str
) -> None:
    """A Bland-Altman plot for each phase that occurs, from (videos, phases) seconds and a report's `durations`."""
    lettering = Lettering.for_file(path)
    phases, summaries = lettering.labels(durations, "Phase"), list(durations.values())
    shown = np.flatnonzero((true + predicted).any(axis=0))
    columns = min(len(shown), 4 if max(map(len, phases)) < 26 else 2)
    rows = math.ceil(len(shown) / columns)
    with saved_figure(path, PAGE_WIDTH, 1.5 * rows + 0.5, title, trail, lettering) as figure:
        for place, index in enumerate(shown.tolist(), start=1):
            axes, errors = figure.add_subplot(rows, columns, place), summaries[index]
            one, other = (seconds[true[:, index] + predicted[:, index] > 0, index] for seconds in (true, predicted))
            axes.axhline(0, color="0.8", linewidth=0.6)
            axes.axhline(errors["bias_seconds"], color="black", linewidth=0.8)
            for limit in filter(None, errors["limits_of_agreement"]):
                axes.axhline(limit, color="black", linewidth=0.6, linestyle="--")
            axes.scatter((one + other) / 2, other - one, 12, colour_of(index), edgecolors="0.2", lw=0.3, zorder=3)
            axes.set_title(phases[index], fontsize=8)
            plain_axes(axes)
        figure.supxlabel("Mean of true and predicted seconds. Solid: bias; dashed: limits of agreement", fontsize=8)
        figure.supylabel("Predicted − true (s)", fontsize=8)


def save_reliability(path: Path, bins: Sequence[Mapping[str, float]], title: str, trail: str) -> None:
    """How often the model is right at each level of confidence, above bars of how often it has that confidence."""
    confidence, accuracy, share = ([each[key] for each in bins] for key in ("confidence", "accuracy", "share"))
    with saved_figure(path, 3.4, 3.2, title, trail, Lettering.for_file(path)) as figure:
        axes = figure.subplots()
        axes.bar(np.minimum(confidence, 99) // 10 * 10 + 5, share, 9, color="0.85", label="Share of all seconds")
        axes.plot([0, 100], [0, 100], "--", color="0.4", linewidth=0.8, label="As sure as it is right")
        axes.plot(confidence, accuracy, "o-", color=colour_of(0), markersize=4, label="Right", clip_on=False)
        axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="Confidence (%)", ylabel="%")
        axes.legend(frameon=False, loc="upper left")
        plain_axes(axes)


def save_learning_curve(path: Path, points: Sequence[Mapping[str, float]], title: str, trail: str) -> None:
    operations = [point["operations"] for point in points]
    with saved_figure(path, 3.4, 2.6, title, trail, Lettering.for_file(path)) as figure:
        axes = figure.subplots()
        for index, (measure, style) in enumerate({"accuracy": "o-", "jaccard": "s--"}.items()):
            figures = [point[measure] for point in points]
            axes.plot(operations, figures, style, color=colour_of(index), label=measure.capitalize(), clip_on=False)
        axes.set(xlim=(0, None), ylim=(0, 100), xlabel="Training operations", ylabel="Strict score, held out (%)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False, loc="lower right")
        plain_axes(axes)


def _draw_ribbons(axes: Axes, video: str, timelines: Sequence[Timeline], rows: Sequence[str]) -> None:
    for row, timeline in enumerate(timelines):
        segments = timeline.segments
        for index, phase in enumerate(timeline.phase_names):
            if spans := [(start / 60, (end - start) / 60) for start, end, name in segments if name == phase]:
                style: dict[str, Any] = {"facecolor": colour_of(index), "hatch": hatch_of(index), "linewidth": 0}
                axes.broken_barh(spans, (row - 0.44, 0.88), **style)
    axes.set(xlim=(0, max(timeline.duration for timeline in timelines) / 60), ylim=(len(rows) - 0.48, -0.44))
    axes.set_yticks(range(len(rows)), rows)
    axes.set_ylabel(video, rotation=0, ha="right", va="center", fontweight="bold" if video.isascii() else "normal")
    axes.tick_params(axis="y", length=0)
    axes.tick_params(axis="x", length=2, pad=1.5, labelsize=7)
    axes.spines[["top", "right", "left"]].set_visible(False)
