"""What is taken out of records before they are stored."""

from collections.abc import Sequence
from typing import NamedTuple


class Redaction(NamedTuple):
    credentials: bool = True
    patterns: Sequence[str] = ()
    drop_content: bool = False
    salt: bytes = b""
    """Keys the digests that keep masked ids apart, so that nobody can check a guess against one."""
