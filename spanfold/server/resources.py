"""What a server must have to itself: its data folder, its ports and its certificate."""

import errno
import fcntl
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spanfold.config.destinations import Destination
from spanfold.errors import StartupError


@contextmanager
def locked_folder(path: Path) -> Iterator[None]:
    try:
        # Traces hold what users typed, so a new folder is its owner's alone.
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (path / "lock").open("w")
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise StartupError(f"cannot use the data folder {path}: {reason}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartupError(
                f"the data folder {path} is locked by another Spanfold: stop it, or use another --data-dir"
            ) from None
        yield


def listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        family, *_, address = min(
            socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda found: found[0]
        )
        return socket.create_server(address, family=family, backlog=2048)
    except (socket.gaierror, UnicodeError):
        raise StartupError(f"bad --host {host!r}: it is not an address or a name that resolves") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartupError(
                f"port {port} on {host} is already in use: free it, or choose another with {flag}"
            ) from None
        reason = (error.strerror or "").partition(" (")[0]
        raise StartupError(
            f"cannot listen on {host} port {port}: {reason}; check --host and {flag}"
        ) from None


def refuse_a_loop(destination: Destination, *listening: socket.socket) -> None:
    for host, port, *_ in (each.getsockname() for each in listening):
        if destination.port == port and destination.host in (
            host,
            "localhost",
            "127.0.0.1",
            socket.gethostname(),
        ):
            raise StartupError(f"bad --forward-to {destination.url}: that is this server")


def check_certificate(certificate: Path | None, key: Path | None) -> None:
    if key and not certificate:
        raise StartupError("--tls-key needs --tls-cert")
    if certificate:
        try:
            # An empty password, or OpenSSL would ask for one at the terminal.
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError as error:
            reason = (
                "they are not a PEM certificate and its unencrypted key"
                if isinstance(error, ssl.SSLError)
                else error.strerror
            )
            raise StartupError(
                f"cannot use --tls-cert {certificate} and --tls-key {key or certificate}: {reason}"
            ) from None


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
