"""`surgformer push`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub.errors import HTTPError

from ..errors import InputError
from ..settings import REQUIRED, Settings, build, like, setting
from ..training.memory.arguments import MemoryRunArguments
from .parser import Command, Flags

_EPILOG = """\
No frame, local path or video's name is uploaded. Log in first, with `hf auth login`.

example:
  surgformer push my-model our-lab/hernia-phases --license cc-by-nc-4.0"""


@dataclass(frozen=True, kw_only=True)
class PushSettings(Settings):
    checkpoint: Path | None = setting(None, "The model's folder; not with --metric.", "CHECKPOINT", positional=True)
    repo_id: str = setting(REQUIRED, "The repo on the Hub.", "OWNER/NAME", positional=True)
    metric: bool = setting(False, "Upload the evaluate metric, as a Space.")
    public: bool = setting(False, "Repos are private without it.")
    license: str | None = like(MemoryRunArguments, "license")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric == (self.checkpoint is not None):
            raise InputError("give either a checkpoint or --metric, and then OWNER/NAME")

    def without_effect(self) -> Iterator[tuple[list[str], str]]:
        if self.metric:
            yield ["license"], "with --metric"


COMMAND = Command([PushSettings], _EPILOG)


def run(flags: Flags) -> None:
    settings = build(PushSettings, flags)
    from ..checkpoints.publishing import push_checkpoint, push_metric  # So that --help needs no torch.

    try:
        if settings.checkpoint:
            print(push_checkpoint(settings.checkpoint, settings.repo_id, settings.public, settings.license))
        else:
            print(push_metric(settings.repo_id, settings.public))
    except HTTPError as error:
        raise ConnectionError(f"{settings.repo_id}: the upload failed: {error}") from error
