"""What a Surgformer looked at to label one second, as a figure."""

import inspect
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import progress
from ..cases.case import Case
from ..cases.joined_video import JoinedVideo, Videos
from ..errors import InputError, setting_name
from ..model import SurgformerForVideoClassification
from ..model.clip_sampling import clip_seconds
from ..model.video_processing_surgformer import target_second
from ..outside import seconds_in
from ..runtime.loading import ModelOrName, load_parts
from ..runtime.predictor import Floats, Ints, Pixels
from ..runtime.smoothing import ClipHead
from .outside import OutsideFinder
from .screening import NeedsLookError, Screen

if TYPE_CHECKING:
    from ..model import SurgformerVideoProcessor

_INCHES_A_FRAME, _LABEL_INCHES = 0.85, 1.5
_WINDOW_COLOUR, _SHARE_COLOUR = "#3b6fb6", "#d9822b"


@dataclass(frozen=True)
class ClipAttention:
    """One block's weights for one clip, averaged over the heads. Frames are oldest first.

    Attributes:
        pictures: (frames, 3, height, width), as the model saw them.
        spatial: (frames, rows, columns): the class token's attention to each frame's patches.
        windows: For each temporal window, shortest first, the last frame's attention to its frames, averaged over
            the positions.
        shares: Each frame's share in the class token.
    """

    seconds: Ints
    pictures: Pixels
    spatial: Floats
    windows: list[Floats]
    shares: Floats
    title: str


def draw_attention(
    video: Videos,
    seconds: float,
    model: ModelOrName,
    *,
    processor: "SurgformerVideoProcessor | None" = None,
    num_frames: int | None = None,
    block: int | None = None,
    keep_outside: bool = False,
    trust_remote_code: bool = False,
) -> Figure:
    """A matplotlib figure of the clip that ends at that time: where the model looked in each frame, and at which.

    It shows the recording's pictures, with black for those from outside the body. For the other arguments, see
    `label_recording`.

    Args:
        block: The block to show, counted from 1; the last by default.
        keep_outside: Show those pictures too. Otherwise the recording is looked through first, once.

    >>> figure = draw_attention("case.mp4", 30, "surgformer-cholec80")
    >>> figure.savefig("attention.png")
    """
    attention = clip_attention(video, seconds, model, processor, num_frames, block, trust_remote_code)
    files = tuple(map(Path, [video] if isinstance(video, str | os.PathLike) else video))
    return attention_figure(attention, None if keep_outside else Screen(Case(files[0].stem, files), OutsideFinder))


@torch.no_grad()
def clip_attention(
    video: Videos,
    seconds: float,
    model: ModelOrName,
    processor: "SurgformerVideoProcessor | None" = None,
    num_frames: int | None = None,
    block: int | None = None,
    trust_remote_code: bool = False,
) -> ClipAttention:
    recording = JoinedVideo(video)
    target = target_second(seconds, recording.seconds - 1, str(recording.parts[0].path))
    parts = load_parts(model, num_frames, processor, trust_remote_code)
    network, processor, settings = parts.graph.network.eval(), parts.graph.processor, parts.manifest.settings
    if not isinstance(network, SurgformerForVideoClassification):
        kind = type(network).__name__ if parts.manifest.settings.num_frames > 1 else "memory model"
        raise InputError(f"only a Surgformer's attention can be drawn, and this is a {kind}")
    parameters = inspect.signature(network.forward).parameters.values()
    if not any(each.name == "output_attentions" or each.kind == each.VAR_KEYWORD for each in parameters):
        raise InputError(f"the forward of {type(network).__name__} takes no output_attentions, so nothing can be drawn")
    depth = network.config.num_hidden_layers
    block = depth if block is None else block
    if not 1 <= block <= depth:
        raise InputError(f"{setting_name('block')} must be from 1 to the model's {depth}, not {block}")

    times = clip_seconds(target, settings.num_frames, settings.frame_interval)
    pictures = torch.stack([processor.prepare_frame(frame) for frame in recording.frames_at(times)])
    if any(start <= target < end for start, end in recording.gaps):
        raise InputError(f"has no picture at {target} s", recording.parts[0].path)
    clip = processor.normalize_frames(pictures.to(network.device))[None]
    output = network(clip, output_attentions=True, return_dict=True)

    def as_array(weights: torch.Tensor) -> Floats:
        return weights.float().cpu().numpy()

    (probabilities,) = ClipHead(network.config.smoothing).start().push(as_array(output.logits.float().softmax(-1)))
    phase, side = settings.phase_names[probabilities.argmax()], network.config.image_size // network.config.patch_size
    return ClipAttention(
        times,
        pictures.numpy(),
        as_array(output.attentions[block - 1][0, :, :, 0, 1:].mean(1).unflatten(-1, (side, side))),
        [as_array(window[0, :, :, -1].mean((0, 1))) for window in output.temporal_attentions[block - 1]],
        as_array(output.aggregation_weights[block - 1][0]),
        f"{phase} ({probabilities.max():.0%}) at {target} s: the attention of block {block} of {depth}",
    )


def attention_figure(attention: ClipAttention, screen: Screen | None) -> Figure:
    """Draw it, without the pictures that the screen hides."""
    if screen is None:
        return _draw(attention)
    first, end = int(attention.seconds[0]), int(attention.seconds[-1]) + 1
    try:
        is_hidden = seconds_in(screen.hidden(first, end), end)[attention.seconds]
    except NeedsLookError as error:
        progress.note(f"the figure shows no pictures: {error}")
        is_hidden = np.ones(len(attention.seconds), dtype=bool)
    return _draw(replace(attention, pictures=attention.pictures * ~is_hidden[:, None, None, None]))


def _draw(attention: ClipAttention) -> Figure:
    frames, rows_of_bars = len(attention.seconds), len(attention.windows) + 1
    heights = [_INCHES_A_FRAME, _INCHES_A_FRAME, *[0.55] * rows_of_bars]
    width, height = _LABEL_INCHES + _INCHES_A_FRAME * frames + 0.15, sum(heights) * 1.12 + 1.0
    figure = Figure((width, height), dpi=150)
    margins = {
        "left": _LABEL_INCHES / width,
        "right": 1 - 0.15 / width,
        "top": 1 - 0.5 / height,
        "bottom": 0.5 / height,
    }
    rows = figure.subplots(len(heights), sharex=True, height_ratios=heights, gridspec_kw=margins | {"hspace": 0.14})
    figure.suptitle(attention.title, fontsize=11, y=1 - 0.14 / height, parse_math=False)

    _draw_frames(rows[0], rows[1], attention)
    tallest = max(window.max() for window in attention.windows)
    for axes, window in zip(rows[2:], attention.windows, strict=False):
        _draw_bars(axes, window, frames, tallest, _WINDOW_COLOUR)
    _draw_bars(rows[-1], attention.shares, frames, attention.shares.max(), _SHARE_COLOUR)

    windows = [f"Window of\n{len(window)} frames" for window in attention.windows]
    for axes, label in zip(rows, ["Clip", "Spatial\nattention", *windows, "Share in the\nclass token"], strict=True):
        axes.set_ylabel(label, rotation=0, ha="right", va="center", fontsize=9)
        axes.set_yticks([])
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
    rows[-1].set_xlim(-0.5, frames - 0.5)
    rows[-1].set_xticks(range(frames), [f"{second} s" for second in attention.seconds])
    rows[-1].set_xlabel("The last frame is the one that is labelled; a window shows what it attends to", fontsize=8)
    return figure


def _draw_frames(plain: Axes, overlaid: Axes, attention: ClipAttention) -> None:
    for index, (picture, weights) in enumerate(zip(attention.pictures, attention.spatial, strict=True)):
        place: dict[str, Any] = {"extent": (index - 0.48, index + 0.48, 0, 1), "aspect": "auto"}
        plain.imshow(picture.transpose(1, 2, 0), **place)
        overlaid.imshow(picture.mean(0), cmap="gray", vmin=0, vmax=255, **place)
        # Each frame has a scale of its own, as each has a softmax of its own.
        overlaid.imshow(weights, cmap="inferno", vmin=0, alpha=0.65, interpolation="bilinear", **place)


def _draw_bars(axes: Axes, weights: Floats, frames: int, tallest: float, colour: str) -> None:
    first = frames - len(weights)
    axes.axvspan(first - 0.5, frames - 0.5, color=colour, alpha=0.1, linewidth=0)
    bars = axes.bar(np.arange(first, frames), weights, width=0.7, color=colour)
    axes.bar_label(bars, [f"{weight:.0%}" for weight in weights], fontsize=7, padding=1)
    axes.set_ylim(0, 1.4 * tallest)
