"""Takes in one instance, from C-STORE or STOW-RS: sync the bytes, commit the index, then answer."""

import hashlib
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from io import BytesIO

from pydicom import uid

from ichtriage import limits
from ichtriage.database.engine import Database, DatabaseUnavailableError
from ichtriage.dicom.header import read_header
from ichtriage.dicom.statuses import RefusedError, StoreStatus
from ichtriage.dicom.values import padded, text
from ichtriage.intake import identity
from ichtriage.logs import describe, log
from ichtriage.scheduling import schedule
from ichtriage.scheduling.wakeup import Wakeup
from ichtriage.storage.spool import Spool, new_key
from ichtriage.worklist import arrivals
from ichtriage.worklist.arrivals import Arrival, Indexed, Stored, StudyTooLargeError

# A run of so many images is a series, or a good part of one.
FULL_RUN = 8
MAX_SERIES_NOTED = 1000
MIN_DELAY = timedelta(seconds=0.25)


@dataclass
class Receiver:
    database: Database
    spool: Spool
    wakeup: Wakeup
    problem: str | None = None
    """Why the last image could not be stored, if it could not."""

    def __post_init__(self) -> None:
        self.last_image_s: dict[str, float] = {}
        self.hashers = ThreadPoolExecutor(4)
        self._latest: dict[tuple[object, ...], tuple[int, datetime]] = {}
        """Of each series that is arriving: its study, and when its last image came."""

    def _note(self, arrival: Arrival, indexed: Indexed) -> None:
        if len(self._latest) > MAX_SERIES_NOTED:
            self._latest.clear()
        self._latest[arrival.series] = indexed.study_id, self.database.clock()

    def index(self, arrival: Arrival, stored: Stored) -> Indexed:
        """Commit an image's row: by the quick way if its series is arriving, on any association."""
        indexed = None
        try:
            if latest := self._latest.get(arrival.series):
                study_id, silence = latest[0], self.database.clock() - latest[1]
                if silence < self.database.settings.quiet:
                    with self.database.write_directly() as direct:
                        indexed = Indexed(study_id, True, silence)  # It may commit as it runs.
                        if not arrivals.index_next(direct, study_id, arrival, stored):
                            indexed = None
            if indexed is None:
                with self.database.write() as tx:
                    indexed = arrivals.index_image(tx, arrival, stored)
        finally:
            # A commit that went unanswered may have happened, so then the bytes have to stay.
            if indexed is None or not indexed.is_kept:
                with suppress(OSError):
                    self.spool.remove([stored.spool_key])
        if indexed.is_kept:
            self._note(arrival, indexed)
        return indexed

    def hurry(self, study_id: int, delay: timedelta) -> None:
        # If this fails, the quiet timer that is already in the database still fires.
        with suppress(DatabaseUnavailableError):
            with self.database.write() as tx:
                schedule.hurry(tx, study_id, delay)
            self.wakeup.ring(study_id)

    def probe(self) -> None:
        """Try the spool, so that `problem` is true even while nothing is being sent."""
        key = new_key(self.database.clock())
        try:
            self.spool.put(key, [bytes(limits.MIB if self.problem else 4096)])
            self.spool.remove([key])
            self.problem = None
        except OSError as error:
            self.problem = f"cannot store images: {error.strerror}"


@dataclass
class _Run:
    study_id: int
    series: tuple[object, ...]
    silence: timedelta | None
    images: int = 0


class Delivery:
    """What one association or request sends. It notices when the sender moves on."""

    def __init__(self, receiver: Receiver, *, sender: str, called_stat: bool = False) -> None:
        self._receiver, self.sender, self._called_stat = receiver, sender, called_stat
        self._run: _Run | None = None

    def store(self, data: BytesIO, syntax: uid.UID, *, study_uid: str | None = None) -> None:
        """Store the data set that starts at `data`'s position. Raises `RefusedError`."""
        receiver, start = self._receiver, data.tell()
        header = read_header(data, syntax)
        if identity.is_ignored(header.dataset):
            return
        with data.getbuffer()[start:] as body:
            arrival = identity.arrival_of(
                header.dataset,
                receiver.database.settings,
                sender=self.sender,
                called_stat=self._called_stat,
                is_cut_short=header.is_cut_short,
            )
            if study_uid not in (None, arrival.study_instance_uid):
                raise RefusedError(StoreStatus.DOES_NOT_MATCH_CLASS, "it is of another study")
            sop_class = text([header.dataset], "SOPClassUID")
            preamble = _preamble(sop_class, arrival.sop_instance_uid, syntax)
            indexed = self._keep(arrival, preamble, body)
        receiver.last_image_s[self.sender] = time.time()
        if indexed.is_kept:
            self._follow(indexed, arrival.series)

    def _keep(self, arrival: Arrival, preamble: bytes, body: memoryview) -> Indexed:
        receiver = self._receiver
        key = new_key(receiver.database.clock())
        hashing = receiver.hashers.submit(hashlib.sha256, body)  # While the disk works.
        try:
            receiver.spool.put(key, [preamble, body])
        except OSError as error:
            receiver.problem = f"cannot store images: {error.strerror}"
            raise RefusedError(StoreStatus.OUT_OF_RESOURCES, str(error.strerror)) from error
        finally:
            sha256 = hashing.result().hexdigest()
        try:
            return receiver.index(arrival, Stored(key, sha256))
        except StudyTooLargeError as error:
            raise RefusedError(StoreStatus.CANNOT_UNDERSTAND, str(error)) from None
        except Exception as error:
            log.error("index_failed", **describe(error))
            cause = "the database is unavailable"
            raise RefusedError(StoreStatus.OUT_OF_RESOURCES, cause) from None

    def _follow(self, indexed: Indexed, series: tuple[object, ...]) -> None:
        if self._run is None or self._run.series != series:
            self.finish()
            self._run = _Run(indexed.study_id, series, indexed.silence)
        self._run.images += 1
        if self._run.images == FULL_RUN:
            self._receiver.wakeup.ring(indexed.study_id)  # A worker can read ahead meanwhile.

    def finish(self) -> None:
        """The sender has released, or moved on to another series: score without waiting."""
        run, self._run = self._run, None
        if run is None:
            return
        delay = timedelta(0)
        # Images that trickle in, an association each or interleaved with other studies, would
        # each cost a scoring. Wait to see whether the next comes at the same pace.
        trickle = run.silence is not None and run.silence < self._receiver.database.settings.quiet
        if run.silence is not None and trickle and run.images < FULL_RUN:
            delay = max(MIN_DELAY, 2 * run.silence)
        self._receiver.hurry(run.study_id, delay)


def _preamble(sop_class: str, sop_instance: str, syntax: uid.UID) -> bytes:
    """The File Meta Information of PS3.10 7.1. Encoding it as a data set would take 0.7 ms."""
    uids = {0x02: sop_class, 0x03: sop_instance, 0x10: syntax, 0x12: uid.PYDICOM_IMPLEMENTATION_UID}
    group = struct.pack("<HH2s2xI2s", 2, 0x01, b"OB", 2, b"\0\1")
    for element, value in uids.items():
        encoded = padded(value)
        group += struct.pack("<HH2sH", 2, element, b"UI", len(encoded)) + encoded
    return struct.pack("<128x4sHH2sHI", b"DICM", 2, 0x00, b"UL", 4, len(group)) + group
