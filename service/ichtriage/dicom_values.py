"""The UIDs that we act on, and forgiving readers of attribute values."""

import math
from collections.abc import Sequence
from typing import Any

from pydicom import Dataset, uid
from pydicom.multival import MultiValue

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
# JPEG Extended is absent: pydicom's only decoder for its 12 bits is under the GPL.
LOSSY_SYNTAXES = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K, uid.JPEGBaseline8Bit)


def values(sources: Sequence[Dataset], keyword: str) -> list[Any]:
    """An attribute's values in the first source that has them. A malformed one counts as absent."""
    for source in sources:
        try:
            value = source.get(keyword)
        except Exception:  # pydicom converts on access, and raises whatever the converter does.
            continue
        if value is not None and value != "":
            return list(value) if isinstance(value, MultiValue | list) else [value]
    return []


def text(sources: Sequence[Dataset], keyword: str) -> str:
    joined = "\\".join(map(str, values(sources, keyword)))
    return "".join(filter(str.isprintable, joined[:256])).strip()


def numbers(sources: Sequence[Dataset], keyword: str) -> list[float]:
    try:
        found = [float(value) for value in values(sources, keyword)]
    except (TypeError, ValueError):
        return []
    return found if all(map(math.isfinite, found)) else []


def number(sources: Sequence[Dataset], keyword: str, default: float = 0) -> float:
    return next(iter(numbers(sources, keyword)), default)


def scanner_of(header: Dataset) -> str:
    keywords = ("Manufacturer", "ManufacturerModelName", "StationName")
    return " ".join(filter(None, (text([header], keyword) for keyword in keywords))) or "unknown"
