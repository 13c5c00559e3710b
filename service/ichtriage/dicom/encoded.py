"""A data set as the bytes that came, with the place of each element.

Copying elements through, instead of having pydicom write them anew, makes `fetch` three times as
fast.
"""

import struct
import zlib
from io import BytesIO
from pathlib import Path
from typing import Self

from pydicom import Dataset, uid
from pydicom.datadict import tag_for_keyword
from pydicom.filereader import data_element_generator

from ichtriage import limits
from ichtriage.dicom.files import read_file_meta
from ichtriage.dicom.values import padded, text
from ichtriage.errors import IchtriageError

HEADER_TAGS = frozenset(
    map(
        tag_for_keyword,
        (
            *("SpecificCharacterSet", "SOPClassUID", "Modality", "StudyDate"),
            *("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"),
            *("PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientAge"),
        ),
    )
)
LONGEST_HEADER_VALUE = 1024


class DamagedImageError(IchtriageError):
    def __init__(self) -> None:
        super().__init__("one of its images is damaged")


class EncodedImage:
    def __init__(self, data: bytes, syntax: str) -> None:
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            data, syntax = _inflated(data), uid.ExplicitVRLittleEndian
        self.data, self.syntax = memoryview(data), syntax
        # Some writers name one encoding and use the other, so go by whether a VR follows the tag.
        self.is_implicit = not (data[4:6].isalpha() and data[4:6].isupper())
        self.is_little_endian = syntax != uid.ExplicitVRBigEndian
        self.places: dict[int, slice] = {}
        """Where each element of the top level lies in `data`, by its tag."""
        stream, start, header = BytesIO(data), 0, {}
        try:
            for element in data_element_generator(
                stream, self.is_implicit, self.is_little_endian, defer_size=LONGEST_HEADER_VALUE
            ):
                tag, end = int(element.tag), stream.tell()
                self.places[tag], start = slice(start, end), end
                if tag in HEADER_TAGS:
                    header[element.tag] = element
        except Exception:  # pydicom raises whatever its readers do.
            raise DamagedImageError from None
        if start > len(data):
            raise DamagedImageError
        self.header = Dataset(header)
        """Only what says whose image it is, and of what kind."""

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            syntax, data = text([read_file_meta(file)], "TransferSyntaxUID"), file.read()
        return cls(data, syntax)

    def text(self, keyword: str) -> str:
        return text([self.header], keyword)


def _inflated(data: bytes) -> bytes:
    try:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, limits.MAX_INSTANCE_BYTES)
    except zlib.error:
        raise DamagedImageError from None


def file_start(sop_class_uid: str, sop_instance_uid: str, syntax: str) -> bytes:
    """The preamble and the file meta information (PS3.10 7.1), which a data set then follows."""
    uids = {
        0x02: sop_class_uid,
        0x03: sop_instance_uid,
        0x10: syntax,
        0x12: uid.PYDICOM_IMPLEMENTATION_UID,
    }
    group = struct.pack("<HH2s2xI2B", 2, 0x01, b"OB", 2, 0, 1)
    for element, value in uids.items():
        encoded = padded(value)
        group += struct.pack("<HH2sH", 2, element, b"UI", len(encoded)) + encoded
    return struct.pack("<128x4sHH2sHI", b"DICM", 2, 0x00, b"UL", 4, len(group)) + group
