"""Random things are done to a small project. After each, it must say what a fresh copy of it says."""

import itertools
import os
import shutil
import time
import warnings
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import pytest
from safetensors.numpy import load_file

from surgformer_hf import Project, Reporter, reporting_to
from surgformer_hf.storage.identity import recording_identity
from tests.support import contents
from tests.support.operations import PHASES, write_labels

SECONDS, SIDE = 24, 288  # Uncompressed, that is 6 MB: more than the three samples that once stood for a recording.
COLOURS = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200]])


class Refusals(Reporter):
    def __init__(self):
        self.errors = []

    def note(self, text):
        pass

    def failed(self, error):
        self.errors.append(str(error))


class Team:
    """Each of `ACTIONS` is a method."""

    ACTIONS = (
        *("add", "replace", "edit_in_place", "half_copy", "finish_copying", "rename", "link", "delete"),
        *("correct_labels", "train", "kill"),
    )

    def __init__(self, root, encoder, seed):
        self.root, self.random, self.numbers = root, np.random.default_rng(seed), itertools.count()
        self.folder = Project.create(root / "ours", phases=PHASES, encoder=encoder).folder
        with (self.folder / "surgformer.yaml").open("a") as settings:
            settings.write("frame_interval: 2\n")
        self.halves = {}
        self.labelled = [self.add() for _ in range(3)]
        for video in self.labelled:
            write_labels(self.folder, video.stem, (8, 8, 8))
        self.labels = contents(self.folder / "labels")

    def record(self, path):
        ids = np.arange(3).repeat(SECONDS // 3)
        noise = self.random.integers(-50, 50, (SECONDS, 4, 4, 3)).repeat(SIDE // 4, 1).repeat(SIDE // 4, 2)
        with av.open(path, "w") as container:
            stream = container.add_stream("rawvideo", rate=1, width=SIDE, height=SIDE, pix_fmt="bgr24")
            for frame in (COLOURS[ids, None, None] + noise).astype(np.uint8):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        return path

    def new_path(self):
        return self.folder / "videos" / f"op{next(self.numbers)}.avi"

    def some(self, unlabelled=False):
        videos = [path for path in sorted((self.folder / "videos").iterdir()) if path not in self.halves]
        videos = [path for path in videos if not (unlabelled and path in self.labelled)]
        return videos[self.random.integers(len(videos))] if videos else self.add()

    def add(self):
        return self.record(self.new_path())

    def replace(self):
        self.confirm(self.record(self.some()))

    def edit_in_place(self):
        status = (path := self.some()).stat()
        content = bytearray(path.read_bytes())
        frame = content.index(b"00dc", 3 << 19) + 8
        for start in (frame, frame + 3 * SIDE**2 + 8):  # Two frames, so that one is on a step.
            content[start : start + 3 * SIDE**2] = bytes([self.random.integers(256)]) * 3 * SIDE**2
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        self.confirm(path)

    def confirm(self, changed):
        """Any labels fit the new content too. An edit between the samples shows once the file has been hashed."""
        time.sleep(0.05)
        recording_identity(changed)
        Project(self.folder).records().confirm()

    def half_copy(self):
        path = self.add()
        self.halves[path] = whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) * 2 // 3])

    def finish_copying(self):
        while self.halves:
            path, whole = self.halves.popitem()
            path.write_bytes(whole)

    def rename(self):
        self.some(unlabelled=True).rename(self.new_path())

    def link(self):
        path = self.new_path()
        path.symlink_to(self.record(self.root / path.name))

    def delete(self):
        self.some(unlabelled=True).unlink()

    def correct_labels(self):
        first = int(self.random.integers(5, 11))
        write_labels(self.folder, self.labelled[self.random.integers(3)].stem, (first, 16 - first, 8))
        self.labels = contents(self.folder / "labels")

    def train(self):
        Project(self.folder).train_model()
        with self.fresh_copy("surgformer.yaml", "videos", "labels") as copy:
            copy.train_model()
            ours, fresh = (load_file(folder / "model" / "model.safetensors") for folder in (self.folder, copy.folder))
        assert ours.keys() == fresh.keys()
        for name in ours:
            np.testing.assert_allclose(ours[name], fresh[name], rtol=1e-3, atol=1e-4, err_msg=name)

    def kill(self):
        """After a correction, training and predicting die just before one of the renames that they make."""
        self.correct_labels()
        renames, fatal, replace = itertools.count(), self.random.integers(40), Path.replace
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if child:
            os.waitpid(child, 0)
            return
        try:
            Path.replace = lambda *paths: os._exit(9) if next(renames) == fatal else replace(*paths)
            Project(self.folder).train_model()
            Project(self.folder).predict_files()
        finally:
            os._exit(0)

    @contextmanager
    def fresh_copy(self, *names):
        copy = self.root / f"copy{next(self.numbers)}"
        shutil.copytree(self.folder, copy, ignore=lambda at, all: set(all) - {*names} if at == str(self.folder) else ())
        with patch.dict(os.environ, SURGFORMER_CACHE=str(copy / "cache")):
            yield Project(copy)
        shutil.rmtree(copy)

    def check(self):
        with reporting_to(refusals := Refusals()):
            ours = Project(self.folder).predict()
        with self.fresh_copy("surgformer.yaml", "videos", "labels", "model") as copy, reporting_to(Refusals()):
            fresh, summary = copy.predict(), (copy.predicted_dir / "summary.csv").read_text()
        assert refusals.errors == []
        assert ours.keys() == fresh.keys()
        for name in ours:
            np.testing.assert_allclose(ours[name].probabilities, fresh[name].probabilities, atol=1e-3, err_msg=name)
        assert (self.folder / "predicted" / "summary.csv").read_text() == summary
        assert contents(self.folder / "labels") == self.labels


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="kills a fork of the test's process")
@pytest.mark.parametrize("seed", range(3))
def test_results_equal_those_of_a_fresh_copy_and_no_label_is_lost(tmp_path, encoder, monkeypatch, seed):
    monkeypatch.setenv("SURGFORMER_CACHE", str(tmp_path / "cache"))
    team = Team(tmp_path, encoder, seed)
    with reporting_to(Refusals()):
        team.train()
        for action in team.random.permutation(Team.ACTIONS * 2):
            print(action)
            getattr(team, action)()
            team.check()
