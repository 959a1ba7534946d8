import pytest
import torch

from surgformer_hf.model import layers
from surgformer_hf.training.finetune import device_check
from surgformer_hf.training.finetune.device_check import DeviceCheck, largest_batch
from surgformer_hf.training.finetune.trainer import SurgformerTrainer
from tests.support.training import IMAGE_SIZES

CHECK = DeviceCheck(torch.device("cpu"), ["float32", "bfloat16"], IMAGE_SIZES)


def test_a_sound_device_passes_every_check():
    findings = list(CHECK.findings())
    assert [text for text, has_failed in findings if has_failed] == []
    assert sum("from the CPU's" in text for text, _ in findings) == 6
    assert "A resumed run, float32: 0.0e+00" in findings[6].text
    assert "hours" in findings[-1].text


def test_a_wrong_kernel_a_missing_one_and_a_run_that_resumes_wrongly_are_each_named(monkeypatch):
    """Only bfloat16 comes to `eager_attention` on a CPU."""

    def missing(*_):
        raise NotImplementedError("no such kernel\nand more")

    real = layers.eager_attention
    monkeypatch.setattr(layers, "eager_attention", lambda *given, **named: (-real(*given, **named)[0], None))
    monkeypatch.setattr(SurgformerTrainer, "_load_optimizer_and_scheduler", lambda *_: None)
    monkeypatch.setattr(device_check.DeviceCheck, "_seconds_of", missing)
    failed = [text for text, has_failed in CHECK.findings() if has_failed]
    assert [text.partition(":")[0] for text in failed[:3]] == [
        "Surgformer's answers, bfloat16",
        "Surgformer's gradients, bfloat16",
        "A resumed run, float32",
    ]
    assert failed[-1] == "Training Surgformer: no such kernel"


@pytest.mark.parametrize("room", [0, 1, 2, 7, 8, 100, 256, 1000])
def test_the_largest_batch_is_found(room):
    def step(batch):
        if batch > room:
            raise torch.OutOfMemoryError

    assert largest_batch(step) == min(room, 256)


@pytest.mark.skipif(torch.accelerator.is_available(), reason="needs a machine without an accelerator")
def test_without_an_accelerator_the_command_says_so(surgformer):
    status, _, errors = surgformer("check-device")
    assert status == 1
    assert "--device cpu" in errors
