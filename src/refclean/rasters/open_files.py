"""Files that stay open for the length of one read of a cube.

Such a read may come back to a file several times: for its cloud mask, or for each colour of a
picture. While the file is open, GDAL keeps the blocks that it has decompressed.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

# Shared by all threads, since macOS allows a process no more than 256 open files.
_ROOM = threading.Semaphore(128)


class _Read(threading.local):
    closing: ExitStack | None = None
    files: dict[str, Any]


_read = _Read()


@contextmanager
def one_read() -> Iterator[None]:
    """Keep what this thread opens through `kept`, until the outermost of these blocks ends."""
    if _read.closing is not None:
        yield
        return
    with ExitStack() as _read.closing:
        try:
            _read.files = {}
            yield
        finally:
            _read.closing, _read.files = None, {}


@contextmanager
def kept(path: str, opener: Callable[[str], AbstractContextManager[T]]) -> Iterator[T]:
    """The file as this read has opened it before. Without a read, or room, it closes at once."""
    closing = _read.closing
    if closing is not None and path not in _read.files and _ROOM.acquire(blocking=False):
        closing.callback(_ROOM.release)
        _read.files[path] = closing.enter_context(opener(path))
    if closing is not None and path in _read.files:
        yield _read.files[path]
    else:
        with opener(path) as file:
            yield file
