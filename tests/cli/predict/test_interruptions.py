import itertools
import json
import os
import random
import shutil
import signal
import time
from functools import partial
from pathlib import Path

import pytest
import torch

from surgformer_hf import InputError
from surgformer_hf.prediction.batch import run as archive_run
from surgformer_hf.runtime.torch_models import ModelParts
from tests.support import FIXTURES, contents, two_ranks
from tests.support.predicting import summary

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def in_a_child(work):
    """A fork has everything imported already, which a new process takes seconds for."""
    if (child := os.fork()) == 0:
        try:
            work()
        finally:
            os._exit(0)
    return child


def was_killed(child):
    return os.waitpid(child, 0)[1] != 0


@needs_fork
@pytest.mark.slow
def test_twenty_kills_at_random_moments_each_end_as_an_unbroken_run(predict, archive, out, tmp_path):
    """Every other run replaces earlier results."""
    command = (archive, "--workers=2", "--formats", "vtt", "challenge")
    predict(*command, "--smooth", "--output", tmp_path / "earlier")
    started = time.monotonic()
    assert not was_killed(in_a_child(lambda: predict(*command)))
    latest, unbroken = time.monotonic() - started, contents(out)
    moments, kills = random.Random(0), 0
    while kills < 20:
        shutil.rmtree(out)
        if kills % 2:
            shutil.copytree(tmp_path / "earlier", out)
        child = in_a_child(lambda: predict(*command))
        time.sleep(moments.uniform(0, latest))
        os.kill(child, signal.SIGKILL)
        kills += was_killed(child)
        assert predict(*command)[0] == 0
        assert contents(out) == unbroken
        assert not list(out.glob(".surgformer/draft-*"))


@needs_fork
@pytest.mark.slow
def test_after_a_kill_at_any_rename_no_record_vouches_for_another_runs_table(predict, archive, out, tmp_path):
    command = (archive / "a" / "case.mp4", "--formats")
    whole = {}
    for is_offline in (True, False):
        predict(*command, *["--fast"] * is_offline, "--output", tmp_path / str(is_offline))
        whole[is_offline] = contents(tmp_path / str(is_offline))

    def die_at_rename(last):
        replace, renames = Path.replace, itertools.count()
        Path.replace = lambda self, to: os._exit(9) if next(renames) == last else replace(self, to)
        predict(*command, "--fast")

    for last in itertools.count():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "False", out)
        if not was_killed(in_a_child(lambda: die_at_rename(last))):  # noqa: B023
            break
        if (record := json.loads((out / "case.json").read_text()))["settings"]:
            assert contents(out) == whole[record["uses_later_frames"]]
        assert (predict(*command)[0], contents(out)) == (0, whole[False])
    assert last >= 3


@pytest.mark.slow
def test_two_ranks_give_the_files_of_a_plain_run(predict, archive, checkpoint, out, tmp_path):
    (archive / "a" / "bad.mp4").write_text("no video")
    predict(archive)
    command = ["predict", archive, "--model", checkpoint, "--backend=torch", "--output", tmp_path / "ranks"]
    done = two_ranks("-m", "surgformer_hf", *command, check=False)
    assert (done.returncode != 0, done.stdout.count(".csv")) == (True, 3), done.stderr
    assert contents(tmp_path / "ranks") == contents(out)


@needs_fork
@pytest.mark.slow
def test_the_tasks_of_srun_share_an_archive(predict, archive, out, tmp_path, monkeypatch):
    """Each waits in its first case until the other has begun one."""
    predict(archive, "--output", tmp_path / "plain")
    label_case = archive_run.label_case

    def meet_and_label(case, *given, **options):
        (tmp_path / f"{os.environ['SLURM_PROCID']}-{case.seconds}.began").touch()
        deadline = time.monotonic() + 60
        while len({path.name[0] for path in tmp_path.glob("*.began")}) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        return label_case(case, *given, **options)

    def task(rank):
        os.environ |= {"SLURM_NTASKS": "2", "SLURM_PROCID": str(rank), "SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0"}
        os._exit(predict(archive, "--workers=1")[0])

    monkeypatch.setattr(archive_run, "label_case", meet_and_label)
    children = [in_a_child(partial(task, rank)) for rank in range(2)]
    assert [was_killed(child) for child in children] == [False, False]
    began = [path.stem.split("-") for path in tmp_path.glob("*.began")]
    assert {rank for rank, _ in began} == {"0", "1"}
    assert sorted(seconds for _, seconds in began) == ["12", "13", "14"]
    assert contents(out) == contents(tmp_path / "plain")


def test_a_batch_script_without_srun_does_every_case(predict, archive, out, monkeypatch):
    for name, value in {"SLURM_NTASKS": "4", "SLURM_PROCID": "0", "SLURM_JOB_ID": "7"}.items():
        monkeypatch.setenv(name, value)
    assert predict(archive, "--formats")[0] == 0
    assert len(summary(out)) == 3


@pytest.fixture
def rank_3_with_gpus(monkeypatch):
    for name, value in {"RANK": "7", "LOCAL_RANK": "3", "WORLD_SIZE": "8"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)


@pytest.mark.parametrize(
    ("asked", "given"), [(None, "cuda:3"), ("cuda", "cuda:3"), ("cuda:1", "cuda:1"), ("cpu", "cpu")]
)
def test_each_rank_gets_its_own_gpu(rank_3_with_gpus, surgformer, checkpoint, video, out, monkeypatch, asked, given):
    def refuse(_, options, choose_device):
        raise InputError(f"on {options.device}")

    monkeypatch.setattr(ModelParts, "on_torch", refuse)
    flags = ["--backend=torch", *([f"--device={asked}"] if asked else [])]
    assert surgformer("predict", video, "--model", checkpoint, "--output", out, *flags)[2] == f"error: on {given}\n"


def test_a_rank_on_another_back_end_gets_no_gpu(rank_3_with_gpus, surgformer, video, out):
    pytest.importorskip("onnxruntime")
    status, _, errors = surgformer("predict", video, "--model", FIXTURES / "release-0.2" / "export", "--output", out)
    assert status == 0, errors
