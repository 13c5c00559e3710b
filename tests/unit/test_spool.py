import os
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from ichtriage.storage import uncached
from ichtriage.storage.spool import FolderSpool, new_key


def in_two(content):
    return [content[:333], memoryview(content)[333:]]


def test_files_hold_exactly_what_was_put_and_only_their_owner_can_read_them(tmp_path):
    rng, spool = random.Random(0), FolderSpool(tmp_path, 0)
    sizes = rng.choices([0, 1, 4096, 5000, 300_000, 2**20, 2_200_000], k=40)
    contents = {new_key(datetime.now(UTC)): rng.randbytes(size) for size in sizes}
    with ThreadPoolExecutor(3) as senders:
        list(senders.map(lambda key: spool.put(key, in_two(contents[key])), contents))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {str(path.relative_to(tmp_path)): path.read_bytes() for path in files} == contents
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}


def test_a_write_that_is_cut_short_fails_and_leaves_nothing(tmp_path, monkeypatch):
    write = os.write
    monkeypatch.setattr(os, "write", lambda file, data: write(file, data[:4096]))
    with pytest.raises(OSError, match="No space"):
        FolderSpool(tmp_path, 0).put(new_key(datetime.now(UTC)), [b"header", bytes(20_000)])
    assert not list(tmp_path.rglob("*.dcm"))


def test_a_disk_that_needs_larger_blocks_still_gets_every_byte(tmp_path, monkeypatch):
    monkeypatch.setattr(uncached, "BLOCK", 100)
    content = random.Random(0).randbytes(20_150)
    FolderSpool(tmp_path, 0).put(key := new_key(datetime.now(UTC)), [content])
    assert (tmp_path / key).read_bytes() == content
