"""The UIDs that we act on, and forgiving readers of attribute values."""

import math
import re
from collections.abc import MutableSequence, Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from typing import Any

from pydicom import Dataset, uid
from pydicom.tag import Tag

OUR_MANUFACTURER = "ichtriage"
SYNTHETIC_MODEL = "ichtriage synthetic head"

CT_CLASSES = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
)
LOSSLESS_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
)
LOSSY_SYNTAXES = (
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGExtended12Bit,
    uid.JPEGBaseline8Bit,
)


_tag = cache(Tag)


def can_take(sop_class: str, syntax: str) -> bool:
    """CT has to be decoded. Nothing else ever is, so any syntax will do."""
    return sop_class not in CT_CLASSES or syntax in (*LOSSLESS_SYNTAXES, *LOSSY_SYNTAXES)


def values(sources: Sequence[Dataset], keyword: str) -> list[Any]:
    """An attribute's values in the first source that has them. A malformed one counts as absent."""
    tag = _tag(keyword)
    for source in sources:
        if tag not in source:
            continue
        try:
            value = source[tag].value
        except Exception:  # pydicom converts on access, and raises whatever the converter does.
            continue
        several = isinstance(value, MutableSequence)
        if found := list(value) if several else [] if value is None or value == "" else [value]:
            return found
    return []


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    return [item for item in values([dataset], keyword) if isinstance(item, Dataset)]


def text(sources: Sequence[Dataset], keyword: str) -> str:
    joined = "\\".join(str(value).strip() for value in values(sources, keyword))[:256]
    return (joined if joined.isprintable() else "".join(filter(str.isprintable, joined))).strip()


def numbers(sources: Sequence[Dataset], keyword: str) -> list[float]:
    """From any VR, and with a decimal comma, as a computer in a European locale writes them."""
    written = " ".join(map(str, values(sources, keyword)))
    # Beside a decimal point, a comma can only part one value from the next.
    written = written.replace(",", " " if "." in written else ".")
    try:
        found = [float(value) for value in written.replace("\\", " ").split()]
    except ValueError:
        return []
    return found if all(map(math.isfinite, found)) else []


def number(sources: Sequence[Dataset], keyword: str, default: float = 0) -> float:
    return next(iter(numbers(sources, keyword)), default)


def calendar_date(written: str) -> date | None:
    """A DA value, also as older scanners write it: 2024.01.31 (PS3.5 6.2)."""
    with suppress(ValueError):
        if re.fullmatch(r"(18|19|20)\d{6}", digits := re.sub(r"[-./]", "", written), re.ASCII):
            return date.fromisoformat(digits)
    return None


def clock_time(written: str) -> tuple[int, int] | None:
    """A TM value as seconds since midnight, and how many seconds its last digit stands for.

    It may stop after the hour or the minute, and older scanners write colons (PS3.5 6.2).
    """
    digits = re.split(r"[.,+-]", written.replace(":", ""))[0]
    if not re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d|60)?)?", digits, re.ASCII):
        return None
    hours, minutes, seconds = (int(digits[at : at + 2] or 0) for at in (0, 2, 4))
    return 3600 * hours + 60 * minutes + min(seconds, 59), 60 ** (3 - len(digits) // 2)


def padded(value: str, pad: bytes = b"\0") -> bytes:
    """Encoded to an even length (PS3.5 6.2): UIDs with a null, other text with a space."""
    return value.encode("ascii", "replace") + pad * (len(value) % 2)


def scanner_of(header: Dataset) -> str:
    keywords = ("Manufacturer", "ManufacturerModelName", "StationName")
    return " ".join(filter(None, (text([header], keyword) for keyword in keywords))) or "unknown"
