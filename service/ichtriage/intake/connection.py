"""The accepting side of one DICOM connection (PS3.8 9), served on a single thread.

pynetdicom gives each association two more threads that poll, reads 4 KiB at a time, has no limit
on a message's size, and serves only the SOP classes that it knows.
"""

import socket
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import BytesIO

from pydicom.uid import UID

from ichtriage import limits
from ichtriage.dicom import dimse
from ichtriage.dicom.association_request import ASSOCIATE_RQ
from ichtriage.dicom.sockets import acknowledge_at_once
from ichtriage.intake.negotiation import Agreement, agree

ASSOCIATE_RJ, RELEASE_RQ, RELEASE_RP, ABORT = 0x03, 0x05, 0x06, 0x07
# The last two bytes of an A-ABORT: from the service provider, with no reason given.
BY_PROVIDER = (2, 0)
# PS3.8 9.3.4: result, source and reason.
CALLING_NOT_RECOGNISED, CALLED_NOT_RECOGNISED, LIMIT_EXCEEDED = (1, 1, 3), (1, 1, 7), (2, 3, 2)

Store = Callable[[BytesIO, UID], tuple[int, str]]
"""From a data set and its transfer syntax, to a status and an Error Comment."""


class ProtocolError(Exception):
    """The peer sent what it may not. The text is the cause, for the log."""


class TooLargeError(Exception):
    """The text says what was: `pdu` or `instance`."""


class Connection:
    def __init__(self, peer: socket.socket) -> None:
        self._socket = peer
        self._buffer = memoryview(b"")
        self._message_bytes = 0
        self._heard_at: float | None = time.monotonic()
        """None while a request is being served."""

    @property
    def idle_s(self) -> float:
        heard_at = self._heard_at
        return 0 if heard_at is None else time.monotonic() - heard_at

    def hang_up(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def reset(self) -> None:
        """Unlike a plain close, this stops a sender that would write until its buffers filled."""
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def abort(self) -> None:
        with suppress(OSError):
            self._send_short(ABORT, 0, *BY_PROVIDER)

    def reject(self, result: int, source: int, reason: int) -> None:
        self._send_short(ASSOCIATE_RJ, result, source, reason)

    def read_request(self) -> Agreement:
        """What we would agree to, if the peer is let in."""
        kind, body = self._read_pdu(expected=(ASSOCIATE_RQ,))
        try:
            return agree(dimse.PDU_START.pack(kind, len(body)) + body)
        except Exception:  # pynetdicom raises whatever the faulty field's decoder does.
            raise ProtocolError(f"a PDU of type {kind} is malformed") from None

    def serve(self, agreement: Agreement, store: Store) -> None:
        """Accept the association, and answer its requests until the peer releases it."""
        self._socket.sendall(agreement.acceptance)
        for request in self._requests():
            if (syntax := agreement.syntaxes.get(request.context_id)) is None:
                raise ProtocolError("a message uses a presentation context that was not accepted")
            self._message_bytes, self._heard_at = 0, None
            status, comment = store(request.data_set, syntax) if request.data_set else (0, "")
            self._heard_at = time.monotonic()
            self._socket.sendall(dimse.response(request, status, comment, agreement.max_pdu_bytes))
        self._send_short(RELEASE_RP, 0, 0, 0)

    def _requests(self) -> Iterator[dimse.Request]:
        assembler = dimse.Assembler()
        while True:
            kind, body = self._read_pdu(expected=(dimse.P_DATA, RELEASE_RQ))
            if kind == RELEASE_RQ:
                return
            try:
                for context_id, fragment in dimse.fragments_of(body):
                    if request := assembler.add(context_id, fragment):
                        yield request
            except dimse.UnservedMessageError:
                cause = "a message is malformed, or is neither C-STORE nor C-ECHO"
                raise ProtocolError(cause) from None

    def _send_short(self, kind: int, *last_bytes: int) -> None:
        self._socket.sendall(dimse.PDU_START.pack(kind, 4) + bytes([0, *last_bytes]))

    def _read_pdu(self, expected: tuple[int, ...]) -> tuple[int, memoryview]:
        kind, size = dimse.PDU_START.unpack(self._read(dimse.PDU_START.size))
        if kind == ABORT:
            raise ConnectionAbortedError
        if kind not in expected:
            raise ProtocolError(f"a PDU of type {kind} is unknown or out of turn")
        self._message_bytes += dimse.PDU_START.size + size
        if size > limits.MAX_PDU_BYTES or self._message_bytes > limits.MAX_INSTANCE_BYTES:
            raise TooLargeError("pdu" if size > limits.MAX_PDU_BYTES else "instance")
        return kind, self._read(size)

    def _read(self, size: int) -> memoryview:
        """Good until the next call."""
        if size > len(self._buffer):
            self._buffer = memoryview(bytearray(size))
        filled = 0
        while filled < size:
            acknowledge_at_once(self._socket)
            if not (count := self._socket.recv_into(self._buffer[filled:size])):
                raise ConnectionAbortedError
            filled += count
            self._heard_at = time.monotonic()
        return self._buffer[:size]
