"""One writer at a time for a model file, among threads and processes."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

WAIT_SECONDS = 5.0  # long enough for another `save` to end; a command may run for months
_NAME_CHARACTERS = 60  # of up to 4 bytes each, where file systems allow 255 bytes


@contextmanager
def only_writer(path: str | os.PathLike[str]) -> Iterator[None]:
    """Keep other writers of `path` out, or raise `BlockingIOError` if one is at work.

    The lock is `.NAME.lock` beside the file. The system releases it if its holder is killed.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe holds no one's work
        yield
        return
    from filelock import FileLock, Timeout  # slow to import, and most runs write no model

    target = Path(os.path.realpath(path))
    lock = FileLock(target.with_name(f".{target.name[:_NAME_CHARACTERS]}.lock"))
    try:
        target.parent.stat()  # filelock would create a missing folder
        lock.acquire(WAIT_SECONDS)
    except Timeout:
        cause = "Another process is writing this model. Wait for it to end, or use another file"
        raise BlockingIOError(errno.EAGAIN, cause, os.fspath(path)) from None
    except OSError as error:
        error.filename = os.fspath(path)  # the caller knows nothing of the lock
        raise
    try:
        yield
    finally:
        # Safe while the lock is held: a waiter that then locks the deleted file tries again.
        # Windows refuses, and filelock deletes the file there itself.
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()
