"""Cuts a large record where its content says, so that equal text gives equal chunks wherever it stands."""

from pyfastcdc import FastCDC
from xxhash import xxh3_64_intdigest

# Smaller records compress well against their neighbours, and are read with one query less.
CHUNK_FROM_BYTES = 8192
_CUTTER = FastCDC(avg_size=4096)

Cut = tuple[int, int, int]
"""A chunk's id, start and end."""


def cut(payload: bytes) -> list[Cut]:
    return [
        (xxh3_64_intdigest(chunk.data), chunk.offset, chunk.offset + chunk.length)
        for chunk in _CUTTER.cut_buf(payload)
    ]
