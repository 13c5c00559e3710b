"""Finds the DICOM studies in files and folders."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset
from pydicom.filereader import read_partial

from ichtriage.dicom_values import text
from ichtriage.errors import IchtriageError

AFTER_SERIES_UID = 0x0020000F


@dataclass(frozen=True)
class FoundStudy:
    study_instance_uid: str
    header: Dataset
    """The start of the header of one of its files."""
    paths: list[Path]


def files_under(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            seen = set()
            for folder, folders, names in os.walk(path, followlinks=True):
                seen.add(Path(folder).resolve())
                folders[:] = sorted(f for f in folders if Path(folder, f).resolve() not in seen)
                yield from (Path(folder, name) for name in sorted(names))
        elif path.exists():
            yield path
        else:
            raise IchtriageError(f"{path} does not exist")


def identify(path: Path) -> Dataset | None:
    """The header as far as the UIDs. None if this is not DICOM, or is a directory of DICOM."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(132)
        # Old files have no preamble, and begin with group 0008 or 0002.
        if start[128:] != b"DICM" and start[:2] not in (b"\x08\0", b"\x02\0"):
            return None
        file.seek(0)
        try:
            header = read_partial(file, lambda tag, *_: int(tag) >= AFTER_SERIES_UID, force=True)
        except Exception:
            return None
    return header if "StudyInstanceUID" in header or "SOPInstanceUID" in header else None


def _images(paths: list[Path], skipped: Callable[[Path], None]) -> Iterator[tuple[Path, Dataset]]:
    named, found_any = set(paths), False
    for path in files_under(paths):
        if (header := identify(path)) is not None:
            found_any = True
            yield path, header
        elif path in named:
            raise IchtriageError(f"{path} is not a DICOM image")
        else:
            skipped(path)
    if not found_any:
        raise IchtriageError(f"no DICOM images in {', '.join(map(str, paths))}")


def find_images(paths: list[Path]) -> list[Path]:
    return [path for path, _ in _images(paths, lambda _path: None)]


def find_studies(
    paths: list[Path], *, skipped: Callable[[Path], None] = lambda _path: None
) -> list[FoundStudy]:
    """A copy of an instance, such as a folder that was named twice, counts once."""
    headers: dict[str, Dataset] = {}
    members: dict[str, dict[tuple[str, str], Path]] = defaultdict(dict)
    for path, header in _images(paths, skipped):
        top = [header]
        study_uid = text(top, "StudyInstanceUID")
        headers.setdefault(study_uid, header)
        instance = text(top, "SeriesInstanceUID"), text(top, "SOPInstanceUID") or str(path)
        members[study_uid][instance] = path
    return [FoundStudy(uid, header, list(members[uid].values())) for uid, header in headers.items()]
