"""The page "Extend Surgformer", run as its reader would run it, on small stand-ins for its data and weights."""

import json
import re
import runpy
import shlex
import sys

import pytest
from torch.testing import assert_close

from surgformer_hf.cases.synthetic import write_video
from surgformer_hf.cli import main
from surgformer_hf.labels.presets import PRESETS
from surgformer_hf.storage.files import write_text
from tests.support import ROOT, two_ranks
from tests.support.tiny import noise_frames
from tests.support.training import read, save_tiny_vit, weights

PAGE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```bash\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
LINES = [shlex.split(line) for block in BLOCKS for line in block.replace("\\\n", " ").splitlines()]
VARIANTS = [words[-1] for words in LINES if "train.py" in words]
(COMMAND_FLAGS,) = [words[3:] for words in LINES if "scripts/run_phase.py" in words]
SHORT_LABELS = "--label-fps=25"  # Those of a real operation show their rate by their length.


def commands(name):
    return [words[1:] for words in LINES if words[:2] == ["surgformer", name]]


@pytest.fixture
def readers_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for code in re.findall(r"^```python\n(# \w+\.py\n.*?)^```", PAGE, re.MULTILINE | re.DOTALL):
        write_text(tmp_path / code.split()[1], code)
    save_tiny_vit(tmp_path / "google" / "vit-base-patch16-224", image_mean=[0.5] * 3, image_std=[0.5] * 3)
    phases = PRESETS["cholec80"].phases
    for number in (1, 2, 3, 4, 41, 42):
        write_video(tmp_path / "cholec80" / "videos" / f"video{number:02}.mp4", noise_frames(20, number), fps=1)
        rows = "".join(f"{frame}\t{phases[frame // 75]}\n" for frame in range(500))
        write_text(tmp_path / "cholec80" / "phase_annotations" / f"video{number:02}-phase.txt", f"Frame\tPhase\n{rows}")
    assert main(*commands("convert")) == 0
    yield tmp_path
    sys.modules.pop("my_models", None)


def test_the_page_trains_four_models_and_compares_them(readers_folder, surgformer, monkeypatch):
    runs, scores = readers_folder / "runs", {}
    for variant in VARIANTS:
        monkeypatch.setattr(sys, "argv", ["train.py", variant])
        scores[variant] = runpy.run_path("train.py", run_name="__main__")["trainer"].state.log_history[-1]
    assert surgformer("train", *COMMAND_FLAGS)[0] == 0

    assert_close(weights(runs / "paper"), weights(runs / "command"), atol=0, rtol=0)
    assert read(runs / "paper" / "config.json") == read(runs / "command" / "config.json")
    heads = [weights(runs / name)["classifier.weight"] for name in ("paper", "weighted", "causal", "progress")]
    assert len({head.numpy().tobytes() for head in heads}) == 4
    assert weights(runs / "causal")["surgformer.layers.0.temporal.gate"] != 0
    assert weights(runs / "progress")["progress_head.bias"] != 0

    for words in commands("predict"):
        status, _, errors = surgformer(*words)
        assert status == 0, errors
    status, table, errors = surgformer(*commands("score")[0], SHORT_LABELS)
    assert status == 0, errors
    assert all(variant.title() in table for variant in VARIANTS)
    for variant in VARIANTS:
        folders = ["--references=cholec80/phase_annotations", "--predictions", variant, "--skip-unpaired"]
        report = json.loads(surgformer("score", *folders, "--dataset=cholec80", SHORT_LABELS, "--json")[1])
        assert scores[variant]["eval_accuracy"] == report["strict"]["accuracy"]
        assert scores[variant]["eval_relaxed_jaccard"] == report["relaxed"]["jaccard"]


@pytest.mark.slow
def test_the_script_and_the_command_give_the_same_weights_on_two_processes(readers_folder):
    two_ranks("train.py", "paper")
    two_ranks(ROOT / "scripts" / "run_phase.py", *COMMAND_FLAGS)
    runs = readers_folder / "runs"
    for name in ("paper", "command"):
        assert list(runs.glob(f"{name}/checkpoint-*/rng_state_1.pth"))  # The world size was 2.
    assert_close(weights(runs / "paper"), weights(runs / "command"), atol=0, rtol=0)
    assert not weights(runs / "paper")["classifier.bias"].equal(weights(readers_folder / "start")["classifier.bias"])
