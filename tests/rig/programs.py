"""Finds the programs that tests need, and the small things that running them takes."""

import os
import shutil
import socket
import sys
import time
from itertools import count
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
ICHTRIAGE = [sys.executable, "-m", "ichtriage"]
_FOLDERS = [
    ROOT / ".tools/bin",
    *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
    *os.environ["PATH"].split(os.pathsep),
    "/usr/sbin",
]
_ports = count(os.getpid() * 97)


def program(name):
    """Its path. A missing program skips the test, or fails it in CI."""
    if found := shutil.which(name, path=os.pathsep.join(map(str, _FOLDERS))):
        return found
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} is not installed", pytrace=False)
    pytest.skip(f"{name} is not installed")


def dcmtk(name):
    """pynetdicom installs a `storescu` too, so go by a tool that only DCMTK has."""
    return str(Path(program("dcmsend")).with_name(name))


def free_port():
    """Below the range that the kernel hands to clients, which could take it meanwhile."""
    while True:
        port = 15_000 + next(_ports) % 17_000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def wait_for(condition, timeout_s=60, every_s=0.03):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s: {condition}"
        time.sleep(every_s)
    return result


def clean_environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("ICHTRIAGE_")}
    given = {f"ICHTRIAGE_{name.upper()}": str(value) for name, value in settings.items()}
    return {**inherited, "NO_PROXY": "127.0.0.1", "COLUMNS": "200", **given}
