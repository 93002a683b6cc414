"""How a command finds the running server, and talks to it."""

import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import click

from spanfold.config.first_key import KEY_FILE, read_key
from spanfold.config.settings import ADDRESS_FILE, Settings, load_settings
from spanfold.errors import CAUSE_HEADER, CommandError
from spanfold.server.banner import local_url

if TYPE_CHECKING:
    import httpx

_ATTEMPTS = 30
_TIMEOUT_SECONDS = 300


class RefusedError(CommandError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, url: str, key: str, workspace: str | None, trust: ssl.SSLContext) -> None:
        # Loaded here so that `spanfold serve` does not wait for it.
        import httpx

        self.url = url
        headers = {b"Authorization": f"Bearer {key}".encode()}
        if workspace:
            headers[b"X-Workspace-Id"] = workspace.encode(errors="replace")
        # A proxy for the internet must not be handed the key to a server on this machine.
        self._http = httpx.Client(
            headers=headers, verify=trust, timeout=_TIMEOUT_SECONDS, trust_env=not _is_local(url)
        )

    def get(self, path: str, **parameters: Any) -> Any:
        return self.api(
            "GET", path, params={name: value for name, value in parameters.items() if value is not None}
        )

    def api(self, method: str, path: str, **options: Any) -> Any:
        try:
            return self.request(method, "/api/v1" + path, **options).json()
        except ValueError:
            raise CommandError(f"{self.url} did not answer as a Spanfold does: check --url") from None

    def request(self, method: str, path: str, **options: Any) -> "httpx.Response":
        with self._answered(method, path, **options) as response:
            response.read()
        return response

    def stream(self, method: str, path: str, **options: Any) -> "AbstractContextManager[httpx.Response]":
        return self._answered(method, "/api/v1" + path, timeout=None, **options)

    @contextmanager
    def _answered(self, method: str, path: str, **options: Any) -> "Iterator[httpx.Response]":
        """Waits out a busy server."""
        import httpx

        try:
            for attempts_left in reversed(range(_ATTEMPTS)):
                with self._http.stream(method, self.url + path, **options) as response:
                    if response.is_success:
                        yield response
                        return
                    response.read()
                if response.status_code != 503 or CAUSE_HEADER in response.headers or not attempts_left:
                    raise RefusedError(_explanation(response), response.status_code)
                time.sleep(1)
        except (httpx.ConnectError, httpx.InvalidURL) as error:
            advice = "start it with `spanfold serve`, or give --url"
            raise CommandError(f"cannot reach Spanfold at {self.url} ({error}): {advice}") from None
        except httpx.HTTPError as error:
            raise CommandError(f"the request to {self.url} broke off: {error}") from None

    def close(self) -> None:
        self._http.close()


def segment(text: str) -> str:
    """Text as one part of a path."""
    return quote(text, safe="", errors="replace").replace(".", "%2E")


def with_client(workspace_option: bool = True) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Adds the options that find the server, and passes the command a Client."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option(
            "--url",
            envvar="SPANFOLD_URL",
            metavar="URL",
            help="The server. Its key is read from SPANFOLD_API_KEY.",
        )
        @click.option("--data-dir", metavar="DIR", help="Or the folder of a server on this machine.")
        @wraps(command)
        def run(url: str | None, data_dir: str | None, workspace: str | None = None, **options: Any) -> Any:
            client = _connect(url, load_settings({"data_dir": data_dir}), workspace)
            click.get_current_context().call_on_close(client.close)
            return command(client, **options)

        workspace = click.option(
            "--workspace", envvar="SPANFOLD_WORKSPACE", metavar="NAME", help="One of the key's workspaces."
        )
        return workspace(run) if workspace_option else run

    return decorate


def _connect(url: str | None, settings: Settings, workspace: str | None) -> Client:
    address, key_file = settings.data_dir / ADDRESS_FILE, settings.data_dir / KEY_FILE
    found = (
        address.read_text() if address.exists() else local_url(settings.host, settings.http_port, settings)
    )
    own, _, certificate = found.partition("\n")
    url = (url if "://" in url else f"http://{url}").rstrip("/") if url else own
    # The folder's key goes to the folder's server, and to no other.
    is_own = url.replace("//localhost:", "//127.0.0.1:") == own
    if settings.api_key:
        key = settings.api_key.get_secret_value()
    elif not (is_own and key_file.exists()):
        raise CommandError("no API key: set SPANFOLD_API_KEY, or give the --data-dir of a running server")
    elif not address.exists():
        raise CommandError(f"no server is running on {settings.data_dir}: start one with `spanfold serve`")
    else:
        key = read_key(key_file)
    return Client(url, key, workspace, _trust(certificate if is_own else ""))


def _trust(own_certificate: str) -> ssl.SSLContext:
    """The folder's server is known by its very certificate, whose names need not include this address."""
    context = ssl.create_default_context(cafile=own_certificate or None)
    if own_certificate:
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def _is_local(url: str) -> bool:
    try:
        return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
    except ValueError:
        raise CommandError(f"bad --url {url!r}") from None


def _explanation(response: "httpx.Response") -> str:
    from google.protobuf.message import DecodeError
    from google.rpc.status_pb2 import Status

    try:
        if "protobuf" in response.headers.get("content-type", ""):
            return str(Status.FromString(response.content).message)
        detail = response.json()["detail"]
        if isinstance(detail, str):
            return detail
        return "; ".join(
            f"{'.'.join(map(str, each['loc'][1:])) or 'the request'}: {each['msg']}" for each in detail
        )
    except (DecodeError, ValueError, LookupError, TypeError):
        return f"{response.request.url.copy_with(query=None)} answered {response.status_code}"
