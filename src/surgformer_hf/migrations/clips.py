"""Folders of clips from release 0.3, whose ledger named each clip's recording by its hash."""

import re
from collections.abc import Callable
from pathlib import Path

from ..storage.ledger import Ledger
from ..storage.output_folder import HIDDEN_FOLDER

_RECORDING_AND_MASKS = re.compile(r"([0-9a-f]{16}-[0-9a-f]{16}) ([0-9a-f]{16})")


def take_hashes_out(folder: Path, new_owner: Callable[[str, str, str], str]) -> None:
    """Give each such clip the owner `new_owner(name, recording, masks' digest)`. The folder must have been entered."""
    ledger = Ledger(folder / HIDDEN_FOLDER / "ledger")
    changes = {
        name: entry._replace(owner=new_owner(name, *found.groups()))
        for name, entry in ledger.entries().items()
        if name.endswith(".mp4") and (found := _RECORDING_AND_MASKS.fullmatch(entry.owner))
    }
    if changes:
        ledger.update(changes)
        ledger.fold_journal()
