"""Reads who and what a received object is, and holds it to the limits. It decodes no pixels."""

import re
import zlib
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from enum import IntEnum
from io import BytesIO
from typing import BinaryIO

from pydicom import Dataset, uid
from pydicom.datadict import DicomDictionary  # type: ignore[attr-defined]
from pydicom.filereader import read_dataset

from ichtriage import limits
from ichtriage.dicom_values import (
    CT_CLASSES,
    OUR_MANUFACTURER,
    SYNTHETIC_MODEL,
    number,
    scanner_of,
    text,
    values,
)
from ichtriage.errors import IchtriageError
from ichtriage.worklist.arrivals import Arrival, StudyHeader

PIXEL_GROUP = 0x7FE00000
SEQUENCE_TAGS = frozenset(tag for tag, entry in DicomDictionary.items() if entry[0] == "SQ")


class StoreStatus(IntEnum):
    """PS3.4 B.2.3."""

    SUCCESS = 0x0000
    OUT_OF_RESOURCES = 0xA700
    DOES_NOT_MATCH_CLASS = 0xA900
    CANNOT_UNDERSTAND = 0xC000


class RefusedError(IchtriageError):
    """Its message goes to the sender, whose Error Comment holds 64 characters."""

    def __init__(self, status: StoreStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def _too_deep() -> RefusedError:
    message = f"sequences nest deeper than {limits.MAX_SEQUENCE_DEPTH}"
    return RefusedError(StoreStatus.CANNOT_UNDERSTAND, message)


def read_header(data: BinaryIO, syntax: uid.UID) -> Dataset:
    """Everything before the pixels of an encoded data set."""
    try:
        known = syntax.is_transfer_syntax
        if known and syntax.is_deflated:
            data = _inflated(data)
        header = read_dataset(
            data,
            is_implicit_VR=known and syntax.is_implicit_VR,
            is_little_endian=not known or syntax.is_little_endian,
            stop_when=lambda tag, _vr, _length: int(tag) >= PIXEL_GROUP,
        )
        _check_depth(header, 0)
    except RefusedError:
        raise
    except RecursionError:
        raise _too_deep() from None
    except Exception:
        raise RefusedError(StoreStatus.CANNOT_UNDERSTAND, "the header is corrupt") from None
    _check_pixel_size(header)
    return header


def _inflated(data: BinaryIO) -> BytesIO:
    inflater, inflated = zlib.decompressobj(-zlib.MAX_WBITS), BytesIO()
    size = 0
    # Deflate shrinks by 1,032 at most, so no step yields more than 64 MiB.
    while chunk := data.read(64 * 1024):
        piece = inflater.decompress(chunk)
        size += len(piece)
        if size > limits.MAX_INSTANCE_BYTES:
            message = f"it inflates to over {limits.MAX_INSTANCE_BYTES // limits.MIB} MiB"
            raise RefusedError(StoreStatus.CANNOT_UNDERSTAND, message)
        if inflated.tell() < 64 * limits.MIB:
            inflated.write(piece)
    inflated.seek(0)
    return inflated


def _check_depth(dataset: Dataset, depth: int) -> None:
    if depth > limits.MAX_SEQUENCE_DEPTH:
        raise _too_deep()
    sequences = [e.tag for e in dataset.values() if e.VR == "SQ" or int(e.tag) in SEQUENCE_TAGS]
    for tag in sequences:
        try:
            items = list(dataset[tag].value)
        except RecursionError:
            raise
        except Exception:  # Scoring may never need this sequence.
            continue
        for item in items:
            if isinstance(item, Dataset):
                _check_depth(item, depth + 1)


def _check_pixel_size(header: Dataset) -> None:
    top = [header]
    if text(top, "SOPClassUID") not in CT_CLASSES:
        return  # Never decoded.
    rows, columns, frames = (number(top, k, 1) for k in ("Rows", "Columns", "NumberOfFrames"))
    if max(rows, columns) > limits.MAX_CT_SIDE_PIXELS:
        fault = f"a CT image may be {limits.MAX_CT_SIDE_PIXELS} pixels across"
    elif frames > limits.MAX_FRAMES:
        fault = f"an instance may have {limits.MAX_FRAMES} frames"
    elif rows * columns * frames * 2 > limits.MAX_PIXEL_BYTES:
        fault = f"the pixels would take over {limits.MAX_PIXEL_BYTES // limits.MIB} MiB"
    else:
        return
    raise RefusedError(StoreStatus.CANNOT_UNDERSTAND, fault)


def is_ignored(header: Dataset) -> bool:
    """A directory of files, or one of our own results that has come back."""
    top = [header]
    if text(top, "SOPClassUID") in CT_CLASSES:
        return False
    return "DirectoryRecordSequence" in header or text(top, "Manufacturer") == OUR_MANUFACTURER


def arrival_of(header: Dataset, *, called_stat: bool, site_zone: tzinfo) -> Arrival:
    top = [header]
    for keyword in ("StudyInstanceUID", "SOPInstanceUID"):
        if not text(top, keyword):
            raise RefusedError(StoreStatus.DOES_NOT_MATCH_CLASS, f"{keyword} is missing")
    requests = [
        header,
        *(i for i in values(top, "RequestAttributesSequence") if isinstance(i, Dataset)),
    ]
    priorities = {text([item], "RequestedProcedurePriority").upper() for item in requests}
    priorities.add(text(top, "StudyPriorityID").upper())
    return Arrival(
        study_instance_uid=text(top, "StudyInstanceUID"),
        series_instance_uid=text(top, "SeriesInstanceUID"),
        sop_instance_uid=text(top, "SOPInstanceUID"),
        patient_id=text(top, "PatientID"),
        patient_name=text(top, "PatientName"),
        accession_number=text(top, "AccessionNumber"),
        is_stat=called_stat or not priorities.isdisjoint({"STAT", "HIGH"}),
        study_header=lambda: StudyHeader(
            description=text(top, "StudyDescription"),
            scanner=scanner_of(header),
            stated_time=stated_time(header, site_zone),
            is_synthetic=text(top, "ManufacturerModelName") == SYNTHETIC_MODEL,
        ),
    )


def stated_time(header: Dataset, site_zone: tzinfo) -> datetime | None:
    """When the scan was performed, by the first pair of date and time that makes sense."""
    top, zone = [header], site_zone
    if offset := re.fullmatch(r"([+-])(0\d|1[0-4]):?([0-5]\d)", text(top, "TimezoneOffsetFromUTC")):
        sign = -1 if offset[1] == "-" else 1
        zone = timezone(sign * timedelta(hours=int(offset[2]), minutes=int(offset[3])))
    day_only = None
    for level in ("Study", "Series", "Acquisition", "Content"):
        # Older scanners write 2024.01.31 and 13:05:00 (PS3.5 6.2, notes on DA and TM).
        date = re.sub(r"[-./]", "", text(top, f"{level}Date"))
        time = text(top, f"{level}Time").replace(":", "").partition(".")[0]
        with suppress(ValueError):
            if re.fullmatch(r"(19|20)\d{6}", date):
                day = datetime.strptime(date, "%Y%m%d").replace(tzinfo=zone)
                day_only = day_only or day
                if re.fullmatch(r"(\d\d){1,3}", time):
                    hour, minute, second = (int(time[i : i + 2] or 0) for i in (0, 2, 4))
                    return day.replace(hour=hour, minute=minute, second=min(second, 59))
    # A date alone can show that a study is old, but must not put today's ahead of the others.
    return day_only and day_only + timedelta(days=1)
