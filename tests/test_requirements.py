import re
import tomllib

from tests.support import ROOT

ONLY_WITH_TORCH = re.compile(r"(torch|torchvision|transformers|accelerate|datasets|evaluate|tensorboard|decord)\b")


def test_the_requirements_without_torch_are_all_the_others():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    lines = (ROOT / "requirements-without-torch.txt").read_text(encoding="utf-8").splitlines()
    listed = [line for line in lines if not line.startswith("#")]
    assert listed == [requirement for requirement in declared if not ONLY_WITH_TORCH.match(requirement)]
