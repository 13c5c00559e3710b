"""C-STORE and C-ECHO messages (PS3.7 9.3), from their fragments and back.

pynetdicom's own messages are pydicom data sets, which cost a fifth of the time of an image.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

from pydicom.filereader import read_dataset

from ichtriage.dicom_values import number, text

STORE, ECHO, RESPONSE_BIT = 0x0001, 0x0030, 0x8000
NO_DATA_SET = 0x0101
# PS3.8 E.2: the bits of a fragment's first byte.
IS_COMMAND, IS_LAST = 1, 2
FRAGMENT_OVERHEAD = 6


class UnservedMessageError(Exception):
    """Malformed, or neither a C-STORE nor a C-ECHO."""


@dataclass(frozen=True)
class Request:
    context_id: int
    kind: int
    message_id: int
    sop_class_uid: str
    sop_instance_uid: str
    data_set: BytesIO | None
    """None for a C-ECHO."""


class Assembler:
    def __init__(self) -> None:
        self._command = BytesIO()
        self._waiting: Request | None = None

    def add(self, context_id: int, fragment: bytes) -> Request | None:
        """The request that this fragment completes, if it does."""
        if not fragment:
            raise UnservedMessageError
        request = self._waiting
        if fragment[0] & IS_COMMAND and request is None:
            self._command.write(fragment[1:])
            if not fragment[0] & IS_LAST:
                return None
            request, self._command = _request(context_id, self._command), BytesIO()
            self._waiting = request if request.data_set else None
            return None if self._waiting else request
        if fragment[0] & IS_COMMAND or request is None or request.data_set is None:
            raise UnservedMessageError
        request.data_set.write(memoryview(fragment)[1:])
        if not fragment[0] & IS_LAST:
            return None
        self._waiting = None
        request.data_set.seek(0)
        return request


def _request(context_id: int, encoded: BytesIO) -> Request:
    encoded.seek(0)
    try:
        command = [read_dataset(encoded, is_implicit_VR=True, is_little_endian=True)]
    except Exception:
        raise UnservedMessageError from None
    kind, message_id = (int(number(command, name, -1)) for name in ("CommandField", "MessageID"))
    has_data_set = number(command, "CommandDataSetType") != NO_DATA_SET
    if message_id < 0 or kind != (STORE if has_data_set else ECHO):
        raise UnservedMessageError
    return Request(
        context_id,
        kind,
        message_id,
        text(command, "AffectedSOPClassUID"),
        text(command, "AffectedSOPInstanceUID"),
        BytesIO() if has_data_set else None,
    )


def response(request: Request, status: int, comment: str, max_pdu_bytes: int) -> Iterator[bytes]:
    """Its fragments. A limit of 0 is none (PS3.8 D.1)."""

    def padded(value: str, pad: bytes) -> bytes:
        return value[:64].encode("ascii", "replace") + pad * (len(value[:64]) % 2)

    elements = {
        0x0002: padded(request.sop_class_uid, b"\0"),
        0x0100: struct.pack("<H", request.kind | RESPONSE_BIT),
        0x0120: struct.pack("<H", request.message_id),
        0x0800: struct.pack("<H", NO_DATA_SET),
        0x0900: struct.pack("<H", status),
        0x0902: padded(comment, b" "),
        0x1000: padded(request.sop_instance_uid, b"\0"),
    }
    group = b"".join(struct.pack("<HHI", 0, e, len(v)) + v for e, v in elements.items() if v)
    command = struct.pack("<HHII", 0, 0, 4, len(group)) + group
    size = max(max_pdu_bytes - FRAGMENT_OVERHEAD, 2) if max_pdu_bytes else len(command)
    for start in range(0, len(command), size):
        is_last = start + size >= len(command)
        yield bytes([IS_COMMAND | IS_LAST * is_last]) + command[start : start + size]
