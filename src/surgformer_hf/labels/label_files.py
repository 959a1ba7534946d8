"""Finding label files, and which video each of their tracks is for."""

import re
import warnings
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path

from ..errors import InputError
from ..storage.files import visible_files
from .formats import SUFFIXES, TABLE_SUFFIXES, TEXT_SUFFIXES, may_hold_labels, own, read_tracks
from .formats.source import Source, read_text
from .formats.track import NoLabelsError, Track
from .names import video_key, without_video_suffix

# What the public data sets keep beside their labels.
_COMPANIONS = re.compile(
    r"(videos|phases|map_steps|map_instruments?|case_\d+_video)\.csv|(readme|license|label_mapping|video_encoder_details)\.txt"
)
# A file with such a name is not named after its video.
_GENERIC_NAME = re.compile(r"(all|phases?|labels?|annotations?|segments|timings?|events|predictions?|export|[\s_-])+")


def find_annotation_files(source: Path) -> dict[Path, str]:
    """The label files at or below a path, each with the name that its place gives it."""
    if not source.is_dir():
        return {source: source.stem}
    paths = [p for p in visible_files(source, SUFFIXES) if not _COMPANIONS.fullmatch(p.name.lower())]
    names = {path: path.relative_to(source).with_suffix("").as_posix() for path in paths if may_hold_labels(path)}
    if not names:
        raise InputError(f"holds no annotation files ({', '.join(sorted(SUFFIXES))})", source)

    by_video: dict[str, list[Path]] = defaultdict(list)
    for path, name in names.items():
        by_video[video_key(name)].append(path)
    copies = {copy for paths in by_video.values() if len(paths) > 1 for copy in _copies(paths)}
    return {path: name for path, name in names.items() if path not in copies}


def _copies(paths: list[Path]) -> list[Path]:
    """Of one video's files, those that give way: a table is most often the export, or the corrected one."""
    records = [path for path in paths if path.suffix.lower() == ".json" and re.search(own.MARK, read_text(path))]
    kept = [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES] or records or paths
    copies = [path for path in paths if path not in kept]
    if copies and not records:
        warnings.warn(f"{copies[0]}: is passed over, as {kept[0].name} is for the same video", stacklevel=1)
    return copies


def read_videos(source: Source, file_name: str, only: Container[str] | None) -> Iterator[tuple[str, list[Track]]]:
    """The name and the tracks of each wanted video in the file."""
    if only is not None and video_key(file_name) not in only and not _may_name_videos(source):
        return
    by_video: dict[str | None, list[Track]] = defaultdict(list)
    for track in read_tracks(source):
        by_video[track.video and video_key(track.video)].append(track)
    if not by_video and source.path.suffix.lower() not in TABLE_SUFFIXES:
        raise NoLabelsError("labels nothing", source.path)

    own_name = re.sub(r"[_-]phase$", "", without_video_suffix(file_name))
    for tracks in by_video.values():
        names = _names(tracks[0], own_name, is_alone=len(by_video) == 1)
        if name := next((name for name in names if only is None or video_key(name) in only), None):
            yield name, tracks


def _names(track: Track, own_name: str, is_alone: bool) -> list[str]:
    """What the video may be called, the likeliest first."""
    if track.video:
        # Tools name their exports freely. A table's name says nothing once it holds a column of videos.
        has_a_say = is_alone and track.path.suffix.lower() not in TABLE_SUFFIXES
        return [track.video, *track.aliases, *[own_name] * has_a_say]
    if _GENERIC_NAME.fullmatch(track.path.stem.lower()):
        return [*filter(None, track.aliases), own_name]
    return [own_name, *filter(None, track.aliases)]


def _may_name_videos(source: Source) -> bool:
    """A look at its head spares reading a long table that can only be for the video in its name."""
    if source.path.suffix.lower() not in TEXT_SUFFIXES:
        return True
    return bool(re.search(r"video|case|observation|recording|file|\.eaf|\[", source.text[:20_000], re.IGNORECASE))
