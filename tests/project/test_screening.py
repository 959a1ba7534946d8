"""No picture from outside the body is passed on. The drawn body is red, and the drawn room blue."""

import base64
import csv
import io
import json
import re

import numpy as np
import pytest
from msgspec.structs import replace as with_fields
from PIL import Image

from surgformer_hf import draw_attention, read_frames
from surgformer_hf.cases.case import Case
from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.labels.saved.spans import Answer, Labelling, Span
from surgformer_hf.outside import OutsideMarks, stretches_where
from surgformer_hf.results.page.stand_alone import review_page
from surgformer_hf.storage.output_folder import OutputFolder
from surgformer_hf.stored_prediction import StoredSettings
from tests.support.operations import write_labels
from tests.support.review import predicted, stored_of, write_result

FPS, SECONDS = 5, 80
BODY, ROOM = (200, 60, 60), (60, 60, 200)


def record(path, *outside, seconds=SECONDS):
    times = np.arange(seconds * FPS) / FPS
    is_outside = np.any([(start <= times) & (times < end) for start, end in (*outside, (0, 0))], axis=0)
    noise = np.random.default_rng(0).integers(-12, 12, (len(times), 8, 8, 3)).repeat(4, 1).repeat(4, 2)
    write_video(path, (np.where(is_outside[:, None], ROOM, BODY)[:, None, None] + noise).astype(np.uint8), fps=FPS)
    return path


def is_room(picture):
    red, _, blue = np.mean(picture, axis=(0, 1))
    return blue > red + 20


def black_and_room(clip):
    """The stretches of a clip that are black, and whether any frame shows the room."""
    frames = list(read_frames(clip, FPS))
    is_black = np.array([frame.max() < 16 for frame in frames]).reshape(-1, FPS)
    assert (is_black.all(axis=1) == is_black.any(axis=1)).all()
    return stretches_where(is_black.all(axis=1)), any(map(is_room, frames))


@pytest.fixture
def downloaded(encoder, monkeypatch):
    """A tiny encoder stands in for the default one."""
    monkeypatch.setattr("surgformer_hf.prediction.outside.DEFAULT_ENCODER", str(encoder))


@pytest.fixture
def case(project):
    """Makes the project's only case, whose Repair runs from 0 to 60 s, with the room in those stretches."""
    for path in (*project.videos.iterdir(), *project.labels.iterdir()):
        path.unlink()

    def make(*outside, found=None, is_labelled=False):
        video = record(project.videos / "op.mp4", *outside)
        if is_labelled:
            write_labels(project.folder, "op", (0, 60, 20))
        else:
            write_result(project.predicted_dir / "op", [video], predicted([(1, 60), (2, 20)]), outside=found)
        return video

    return make


def repair(project):
    [clip] = (project.folder / "clips").glob("*_Repair_*.mp4")
    return black_and_room(clip)


def say_in_app(project, **said):
    with OutputFolder(project.labels) as output, project.records(output=output).editing("op") as saved:
        labels = saved.load()
        labelling = labels.labelling if labels.labelling.spans else Labelling((Span(0, SECONDS, None, "unchecked"),))
        saved.save(with_fields(labelling, **said), labels.revision, "test")


def test_what_a_result_marks_is_black_and_the_timing_stays(project, case, run):
    case((10, 18), found=((9, 20),))
    run("clips", "--phase=Repair")
    assert repair(project) == (((9, 20),), False)
    run("clips", "--phase=Repair", "--keep-outside")
    assert repair(project) == ((), True)


def test_a_surgformers_result_and_summary_have_the_stretches_and_the_same_phases(run, tmp_path, checkpoint, downloaded):
    (tmp_path / "videos").mkdir()
    record(tmp_path / "videos" / "op.mp4", (10, 14), seconds=40)
    for output, flags in (("with", []), ("without", ["--no-find-outside"])):
        run("predict", tmp_path / "videos", "--model", checkpoint, "--output", tmp_path / output, *flags)
    assert (tmp_path / "with" / "op.csv").read_bytes() == (tmp_path / "without" / "op.csv").read_bytes()
    assert json.loads((tmp_path / "with" / "op.json").read_bytes())["outside"] == [[9, 16]]
    assert "outside" not in json.loads((tmp_path / "without" / "op.json").read_bytes())
    [row] = csv.DictReader((tmp_path / "with" / "summary.csv").read_text().splitlines())
    assert row["outside_seconds"] == "7"


def test_the_projects_file_can_keep_the_outside_and_holds_masks(project, case, run):
    case((10, 18), is_labelled=True)
    with (project.folder / "surgformer.yaml").open("a") as settings:
        settings.write("keep_outside: true\nmask: [0, 0, 8, 32]\n")
    run("clips", "--phase=Repair", "--mask", 24, 0, 8, 32)
    assert repair(project) == ((), True)
    frame = next(read_frames(next((project.folder / "clips").glob("*.mp4"))))
    assert [frame[:, x].max() < 16 for x in (2, 16, 29)] == [True, False, True]


def test_clips_of_other_phases_come_to_hide_more_and_never_less(project, case, run):
    case((10, 18), found=((9, 20),))
    run("clips", "--phase=Repair", "--keep-outside")
    run("clips", "--phase=Closure")
    assert repair(project) == (((9, 20),), False)
    run("clips", "--phase=Closure", "--keep-outside", "--mask", 0, 0, 2, 2)
    assert repair(project) == (((9, 20),), False)


@pytest.mark.parametrize("is_labelled", [False, True])
def test_a_case_that_nothing_has_looked_through_is_looked_through_first(project, case, run, downloaded, is_labelled):
    case((10, 18), is_labelled=is_labelled)
    run("clips", "--phase=Repair")
    assert repair(project) == (((9, 20),), False)


def test_where_nothing_can_look_a_person_must(project, case, run, surgformer):
    case((10, 18), is_labelled=True)
    status, _, errors = surgformer("clips", "--phase=Repair")
    assert (status, list(project.folder.glob("clips/*.mp4"))) == (1, [])
    assert "surgformer review" in errors
    say_in_app(project, outside=OutsideMarks(outside=((10, 18),), reviewed=True))
    run("clips", "--phase=Repair")
    assert repair(project) == (((10, 18),), False)


def test_a_recording_that_is_mostly_the_room_gets_no_clip(project, case, surgformer, downloaded):
    case((0, 54), is_labelled=True)
    status, _, errors = surgformer("clips", "--whole")
    assert (status, list(project.folder.glob("clips/*.mp4"))) == (1, [])
    assert "too much of it is unlike the rest" in errors


def test_a_short_operation_amid_the_room_is_not_taken_for_the_outside(tmp_path, surgformer, downloaded):
    def whole(name, *outside):
        video = record(tmp_path / f"{name}.mp4", *outside, seconds=320)
        return surgformer("clips", "--whole", "--videos", video, "--output", tmp_path / name)

    assert "too much of it is unlike the rest" in whole("room", (0, 288))[2]
    (*_, last), shows_room = black_and_room(whole("body", (288, 320))[1].strip())
    assert (last, shows_room) == ((285, 320), False)


def test_a_clip_that_was_cut_unseen_and_cannot_be_mended_is_named(project, case, run, surgformer):
    case((10, 18), is_labelled=True)
    run("clips", "--phase=Repair", "--keep-outside")
    assert "may still show what is outside the body: case-" in surgformer("clips", "--phase=Repair")[2]


def test_a_persons_word_wins_even_over_a_clip_that_was_cut_before(project, case, run):
    case((30, 34), found=((9, 20), (29, 36)))
    run("clips", "--phase=Repair")
    say_in_app(project, outside=OutsideMarks(outside=((50, 52),), inside=((9, 20),)))
    run("clips", "--phase=Repair")
    assert repair(project) == (((29, 36), (50, 52)), False)
    run("clips", project.predicted_dir, "--phase=Repair", "--output", project.folder.parent / "elsewhere")
    assert black_and_room(next((project.folder.parent / "elsewhere").glob("*.mp4")))[0] == ((29, 36), (50, 52))


def test_what_is_around_i_cannot_tell_is_not_cut_unseen(project, case, run):
    case(found=())
    say_in_app(project, answers=(Answer(30, None),))
    run("clips", "--phase=Repair")
    assert repair(project)[0] == ((22, 39),)


@pytest.mark.parametrize("has_encoder", [False, True])
@pytest.mark.parametrize("glimpse", [(21.4, 22.4), (22.6, 22.8), (0.6, 1.6), (58.4, 59.4)])
def test_a_glimpse_between_two_steps_is_black(project, case, run, request, glimpse, has_encoder):
    if has_encoder:
        request.getfixturevalue("downloaded")
    case(glimpse, found=())
    run("clips", "--phase=Repair")
    [(start, end)], shows_room = repair(project)
    assert not shows_room
    assert end - start <= 4


def test_a_glimpse_in_the_bodys_own_colours_is_black(project, case, run, downloaded, monkeypatch):
    """It is the same picture upside down, which the tiny encoder tells apart only just."""
    monkeypatch.setattr("surgformer_hf.prediction.screening._STRANGE_FEATURE", 1e-4)
    frames = np.full((SECONDS * FPS, 32, 32, 3), BODY, dtype=np.uint8)
    frames[:, :16] //= 4
    frames[107:112] = frames[107:112, ::-1]
    write_video(video := project.videos / "op.mp4", frames, fps=FPS, lossless=True)
    write_result(project.predicted_dir / "op", [video], predicted([(1, 60), (2, 20)]), outside=())
    run("clips", "--phase=Repair")
    assert repair(project)[0] == ((20, 24),)


def test_a_long_pale_recording_with_a_red_stretch_needs_a_look_though_nothing_was_found(project, case, surgformer):
    video = record(project.videos / "op.mp4", (0, 540), seconds=640)
    write_result(project.predicted_dir / "op", [video], predicted([(1, 20), (2, 620)]), outside=())
    assert "paler than its reddest part" in surgformer("clips", "--phase=Repair")[2]
    assert list(project.folder.glob("clips/*.mp4")) == []


def test_a_whole_operation_needs_no_labels_and_no_project(run, tmp_path, downloaded):
    video = record(tmp_path / "Meier.mp4", (10, 18))
    [clip] = run("clips", "--whole", "--videos", video, "--output", tmp_path / "talk").splitlines()
    assert re.search(r"case-\w{6}_whole-operation_00h00m00s-00h01m20s.mp4$", clip)
    assert black_and_room(clip) == (((9, 20),), False)


def test_moving_a_boundary_of_a_prediction_moves_the_clips_end(project, case, run):
    case(found=())
    stretches = Span(0, 57, None, "unchecked"), Span(57, 60, "Closure", "set"), Span(60, SECONDS, None, "unchecked")
    say_in_app(project, stretches=stretches)
    assert run("clips", "--phase=Repair").strip().endswith("_Repair_00h00m00s-00h00m57s_predicted.mp4")


def test_without_a_prediction_only_what_a_person_gave_is_cut(project, case, run):
    record(project.videos / "op.mp4")
    say_in_app(project, stretches=(Span(0, 20, "Repair", "set"), Span(20, SECONDS, None, "unchecked")))
    assert run("clips", "--phase=Repair", "--keep-outside").strip().endswith("_Repair_00h00m00s-00h00m20s.mp4")


@pytest.mark.parametrize(
    ("found", "keep_outside", "rooms"),
    [(((25, 36), (61, 80)), False, [False]), (None, False, []), (None, True, [True, True])],
)
@pytest.mark.filterwarnings("ignore:.*has no thumbnails")
def test_thumbnails_come_from_inside(tmp_path, found, keep_outside, rooms):
    video, timeline = record(tmp_path / "op.mp4", (26, 34), (62, 80)), predicted([(1, 62), (2, 18)])
    settings = StoredSettings(thumbnails=True, keep_outside=keep_outside)
    stored = with_fields(stored_of([video], timeline, outside=found), settings=settings)
    page = review_page(tmp_path / "op", Case("op", (video,)), timeline, stored)
    pictures = (Image.open(io.BytesIO(base64.b64decode(text))) for text in re.findall(r'jpeg;base64,([^"]+)"', page))
    assert list(map(is_room, pictures)) == rooms


def test_the_figure_of_attention_shows_no_room(tmp_path, checkpoint, downloaded):
    def shown(**options):
        figure = draw_attention(video, 24, checkpoint, **options)
        pictures = [np.asarray(image.get_array()) for image in figure.axes[0].images]
        return "".join("R" if is_room(picture) else "B" if picture.any() else "-" for picture in pictures)

    video = record(tmp_path / "op.mp4", (15, 18))
    assert shown(keep_outside=True) == "BBBRBBBB"
    assert shown() == "BB---BBB"


def test_a_pseudonyms_page_does_not_name_the_recording(tmp_path):
    video, timeline = record(tmp_path / "Meier.mp4", seconds=4), predicted([(1, 4)])
    case = Case("case07", (video,), is_pseudonymous=True)
    assert "Meier" not in review_page(tmp_path / "case07", case, timeline, stored_of([video], timeline))
