"""Make the writers of a folder wait for each other."""

import errno
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from filelock import FileLock, SoftFileLock, Timeout

_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_SECONDS_WITHOUT_FLOCK = 60


def locked(path: Path) -> AbstractContextManager[Any]:
    """Take the lock at `path`, until the end of a `with` block.

    Without `flock`, a lock is held as long as its file exists. That cannot be `path`, which stays after any writer.
    """
    try:
        return FileLock(path, fallback_to_soft=False).acquire()
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
    held = path.with_name(f"{path.name}.held")
    try:
        return SoftFileLock(held).acquire(_SECONDS_WITHOUT_FLOCK)
    except Timeout:
        raise TimeoutError(f"another writer holds {held}; try again later, or delete it if none is running") from None
