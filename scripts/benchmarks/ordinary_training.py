"""The memory model where a team's data is as it really comes: with black bars, accepted unseen, or from elsewhere."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from surgformer_hf import Project
from surgformer_hf.labels.presets import PRESETS

from .measuring import Setup
from .trust import GESTURES

_WITH_BARS = (444, 250)
_FOUR_VIDEOS = ["1", "2", "4", "5"]
# As a team names its own, so that nothing is taken from what is customary for Cholec80.
_OWN_PHASES = {"phases": PRESETS["cholec80"].phases, "label_fps": 25, "frame_fps": 25}


def black_bars(setup: Setup) -> Iterator[str]:
    """Video 41 is padded to 16:9, and scored by a model of the four plain ones."""
    sample, barred = setup.real("cholec80-sample"), setup.scratch / "barred"
    (barred / "video41").mkdir(parents=True)
    for path in (sample / "frames" / "video41").iterdir():
        ImageOps.pad(Image.open(path), _WITH_BARS).save(barred / "video41" / f"{path.stem}.png")
    for name, given in {"by default": {}, "with crop_margin false": {"crop_margin": False}}.items():
        run = {"data_dir": sample, "output_dir": setup.scratch / name, **given}
        plain = _on_video_41(**run, train_videos=_FOUR_VIDEOS)
        with_bars = _on_video_41(**run, videos_dir=barred, train_videos="", do_predict=True)
        yield f"{name}: {plain} plain, {with_bars} with bars"


def feature_files(setup: Setup) -> Iterator[str]:
    sample, sent = setup.real("cholec80-sample"), setup.scratch / "sent"
    theirs = [sample / "frames" / f"video0{number}" for number in _FOUR_VIDEOS[1:]]
    labels = sample / "phase_annotations"
    Project(None).features(videos=theirs, labels=labels, model="facebook/dinov2-small", output=sent, **_OWN_PHASES)
    runs: dict[str, dict[str, Any]] = {
        "video 1 alone": {"train_videos": "1"},
        "with three others' feature files": {"train_videos": "1", "feature_files": sent},
        "all four recordings": {"train_videos": _FOUR_VIDEOS},
    }
    for name, given in runs.items():
        yield f"{name}: {_on_video_41(data_dir=sample, output_dir=setup.scratch / name, **given)}"


def accepted_predictions(setup: Setup) -> Iterator[str]:
    """Of every third suturing trial, a third keep people's labels, and the others get a model's."""
    suturing, project = setup.real("jigsaws-suturing"), Project.create(setup.scratch, phases=GESTURES)
    trials = sorted((suturing / "videos").iterdir())[::3][:12]
    for trial in trials:
        shutil.copyfile(trial, project.videos / trial.name)
    for trial in trials[::3]:
        shutil.copyfile(suturing / "labels" / f"{trial.stem}.csv", project.labels / f"{trial.stem}.csv")
    yield f"four labelled: {_checked(project)}"

    project.train_model()
    unlabelled = {trial.stem for trial in trials} - {trial.stem for trial in trials[::3]}
    predicted = {name: timeline for name, timeline in project.predict().items() if name in unlabelled}
    for case, source in {"eight accepted": "accepted", "the same eight, passed off as a person's": "set"}.items():
        for name, timeline in predicted.items():
            rows = "".join(f"{start:g},{end:g},{phase},{source}\n" for start, end, phase in timeline.segments)
            Path(project.labels, f"{name}.csv").write_text(f"start,end,phase,source\n{rows}")
        yield f"with {case}: {_checked(project)}"


def _checked(project: Project) -> str:
    report = project.cross_validate()
    assert report is not None
    return f"{_scores(report)} on {len(report['videos'])} trials"


def _on_video_41(**settings: Any) -> str:
    trained = Project(None).train_model(recipe="few-videos", test_videos="41", **_OWN_PHASES, **settings)
    return _scores(trained.results["test"].scores)


def _scores(report: dict[str, Any]) -> str:
    return "{accuracy:.1f} / {jaccard:.1f}".format(**report["strict"])
