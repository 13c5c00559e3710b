"""Destinations for alerts, which record what they get, and an HL7 sender."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer

from pynetdicom import AE, StoragePresentationContexts, evt

WEBHOOK_SECRET = "whsec_" + "dGVzdC10ZXN0LXRlc3QtdGVzdC10ZXN0LXRlc3Qh"


class _Running:
    daemon_threads = True

    def __enter__(self):
        self.received, self.is_failing = [], False
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender that is killed in mid-message is no fault of ours."""


class _WebHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        is_failing = self.server.is_failing
        if not is_failing:
            self.server.received.append((dict(self.headers), body))
        self.send_response(503 if is_failing else 204)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.document).encode())

    def log_message(self, *_):
        pass


class WebPeer(_Running, ThreadingHTTPServer):
    """Takes webhooks, and serves one JSON document."""

    def __init__(self, document=None):
        super().__init__(("127.0.0.1", 0), _WebHandler)
        self.document, self.url = document, f"http://127.0.0.1:{self.server_address[1]}/hook"

    @property
    def events(self):
        return [json.loads(body) for _, body in self.received]


def read_frame(connection):
    data = b""
    while not data.endswith(b"\x1c\r"):
        chunk = connection.recv(65536)
        if not chunk:
            raise ConnectionError
        data += chunk
    return data[1:-2].decode()


class _RisHandler(BaseRequestHandler):
    def handle(self):
        message = read_frame(self.request)
        code = "AR" if self.server.is_failing else "AA"
        if code == "AA":
            self.server.received.append(message)
        answer = f"MSH|^~\\&|RIS||||20270101||ACK|1|P|2.5.1\rMSA|{code}|{message.split('|')[9]}\r"
        self.request.sendall(b"\x0b" + answer.encode() + b"\x1c\r")


class Ris(_Running, ThreadingTCPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RisHandler)


class Archive:
    """A PACS that notes the study, class and UID of what it is sent."""

    def __enter__(self):
        self.received, ae = [], AE("ARCHIVE")
        ae.supported_contexts = StoragePresentationContexts
        self._server = ae.start_server(
            ("127.0.0.1", 0), False, evt_handlers=[(evt.EVT_C_STORE, self._store)]
        )
        self.address = f"ARCHIVE@127.0.0.1:{self._server.server_address[1]}"
        return self

    def _store(self, event):
        self.received.append(
            (event.dataset.StudyInstanceUID, event.dataset.Modality, event.dataset.SOPInstanceUID)
        )
        return 0

    def __exit__(self, *_):
        self._server.shutdown()


def send_hl7(port, message):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(b"\x0b" + message.encode() + b"\x1c\r")
        return read_frame(connection)
