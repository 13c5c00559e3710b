"""Parses headers and decodes frames while their study is arriving, so that scoring need not."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ichtriage.imaging.decoding import Decoder
from ichtriage.imaging.headers import Frame, read_frames
from ichtriage.imaging.series_rules import SeriesRules
from ichtriage.storage.spool import Spool
from ichtriage.storage.uncached import prefetch

MAX_FRAMES = 6000
# A study may fall due at any moment, so each turn is short.
TURN_S = 0.02


class ReadAhead:
    """Stored files never change, so nothing that is kept here goes out of date."""

    def __init__(self, spool: Spool, rules: SeriesRules, decoder: Decoder) -> None:
        self._spool, self._rules, self._decoder = spool, rules, decoder
        self._frames: dict[str, Sequence[Frame]] = {}
        """By file name."""
        self._undecoded: deque[Frame] = deque()

    def take_turn(self, keys: Sequence[str]) -> bool:
        """Work on some that are new. True if more may be left."""
        room = MAX_FRAMES - sum(map(len, self._frames.values()))
        if room <= 0 and len(keys) < MAX_FRAMES:
            self.forget()  # Mostly studies that another worker took.
        until = time.monotonic() + TURN_S
        for key in keys if room > 0 else ():
            if key.rpartition("/")[2] not in self._frames and (path := self._spool.in_place(key)):
                self._parse(path)
                if time.monotonic() > until:
                    return True
        while self._undecoded and time.monotonic() < until:
            frame = self._undecoded.popleft()
            is_unscored = frame.path.name in self._frames
            if is_unscored and not self._decoder.decode_ahead(frame):
                self._undecoded.clear()  # Its neighbours might each hang a decoder too.
        return bool(self._undecoded)

    def _parse(self, path: Path) -> None:
        self._frames[path.name] = ()
        with suppress(OSError):
            self._frames[path.name] = frames = self._read(path)
            self._undecoded += (f for f in frames if f.is_compressed and self._is_wanted(f))

    def _read(self, path: Path) -> Sequence[Frame]:
        frames = read_frames(path)
        if any(map(self._is_wanted, frames)):
            prefetch(path)
        return frames

    def _is_wanted(self, frame: Frame) -> bool:
        return not (self._rules.objection(frame) or self._rules.doubt(frame))

    def frames_of(self, path: Path) -> Sequence[Frame]:
        return self._frames.pop(path.name, ()) or self._read(path)

    def forget(self) -> None:
        self._frames.clear()
        self._undecoded.clear()
        self._decoder.forget()
