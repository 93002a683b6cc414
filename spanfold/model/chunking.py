"""Cuts a large record where its content says, so that equal text gives equal chunks wherever it stands."""

from struct import Struct

from pyfastcdc import FastCDC
from xxhash import xxh3_64_intdigest

# Smaller records compress well against their neighbours, and are read with one query less.
CHUNK_FROM_BYTES = 8192
_CUTTER = FastCDC(avg_size=4096)
CUT = Struct("<QII")
"""A chunk's id, start and end."""


def cut(payload: bytes) -> bytes:
    """One `CUT` after another, which pass between processes far more quickly than tuples."""
    return b"".join(
        [
            CUT.pack(xxh3_64_intdigest(chunk.data), chunk.offset, chunk.offset + chunk.length)
            for chunk in _CUTTER.cut_buf(payload)
        ]
    )
