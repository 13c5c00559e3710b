"""What the DICOM, HL7 and HTTP ports have in common."""

import errno
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ichtriage.errors import IchtriageError
from ichtriage.settings import Settings


@contextmanager
def binding(protocol: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise IchtriageError(f"cannot open the {protocol} port {port} on {host}: {cause}") from None


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def listen(protocol: str, host: str, port: int) -> socket.socket:
    with binding(protocol, host, port):
        return socket.create_server((host, port), family=family_of(host), backlog=1024)


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def require_allow_list(settings: Settings, protocol: str, *, titles_count: bool = False) -> None:
    by_dicom = titles_count and bool(settings.allowed_ae_titles or settings.dicom_tls_client_ca)
    if not (settings.binds_loopback or settings.allowed_networks or by_dicom):
        raise IchtriageError(
            f"anyone could send to the {protocol} port on {settings.host}; list the senders in "
            "ICHTRIAGE_ALLOWED_NETWORKS, or set it to 0.0.0.0/0 to allow everyone"
        )


def server_tls(cert: Path, key: Path | None, client_ca: Path | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key)
        if client_ca:
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise IchtriageError(
            f"cannot load the TLS certificate {cert} and its key: {error}"
        ) from None
    return context


def own_host(settings: Settings) -> str:
    """An address at which this machine reaches its own ports."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)


def own_url(settings: Settings) -> str:
    host = own_host(settings)
    scheme = "https" if settings.https_cert else "http"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{settings.http_port}"


def answers(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=3).close()
    except OSError:
        return False
    return True


def dicom_tls(settings: Settings) -> ssl.SSLContext | None:
    """For a port that takes DICOM, if the site has given it a certificate."""
    if settings.dicom_tls_cert is None:
        return None
    return server_tls(settings.dicom_tls_cert, settings.dicom_tls_key, settings.dicom_tls_client_ca)
