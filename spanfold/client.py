"""Talks to a running server."""

import ssl
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from spanfold.errors import CAUSE_HEADER, CommandError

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
