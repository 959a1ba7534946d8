"""Units and rates that a file leaves open: settled by evidence, or refused."""

import random

import pytest

from surgformer_hf.errors import InputError
from surgformer_hf.labels.annotations import read_labels
from surgformer_hf.labels.listing import list_label_files
from surgformer_hf.labels.options import ReadOptions
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.labels.videos import Videos
from tests.support.labels import OWN, notes_of, read_all, read_text

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def segments(middle, end, start=0):
    return f"start,end,phase\n{start},{middle},Cut\n{middle},{end},Close"


def frames(count, step=1):
    return "frame,phase\n" + "".join(f"{frame},0\n" for frame in range(0, count, step))


@pytest.mark.parametrize(
    ("text", "given", "seconds", "note"),
    [
        (segments(300, 600), {"length": 600}, 600, None),
        (segments(300, 600), {"length": 600, "fps": 25}, 600, None),
        (segments(300, 600), {}, 600, None),
        (segments(30, 60), {"fps": 25}, 60, None),
        (segments(7500, 15000), {"fps": 25}, 600, "count frames"),
        (segments(7500, 15000), {"fps": 25, "length": 900}, 600, "count frames"),
        (segments(7500, 15000), {"fps": 25, "unit": "s"}, 15000, None),
        (segments(7500, 15000), {"length": 600}, 600, "only at 25 fps"),
        (segments(7500, 15000, start=100), {"length": 600}, 600, "only at 25 fps"),
        (segments(300_000, 600_000), {"length": 600}, 600, "only as milliseconds"),
        (segments(2.5, 10), {"length": 600}, 600, "only as minutes"),
        (segments(5, 10), {"unit": "min"}, 600, None),
        ("start (min:sec),end (min:sec),phase\n0,1.30,Cut", {}, 90, None),
        (segments(0.3, 1.15), {"unit": "h:min"}, 4500, None),
        (frames(3000), {"length": 600}, 600, "only at 5 fps"),
        (frames(107_900, step=100), {"length": 3600}, 3601, "only at 29.97 fps"),
        (frames(3000), {"length": 600, "preset": PRESETS["cataract101"]}, 600, "only at 5 fps"),
        (frames(3000), {"length": 120, "preset": PRESETS["cholec80"]}, 120, None),
        (frames(3000), {"length": 100, "preset": PRESETS["cataract101"]}, 120, None),
        ("".join(f"{frame}.0,0.0\n" for frame in range(0, 3000, 25)), {"fps": 25}, 120, "count frames"),
        (segments(300, 600), {"length": 60}, 600, None),
        (frames(3000), {"length": 600, "fps": 10}, 300, None),
        ("start,phase\n0:00,Cut\n1:00,Close", {"length": 600}, 600, None),
        ("time,phase\n0,Cut\n30,Close\n200,Cut\n600,End", {}, 600, None),
        (segments("0:40:00", "5:30:00"), {"length": 19_800}, 19_800, None),
        (segments("1:10:01", "1:20:00", "1:05:00"), {"length": 7200}, 4800, None),
        (segments("23:59:00", "0:01:00", "23:58:00"), {"origin": "23:58:00", "unit": "s"}, 180, None),
        (segments("12:59 PM", "1:01 PM", "12:58 PM"), {"origin": "12:58 PM"}, 180, None),
        (segments("9:20", "10:14", "9:14"), {"origin": "9:14", "unit": "h:min"}, 3600, None),
    ],
    ids=lambda value: repr(value)[-40:] if isinstance(value, str) else None,
)
def test_evidence_settles_and_what_it_showed_is_said(tmp_path, text, given, seconds, note):
    found = []
    notes = notes_of(lambda: found.extend(read_text(tmp_path, text, **given)))
    assert len(found) == seconds
    assert notes == [] if note is None else any(note in each for each in notes), notes


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        (segments(25_000, 50_000), {}, "could be frames or seconds.*--reference-unit.*--reference-fps"),
        ("90 269 Cut\n270 539 Close", {}, "could be frames or seconds"),
        (segments(2, 5), {"length": 300}, "could be minutes or seconds"),
        (segments(2, 5), {"length": 3600}, "could be minutes or seconds"),
        ("start,phase\n0,Cut\n2,Close", {"length": 300}, "could be minutes or seconds"),
        (segments("0:40:00", "1:30:00"), {}, "taken for hours and minutes"),
        (frames(1000), {"length": 41}, "unknown rate"),
        (frames(3000), {"length": 700}, "unknown rate"),
        (segments("0:40", "1:30"), {"length": 5400}, "as h:mm they would fit.*--reference-unit"),
        (segments("0:40:00", "1:30:00"), {"length": 90}, "taken for hours and minutes"),
        (segments("1:10:01", "1:20:00", "1:05:00"), {}, "times of day.*--reference-origin"),
        (segments("01:00:10:00", "03:30:00:01", "01:00:00:00"), {"fps": 25}, "a recorder's clock"),
        (segments("2024-05-01 00:10:01", "2024-05-01 00:20:00", "2024-05-01 00:05:00"), {}, "times of day"),
        ("start (min:sec),end (min:sec),phase\n0,1.75,Cut", {}, "'1.75' is not a time in m:ss"),
        ("start,phase\n0:00,Cut\n9:00,Close", {"length": 500}, "line 3: starts after the end"),
        ("start (s),end (s),phase\n0,5,Cut", {"unit": "ms"}, "--reference-unit has no use"),
        (segments(1, 2), {"tier": "Phases"}, "--reference-tier has no use"),
    ],
    ids=lambda value: repr(value)[-40:] if isinstance(value, str) else None,
)
def test_what_stays_in_doubt_is_refused(tmp_path, text, given, message):
    with pytest.raises(InputError, match=rf"v\.csv.*{message}"):
        read_text(tmp_path, text, **given)


def test_a_rate_that_is_meant_for_other_files_leaves_seconds_alone(tmp_path):
    (tmp_path / "a.csv").write_text(segments(300, 600))
    (tmp_path / "b.csv").write_text(frames(50))
    assert {key: len(ids) for key, ids in read_all(tmp_path, fps=25).items()} == {"a": 600, "b": 2}


def test_a_recording_is_opened_only_in_doubt(tmp_path):
    (tmp_path / "sure.csv").write_text("start (s),end (s),phase\n0,9,Cut")
    (tmp_path / "open.csv").write_text(segments(3, 9))
    asked = []
    read_all(tmp_path, OWN, asked.append)
    assert asked == ["open"]


def test_seconds_that_outlast_a_part_of_their_recording_do_not_become_frames(tmp_path):
    assert len(read_text(tmp_path, segments(1000, 3000), length=200)) == 3000


def test_a_folder_is_read_in_its_own_unit_or_refused(tmp_path):
    """The first file covers its recording. The others stop anywhere, even where another unit would fit."""
    chance, read = random.Random(0), 0
    for _ in range(150):
        rate, fps = chance.choice([(1, None), (1, 25), (25, 25), (30, 30), (30, None), (60, None), (1000, None)])
        lengths = {name: chance.randrange(120, 5000) for name in "abcd"}
        shares = [1, *(chance.choice([1, 0.97, 0.8, 5 / 6, 0.5, 0.2, 1 / 25, 1 / 30, 1 / 60]) for _ in "bcd")]
        ends = {name: round(length * share) for (name, length), share in zip(lengths.items(), shares, strict=True)}
        for name, end in ends.items():
            (tmp_path / f"{name}.csv").write_text(segments(end // 2 * rate, end * rate))
        labels = read_labels(list_label_files(tmp_path), OWN, ReadOptions(fps=fps), Videos(lengths, lengths.get))
        found = {name: len(each.timeline) for name, each in labels.annotations.items()}
        assert found.items() <= ends.items(), (rate, fps, lengths)
        read += len(found)
    assert read > 300
