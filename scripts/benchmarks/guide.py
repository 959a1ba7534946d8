"""Guided labelling: how many answers it takes, and whether it knows how right it is. A program gives the answers."""

import contextlib
import io
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from surgformer_hf import Guide, Timeline
from surgformer_hf.cases.case import Case
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.cli import main
from surgformer_hf.labels.annotations import find_annotation_files, read_annotations
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import PRESETS, Preset
from surgformer_hf.labels.saved.edits import AnswerQuestion, MarkChecked
from surgformer_hf.labels.saved.store import Labels
from surgformer_hf.model.hmm import Ids, Values
from surgformer_hf.prediction.guide.adviser import Adviser, Answer
from surgformer_hf.prediction.guide.filling_in import Filler
from surgformer_hf.prediction.guide.prior import Prior
from surgformer_hf.prediction.outside import find_in_features
from surgformer_hf.records import Record
from surgformer_hf.review.case_editor import CaseEditor
from surgformer_hf.runtime.loading import open_predictor
from surgformer_hf.runtime.stored_encoder import StoredEncoder

from .few_videos import sample_flags
from .measuring import Setup
from .trust import GESTURES, suturing_flags

_CHOLEC80 = PRESETS["cholec80"]
_SUTURING = Preset("custom", GESTURES)
_HELD_OUT_SURGEONS = ("_H", "_I")
_CARELESS_RUNS, _SECONDS_OFF, _SLIP_SHARE = 4, 8, 0.05

Person = Callable[[int], int]
"""Gives the phase's id at a second."""


def with_a_model(setup: Setup) -> Iterator[str]:
    """Each of the five sample operations, with a model of the other four."""
    truths, exact, careless, in_app = _sample_truths(setup), [], [], []
    for name, truth in truths.items():
        model = _train_on_sample(setup, [other for other in truths if other != name])
        exact.append(_quiz(Guide(_frames(setup, name), model), truth))
        in_app.append(_quiz_as_in_the_app(Case(name, (_frames(setup, name),), video_fps=25), model, truth))
        for _ in range(_CARELESS_RUNS):
            person = _careless(truth, np.random.default_rng(len(careless)))
            careless.append(_quiz(Guide(_frames(setup, name), model), truth, person))
    yield from _report("exact answers", exact)
    yield from _report("careless answers", careless)
    yield from _report("by the case screen's rules", [curve[:, :3] for curve in in_app], counts=(10, 15, 20))
    said, true = np.concatenate([[curve[:-1, 3], np.arange(len(curve) - 1, 0, -1)] for curve in in_app], axis=1)
    error = np.abs(said - true).mean()
    yield f"questions left: {said.mean():.1f} said for {true.mean():.1f}, {error:.1f} off on average"


def from_nothing(setup: Setup) -> Iterator[str]:
    """Four operations in turn, each with a model of those before it. The fifth is the test, and each is so once."""
    truths, labels, figures = _sample_truths(setup), setup.scratch / "guided", []
    for turn, tested in enumerate(names := list(truths)):
        shutil.rmtree(labels, ignore_errors=True)
        labels.mkdir()
        _write_labels(labels / f"{tested}.csv", Timeline(truths[tested], _CHOLEC80.phases))
        order, curves = names[turn + 1 :] + names[:turn], []
        for done, name in enumerate(order):
            model = _train_on_sample(setup, order[:done], f"--labels_dir={labels}") if done else None
            curves.append(_quiz(guide := Guide(_frames(setup, name), model, _CHOLEC80.phases), truths[name]))
            _write_labels(labels / f"{name}.csv", guide.timeline)
        accuracies = []
        for flags in ([f"--labels_dir={labels}"], []):
            scores = _train_on_sample(setup, order, f"--test_videos={tested}", *flags) / "test_scores.json"
            accuracies.append(json.loads(scores.read_bytes())["strict"]["accuracy"])
        answers = [len(curve) - 1 for curve in curves]
        figures.append([sum(answers), np.mean([curve[-1, 0] for curve in curves]), *accuracies])
        yield _from_nothing_line(f"tested on {tested}, {answers}", figures[-1])
    yield _from_nothing_line("mean", np.mean(figures, axis=0))


def on_other_data(setup: Setup) -> Iterator[str]:
    """Another method's hard predictions, and three data sets in which phases recur."""
    truths = _read(setup.real("dacat/references"), _CHOLEC80, fps=1, first_id=0)
    examples = list(_read(setup.real("labels/cholec80-train"), _CHOLEC80, fps=1, first_id=1).values())
    curves = []
    for name, predicted in _read(setup.real("dacat/predictions"), _CHOLEC80, fps=1, first_id=0).items():
        adviser = Adviser(Prior.from_prediction(Timeline(predicted, _CHOLEC80.phases), examples), "prediction")
        curves.append(_quiz_without_video(adviser, truths[name]))
    yield from _report("Cholec80 41 to 80, on DACAT's predictions", curves)

    for name, truth in _read(setup.real("labels/autolaparo"), PRESETS["autolaparo"], fps=1, first_id=1).items():
        write_video(blank := setup.scratch / "blank.mp4", np.zeros((len(truth), 16, 16, 3), np.uint8), fps=1)
        curve = _quiz(Guide(blank, phases=PRESETS["autolaparo"].phases), truth)
        yield from _report(f"AutoLaparo {name}, no model", [curve], counts=())

    cataracts = list(_read(setup.real("labels/cataract101"), PRESETS["cataract101"]).values())
    for title, examples in (("no model", []), ("no model, ten others' labels", cataracts[-10:])):
        advisers = (Adviser(Prior.from_order(10, len(truth), examples), "order") for truth in cataracts[:10])
        yield from _report(f"ten of Cataract-101, {title}", list(map(_quiz_without_video, advisers, cataracts)), ())


def on_suturing(setup: Setup) -> Iterator[str]:
    """Two surgeons' trials, with a model of the other six surgeons and with none."""
    data = setup.real("jigsaws-suturing")
    truths = _read(data / "labels", _SUTURING)
    tested = [name for name in truths if any(surgeon in name for surgeon in _HELD_OUT_SURGEONS)]
    model = _train(setup, [name for name in truths if name not in tested], *suturing_flags(setup))
    for title, used in (("with a model", model), ("no model", None)):
        videos = {name: next((data / "videos").glob(f"{name}*")) for name in tested}
        curves = [_quiz(Guide(video, used, _SUTURING.phases), truths[name]) for name, video in videos.items()]
        yield from _report(f"{len(tested)} trials, {title}", curves, counts=(0, 20))


def _quiz(guide: Guide, truth: Ids, person: Person | None = None) -> Values:
    """After each number of answers: the accuracy, the Jaccard index and the expected accuracy."""
    person, curve = person or _careful(truth), []
    while True:
        curve.append(_scores(guide.timeline.phase_ids, truth, guide.expected_accuracy))
        if (second := guide.question()) is None:
            return np.array(curve)
        guide.answer(second, guide.phases[person(second)])


def _quiz_as_in_the_app(case: Case, model: Path, truth: Ids) -> Values:
    """As `_quiz`, and the questions that are said to be left. None is asked where the scope seems to be outside."""
    predictor, phases = open_predictor(model), _CHOLEC80.phases
    features, step = StoredEncoder(predictor).features(case), predictor.settings.step_seconds
    adviser = Adviser(Prior.from_head(predictor.head, features.values, step, features.seconds), "model")
    filler = Filler(phases, None, adviser, find_in_features(features.values, step, features.seconds) or ())
    editor, person, curve = CaseEditor(Record(case, phases), features.seconds, filler), _careful(truth), []
    labelling = editor.stored()
    while advice := editor.advice(labelling):
        saved = Labels(editor.apply(labelling, MarkChecked(0)).labelling).timeline(phases)
        curve.append([*_scores(saved.phase_ids, truth, advice.expected_accuracy), advice.questions_left])
        if advice.question is None:
            break
        labelling = editor.apply(labelling, AnswerQuestion(advice.question, phases[person(advice.question)])).labelling
    return np.array(curve)


def _quiz_without_video(adviser: Adviser, truth: Ids) -> Values:
    person, answers, curve = _careful(truth), list[Answer](), []
    while True:
        advice = adviser.advise(answers)
        curve.append(_scores(advice.phase_ids, truth, advice.expected_accuracy))
        if advice.question is None:
            return np.array(curve)
        answers.append(Answer(advice.question, person(advice.question)))


def _careful(truth: Ids) -> Person:
    """Where the data set has no label, the answer is that of the nearest second that has one."""
    labelled = np.flatnonzero(truth >= 0)
    return lambda second: int(truth[labelled[np.abs(labelled - second).argmin()]])


def _careless(truth: Ids, random: np.random.Generator) -> Person:
    def answer(second: int) -> int:
        phase = _careful(truth)(second + int(random.integers(-_SECONDS_OFF, _SECONDS_OFF + 1)))
        neighbours = [other for other in (phase - 1, phase + 1) if 0 <= other < len(_CHOLEC80.phases)]
        return int(random.choice(neighbours)) if random.random() < _SLIP_SHARE else phase

    return answer


def _scores(found: Ids, truth: Ids, expected: float) -> Values:
    labelled = np.flatnonzero(truth[: len(found)] >= 0)
    found, truth = found[labelled], truth[labelled]
    jaccard = [np.sum((found == p) & (truth == p)) / np.sum((found == p) | (truth == p)) for p in np.unique(truth)]
    return 100 * np.array([np.mean(found == truth), np.mean(jaccard), expected])


def _report(title: str, curves: Sequence[Values], counts: Iterable[int] = (0, 10, 15, 20)) -> Iterator[str]:
    def line(when: str, points: Sequence[Values]) -> str:
        accuracy, jaccard, expected = np.mean(points, axis=0)
        gap = np.mean([abs(point[2] - point[0]) for point in points])
        return f"{title}, {when}: {accuracy:.1f} / {jaccard:.1f}; expected {expected:.1f}, {gap:.1f} off on average"

    for count in counts:
        yield line(f"{count} answers", [curve[min(count, len(curve) - 1)] for curve in curves])
    answers, worst = np.mean([len(curve) - 1 for curve in curves]), min(curve[-1, 0] for curve in curves)
    yield line(f"stops at {answers:.0f}", [curve[-1] for curve in curves]) + f"; the worst is {worst:.1f}"


def _from_nothing_line(title: str, figures: Iterable[float]) -> str:
    return "{}: {:.0f} answers, {:.1f} right; the model scores {:.1f}, and {:.1f} from full labels".format(
        title, *figures
    )


def _read(folder: Path, preset: Preset, **options: float) -> dict[str, Ids]:
    found = read_annotations(find_annotation_files(folder), preset, ReadOptions(**options))
    return {annotation.name: annotation.timeline.phase_ids for annotation in found.values()}


def _sample_truths(setup: Setup) -> dict[str, Ids]:
    return _read(setup.real("cholec80-sample/phase_annotations"), _CHOLEC80)


def _frames(setup: Setup, name: str) -> Path:
    return setup.real("cholec80-sample") / "frames" / name


def _write_labels(path: Path, timeline: Timeline) -> None:
    rows = (f"{start:.0f},{end:.0f},{phase}\n" for start, end, phase in timeline.segments)
    path.write_text("start (s),end (s),phase\n" + "".join(rows))


def _train_on_sample(setup: Setup, names: Sequence[str], *flags: str) -> Path:
    return _train(setup, names, *sample_flags(setup), *flags)


def _train(setup: Setup, names: Sequence[str], *flags: str) -> Path:
    shutil.rmtree(model := setup.scratch / "model", ignore_errors=True)
    with contextlib.redirect_stdout(io.StringIO()):
        status = main(["train", f"--output_dir={model}", "--train_videos", *names, *flags])
    if status:
        raise RuntimeError("training failed")
    return model
