import json

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close
from transformers import AutoModel, AutoVideoProcessor

from surgformer_hf.data.synthetic import PHASES
from tests.support import ROOT, python, two_ranks
from tests.support.training import tiny_run

SCRIPT = ROOT / "scripts" / "run_phase.py"
NO_RANDOMNESS = {"augment": False, "drop_path_rate": 0, "classifier_dropout": 0}

KILLED_AT_STEP_12 = """
import os, signal, sys
from surgformer_hf.cli import main
from surgformer_hf.training.trainer import PhaseTrainer
step = PhaseTrainer.training_step
def step_or_die(self, *arguments):
    if self.state.global_step == 12:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(self, *arguments)
PhaseTrainer.training_step = step_or_die
main(["train", *sys.argv[1:]])
"""


def weights(folder):
    return load_file(folder / "model.safetensors")


def read(path):
    return json.loads(path.read_text())


@pytest.fixture
def train(surgformer, synthetic_data, tmp_path):
    def run(name="run", expected_status=0, **changes):
        status, output, errors = surgformer("train", *tiny_run(synthetic_data, tmp_path / name, **changes))
        assert status == expected_status, errors
        return output + errors

    return run


def test_two_ranks_match_one(train, synthetic_data, tmp_path):
    common = NO_RANDOMNESS | {"validation_videos": 3, "test_videos": 2, "per_device_eval_batch_size": 4}
    train("one", **common)
    fresh_cache = tmp_path / "cache"  # Both ranks prepare it at once.
    halved = {"per_device_train_batch_size": 8, "cache_dir": fresh_cache}
    two_ranks(SCRIPT, *tiny_run(synthetic_data, tmp_path / "two", **common, **halved))

    assert len(list(tmp_path.glob("two/checkpoint-*/rng_state_1.pth"))) == 2  # The world size was 2.
    rows = (tmp_path / "two" / "predictions" / "case02.csv").read_text().splitlines()[1:]
    assert len(rows) % 2 == 1
    assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-5, rtol=0)
    for name in ("validation_scores.json", "test_scores.json"):
        assert read(tmp_path / "two" / name) == read(tmp_path / "one" / name)
    losses = [read(tmp_path / run / "test_results.json")["test_loss"] for run in ("one", "two")]
    assert losses[0] == pytest.approx(losses[1], abs=1e-5)


def test_rounding_error_does_not_train_the_keys_bias(train, tmp_path):
    train(num_train_epochs=1)
    query, key, value = weights(tmp_path / "run")["surgformer.layers.0.spatial.attention.qkv.bias"].chunk(3)
    assert query.any()
    assert value.any()
    assert not key.any()


def test_a_killed_run_resumes_to_the_same_weights(train, synthetic_data, tmp_path):
    changes = {
        "validation_videos": None,
        "per_device_train_batch_size": 8,
        "gradient_accumulation_steps": 2,
        "save_strategy": "steps",
        "save_steps": 1,
        "save_total_limit": 3,
    }
    train("unbroken", **changes)
    flags = tiny_run(synthetic_data, tmp_path / "killed", **changes, dataloader_num_workers=1)
    assert python("-c", KILLED_AT_STEP_12, *flags, check=False).returncode == -9
    half_written = tmp_path / "killed" / "checkpoint-12" / "optimizer.pt"
    half_written.write_bytes(half_written.read_bytes()[:5000])
    assert read(tmp_path / "killed" / "checkpoint-11" / "trainer_state.json")["epoch"] % 1 > 0

    assert "other settings (seed)" in train("killed", expected_status=1, **changes, seed=1)
    printed = train("killed", **changes)
    assert "checkpoint-12: is incomplete" in printed
    assert "checkpoint-11" in printed
    assert_close(weights(tmp_path / "killed"), weights(tmp_path / "unbroken"), atol=0, rtol=0)


def test_validation_picks_the_checkpoint_and_score_reads_the_predictions(train, surgformer, synthetic_data, tmp_path):
    train(bf16=True, gradient_checkpointing=True, test_num_frames=12, num_train_epochs=3)
    run = tmp_path / "run"
    history = [entry for entry in read(run / "trainer_state.json")["log_history"] if "eval_strict_jaccard" in entry]
    best = max(history, key=lambda entry: entry["eval_strict_jaccard"])
    assert_close(weights(run), weights(run / f"checkpoint-{best['step']}"))
    assert read(run / "config.json")["smoothing"].keys() == {"start_counts", "transition_counts", "weight"}

    folders = ["--references", synthetic_data / "labels", "--predictions", run / "predictions"]
    report = json.loads(surgformer("score", *folders, "--phases", *PHASES, "--skip-unpaired", "--json")[1])
    assert report["relaxed"] == read(run / "test_scores.json")["relaxed"]

    train("again", model_name_or_path=run, do_predict=True, bf16=True, test_num_frames=12)
    assert read(tmp_path / "again" / "test_scores.json") == read(run / "test_scores.json")


def test_fine_tuning_with_other_phases_and_sizes(train, checkpoint, tmp_path):
    train(model_name_or_path=checkpoint, num_frames=4, image_size=48, freeze_layers=1, num_train_epochs=1)
    model, before, after = AutoModel.from_pretrained(tmp_path / "run"), weights(checkpoint), weights(tmp_path / "run")
    processor = AutoVideoProcessor.from_pretrained(tmp_path / "run")
    assert model.config.phase_names == PHASES
    assert (processor.num_frames, processor.size["height"], processor.frame_interval) == (4, 48, 2)
    unchanged = {key for key in before if ".layers." in key and before[key].equal(after[key])}
    assert unchanged == {key for key in before if ".layers.0." in key}


def test_prepare_fills_the_cache(surgformer, synthetic_data, tmp_path):
    _, output, _ = surgformer("prepare", *tiny_run(synthetic_data, tmp_path / "run", cache_dir=tmp_path / "cache"))
    assert [line.split()[:2] for line in output.splitlines()] == [["train:", "1"], ["validation:", "1"], ["test:", "1"]]
    assert len(list(tmp_path.rglob("frames.uint8"))) == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test_videos": "1-3"}, "in the train split too"),
        ({"test_videos": "1", "do_train": True}, "in the train split too"),
        ({"test_num_frames": 10}, "multiple of 4"),
        ({"phases": "Preparation,Closure"}, "unknown phase"),
        ({"do_predict": True}, "must be a Surgformer checkpoint"),
        ({"data_dir": "missing"}, "missing: no such folder"),
        ({"layer_decy": 1}, "did you mean layer_decay"),
    ],
)
def test_bad_settings_get_one_line_and_no_output(surgformer, synthetic_data, tmp_path, changes, message):
    flags = [*tiny_run(synthetic_data, tmp_path / "run"), *(f"--{name}={value}" for name, value in changes.items())]
    status, _, errors = surgformer("train", *flags)
    assert (status, errors.count("\n"), message in errors) == (1, 1, True), errors
    assert not (tmp_path / "run").exists()
