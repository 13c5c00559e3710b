"""A C-STORE client that sends each file as it is."""

import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pydicom
from pydicom import uid
from pynetdicom import AE, _config
from pynetdicom.association import Association

from ichtriage.dicom_files import FoundStudy, identify
from ichtriage.dicom_values import text
from ichtriage.errors import IchtriageError
from ichtriage.intake.reactor import poll_quickly

MAX_CONTEXTS = 128


@dataclass(frozen=True)
class Peer:
    host: str
    port: int
    called: str
    calling: str

    def __str__(self) -> str:
        return f"{self.called} at {self.host}:{self.port}"


def _context_of(path: Path) -> tuple[str, str]:
    header = identify(path)
    meta = [getattr(header, "file_meta", pydicom.Dataset())]
    sop_class = text([header] if header else [], "SOPClassUID")
    return sop_class, text(meta, "TransferSyntaxUID") or uid.ImplicitVRLittleEndian


def _associate(peer: Peer, contexts: set[tuple[str, str]]) -> Association:
    # Unparsed, so that what arrives is what is on disk.
    _config.STORE_SEND_CHUNKED_DATASET, _config.LOG_HANDLER_LEVEL = True, "none"
    try:
        sender = AE(peer.calling)
        sender.connection_timeout, sender.dimse_timeout = 10, 120
        for sop_class, syntax in sorted(contexts)[:MAX_CONTEXTS]:
            sender.add_requested_context(sop_class, syntax)
        association = sender.associate(peer.host, peer.port, ae_title=peer.called)
    except ValueError as error:
        raise IchtriageError(f"cannot call {peer}: {error}") from None
    if association.is_rejected:
        raise IchtriageError(f"{peer} rejected us: {association.acceptor.primitive.reason_str}")  # type: ignore[union-attr]
    if not association.is_established:
        cause = (
            "takes none of these kinds of image"
            if association.rejected_contexts
            else "does not answer"
        )
        raise IchtriageError(f"{peer} {cause}")
    association.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]
    poll_quickly(association)
    return association


def _store(association: Association, path: Path) -> str | None:
    try:
        try:
            answer = association.send_c_store(path)
        except (AttributeError, pydicom.errors.InvalidDicomError):
            # With no file meta information, it has to be parsed after all.
            dataset = pydicom.dcmread(path, force=True)
            dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
            answer = association.send_c_store(dataset)
    except (ValueError, AttributeError):
        return f"{path}: its SOP class or transfer syntax was not accepted"
    except RuntimeError:
        answer = pydicom.Dataset()
    if "Status" not in answer:
        raise IchtriageError(f"the connection was lost at {path}")
    is_stored = answer.Status == 0 or answer.Status >> 12 == 0xB
    return (
        None
        if is_stored
        else f"{path}: status 0x{answer.Status:04X} {answer.get('ErrorComment', '')}"
    )


def send_study(study: FoundStudy, peer: Peer) -> Iterator[str | None]:
    """Send over one association. For each file: None if it was stored, else why not."""
    contexts = {path: _context_of(path) for path in study.paths}
    sendable = [path for path, (sop_class, _) in contexts.items() if sop_class]
    yield from (f"{path}: it has no SOP Class UID" for path in contexts.keys() - set(sendable))
    if sendable:
        association = _associate(peer, {contexts[path] for path in sendable})
        try:
            yield from (_store(association, path) for path in sendable)
        finally:
            association.release()
