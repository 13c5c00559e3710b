"""Where received bytes are kept: a folder, or an object store. A stored file never changes."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from ichtriage.errors import IchtriageError
from ichtriage.limits import MIB
from ichtriage.settings import Settings
from ichtriage.storage.uncached import Chunks, write_uncached


def new_key(now: datetime) -> str:
    """The hour, and a random name. Nothing that a sender chose is ever part of a path."""
    return f"{hour_of(now)}/{secrets.token_hex(12)}.dcm"


def hour_of(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y%m%d%H}"


class Spool(Protocol):
    def put(self, key: str, chunks: Chunks) -> None:
        """Return once the bytes are durable; else raise OSError, and leave nothing behind."""

    def remove(self, keys: Iterable[str]) -> None: ...

    def hours(self) -> list[str]: ...

    def keys_of(self, hour: str) -> list[str]: ...

    def free_bytes(self) -> int | None:
        """None if the store does not say."""

    def in_place(self, key: str) -> Path | None:
        """The stored file itself; None if reading it means fetching a copy."""

    @contextmanager
    def local(self, keys: Sequence[str]) -> Iterator[list[Path]]:
        """Files on this machine, for as long as the context lasts."""
        raise NotImplementedError


def _sync_folder(folder: Path | str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class FolderSpool:
    def __init__(self, root: Path, min_free_bytes: int) -> None:
        self.root, self._min_free_bytes = root.absolute(), min_free_bytes
        self._durable_folder: str | None = None
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        _sync_folder(self.root.parent)

    def put(self, key: str, chunks: Chunks) -> None:
        size = sum(map(len, chunks))
        if self.free_bytes() - size < self._min_free_bytes:
            floor = f"{self._min_free_bytes // MIB} MB (ICHTRIAGE_MIN_FREE_MB)"
            raise OSError(errno.ENOSPC, f"the disk has less free space than {floor}")
        path = f"{self.root}/{key}"
        folder = path.rpartition("/")[0]
        if folder != self._durable_folder:
            Path(folder).mkdir(mode=0o700, exist_ok=True)
            _sync_folder(self.root)
            self._durable_folder = folder
        try:
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                write_uncached(file, chunks)
                os.fsync(file)
            finally:
                os.close(file)
            _sync_folder(folder)
        except OSError:
            self._durable_folder = None
            self.remove([key])
            raise

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self.root / key).unlink(missing_ok=True)

    def hours(self) -> list[str]:
        return sorted(path.name for path in self.root.glob("[0-9]" * 10))

    def keys_of(self, hour: str) -> list[str]:
        keys = [f"{hour}/{path.name}" for path in (self.root / hour).glob("*.dcm")]
        if not keys:
            with suppress(OSError):
                (self.root / hour).rmdir()
        return keys

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def in_place(self, key: str) -> Path:
        return self.root / key

    @contextmanager
    def local(self, keys: Sequence[str]) -> Iterator[list[Path]]:
        yield list(map(self.in_place, keys))


def open_spool(settings: Settings) -> Spool:
    url = settings.spool_url
    if url and "://" in url.removeprefix("file://"):
        if not (url.startswith("s3://") and find_spec("s3fs")):
            raise IchtriageError(
                "ICHTRIAGE_SPOOL_URL must be a folder, or s3:// with the extra [s3] installed"
            )
        from ichtriage.storage.object_spool import ObjectSpool

        return ObjectSpool(url, settings.make_data_dir())
    root = Path(url.removeprefix("file://")) if url else settings.make_data_dir() / "spool"
    try:
        return FolderSpool(root, settings.min_free_mb * MIB)
    except OSError as error:
        raise IchtriageError(f"cannot use {root} as the spool: {error.strerror}") from error
