"""Whether the memory model, left to choose its own settings, is right, and knows when it is not."""

import csv
import json
import sys
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from surgformer_hf.cases.case import Case
from surgformer_hf.outside import seconds_in
from surgformer_hf.runtime.loading import open_predictor
from surgformer_hf.runtime.predictor import Floats
from surgformer_hf.runtime.stored_encoder import StoredEncoder
from surgformer_hf.training.memory.arguments import MemoryArguments
from surgformer_hf.training.memory.choosing import fit_head
from surgformer_hf.training.memory.fitting import Example
from surgformer_hf.training.run import Run
from surgformer_hf.training.settings import run_settings

from .few_videos import STEP_SECONDS, Fold, five_folds, sample_flags, trained_model
from .measuring import Setup, cost_of, surgformer

GESTURES = ("G1", "G2", "G3", "G4", "G5", "G6", "G8", "G9", "G10", "G11")

_MANY, _MINUTES = 40, 40

# The operations are arrays in a folder, and are read from there as the feature store's are.
_CHOOSE = """
import functools, pathlib, sys, numpy as np
from surgformer_hf.training.memory.arguments import MemoryArguments
from surgformer_hf.training.memory.choosing import fit_head
from surgformer_hf.training.memory.fitting import Example
paths = sorted(pathlib.Path(sys.argv[1]).glob("*-features.npy"))
labels = [np.load(str(path).replace("-features", "-labels")) for path in paths]
fit_head([Example(functools.partial(np.load, p), y, p.name, y) for p, y in zip(paths, labels)], 7, MemoryArguments())
"""


def on_the_sample(setup: Setup) -> Iterator[str]:
    yield from _cross_validate(
        setup, [*sample_flags(setup), "--dtype=float32"], ["--delay=0", "--delay=20", "--smooth"]
    )


def on_suturing(setup: Setup) -> Iterator[str]:
    """Each surgeon is left out in turn."""
    flags = [*suturing_flags(setup), "--folds=8", "--dtype=float32", "--crop_margin=false"]
    yield from _cross_validate(setup, flags, ["--delay=0", "--smooth"])


def unfamiliar(setup: Setup) -> Iterator[str]:
    encoder = StoredEncoder(open_predictor(trained_model(setup)))
    strangers = {
        "suturing": sorted(setup.real("jigsaws-suturing/videos").iterdir())[::4],
        "the hysterectomy clip": [setup.real("clips/autolaparo.mp4")],
    }
    features = {
        kind: [encoder.features(Case(path.stem, (path,))).values for path in paths] for kind, paths in strangers.items()
    }
    for fold in five_folds(setup):
        kinds = {fold.case.name: [fold.features]} | features
        counts = (f"{kind} {sum(map(fold.head.is_unfamiliar, own))} of {len(own)}" for kind, own in kinds.items())
        yield f"unfamiliar to a model without {fold.case.name}: {', '.join(counts)}"


def judging_from_few(setup: Setup) -> Iterator[str]:
    """A film of the room is another operation's pictures from outside the body."""
    folds = five_folds(setup)
    with setup.real("outside-the-body.csv").open() as table:
        outside = [row for row in csv.DictReader(table) if row["view"] == "outside"]

    def room(fold: Fold) -> Floats:
        stretches = [(int(row["start"]), int(row["end"])) for row in outside if row["video"] == fold.case.name]
        return fold.features[seconds_in(stretches, len(fold.features) * STEP_SECONDS)[::STEP_SECONDS]]

    for count in (1, 2):
        operations, rooms = [], []
        for known in combinations(folds, count):
            examples = [Example(fold.features.view, fold.labels, fold.case.name, None) for fold in known]
            head = fit_head(examples, len(known[0].head.hmm.advance), MemoryArguments()).memory()
            others = [fold for fold in folds if fold.case not in [each.case for each in known]]
            operations += [head.is_unfamiliar(fold.features) for fold in others]
            rooms += [head.is_unfamiliar(room(fold)) for fold in others]
        yield f"unfamiliar to models of {count}: {sum(rooms)} of {len(rooms)} rooms, and {sum(operations)} operations"

    settings = run_settings(
        recipe="few-videos", data_dir=setup.real("jigsaws-suturing"), phases=GESTURES, head="linear"
    )
    trials = settings.data.find()["train"]
    known, others = ([trial for trial in trials if (trial.name[-4] in "BCD") == side] for side in (True, False))
    results = Run(settings).complete({"train": known, "test": others}, folder=None).results
    strange = sum(bool(prediction.unfamiliar) for _, prediction in results["test"].videos.values())
    yield f"unfamiliar to a model of three surgeons' suturing: {strange} of the other five's {len(others)} trials"


def choosing_time(setup: Setup) -> Iterator[str]:
    """The forty are the five real operations, each stretched to 40 minutes and given eight different looks."""
    folds, random = five_folds(setup), np.random.default_rng(0)
    for count in (len(folds), _MANY):
        (folder := setup.scratch / str(count)).mkdir()
        for number in range(count):
            _, _, features, labels = folds[number % len(folds)]
            if count == _MANY:
                steps = np.linspace(0, len(labels) - 1, 60 * _MINUTES // STEP_SECONDS).astype(int)
                noise = random.normal(size=(len(steps), features.shape[1])) + random.normal(size=features.shape[1])
                features, labels = (features[steps] + noise * features.std(0) / 2).astype(np.float32), labels[steps]
            np.save(folder / f"{number}-features.npy", features)
            np.save(folder / f"{number}-labels.npy", labels)
        cost = cost_of(sys.executable, "-c", _CHOOSE, folder)
        yield f"{count} operations: {cost.wall_seconds:.1f} s, at most {cost.peak_mebibytes:,.0f} MiB"


def suturing_flags(setup: Setup) -> list[str]:
    data = f"--data_dir={setup.real('jigsaws-suturing')}"
    return ["--recipe=few-videos", data, "--phases", *GESTURES, "--operation=_[A-Z](?=[0-9]{3})"]


def _cross_validate(setup: Setup, flags: Sequence[str], ways: Sequence[str]) -> Iterator[str]:
    for way in ways:
        surgformer("cross-validate", *flags, way, "--output_dir", output := setup.scratch / way.strip("-"))
        report = json.loads((output / "scores.json").read_bytes())
        yield (
            "{way}: accuracy {strict[accuracy]:.1f}, Jaccard {strict[jaccard]:.1f}. Of all seconds, "
            "{confidence[accuracy]:.1f}% are right, at a mean confidence of {confidence[mean_confidence]:.1f}%; "
            "{confidence[sure_errors]:.0f}% of the errors are at 0.9 or more; log loss {confidence[log_loss]:.3f}, "
            "AUROC {confidence[auroc]:.3f}"
        ).format(way=way, **report)
        chosen = json.loads((output / "folds.json").read_bytes())["chosen_by_fold"].values()
        yield f"  heads: {', '.join(fold['head'] for fold in chosen)}"
