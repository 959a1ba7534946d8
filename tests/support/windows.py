"""Stand-ins for what Windows does and other systems do not."""

import errno
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from surgformer_hf.storage import files

needs_links = pytest.mark.skipif(sys.platform == "win32", reason="making a link takes a privilege on Windows")
needs_modes = pytest.mark.skipif(sys.platform == "win32", reason="Windows has access lists in place of modes")


@contextmanager
def held_open(held):
    """Hold a file as Excel does: others may read it, but not replace, rename or delete it."""

    def refusing(action):
        def act(*paths, **keywords):
            if Path(held).absolute() in [Path(path).absolute() for path in paths]:
                raise PermissionError(errno.EACCES, "being used by another process", os.fspath(held))
            return action(*paths, **keywords)

        return act

    with pytest.MonkeyPatch.context() as patch, Path(held).open("rb"):
        patch.setattr(files, "_PAUSES_FOR_READERS", (0.001,))
        if sys.platform != "win32":  # There, opening the file is enough.
            for name in ("replace", "rename", "unlink"):
                patch.setattr(os, name, refusing(getattr(os, name)))
        yield
