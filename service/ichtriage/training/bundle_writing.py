import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from ichtriage.errors import IchtriageError
from ichtriage.inference.bundle import MANIFEST, Bundle
from ichtriage.inference.manifest import Manifest


def require_new_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise IchtriageError(f"{folder} is not empty; a bundle is written to a new folder")


def write_bundle(folder: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    """Write `files` and a manifest with their hashes. The folder appears whole or not at all."""
    require_new_folder(folder)
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    for name, content in files.items():
        (partial / name).write_bytes(content)
    hashes = {name: hashlib.sha256(files[name]).hexdigest() for name in sorted(files)}
    fields = manifest.model_copy(update={"files": hashes}).model_dump(mode="json")
    (partial / MANIFEST).write_text(json.dumps(fields, indent=2) + "\n")
    partial.replace(folder)
    return Bundle.open(folder.absolute())


def files_of(bundle: Bundle) -> dict[str, bytes]:
    return {name: bundle.read(name) for name in bundle.manifest.files}
