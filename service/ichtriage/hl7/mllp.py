"""MLLP framing: a vertical tab, the message, a file separator and a carriage return."""

import socket
from collections.abc import Iterator

from ichtriage import limits
from ichtriage.hl7.message import ErrorCode, MessageError

START, END = b"\x0b", b"\x1c"


def framed(message: bytes) -> bytes:
    return START + message + END + b"\r"


def frames(connection: socket.socket) -> Iterator[bytes]:
    """Each message that arrives, until the peer closes."""
    pending = bytearray()
    while chunk := connection.recv(64 * 1024):
        *ends, rest = chunk.split(END)
        for end in ends:
            yield bytes(pending + end).rpartition(START)[2]
            pending.clear()
        pending += rest
        if len(pending) > limits.MAX_HL7_BYTES:
            size = f"{limits.MAX_HL7_BYTES // limits.MIB} MiB"
            raise MessageError(ErrorCode.DATA_TYPE_ERROR, f"a message may be {size}")
