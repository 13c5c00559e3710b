"""The port to which a PACS sends the images of a C-MOVE."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from socketserver import ThreadingTCPServer
from typing import Any

from pydicom.uid import UID

from ichtriage.dicom.encoded import DamagedImageError, EncodedImage
from ichtriage.dicom.statuses import StoreStatus
from ichtriage.fetch.archive import Selection, Take
from ichtriage.intake.connection import (
    CALLED_NOT_RECOGNISED,
    Connection,
    ProtocolError,
    TooLargeError,
)
from ichtriage.network import binding, dicom_tls, family_of
from ichtriage.settings import Settings

# Some PACS report success as soon as they have queued the images.
LATE_IMAGE_S = 30


class MovePort:
    """It opens at the first C-MOVE, and takes only images of the series that is awaited."""

    def __init__(self, title: str, port: int, settings: Settings, *, tls: bool) -> None:
        self.title, self._port, self._settings = title, port, settings
        self._tls = dicom_tls(settings) if tls else None
        self._server: ThreadingTCPServer | None = None
        self._arrival = threading.Condition()
        self._awaited: tuple[Selection, Take] | None = None
        self._received = 0
        self._error: Exception | None = None

    def __str__(self) -> str:
        return f"{self.title} on port {self._port}"

    @contextmanager
    def awaiting(self, selection: Selection, take: Take, host: str) -> Iterator[None]:
        """`host` is our address as the PACS sees it."""
        self._server = self._server or self._listen(host)
        with self._arrival:
            self._awaited, self._received, self._error = (selection, take), 0, None
        try:
            yield
            with self._arrival:
                while self._received < max(selection.image_count, 1) and not self._error:
                    if not self._arrival.wait(LATE_IMAGE_S):
                        break
        finally:
            with self._arrival:
                self._awaited = None
            if self._error:
                raise self._error

    def close(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def _listen(self, host: str) -> ThreadingTCPServer:
        class Server(ThreadingTCPServer):
            address_family = family_of(host)
            allow_reuse_address = daemon_threads = True

        with binding("C-MOVE", host, self._port):
            server = Server((host, self._port), self._converse)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return server

    def _converse(self, peer: socket.socket, address: Any, _server: object) -> Any:
        if not self._settings.allows_peer(address[0]):
            return
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.settimeout(self._settings.idle_timeout_s)
        # The PACS counts what it could not send, and says so in its answer to the C-MOVE.
        with (
            suppress(OSError, ProtocolError, TooLargeError),
            self._tls.wrap_socket(peer, server_side=True) if self._tls else peer as stream,
        ):
            connection = Connection(stream)
            agreement = connection.read_request()
            if agreement.called == self.title:
                connection.serve(agreement, lambda data, syntax: (self._store(data, syntax), ""))
            else:
                connection.reject(*CALLED_NOT_RECOGNISED)

    def _store(self, data: BytesIO, syntax: UID) -> int:
        try:
            image = EncodedImage(data.getvalue(), syntax)
        except DamagedImageError:
            return StoreStatus.CANNOT_UNDERSTAND
        with self._arrival:
            if not self._awaited or image.text("SeriesInstanceUID") != self._awaited[0].series_uid:
                return StoreStatus.OUT_OF_RESOURCES
            self._arrival.notify()
            try:
                self._awaited[1](image)
            except Exception as error:
                self._error = error
                return StoreStatus.OUT_OF_RESOURCES
            self._received += 1
        return StoreStatus.SUCCESS
