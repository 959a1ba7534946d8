import errno
import json
import os
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

from surgformer_hf import InputError
from surgformer_hf.cases.case import Case
from surgformer_hf.errors import FullDiskError
from surgformer_hf.runtime import stored_encoder, workers
from surgformer_hf.runtime.feature_store import stored_files
from surgformer_hf.runtime.loading import RunOptions, open_predictor
from surgformer_hf.runtime.stored_encoder import NamedEncoder, StoredEncoder
from tests.support import FIXTURES
from tests.support.predicting import blacked_out, write_raw_video

RELEASE = FIXTURES / "release-0.2"
MODEL = RELEASE / "memory-model"


class Counting:
    """Stands in for the network, which it runs a clip at a time."""

    backend, batch_size, is_accelerated = "torch", 1, False

    def __init__(self, network, dtype, before_step):
        self._network, self.dtype, self._before_step, self.steps = network, dtype, before_step, 0

    def run(self, frames, clips):
        self._before_step(self.steps)
        self.steps += len(clips)
        return self._network.run(frames, clips)


@pytest.fixture(scope="module")
def predictor():
    return open_predictor(MODEL, RunOptions(backend="torch"))


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def new_encoder(predictor, store, monkeypatch):
    monkeypatch.setattr(stored_encoder, "_SECONDS_BETWEEN_SAVES", 0)

    def make(dtype="float32", before_step=lambda _: None, is_asked=False):
        network = Counting(predictor.network, dtype, before_step)
        return StoredEncoder(replace(predictor, network=network, asked_dtype=dtype if is_asked else None), store)

    return make


@pytest.fixture
def case(tmp_path):
    return Case("op1", (shutil.copyfile(RELEASE / "recordings" / "videos" / "op1.mp4", tmp_path / "op1.mp4"),))


def steps_for(encoder, case):
    before = encoder.predictor.network.steps
    encoder.features(case)
    return encoder.predictor.network.steps - before


def assert_is_op1(features):
    np.testing.assert_allclose(features.values, load_file(RELEASE / "features/op1.safetensors")["features"], atol=1e-4)


def test_a_recording_is_encoded_once_even_as_a_copy(new_encoder, case, tmp_path):
    assert new_encoder().stored(case) is None
    assert steps_for(new_encoder(), case) == 15
    copy = Case("other", (shutil.copyfile(case.files[0], tmp_path / "other.mp4"),))
    assert_is_op1(new_encoder().stored(copy, wait=False))
    assert steps_for(new_encoder(), copy) == 0


@pytest.mark.parametrize("stored", ["int8", "bfloat16", "float16", "float32"])
def test_any_stored_precision_serves_unless_one_is_named(new_encoder, case, stored):
    new_encoder(stored).features(case)
    for usual in ("int8", "bfloat16", "float32"):
        assert steps_for(new_encoder(usual), case) == 0
        assert new_encoder(usual).features(case).dtype == stored


def test_a_named_precision_is_served_by_a_more_exact_one_and_not_the_reverse(new_encoder, case):
    new_encoder("int8").features(case)
    assert steps_for(new_encoder("bfloat16", is_asked=True), case) == 15
    assert steps_for(new_encoder("float32", is_asked=True), case) == 15
    assert steps_for(new_encoder("float16", is_asked=True), case) == 0
    assert new_encoder("int8").features(case).dtype == "float32"


@pytest.mark.parametrize("torn_bytes", [0, 5, 5000])
def test_it_resumes_after_a_kill_even_in_the_middle_of_a_row(new_encoder, case, store, torn_bytes):
    def die(step):
        if step == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        new_encoder(before_step=die).features(case)
    assert new_encoder().stored(case) is None
    with next(store.rglob("*.float32")).open("ab") as file:
        file.write(b"\xff" * torn_bytes)
    assert steps_for(new_encoder(), case) == 11
    assert_is_op1(new_encoder().stored(case))


@pytest.mark.parametrize(
    ("pattern", "content"), [("*.float32", b"1234"), ("*.json", b""), ("*.json", b'{"format_version": 1}')]
)
def test_a_damaged_entry_is_made_again(new_encoder, case, store, pattern, content):
    new_encoder().features(case)
    next(store.rglob(pattern)).write_bytes(content)
    assert_is_op1(new_encoder().features(case))
    assert steps_for(new_encoder(), case) == 0


@pytest.mark.parametrize("is_from_release_0_3", [False, True])
@pytest.mark.parametrize("damage", [bytes(1024), b"\xff" * 4, np.random.default_rng(0).bytes(512)], ids=len)
def test_rows_that_are_zeroed_or_overwritten_in_part_are_made_again(
    new_encoder, case, store, damage, is_from_release_0_3
):
    new_encoder().features(case)
    if is_from_release_0_3:
        index = next(store.rglob("*.json"))
        index.write_text(
            json.dumps({key: value for key, value in json.loads(index.read_text()).items() if key != "checksum"})
        )
        assert steps_for(new_encoder(), case) == 0
    with next(store.rglob("*.float32")).open("r+b") as file:
        file.seek(2000)
        file.write(damage)
    assert_is_op1(new_encoder().features(case))
    assert steps_for(new_encoder(), case) == 0


def test_one_changed_bit_is_noticed(new_encoder, case, store):
    new_encoder().features(case)
    rows = next(store.rglob("*.float32"))
    rows.write_bytes(bytes([rows.read_bytes()[0] ^ 1]) + rows.read_bytes()[1:])
    assert steps_for(new_encoder(), case) == 15


def test_the_first_run_on_a_gpu_stores_its_features_as_what_they_are(case, store, monkeypatch):
    other = Case("op2", (RELEASE / "recordings" / "videos" / "op2.mp4",))
    assert StoredEncoder(open_predictor(MODEL), store).features(other).dtype == "float32"
    monkeypatch.setattr("surgformer_hf.runtime.backends.torch_network._default_dtype", lambda _: "float16")
    assert StoredEncoder(open_predictor(MODEL), store).features(case).dtype == "float16"
    assert StoredEncoder(open_predictor(MODEL, RunOptions(dtype="float32")), store).stored(case) is None


def test_several_recordings_are_encoded_at_once_and_come_back_in_order(new_encoder, case, monkeypatch):
    cases = [Case(name, (RELEASE / "recordings" / "videos" / f"{name}.mp4",)) for name in ("op3", "op1", "op2")]
    new_encoder().features(case)
    together, encode_steps = threading.Barrier(2), stored_encoder.encode_steps
    monkeypatch.setattr(stored_encoder, "Workers", lambda: workers.Workers(2))
    monkeypatch.setattr(stored_encoder, "encode_steps", lambda *given: (together.wait(30), encode_steps(*given))[1])
    found = new_encoder().features_of(cases)
    assert [features.seconds for features in found] == [34, 30, 32]
    assert_is_op1(found[1])


def test_a_later_format_is_refused(new_encoder, case, store):
    new_encoder().features(case)
    next(store.rglob("*.json")).write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="upgrade"):
        new_encoder().features(case)


def test_a_file_that_changes_while_it_is_encoded_leaves_no_row_from_then_on(new_encoder, case, store):
    whole = case.files[0].read_bytes()
    with pytest.raises(InputError, match="changed while it was read"):
        new_encoder(before_step=lambda step: step == 3 and case.files[0].write_bytes(whole + bytes(8))).features(case)
    case.files[0].write_bytes(whole)
    assert steps_for(new_encoder(), case) == 12


def test_an_edit_between_the_samples_is_noticed(new_encoder, tmp_path):
    case = Case("raw", (write_raw_video(tmp_path / "raw.avi"),))
    before = new_encoder().features(case).values
    blacked_out(case.files[0])
    assert np.abs(new_encoder().features(case).values - before).max() > 0.1


def test_folders_of_pictures_with_equal_names_sizes_and_dates_share_no_entry(new_encoder, tmp_path):
    from PIL import Image

    found = []
    for colour in ("red", "blue"):
        (tmp_path / colour).mkdir()
        for number in range(4):
            Image.new("RGB", (32, 32), colour).save(picture := tmp_path / colour / f"{number}.bmp")
            os.utime(picture, (1, 1))
        found.append(new_encoder().features(Case(colour, (tmp_path / colour,), frame_fps=1)).values)
    assert np.abs(found[0] - found[1]).max() > 0.1


def test_the_entries_of_release_0_2_are_taken_over(new_encoder, case, store, tmp_path):
    shutil.copytree(RELEASE / "feature-store", store)
    pictures = shutil.copytree(RELEASE / "pictures" / "op5", tmp_path / "op5")
    for picture in pictures.iterdir():
        os.utime(picture, (1_700_000_000, 1_700_000_000))
    joined = Case("op4", tuple(sorted((RELEASE / "recordings" / "videos").glob("op4_*"))))
    for each in (case, joined, Case("op5", (pictures,), frame_fps=1)):
        assert steps_for(new_encoder(), each) == 0
        assert steps_for(new_encoder(), each) == 0
    assert_is_op1(new_encoder().stored(case))
    assert len(list(store.rglob("*-*.json"))) == 3


def test_an_older_entry_is_matched_only_once(new_encoder, store, tmp_path):
    case = Case("raw", (write_raw_video(tmp_path / "raw.avi"),))
    new_encoder().features(case)
    for path in list(store.rglob("*-*")):
        path.rename(path.with_stem(path.stem[:16]))
    assert steps_for(new_encoder(), case) == 0
    blacked_out(case.files[0])
    assert steps_for(new_encoder(), case) > 0


def test_a_read_only_store_serves_what_it_has_and_stops_nothing(new_encoder, case, store, monkeypatch):
    shutil.copytree(RELEASE / "feature-store", store)

    def refuse(*_, **__):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr("pathlib.Path.touch", refuse)
    assert steps_for(new_encoder(), case) == 0
    with pytest.warns(match="new features are not kept"):
        new = new_encoder().features(Case("part", (RELEASE / "recordings" / "videos" / "op4_part1.mp4",)))
    assert new.values.shape == (7, 128)
    assert not list(store.rglob("*-*"))


def test_a_full_disk_is_called_that(new_encoder, case, monkeypatch):
    def fill_up(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(FullDiskError):
        new_encoder().features(case)


def test_stored_features_still_say_that_frames_were_damaged(new_encoder, case, store):
    new_encoder().features(case)
    index = next(store.rglob("*.json"))
    index.write_text(json.dumps(json.loads(index.read_text()) | {"facts": {"damaged_times": [4.0, 6.0]}}))
    with pytest.warns(match="op1: damaged; 2 of the frames"):
        new_encoder().features(case)


def test_all_that_is_stored_of_a_case_is_found_and_nothing_else(new_encoder, case, store, tmp_path):
    other = Case("op2", (RELEASE / "recordings" / "videos" / "op2.mp4",))
    new_encoder().features(other)
    others = set(store.rglob("*.*"))
    new_encoder("bfloat16").features(case)
    new_encoder().features(Case("joined", (RELEASE / "recordings" / "videos" / "op3.mp4", *case.files)))
    with case.files[0].open("ab") as file:
        file.write(bytes(8))
    new_encoder().features(case)
    assert set(stored_files(case, cache_dir=store)) == set(store.rglob("*.*")) - others


def test_an_encoder_that_was_met_before_is_not_loaded_for_stored_features(case, store, monkeypatch):
    first = NamedEncoder(str(RELEASE / "encoder"), cache_dir=store, frame_interval=2)
    first.features(case)
    monkeypatch.setattr(stored_encoder, "_load_encoder", lambda *_: pytest.fail("it was loaded"))
    again = NamedEncoder(str(RELEASE / "encoder"), cache_dir=store, frame_interval=2)
    assert_is_op1(again.features(case))
    assert again.identity == next((RELEASE / "feature-store" / "features").iterdir()).name
    assert again.width == 128
