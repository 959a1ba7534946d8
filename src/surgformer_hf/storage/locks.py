"""Locks between processes, on any drive."""

import errno
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

# How Lustre, NFS without its lock service, and some SMB shares say that they have no `flock`.
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def file_lock(path: Path, timeout: float = -1, thread_local: bool = True) -> "BaseFileLock":
    """Make a lock that a killed holder gives up. Entering it raises `TimeoutError` after `timeout`, if there is one."""
    from filelock import FileLock, SoftFileLock  # Commands that only read start sooner without it.

    if _has_system_locks(path):
        return FileLock(path, timeout=timeout, thread_local=thread_local)
    # Such a lock is held while its file exists, and the system's locks leave theirs behind, so it has another name.
    return SoftFileLock(path.with_suffix(".held"), timeout=timeout, thread_local=thread_local)


def _has_system_locks(path: Path) -> bool:
    if sys.platform == "win32":
        return True
    import fcntl

    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # Giving up a lock that we do not hold disturbs nobody.
    except OSError as error:
        return error.errno not in _NO_FLOCK
    finally:
        os.close(descriptor)
    return True
