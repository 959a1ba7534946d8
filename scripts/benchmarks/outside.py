"""Finding where the scope is outside the body: what is found, what is lost with it, and what it costs."""

import csv
import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from surgformer_hf import Project, SurgformerConfig, SurgformerForVideoClassification, read_frames
from surgformer_hf.cases.case import Case
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.model.video_decoding import Frame
from surgformer_hf.outside import STEP_SECONDS, TAUGHT_FILE, OutsideMarks, Stretches, seconds_in, stretches_where
from surgformer_hf.prediction.outside import DEFAULT_ENCODER, OutsideFinder, Taught, find_in_features, teach_outside
from surgformer_hf.progress import Reporter, reporting_to
from surgformer_hf.results.clips.naming import stem_of
from surgformer_hf.runtime.loading import open_predictor
from surgformer_hf.runtime.predictor import Floats
from surgformer_hf.runtime.run_options import RunOptions
from surgformer_hf.runtime.stored_encoder import NamedEncoder

from .few_videos import trained_model
from .measuring import Setup
from .recordings import repeated

Flags = NDArray[np.bool_]

_SOURCE_FPS, _GLIMPSE_FPS, _GLIMPSE_SIZE = 25, 5, (426, 240)
_BLACK = 16


class Operation(NamedTuple):
    """One of the sample's. Its pictures, and the flags, are one for each step. The unclear ones have neither flag."""

    case: Case
    pictures: list[Path]
    is_outside: Flags
    is_inside: Flags

    def features(self, encoder: NamedEncoder) -> Floats:
        return encoder.features(self.case).values

    def at_steps(self, found: Stretches | None) -> Flags:
        return seconds_in(found or (), len(self.pictures) * STEP_SECONDS)[::STEP_SECONDS]


def in_features(setup: Setup) -> Iterator[str]:
    """Untaught, and taught by the other four operations' stretches. Nothing is cleared, which would teach more."""
    operations = _operations(setup)
    for dtype, store in (("float32", None), (None, setup.scratch / "store")):  # Stored float32 would serve for both.
        encoder = NamedEncoder(DEFAULT_ENCODER, RunOptions(dtype=dtype), store, STEP_SECONDS, crop_margin=True)
        features = [operation.features(encoder) for operation in operations]
        lessons = [
            (values, STEP_SECONDS, OutsideMarks(stretches_where(operation.is_outside.repeat(STEP_SECONDS))))
            for operation, values in zip(operations, features, strict=True)
        ]
        untaught, taught = [], []
        for left_out, (operation, values) in enumerate(zip(operations, features, strict=True)):
            teach_outside(setup.scratch, lessons[:left_out] + lessons[left_out + 1 :])
            classifier = msgspec.convert(json.loads((setup.scratch / TAUGHT_FILE).read_bytes()), Taught)
            untaught.append(operation.at_steps(_find(values)))
            taught.append(operation.at_steps(_find(values, classifier)))
        used = encoder.features(operations[0].case).dtype
        yield from _tally(f"{used}, untaught", operations, untaught)
        yield from _tally(f"{used}, taught", operations, taught)


def in_clips(setup: Setup) -> Iterator[str]:
    """Each operation is made a video in which a picture stands for 4 s, and is written whole, with no labels."""
    operations = _operations(setup)
    videos = [_video_of(setup.scratch / f"{each.case.name}.mp4", each.pictures) for each in operations]
    blacks = [black.reshape(-1, STEP_SECONDS) for black in _black_frames(setup, videos)]
    yield from _tally("black for all 4 s", operations, [black.all(axis=1) for black in blacks])
    yield from _tally("black for any of them", operations, [black.any(axis=1) for black in blacks])


def on_other_surgery(setup: Setup) -> Iterator[str]:
    """None of these leaves the body, or the bench."""
    trials = _black_frames(setup, sorted(setup.real("jigsaws-suturing/videos").iterdir()))
    shares = [black.mean() for black in trials]
    yield (
        f"suturing: {np.concatenate(trials).mean():.1%} is lost, in {np.count_nonzero(shares)} of {len(trials)} "
        f"trials, and at most {max(shares):.1%} of one"
    )
    clips = [setup.real(f"clips/{name}.mp4") for name in ("autolaparo", "cholec80")]
    for clip, black in zip(clips, _black_frames(setup, clips), strict=True):
        yield f"{clip.name}: {black.mean():.1%} is lost"


def glimpses(setup: Setup) -> Iterator[str]:
    """Each picture from outside is spliced for a second between two steps of the real clip, at half its size."""
    clip = [_resized(Image.fromarray(frame)) for frame in read_frames(setup.real("clips/cholec80.mp4"), _GLIMPSE_FPS)]
    room, missed, lost = _room_pictures(_operations(setup)), [], []
    starts = [round((step + 1.4) * _GLIMPSE_FPS) for step in range(0, len(clip) // _GLIMPSE_FPS - 4, STEP_SECONDS)]
    for number in range(0, len(room), len(starts)):
        spliced = dict(zip(starts, room[number:], strict=False))
        frames, is_glimpse = list(clip), np.zeros(len(clip), dtype=bool)
        for start, path in spliced.items():
            frames[start : start + _GLIMPSE_FPS] = [_resized(Image.open(path))] * _GLIMPSE_FPS
            is_glimpse[start : start + _GLIMPSE_FPS] = True
        write_video(video := setup.scratch / f"{number}.mp4", frames, _GLIMPSE_FPS)
        [is_black] = _black_frames(setup, [video], _GLIMPSE_FPS)
        shown = (path for start, path in spliced.items() if not is_black[start:][:_GLIMPSE_FPS].all())
        missed += [f"{path.parent.name}/{path.name}" for path in shown]
        lost.append(is_black[~is_glimpse].sum() / _GLIMPSE_FPS / len(spliced))
    yield f"{len(room) - len(missed)} of {len(room)} are black, each with {np.mean(lost):.1f} s around it"
    yield f"missed: {', '.join(missed) or 'none'}"


def after_the_room(setup: Setup) -> Iterator[str]:
    """Recordings that begin with minutes of the room, whose pictures are repeated for that."""
    operations = _operations(setup)
    encoder = OutsideFinder().default_encoder
    assert encoder is not None
    features = [operation.features(encoder) for operation in operations]
    rooms = [values[operation.is_outside] for operation, values in zip(operations, features, strict=True)]
    rooms.append(np.concatenate(rooms))
    bodies = [values[operation.is_inside] for operation, values in zip(operations, features, strict=True)]
    for room_minutes, body_minutes in ((1, 5), (1, 10), (2, 10), (5, 20), (5, 10), (10, 5), (20, 5)):
        room_steps, body_steps = (60 * minutes // STEP_SECONDS for minutes in (room_minutes, body_minutes))
        outcomes = []
        for room, body in product(rooms, bodies):
            found = _find(np.concatenate([np.resize(room, (room_steps, room.shape[1])), body[20:][:body_steps]]))
            outcomes.append(None if found is None else seconds_in(found, room_steps * STEP_SECONDS).all())
        yield (
            f"by the features alone, {room_minutes} minutes of the room and {body_minutes} of an operation: of "
            f"{len(outcomes)}, {outcomes.count(None)} need a look, and {outcomes.count(True)} have all the room marked"
        )

    room, body = _room_pictures(operations), operations[1].pictures[120:195]
    for kind, pictures in {"varied": (room * 3)[:150], "still": room[-20:-19] * 300}.items():
        video = _video_of(setup.scratch / f"{kind}.mp4", pictures + body)
        with reporting_to(_Quiet()):
            clips, failures = Project(None).clips(whole=True, videos=video, output=setup.scratch / kind)
        minutes = len(pictures) * STEP_SECONDS // 60
        yield f"{minutes} minutes of a {kind} room and 5 of an operation: {len(clips)} clips, {len(failures)} refusals"


def cost(setup: Setup) -> Iterator[str]:
    """In CPU time, on the real 854×480 clip, repeated. Start-up is left out, which would only lower the shares."""
    clip = setup.scratch / "clip.mp4"
    clip.write_bytes(setup.real("clips/cholec80.mp4").read_bytes())
    video, project, cache = repeated(clip, 4), Project(None), setup.scratch / "store"
    case, model = Case("long", (video,)), str(trained_model(setup))
    with reporting_to(_Quiet()):
        project.predict_files(videos=clip, model=model, output=setup.scratch / "warm", cache_dir=cache)
        first = _cpu(lambda: project.predict_files(videos=video, model=model, output=cache / "out", cache_dir=cache))
        finder = OutsideFinder(model, open_predictor(model, RunOptions()), cache)
        finding = setup.medians({"find": lambda: finder.find(case)}, time.process_time)["find"]
        (default := OutsideFinder(cache_dir=setup.scratch / "empty")).find(Case("clip", (clip,)))
        looking = _cpu(lambda: default.find(case)) / case.seconds()
        output = {keep: setup.scratch / f"clips-{keep}" for keep in (False, True)}
        cutting = {
            keep: _cpu(
                lambda keep=keep: project.clips(
                    whole=True, videos=clip, output=output[keep], keep_outside=keep, cache_dir=setup.scratch / "empty"
                )
            )
            for keep in output
        }
    yield f"a memory model's first predict: {first:.1f} s, of which finding is {finding:.3f} s, {finding / first:.2%}"
    each_second = _surgformers_time_for_a_clip(setup)
    yield (
        f"with a Surgformer, which takes {each_second:.1f} s for each second of a recording in float32, it adds "
        f"{looking:.3f} s, {looking / each_second:.1%}"
    )
    yield f"clips: {cutting[False]:.1f} s, and {cutting[True]:.1f} s with --keep-outside, where features are stored"


class _Quiet(Reporter):
    def say(self, text: str) -> None:
        pass

    def note(self, text: str) -> None:
        pass

    def failed(self, error: Exception) -> None:
        pass


def _operations(setup: Setup) -> list[Operation]:
    rows = list(csv.DictReader(setup.real("outside-the-body.csv").read_text().splitlines()))
    operations = []
    for folder in sorted(setup.real("cholec80-sample/frames").iterdir()):
        pictures = sorted(folder.iterdir(), key=lambda path: int(path.stem))
        views = np.full(len(pictures), "inside", dtype=object)
        for row in (row for row in rows if row["video"] == folder.name):
            views[int(row["start"]) // STEP_SECONDS : int(row["end"]) // STEP_SECONDS] = row["view"]
        case = Case(folder.name, (folder,), video_fps=_SOURCE_FPS)
        operations.append(Operation(case, pictures, views == "outside", views == "inside"))
    return operations


def _room_pictures(operations: Iterable[Operation]) -> list[Path]:
    return [each.pictures[step] for each in operations for step in np.flatnonzero(each.is_outside)]


def _find(features: Floats, taught: Taught | None = None) -> Stretches | None:
    return find_in_features(features, STEP_SECONDS, len(features) * STEP_SECONDS, taught)


def _tally(title: str, operations: list[Operation], marked: list[Flags]) -> Iterator[str]:
    rows = {
        each.case.name: (each.is_outside, each.is_inside, own) for each, own in zip(operations, marked, strict=True)
    }
    rows["all"] = tuple(map(np.concatenate, zip(*rows.values(), strict=True)))
    cells = (
        f"{name} {own[outside].sum()} of {outside.sum()} and {own[inside].mean():.1%}"
        for name, (outside, inside, own) in rows.items()
    )
    yield f"{title}, of the outside and the inside: {'; '.join(cells)}"


def _video_of(path: Path, pictures: Iterable[Path]) -> Path:
    frames = (np.array(Image.open(picture)) for picture in pictures)
    write_video(path, (frame for frame in frames for _ in range(STEP_SECONDS)), fps=1)
    return path


def _resized(picture: Image.Image) -> Frame:
    return np.array(picture.resize(_GLIMPSE_SIZE))


def _black_frames(setup: Setup, videos: Sequence[Path], fps: int = 1) -> list[Flags]:
    """Of the clips that `clips --whole` writes."""
    with reporting_to(_Quiet()):
        clips, failures = Project(None).clips(whole=True, videos=videos, names=True, output=setup.scratch / "clips")
    if failures:
        raise failures[0]
    clip_of = {stem_of(clip.name): clip for clip in clips}
    return [np.array([frame.max() < _BLACK for frame in read_frames(clip_of[path.stem], fps)]) for path in videos]


def _cpu(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _surgformers_time_for_a_clip(setup: Setup) -> float:
    import torch

    config = SurgformerConfig(**setup.sizes)
    model = SurgformerForVideoClassification(config).eval()
    with torch.inference_mode():
        return _cpu(lambda: model(torch.zeros(1, config.num_frames, 3, config.image_size, config.image_size)))
