"""Reads the fields of an HL7 v2 message, and writes text into one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum
from typing import Any

import hl7

from ichtriage.errors import IchtriageError

APPLICATION = "ICHTRIAGE"
MAX_SEGMENTS = 20_000
# MSH-18, by HL7 table 0211. Any other is read as UTF-8, of which ASCII is a part.
CHARACTER_SETS = {f"8859/{part}".encode(): f"iso8859-{part}" for part in (*range(1, 10), 15)}
_ESCAPES = str.maketrans(
    {"\\": "\\E\\", "|": "\\F\\", "^": "\\S\\", "~": "\\R\\", "&": "\\T\\"}
    | dict.fromkeys(map(chr, range(32)), " ")
)


class ErrorCode(IntEnum):
    """HL7 table 0357."""

    SEGMENT_SEQUENCE_ERROR = 100
    REQUIRED_FIELD_MISSING = 101
    DATA_TYPE_ERROR = 102
    UNSUPPORTED_MESSAGE_TYPE = 200
    APPLICATION_INTERNAL_ERROR = 207


class MessageError(IchtriageError):
    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(message)
        self.code = code


def escape(value: object) -> str:
    return "" if value is None else str(value).translate(_ESCAPES)


def timestamp(moment: datetime) -> str:
    return f"{moment:%Y%m%d%H%M%S%z}"


@dataclass(frozen=True)
class Segment:
    _message: Any
    _fields: Any

    @property
    def name(self) -> str:
        return str(self._fields[0])

    def __str__(self) -> str:
        return str(self._fields)

    def raw(self, number: int) -> str:
        return str(self._fields[number]) if number < len(self._fields) else ""

    def _plain(self, raw: str) -> str:
        # A formatting command may carry a count, which the library would obey without limit.
        mark = re.escape(self._message.esc)
        bounded = re.sub(
            rf"{mark}(\.[a-z]{{2}})[^{mark}]*{mark}",
            lambda m: self._message.esc + m[1] + self._message.esc,
            raw,
        )
        return "" if raw == '""' else self._message.unescape(bounded).replace("\0", "").strip()

    def repetitions(self, number: int) -> Iterator[list[str]]:
        """The components of each repetition of a field; of a component, its first subcomponent."""
        _, _, repeat, component, sub = self._message.separators
        for repetition in self.raw(number).split(repeat):
            yield [
                self._plain(part.partition(sub)[0])[:256] for part in repetition.split(component)
            ]

    def value(self, number: int, component: int = 1) -> str:
        components = next(self.repetitions(number))
        return components[component - 1] if component <= len(components) else ""

    def text(self, number: int) -> str:
        """A field of free text. Each repetition is a line."""
        lines = self.raw(number).split(self._message.separators[2])
        return "\n".join(map(self._plain, lines)).replace("\r", "\n")


def parse(raw: bytes) -> list[Segment]:
    raw = raw.removeprefix(b"\xef\xbb\xbf").strip()
    if not re.match(rb"MSH[^\w\s]{5}", raw) or len(set(raw[3:8])) < 5:
        raise MessageError(
            ErrorCode.SEGMENT_SEQUENCE_ERROR, "the message does not begin with a valid MSH"
        )
    # A bare line feed ends a segment only where the sender uses no carriage return at all.
    lines = [line for line in re.split(rb"\r\n?" if b"\r" in raw else rb"\n", raw) if line.strip()]
    if len(lines) > MAX_SEGMENTS:
        raise MessageError(
            ErrorCode.SEGMENT_SEQUENCE_ERROR, f"a message may have {MAX_SEGMENTS} segments"
        )
    named = b"".join(lines[0].split(raw[3:4])[17:18]).strip()
    message = hl7.parse(b"\r".join(lines).decode(CHARACTER_SETS.get(named, "utf-8"), "replace"))
    return [Segment(message, fields) for fields in message]
