"""Fixtures for the tests of `surgformer predict`."""

import csv
import functools
import os
import shutil

import av
import pytest

from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.prediction.batch import run as archive_run
from surgformer_hf.storage.identity import sampled_identity
from tests.support.tiny import noise_frames

_open_once = functools.cache(archive_run.open_predictor)


@functools.cache
def _drawn_archive(folder):
    for seed, name in enumerate(("a/case.mp4", "b/case.mp4", "b/op 1.2.MKV")):
        write_video(folder / name, noise_frames(12 + seed, seed), fps=1)
    return folder


@pytest.fixture
def archive(tmp_path, tmp_path_factory):
    """Three recordings, of 12, 13 and 14 seconds."""
    return shutil.copytree(_drawn_archive(tmp_path_factory.getbasetemp() / "drawn-archive"), tmp_path / "archive")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predict(surgformer, checkpoint, out, monkeypatch):
    """Its `computed` lists the recordings that the model was run on by the last call."""
    label_case = archive_run.label_case

    def noting(case, *arguments, **options):
        run.computed.append(case.parts[0].path.name)
        return label_case(case, *arguments, **options)

    def run(*arguments):
        run.computed = []
        given = {str(argument).partition("=")[0] for argument in arguments}
        defaults = {"--model": checkpoint, "--backend": "torch", "--output": out}
        return surgformer("predict", *(f"{flag}={defaults[flag]}" for flag in defaults.keys() - given), *arguments)

    monkeypatch.setattr(archive_run, "label_case", noting)
    monkeypatch.setattr(archive_run, "open_predictor", _open_once)
    return run


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def summary(folder):
    return {row["case"]: int(row["seconds"]) for row in rows(folder / "summary.csv")}


def write_raw_video(path, seconds=24):
    """Uncompressed, and so large that most of it lies between the samples of an identity."""
    with av.open(path, "w") as container:
        stream = container.add_stream("rawvideo", rate=1, width=384, height=288, pix_fmt="bgr24")
        for frame in noise_frames(seconds):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame.repeat(6, 0).repeat(6, 1), "rgb24")))
    return path


def blacked_out(path):
    """Black out three frames of such a video, and leave its size, its date and its samples as they are."""
    sample, status, content = sampled_identity(path), path.stat(), bytearray(path.read_bytes())
    frame_bytes, start = 384 * 288 * 3, 1 << 20
    for _ in range(3):
        start = content.index(b"00dc" + frame_bytes.to_bytes(4, "little"), start) + 8
        content[start : start + frame_bytes] = bytes(frame_bytes)
    path.write_bytes(content)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert sampled_identity(path) == sample
