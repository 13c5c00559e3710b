"""Writes a file straight to its disk, past the page cache.

The bytes must be synced at once anyway, and finding fresh memory for them can take longer than the
disk does. In a virtual machine, the listener took in a quarter fewer images through the cache.
"""

import errno
import fcntl
import mmap
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ichtriage.limits import MIB

Chunks = Sequence[bytes | memoryview]
# Such a write must be of whole blocks, from memory that starts on one.
BLOCK = 4096
_spare_buffers: list[mmap.mmap] = []


def write_uncached(file: int, chunks: Chunks) -> None:
    with suppress(OSError, AttributeError):  # Not every system or file system can.
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
    try:
        buffer = _spare_buffers.pop()
    except IndexError:
        buffer = mmap.mmap(-1, MIB, mmap.MAP_PRIVATE)
    view, filled = memoryview(buffer), 0
    for chunk in [memoryview(chunk) for chunk in chunks]:
        while chunk:
            if filled == len(view):
                _write_all(file, view)
                filled = 0
            piece, chunk = chunk[: len(view) - filled], chunk[len(view) - filled :]
            view[filled : filled + len(piece)] = piece
            filled += len(piece)
    whole_blocks = filled - filled % BLOCK
    _write_all(file, view[:whole_blocks])
    fcntl.fcntl(file, fcntl.F_SETFL, 0)
    _write_all(file, view[whole_blocks:filled])
    _spare_buffers.append(buffer)


def prefetch(path: Path) -> None:
    """Start to read a file into the cache, without waiting for it."""
    with suppress(OSError, AttributeError), path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)


def _write_all(file: int, data: memoryview) -> None:
    try:
        written = os.write(file, data)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        # The file system took the flag, but has larger blocks than ours.
        fcntl.fcntl(file, fcntl.F_SETFL, 0)
        written = os.write(file, data)
    if written < len(data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
