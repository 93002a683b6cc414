"""Inflates a body a piece at a time, so that one past the limit is refused without inflating it all."""

import gzip
import sys
import zlib
from collections.abc import Callable, Iterator
from io import BytesIO

from spanfold.errors import BadDataError, TooLargeError, UnsupportedEncodingError
from spanfold.ingest.budget import Share
from spanfold.ingest.limits import MAX_REQUEST_BYTES, REQUEST_TOO_LARGE

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["INFLATE_ERRORS", "content_encoding", "inflate", "zstd"]

INFLATE_ERRORS = (OSError, EOFError, zlib.error, zstd.ZstdError)
_PIECE = 2**20


def _gzip(body: bytes) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=BytesIO(body)) as file:
        yield from iter(lambda: file.read(_PIECE), b"")


def _zstd(body: bytes) -> Iterator[bytes]:
    with zstd.ZstdFile(BytesIO(body)) as file:
        yield from iter(lambda: file.read(_PIECE), b"")


def _deflate(body: bytes) -> Iterator[bytes]:
    inflater = zlib.decompressobj()
    while not inflater.eof:
        if not (piece := inflater.decompress(body, _PIECE)) and not inflater.eof:
            raise EOFError("the data ends early")
        yield piece
        body = inflater.unconsumed_tail


_INFLATERS: dict[str, Callable[[bytes], Iterator[bytes]]] = {
    "gzip": _gzip,
    "x-gzip": _gzip,
    "deflate": _deflate,
    "zlib": _deflate,
    "zstd": _zstd,
}


def content_encoding(header: str) -> str | None:
    """None for a body that is not compressed."""
    encoding = header.strip().lower()
    if encoding in ("", "identity", "none"):
        return None
    if encoding not in _INFLATERS:
        raise UnsupportedEncodingError(
            f"Content-Encoding {header[:50]!r} is not one of gzip, deflate and zstd"
        )
    return encoding


def inflate(body: bytes, encoding: str, share: Share) -> bytes:
    try:
        with BytesIO() as inflated:
            for piece in _INFLATERS[encoding](body):
                if inflated.tell() + len(piece) > MAX_REQUEST_BYTES:
                    raise TooLargeError(REQUEST_TOO_LARGE)
                share.grow_to(inflated.tell() + len(piece))
                inflated.write(piece)
            return inflated.getvalue()
    except INFLATE_ERRORS as error:
        raise BadDataError(f"the body is not valid {encoding}: {error}") from error
