"""A folder of ONNX models and their manifest."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray
from pydantic import ValidationError

from ichtriage.errors import IchtriageError
from ichtriage.inference.manifest import Manifest, NetworkName
from ichtriage.resources import shipped

MANIFEST = "manifest.json"
MAX_THREADS = 8
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cpus() -> int:
    """The cores that this process may use, within a container's limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota, period = CPU_QUOTA.read_text().split() if CPU_QUOTA.exists() else ("max", "1")
    limit = int(quota) // int(period) if quota != "max" else cores
    return max(1, min(cores or 1, limit or 1, MAX_THREADS))


class Model:
    """A call uses one core. Slabs side by side scale better than one network over the cores."""

    def __init__(self, onnx: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Each size of crop would get a plan and a block of its own: 90 MB, for no speed.
        options.enable_mem_pattern = False
        wanted = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in wanted if name in onnxruntime.get_available_providers()]
        self._session = onnxruntime.InferenceSession(onnx, options, providers)

    def __call__(self, picture: NDArray[Any]) -> list[NDArray[Any]]:
        return list(self._session.run(None, {"input": picture}))


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    sha256: str
    """Of the manifest, and so of every file and threshold."""

    @classmethod
    def open(cls, name_or_folder: str | Path) -> "Bundle":
        """Open a shipped bundle by name, or a folder, and check its hashes."""
        folder = shipped_bundles().get(str(name_or_folder), Path(name_or_folder))
        try:
            text = (folder / MANIFEST).read_bytes()
            manifest = Manifest.model_validate_json(text)
        except OSError as error:
            names = ", ".join(shipped_bundles())
            raise IchtriageError(
                f"no model bundle at {folder} ({error.strerror}); the shipped ones are {names}"
            ) from error
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(map(str, fault["loc"]))
            raise IchtriageError(
                f"{folder / MANIFEST} is invalid: {where} {fault['msg']}"
            ) from error
        bundle = cls(folder, manifest, hashlib.sha256(text).hexdigest())
        for name in {*manifest.files, "locator.onnx"}:
            bundle.read(name)
        return bundle

    def read(self, name: str) -> bytes:
        path = self.folder / name
        if not path.is_file():
            raise IchtriageError(f"{path} is missing from the model bundle")
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.manifest.files.get(name):
            raise IchtriageError(f"{path} does not match the SHA-256 hash in its manifest")
        return content

    def load_models(self) -> dict[NetworkName, Model]:
        return {name: Model(self.read(f"{name}.onnx")) for name in self.manifest.networks}


def shipped_bundles() -> dict[str, Path]:
    return {
        path.parent.name: path.parent for path in sorted(shipped("models").glob(f"*/{MANIFEST}"))
    }
