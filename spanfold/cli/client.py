"""How a command finds the running server, and talks to it."""

import time
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

import click

from spanfold.config.first_key import KEY_FILE, read_key
from spanfold.config.settings import ADDRESS_FILE, Settings, load_settings
from spanfold.errors import CommandError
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
    def __init__(self, url: str, key: str, workspace: str | None) -> None:
        # Loaded here so that `spanfold serve` does not wait for it.
        import httpx

        self.url = url
        headers = {b"Authorization": f"Bearer {key}".encode()}
        if workspace:
            headers[b"X-Workspace-Id"] = workspace.encode(errors="replace")
        # A proxy for the internet must not be handed the key to a server on this machine.
        self._http = httpx.Client(headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=not _is_local(url))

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
        """Waits out a busy server."""
        import httpx

        for _ in range(_ATTEMPTS):
            try:
                response = self._http.request(method, self.url + path, **options)
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                raise CommandError(
                    f"cannot reach Spanfold at {self.url} ({error}): start it with `spanfold serve`, or "
                    f"give --url"
                ) from None
            if response.status_code != 503:
                break
            time.sleep(1)
        if not response.is_success:
            raise RefusedError(_explanation(response), response.status_code)
        return response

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
    own = address.read_text() if address.exists() else local_url(settings.host, settings.http_port)
    url = (url if "://" in url else f"http://{url}").rstrip("/") if url else own
    if settings.api_key:
        return Client(url, settings.api_key.get_secret_value(), workspace)
    # The folder's key goes to the folder's server, and to no other.
    is_own = url.replace("//localhost:", "//127.0.0.1:") == own
    if is_own and key_file.exists():
        if not address.exists():
            raise CommandError(
                f"no server is running on {settings.data_dir}: start one with `spanfold serve`"
            )
        return Client(url, read_key(key_file), workspace)
    raise CommandError("no API key: set SPANFOLD_API_KEY, or give the --data-dir of a running server")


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
