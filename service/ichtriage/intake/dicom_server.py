"""The C-STORE and C-ECHO SCP."""

import socket
import threading
from functools import partial
from io import BytesIO
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

from pydicom import config
from pydicom.uid import UID

from ichtriage.dicom.statuses import RefusedError, StoreStatus
from ichtriage.intake.connection import (
    CALLED_NOT_RECOGNISED,
    CALLING_NOT_RECOGNISED,
    LIMIT_EXCEEDED,
    Connection,
    ProtocolError,
    TooLargeError,
)
from ichtriage.intake.negotiation import Agreement
from ichtriage.intake.receiver import Delivery, Receiver
from ichtriage.logs import describe, log
from ichtriage.network import binding, dicom_tls, family_of, require_allow_list
from ichtriage.settings import Settings

HANDSHAKE_TIMEOUT_S = 10
MAX_LOGGED_CONTEXTS = 8
# A connection that has been silent for less than this is in use, and never makes way.
IN_USE_S = 1.0


class _Handler(BaseRequestHandler):
    """Lives on its own thread for as long as the peer stays."""

    server: "DicomServer"

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.request.settimeout(HANDSHAKE_TIMEOUT_S)
        self._who = {"peer": self.client_address[0]}
        if self.server.tls:
            try:
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
            except OSError as error:
                log.warning("tls_refused", **self._who, **describe(error))
                return
        connection = Connection(self.request)
        self.server.admit(connection)
        try:
            self._converse(connection)
        except TooLargeError as what:
            log.warning("too_large", **self._who, what=str(what))
            connection.reset()
        except ProtocolError as cause:
            log.warning("association_aborted", **self._who, cause=str(cause))
            connection.abort()
        except TimeoutError:
            connection.abort()
        except OSError:
            pass  # The peer has gone. What was not answered, it sends again.
        finally:
            self.server.dismiss(connection)
            self.request.close()

    def _converse(self, connection: Connection) -> None:
        settings, agreement = self.server.settings, connection.read_request()
        self._who["calling"] = agreement.calling
        if objection := self._objection(agreement):
            rejection, cause = objection
            log.warning("association_rejected", **self._who, called=agreement.called, cause=cause)
            connection.reject(*rejection)
            return
        # The sender is told only that a context was refused, and few senders show even that.
        if refused := agreement.refused[:MAX_LOGGED_CONTEXTS]:
            log.warning("contexts_rejected", **self._who, contexts=refused)
        self.request.settimeout(settings.idle_timeout_s)
        called_stat = agreement.called in settings.stat_ae_titles
        delivery = Delivery(self.server.receiver, sender=agreement.calling, called_stat=called_stat)
        try:
            connection.serve(agreement, partial(_store, delivery))
        finally:
            delivery.finish()

    def _objection(self, agreement: Agreement) -> tuple[tuple[int, int, int], str] | None:
        settings = self.server.settings
        if agreement.called not in (settings.ae_title, *settings.stat_ae_titles):
            return CALLED_NOT_RECOGNISED, "the called AE title is not ours"
        if settings.allowed_ae_titles and agreement.calling not in settings.allowed_ae_titles:
            return CALLING_NOT_RECOGNISED, "not in ICHTRIAGE_ALLOWED_AE_TITLES"
        if not self.server.make_room():
            return LIMIT_EXCEEDED, "ICHTRIAGE_MAX_ASSOCIATIONS are in use"
        return None


def _store(delivery: Delivery, data_set: BytesIO, syntax: UID) -> tuple[int, str]:
    try:
        delivery.store(data_set, syntax)
    except RefusedError as refusal:
        log.warning("image_refused", sender=delivery.sender, cause=str(refusal))
        return refusal.status, str(refusal)
    except Exception as error:
        log.error("store_failed", **describe(error))
        return StoreStatus.CANNOT_UNDERSTAND, ""
    return StoreStatus.SUCCESS, ""


class DicomServer(ThreadingTCPServer):
    request_queue_size = 128
    allow_reuse_address = daemon_threads = True

    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.settings: Settings = receiver.database.settings
        settings = self.settings
        require_allow_list(settings, "DICOM", titles_count=True)
        self.tls = dicom_tls(settings)
        self._connections: set[Connection] = set()
        self._lock = threading.Lock()
        # A faulty value is forgiven anyway, so checking each would only take time.
        config.settings.reading_validation_mode = config.IGNORE
        self.address_family = family_of(settings.host)
        address = settings.host, settings.dicom_port
        with binding("DICOM", *address):
            super().__init__(address, _Handler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not self.settings.allows_peer(client_address[0]):
            cause = "ICHTRIAGE_ALLOWED_NETWORKS"
        # Past this, not even a rejection is worth a thread.
        elif threading.active_count() >= 3 * self.settings.max_associations + 50:
            cause = "far more connections than ICHTRIAGE_MAX_ASSOCIATIONS"
        else:
            return True
        log.warning("peer_refused", peer=client_address[0], cause=cause)
        return False

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            self.finish_request(request, client_address)
        except Exception as error:
            log.error("connection_failed", **describe(error))
        finally:
            request.close()

    def admit(self, connection: Connection) -> None:
        with self._lock:
            self._connections.add(connection)
        self.make_room()

    def dismiss(self, connection: Connection) -> None:
        with self._lock:
            self._connections.discard(connection)

    def make_room(self) -> bool:
        """Hang up on idle peers until we are within the limit. False if all are in use."""
        with self._lock:
            while len(self._connections) > self.settings.max_associations:
                idlest = max(self._connections, key=lambda connection: connection.idle_s)
                if idlest.idle_s < IN_USE_S:
                    return False
                self._connections.remove(idlest)
                idlest.hang_up()
        return True

    def hang_up_idle(self, idle_s: float) -> int:
        """Returns how many connections there still are."""
        with self._lock:
            for connection in self._connections:
                if connection.idle_s >= idle_s:
                    connection.hang_up()
            return len(self._connections)
