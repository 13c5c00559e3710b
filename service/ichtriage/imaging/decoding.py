"""Decodes compressed frames in child processes, where a crash or a hang costs only that frame."""

import os
import signal
import subprocess
import sys
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from ichtriage.imaging.headers import Frame
from ichtriage.imaging.pixels import PixelReader, StoredPixels

DECODE_TIMEOUT_S = 10


def _read_or_none(reader: PixelReader, path: Path, index: int) -> StoredPixels | None:
    try:
        return reader.read(path, index)
    except Exception:  # Each codec has its own errors, and their text may quote the header.
        return None


class _Child:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self._process is not None and self._process.poll() is None:
            return
        self._pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                # Ctrl-C must not reach it: a killed decoder would pass for a corrupt image.
                start_new_session=True,
            )

    def ask(self, frame: Frame) -> None:
        self.start()
        self._asked = (frame.path, frame.index)
        try:
            self._pipe.send(self._asked)
        except OSError:
            self.stop()

    def answer(self) -> StoredPixels | None:
        try:
            pixels: StoredPixels | None = self._pipe.recv()
        except (EOFError, OSError):
            self.stop()
            return None
        return pixels

    def stop(self) -> None:
        if self._process is not None:
            self._pipe.close()
            self._process.kill()
            self._process.wait()
            self._process = None


class Decoder:
    """Children start at the first compressed frame, or at `warm`, and end with this process."""

    def __init__(self, processes: int = 1) -> None:
        self._children = [_Child() for _ in range(processes)]

    def warm(self) -> None:
        for child in self._children:
            child.start()

    def close(self) -> None:
        for child in self._children:
            child.stop()

    def decode(self, frames: Sequence[Frame]) -> Iterator[StoredPixels | None]:
        """Each frame's pixels, in order; None where it cannot be decoded."""
        reader = PixelReader()
        waiting = deque(frame for frame in frames if frame.is_compressed)
        busy: deque[_Child] = deque()

        def employ(child: _Child) -> None:
            if waiting:
                child.ask(waiting.popleft())
                busy.append(child)

        try:
            for child in self._children:
                employ(child)
            for frame in frames:
                if frame.is_compressed:
                    child = busy.popleft()
                    pixels = child.answer()
                    employ(child)
                    yield pixels
                else:
                    yield _read_or_none(reader, frame.path, frame.index)
        finally:
            # An answer left unread would be taken for a frame of the next study.
            for child in busy:
                child.stop()


def _serve(pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    # A service manager may signal the whole group, while the parent finishes its study.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    reader = PixelReader()
    while True:
        path, index = pipe.recv()
        # With no handler, the alarm ends the process even inside a codec's own loop.
        signal.alarm(DECODE_TIMEOUT_S)
        pixels = _read_or_none(reader, path, index)
        signal.alarm(0)
        pipe.send(pixels)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
