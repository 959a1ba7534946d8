"""Use the installed package where there is no PyTorch: a project, with an exported model."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from surgformer_hf.cli import COMMANDS, command_module

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"


def surgformer(*arguments: object) -> None:
    print("$ surgformer", *arguments, flush=True)
    command = [Path(sys.executable).with_name("surgformer"), "--traceback", *map(str, arguments)]
    subprocess.run(command, check=True, cwd="project", stdout=subprocess.DEVNULL)


assert not find_spec("torch")
shutil.copytree(FIXTURES / "release-0.3" / "project", "project")
for command in COMMANDS:
    command_module(command)  # Its help needs no more.
for arguments in (["--help"], ["status"], ["labels"], ["score", "--include-seen"], ["study"]):
    surgformer(*arguments)
recordings, export = FIXTURES / "release-0.2" / "recordings" / "videos", FIXTURES / "release-0.2" / "export"
surgformer("predict", recordings, "--model", export, "--output", "../predicted")
assert list(Path("predicted").glob("*.html"))
