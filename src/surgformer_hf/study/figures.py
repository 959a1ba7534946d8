"""A study's figures, with a panel for each phase. A filled dot is a checked case, and a hollow one a predicted."""

import math
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from .. import __version__
from ..evaluation.frame_scores import Floats
from ..evaluation.mean_durations import Basis, Duration
from ..results.colours import colour_of
from ..results.plotting import PAGE_WIDTH, Lettering, plain_axes, saved_figure
from .group import Group
from .study import Study

_TRAIL = f"surgformer-hf {__version__}"
_FEWEST_IN_A_WINDOW = 5
_WINDOW_SHARE = 0.25
_GOLDEN_SHARE = 0.618
_CROWD = 60  # From so many cases in a group on, their dots hide each other.
_DATES = ["%Y", "%b\n%Y", "%d %b\n%Y", *["%H:%M\n%d %b"] * 3]  # For ticks that are years, months, days or less apart.


def save_figure(study: Study, path: Path) -> None:
    """Draw the one of `study.figures` that the file is named after, in the format of its suffix."""
    {"durations": _save_durations, "learning-curve": _save_learning_curve}[path.stem](study, path)


def _save_durations(study: Study, path: Path) -> None:
    """A line for each row of the table: its cases, its quartiles and median, and its mean with the interval."""
    lettering = Lettering.for_file(path)
    phases, (unit, seconds) = lettering.labels(study.phases, "Phase"), study.unit
    names = lettering.labels((group.name for group in study.groups), "Group")
    durations = {(row.phase, row.group, row.duration.basis): row.duration for row in study.durations}
    lines = [
        (number, group, basis)
        for number, group in enumerate(study.groups)
        for basis in dict.fromkeys(basis for _, name, basis in durations if name == group.name)
    ]
    labels = [f"{names[number]}, {basis}" if study.by else basis.capitalize() for number, _, basis in lines]
    columns = _columns(phases, max(map(len, labels)))
    height = math.ceil(len(phases) / columns) * (0.5 + 0.3 * len(lines)) + 0.5
    with saved_figure(path, PAGE_WIDTH, height, "", _TRAIL, lettering) as figure:
        for index, axes in enumerate(_panels(figure, phases, columns)):
            for line, (number, group, basis) in enumerate(lines):
                if duration := durations.get((study.phases[index], group.name, basis)):
                    _draw_cases(axes, line, group, basis, index, seconds, colour_of(number))
                    _draw_summary(axes, line, duration, seconds, colour_of(number))
            axes.set_yticks(range(len(lines)), labels if index % columns == 0 else [""] * len(lines))
            axes.tick_params(axis="y", length=0)
            axes.set(ylim=(len(lines) - 0.45, -0.55), xlim=(0, None), xlabel=unit.capitalize())
            axes.xaxis.label.set_fontsize(7)
            axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        keys = {
            **_dot_keys(study),
            "Quartiles and median": Patch(facecolor="0.85", edgecolor="0.3", linewidth=0.6),
            "Mean, with its 95% CI if it has one": Line2D([], [], color="black", marker="D", markersize=2.5),
        }
        _legend(figure, keys)


def _save_learning_curve(study: Study, path: Path) -> None:
    """Each group's cases against the axis, with their moving average."""
    assert study.axis is not None
    lettering = Lettering.for_file(path)
    phases, (unit, seconds) = lettering.labels(study.phases, "Phase"), study.unit
    names = lettering.labels((group.name for group in study.groups), "Group")
    (heading,), columns = lettering.labels([study.axis.heading], "Column"), _columns(phases, 0)
    has_dates = any(isinstance(place, datetime) for place in study.axis.places.values())
    places: dict[str, Any] = {
        name: dates.date2num(place) if has_dates else place for name, place in study.axis.places.items()
    }
    height = 1.55 * math.ceil(len(phases) / columns) + 0.4 + 0.17 * math.ceil((len(names) + 3) / 4)
    with saved_figure(path, PAGE_WIDTH, height, "", _TRAIL, lettering) as figure:
        for index, axes in enumerate(_panels(figure, phases, columns)):
            for number, group in enumerate(study.groups):
                _draw_curve(axes, group, places, index, seconds, colour_of(number))
            axes.set(ylim=(0, None), xlabel=heading, ylabel=unit.capitalize() if index % columns == 0 else "")
            axes.xaxis.label.set_fontsize(7)
            if has_dates:
                axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=4))
                axes.xaxis.set_major_formatter(
                    dates.ConciseDateFormatter(locator, None, _DATES, zero_formats=_DATES, show_offset=False)
                )
            else:
                axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        keys = {name: Line2D([], [], color=colour_of(number)) for number, name in enumerate(names)}
        if any(group.predicted and not group.is_corrected for group in study.groups):
            keys["Predicted, not corrected"] = Line2D([], [], color="0.3", linestyle="--")
        _legend(figure, keys | _dot_keys(study))


def _draw_cases(axes: Axes, line: int, group: Group, basis: Basis, phase: int, seconds: int, colour: str) -> None:
    for kind, durations in (("predicted", group.predicted_seconds), ("checked", group.checked_seconds)):
        if basis in (kind, "corrected"):
            scatter = (np.arange(len(durations)) * _GOLDEN_SHARE + 0.5) % 1 - 0.5
            _draw_dots(axes, durations[:, phase] / seconds, line + 0.62 * scatter, kind, colour, len(group.records))


def _draw_summary(axes: Axes, line: int, duration: Duration, seconds: int, colour: str) -> None:
    lower, upper = np.divide(duration.quartiles, seconds)
    axes.barh(line, upper - lower, 0.76, lower, color=(colour, 0.18), edgecolor="0.3", linewidth=0.5, zorder=2)
    axes.plot([duration.median / seconds] * 2, [line - 0.38, line + 0.38], color="0.2", linewidth=0.9, zorder=3)
    axes.plot(duration.mean / seconds, line, "D", color="black", markersize=2.5, zorder=4)
    if duration.interval:
        axes.plot(np.divide(duration.interval, seconds), [line, line], color="black", linewidth=1.2, zorder=4)


def _draw_curve(axes: Axes, group: Group, places: dict[str, float], phase: int, seconds: int, colour: str) -> None:
    """Checked and predicted cases share a curve only where spot checks have corrected the predicted ones."""
    sides = {"predicted": (group.predicted, group.predicted_seconds), "checked": (group.checked, group.checked_seconds)}
    points = {}
    for kind, (records, durations) in sides.items():
        x = np.array([places.get(record.name, np.nan) for record in records], dtype=float)
        points[kind] = np.array([x, durations[:, phase] / seconds])
        _draw_dots(axes, x, points[kind][1], kind, colour, len(group.records))
    errors = (group.seconds.spot_checked - group.seconds.spot_predicted)[:, phase]
    if len(errors) and not np.isnan(errors).all():
        corrected = points.pop("predicted") + np.array([[0], [np.nanmean(errors) / seconds]])
        points["checked"] = np.hstack([points["checked"], corrected])
    for kind, (x, y) in points.items():
        axes.plot(*_moving_average(x, y), "--" if kind == "predicted" else "-", color=colour, linewidth=1.3, zorder=3)


def _moving_average(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    known = np.flatnonzero(~np.isnan(x + y))
    in_order, window = known[np.argsort(x[known], kind="stable")], round(_WINDOW_SHARE * len(known))
    if len(known) <= (window := max(window, _FEWEST_IN_A_WINDOW)):
        return x[:0], y[:0]
    weights = np.full(window, 1 / window)
    return np.convolve(x[in_order], weights, "valid"), np.convolve(y[in_order], weights, "valid")


def _draw_dots(axes: Axes, x: Floats, y: Floats, kind: str, colour: str, crowd: int) -> None:
    size, fill = (3 if crowd < _CROWD else 2), colour if kind == "checked" else "none"
    is_faint = crowd >= _CROWD and kind == "predicted"
    style: dict[str, Any] = {"markerfacecolor": fill, "markeredgewidth": 0.4, "alpha": 0.55 if is_faint else 0.9}
    axes.plot(x, y, "o", color=colour, markersize=size, clip_on=False, in_layout=False, zorder=1, **style)


def _dot_keys(study: Study) -> dict[str, Line2D]:
    return {
        f"A {kind} case": Line2D([], [], linestyle="", marker="o", markersize=3, color="0.3", mew=0.5, mfc=fill)
        for kind, fill in (("checked", "0.3"), ("predicted", "none"))
        if study.counts[kind]
    }


def _legend(figure: Figure, keys: dict[str, Any]) -> None:
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=4, frameon=False, fontsize=7)


def _columns(phases: list[str], longest_label: int) -> int:
    """As many as leave room for the phases' names, which take about 15 letters to the inch."""
    room = PAGE_WIDTH * 15 - longest_label
    rows = math.ceil(len(phases) / np.clip(room // max(map(len, phases)), 1, 4))
    return math.ceil(len(phases) / rows)


def _panels(figure: Figure, titles: list[str], columns: int) -> Iterator[Axes]:
    grid = figure.add_gridspec(math.ceil(len(titles) / columns), columns)
    for index, title in enumerate(titles):
        axes = figure.add_subplot(grid[index])
        axes.set_title(title, fontsize=8)
        axes.use_sticky_edges = False  # Or a box at the end of the range would lie on the panel's edge.
        plain_axes(axes)
        yield axes
