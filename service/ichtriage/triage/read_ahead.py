"""Parses headers while their study is still arriving, so that scoring need not."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ichtriage.imaging.headers import Frame, read_frames
from ichtriage.storage.spool import FolderSpool, Spool

MAX_FRAMES = 6000
# A study may fall due at any moment, so each turn is short.
TURN_S = 0.02


class ReadAhead:
    """Stored files never change, so nothing that is kept here goes out of date."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._frames: dict[str, Sequence[Frame]] = {}
        self._count = 0

    def take_turn(self, keys: Sequence[str]) -> bool:
        """Parse some that are new. True if more are left."""
        # From an object store, it would fetch every file twice.
        if not isinstance(self._spool, FolderSpool):
            return False
        if self._count >= MAX_FRAMES > len(keys):
            self.forget()  # Mostly studies that another worker took.
        until = time.monotonic() + TURN_S
        for key in keys:
            if self._count >= MAX_FRAMES:
                break
            if key.rpartition("/")[2] not in self._frames:
                if time.monotonic() > until:
                    return True
                path = self._spool.root / key
                self._frames[path.name] = ()
                with suppress(OSError):
                    self._frames[path.name] = read_frames(path)
                self._count += len(self._frames[path.name])
        return False

    def frames_of(self, path: Path) -> Sequence[Frame]:
        frames = self._frames.pop(path.name, ())
        self._count -= len(frames)
        return frames or read_frames(path)

    def forget(self) -> None:
        self._frames, self._count = {}, 0
