"""Choosing the track that holds the phases, where a file gives a video several."""

from collections.abc import Sequence

import numpy as np

from ..errors import listed
from .formats.source import LabelFile
from .formats.track import Track
from .names import name_key

_USUAL_NAMES = {"phase", "phases", "surgicalphase", "surgicalphases"}


def choose_tier(source: LabelFile, tracks: Sequence[Track]) -> Track:
    """By the user's word, or else by what the tiers hold, or else by their names. It may be empty."""
    options, vocabulary = source.options, source.vocabulary
    if not (filled := [track for track in tracks if any(track.labels)]):
        return tracks[0]
    if options.tier is not None and any(track.tier for track in filled):
        source.heeded.add("tier")
        wanted = name_key(options.tier)
        named = [t for t in filled if wanted in map(name_key, (*t.tier, "/".join(t.tier)))]
        if not named:
            cause = f"{options.flag('tier')} {options.tier}: no tier of that name has labels; those that do are"
            raise filled[0].error(f"{cause} {_names(filled)}")
        filled = named
    if len(filled) == 1:
        return filled[0]

    shares = {track: vocabulary.share_of_phases(track.labels) for track in filled}
    chosen = (
        [track for track in filled if shares[track] >= 0.5]
        or [track for track in filled if _USUAL_NAMES.intersection(map(name_key, track.tier))]
        or filled
    )
    joined = _joined(chosen) if len(chosen) == 1 or all(shares[track] for track in chosen) else None
    if joined is None:
        cause = f"the phases could be in any of the tiers {_names(chosen)}; choose with {options.flag('tier')}"
        if len({track.rater for track in chosen}) > 1:
            cause += ", or compare these raters with `surgformer score --raters`"
        raise chosen[0].error(cause)
    return joined.noting(f"the phases are read from {_names(chosen)}; {options.flag('tier')} names another tier")


def _joined(tracks: Sequence[Track]) -> Track | None:
    """Tiers are one if they say the same, or if they never speak of the same moment."""
    first = tracks[0]
    if all(_rows(track) == _rows(first) for track in tracks[1:]):
        return first
    if any(track.ends is None or track.unit is not first.unit for track in tracks):
        return None
    starts = np.concatenate([track.starts for track in tracks])
    ends = np.concatenate([track.ends for track in tracks if track.ends is not None])
    order = np.argsort(starts)
    if (starts[order][1:] < ends[order][:-1] - 1e-6).any():
        return None
    labels = [label for track in tracks for label in track.labels]
    lines = [line for track in tracks for line in track.lines or ()]
    return first.with_(labels=labels, starts=starts, ends=ends, lines=lines if len(lines) == len(labels) else None)


def _rows(track: Track) -> set[tuple[float, float, str]]:
    ends = track.starts if track.ends is None else track.ends
    return set(zip(track.starts.tolist(), ends.tolist(), track.labels, strict=True))


def _names(tracks: Sequence[Track]) -> str:
    return listed([repr("/".join(track.tier)[:80]) for track in tracks], most=8)
