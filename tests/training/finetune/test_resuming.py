import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from surgformer_hf.cli import main
from surgformer_hf.training.finetune.trainer import SurgformerTrainer
from tests.support import FIXTURES, ROOT, contents, python
from tests.support.training import STORED, brief_run, read, stopped_at, weights

BY_STEPS = {"save_strategy": "steps", "save_steps": 4}
INTERRUPTED = 130


@pytest.fixture(scope="module")
def stopped_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped") / "run"
    with stopped_at(6):
        assert main(["train", *brief_run(folder, **BY_STEPS)]) == INTERRUPTED
    return folder


@pytest.fixture
def stopped(stopped_run, tmp_path):
    return shutil.copytree(stopped_run, tmp_path / "run")


def test_a_stopped_run_passes_over_a_torn_checkpoint_and_ends_as_an_unbroken_one(train, tmp_path):
    changes = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "validation_videos": None}
    changes |= {"test_videos": None, "save_strategy": "steps", "save_steps": 3, "max_steps": 11}
    train("unbroken", **changes)
    with stopped_at(7):
        train(status=INTERRUPTED, **changes)
    torn = tmp_path / "run" / "checkpoint-6" / "optimizer.pt"
    torn.write_bytes(torn.read_bytes()[:5000])

    printed = train(**changes, dataloader_num_workers=1)
    assert "checkpoint-6: is incomplete" in printed
    assert f"Resuming from {tmp_path / 'run' / 'checkpoint-3'}" in printed
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "unbroken"), atol=0, rtol=0)
    assert {path.name for path in tmp_path.glob("run/checkpoint-*")} == {"checkpoint-9", "checkpoint-11"}


@pytest.mark.parametrize("has_saved_model", [True, False])
def test_a_run_that_ended_inside_an_epoch_takes_no_further_step(train, tmp_path, has_saved_model):
    changes = {"max_steps": 4, "validation_videos": None, "test_videos": None}
    train(**changes)
    before = (tmp_path / "run" / "model.safetensors").read_bytes()
    if not has_saved_model:
        (tmp_path / "run" / "model.safetensors").unlink()
    train(**changes)
    assert read(tmp_path / "run" / "trainer_state.json")["global_step"] == 4
    assert (tmp_path / "run" / "model.safetensors").read_bytes() == before


def test_a_run_stopped_after_its_last_checkpoint_still_keeps_the_best(train, tmp_path):
    changes = {"max_steps": 5, "do_train": True, "metric_for_best_model": "loss", "greater_is_better": True}
    train(**BY_STEPS, **changes)
    run = tmp_path / "run"
    assert read(run / "trainer_state.json")["best_global_step"] == 4
    (run / "trainer_state.json").unlink()
    assert "checkpoint-5" in train(**BY_STEPS, **changes)
    assert_close(weights(run), weights(run / "checkpoint-4"), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"validation_videos": 3, "test_videos": 2}, "validation videos"),
        ({"lr_scheduler_type": "linear"}, "lr_scheduler_type"),
        ({"base_min_learning_rate": 1e-4}, "base_min_learning_rate"),
        ({"adam_beta2": 0.9}, "adam_beta2"),
        ({"optim": "sgd"}, "optim"),
        ({"data_seed": 1}, "data_seed"),
        ({"metric_for_best_model": "loss"}, "metric_for_best_model"),
        ({"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2}, "gradient_accumulation_steps"),
        ({"frame_interval": 1}, "frame_interval"),
        ({"mixup_alpha": 0}, "mixup_alpha"),
    ],
)
def test_a_run_does_not_go_on_with_other_settings(train, stopped, tmp_path, changes, named):
    before = contents(stopped)
    printed = train(status=1, **BY_STEPS, **changes, cache_dir=tmp_path / "cache")
    assert named in printed.partition("other settings")[2]
    assert contents(stopped) == before
    assert not (tmp_path / "cache").exists()


def test_a_run_follows_its_recordings_and_not_their_names(train, stopped, tmp_path):
    data = shutil.copytree(STORED / "data", tmp_path / "moved")
    (data / "videos" / "case04.mp4").replace(data / "videos" / "case01.mp4")
    assert "(training videos or labels)" in train(status=1, **BY_STEPS, data_dir=data)

    shutil.copy(STORED / "data" / "videos" / "case01.mp4", data / "videos" / "case09.mp4")
    shutil.copy(data / "labels" / "case04.csv", data / "labels" / "case09.csv")
    assert "(training videos or labels)" in train(status=1, **BY_STEPS, data_dir=data, train_videos=9)

    shutil.copy(data / "labels" / "case01.csv", data / "labels" / "case09.csv")
    assert "Resuming" in train(**BY_STEPS, data_dir=data, train_videos=9, logging_steps=5, do_train=True)


def test_a_finished_run_refuses_other_settings_and_videos(train, tmp_path):
    train(max_steps=1)
    before = contents(tmp_path / "run")
    assert "(adam_epsilon)" in train(status=1, max_steps=1, adam_epsilon=1e-3)
    assert "validation videos" in train(status=1, max_steps=1, validation_videos=4)
    assert "test_scores.json: belongs to another" in train(status=1, max_steps=1, test_videos=4)
    assert contents(tmp_path / "run") == before


def test_other_starting_weights_at_the_same_path_are_another_run(train, tmp_path):
    start = shutil.copytree(STORED / "finished-run", tmp_path / "start")
    changes = {"model_name_or_path": start, "max_steps": 1, "warmup_steps": 0, "do_train": True}
    train(**changes)
    shutil.copy(tmp_path / "run" / "model.safetensors", start)
    assert "(starting weights)" in train(status=1, **changes)


def test_a_named_checkpoint_goes_on_with_other_settings_and_a_leak_is_recorded(train, stopped):
    swapped = {"validation_videos": 3, "test_videos": 2} | BY_STEPS
    named = {"resume_from_checkpoint": stopped / "checkpoint-4"}
    assert "chosen on case02 before" in train(status=1, **swapped, **named)
    train(**swapped, **named, include_seen=True)
    assert "chosen on case02 before" in train(status=1, **swapped)
    assert read(stopped / "test_scores.json")["seen_videos"] == ["case02"]


def test_a_named_checkpoint_does_not_replace_later_ones_of_another_run(train, stopped):
    shutil.copytree(stopped / "checkpoint-4", stopped / "checkpoint-8")
    assert "(seed)" in train(status=1, **BY_STEPS, seed=1, resume_from_checkpoint=stopped / "checkpoint-4")


def test_a_named_checkpoint_does_not_go_on_as_another_network(train, stopped):
    printed = train("other", status=1, num_frames=8, freeze_layers=1, resume_from_checkpoint=stopped / "checkpoint-4")
    assert "checkpoint-4: cannot go on with another freeze_layers, num_frames" in printed


def test_a_float16_checkpoint_goes_on_in_bfloat16(train, stopped):
    """Only a GPU writes the scaler's state, so it is put where the Trainer would."""
    torch.save(torch.amp.GradScaler("cpu").state_dict(), stopped / "checkpoint-4" / "scaler.pt")
    train(**BY_STEPS, bf16=True, max_steps=5, do_train=True, resume_from_checkpoint=stopped / "checkpoint-4")
    assert read(stopped / "trainer_state.json")["global_step"] == 5
    assert (stopped / "checkpoint-4" / "scaler.pt").exists()


def test_a_killed_run_of_the_first_release_ends_as_it_would_have(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(STORED / "killed-run", tmp_path / "run")
    assert "(seed)" in train(status=1, **BY_STEPS, seed=1)
    assert "(image_mean)" in train(status=1, **BY_STEPS, image_mean=[0.5] * 3)
    assert "Resuming" in train(**BY_STEPS)
    assert_close(weights(run), weights(STORED / "finished-run"), atol=1e-4, rtol=0)


def test_a_finished_run_of_the_first_release_is_neither_trained_again_nor_changed(train, tmp_path):
    run = shutil.copytree(STORED / "finished-run", tmp_path / "finished-run")
    with stopped_at(0):
        assert "has finished" in train("finished-run", **BY_STEPS)
    before, after = contents(STORED / "finished-run"), contents(run)
    assert [name for name in before if before[name] != after[name]] == ["run_settings.json"]


@pytest.mark.slow
def test_twenty_kills_each_end_as_an_unbroken_run(tmp_path):
    assert python("-m", "tests.training.finetune.killing", tmp_path, cwd=ROOT).stdout.count("same result") == 20


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to handle")
@pytest.mark.parametrize(("step", "changes"), [(2, {"enable_jit_checkpoint": True}), (5, {}), (9, {"max_steps": 10})])
def test_sigterm_saves_the_step_and_is_not_taken_for_the_end(train, tmp_path, monkeypatch, step, changes):
    """Step 6 ends an epoch, and step 10 the shorter run: their validation must still count."""
    real = SurgformerTrainer.training_step

    def signal_and_step(trainer, *arguments):
        if trainer.state.global_step == step:
            signal.raise_signal(signal.SIGTERM)
        return real(trainer, *arguments)

    train("unbroken", **changes)
    monkeypatch.setattr(SurgformerTrainer, "training_step", signal_and_step)
    with pytest.raises(SystemExit, match="143"):
        train(**changes)
    assert not (tmp_path / "run" / "model.safetensors").exists()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL

    assert f"checkpoint-{step + 1}" in train(**changes)
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "unbroken"), atol=0, rtol=0)
    assert validated_steps(tmp_path / "run") == validated_steps(tmp_path / "unbroken")


def validated_steps(run):
    return [entry["step"] for entry in read(run / "trainer_state.json")["log_history"] if "eval_loss" in entry]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks, and signals a loader's workers")
@pytest.mark.parametrize("ranks", [1, 2])
def test_ten_sigterms_each_end_with_the_weights_of_an_unbroken_run(tmp_path, ranks):
    assert (
        python("-m", "tests.training.finetune.preempting", tmp_path, ranks, cwd=ROOT).stdout.count("same weights") == 10
    )


def test_a_moved_run_still_finds_its_best_checkpoint(train, tmp_path):
    worst_is_best = BY_STEPS | {"metric_for_best_model": "loss", "greater_is_better": True, "save_steps": 2}
    train("unbroken", **worst_is_best)
    with stopped_at(11):
        train("before", status=INTERRUPTED, **worst_is_best)
    (tmp_path / "before").rename(tmp_path / "run")
    train(**worst_is_best)
    assert read(tmp_path / "run" / "trainer_state.json")["best_global_step"] < 11
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "unbroken"), atol=0, rtol=0)


def test_a_killed_run_of_release_0_2_ends_as_it_would_have(train, tmp_path):
    """The labels of its training video run a second past the recording, as Cholec80's do."""
    stored = FIXTURES / "release-0.2" / "fine-tuning"
    run = shutil.copytree(stored / "killed-run", tmp_path / "run")
    assert "Resuming" in train(**BY_STEPS, labels_dir=stored / "labels")
    assert_close(weights(run), weights(stored / "finished-run"), atol=1e-4, rtol=0)


def test_a_run_that_was_copied_without_its_ledger_goes_on_and_loses_nothing(train, tmp_path):
    run = tmp_path / "run"
    train(**BY_STEPS, max_steps=4)
    shutil.rmtree(run / ".surgformer")
    (run / "README.md").write_text("mine")
    before = contents(run)
    train(**BY_STEPS, max_steps=4)
    assert contents(run) == before

    train(**BY_STEPS, max_steps=8, resume_from_checkpoint=run / "checkpoint-4")
    assert read(run / "trainer_state.json")["global_step"] == 8
    kept = contents(run / "earlier" / "1")
    assert kept.keys() >= {"README.md", "model.safetensors", "test_scores.json", "predictions/case03.csv"}
    assert kept.items() <= before.items()


def test_a_model_is_replaced_whole_or_not_at_all(train, tmp_path, monkeypatch):
    run, real = tmp_path / "run", os.replace
    changes = BY_STEPS | {"validation_videos": None, "test_videos": None}
    train(**changes, max_steps=4)

    def stop_before_the_weights(source, target):
        if Path(target) == run / "model.safetensors" != Path(source):
            raise KeyboardInterrupt
        real(source, target)

    changes |= {"max_steps": 5, "segment_alpha": 0.1}
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", stop_before_the_weights)
        train(status=INTERRUPTED, **changes, resume_from_checkpoint=run / "checkpoint-4")
    assert not (run / "config.json").exists()
    train(**changes)
    assert read(run / "config.json")["segment_alpha"] == 0.1
    assert_close(weights(run), weights(run / "checkpoint-5"), atol=0, rtol=0)
