"""Settings of the interpreter and the allocator for a process that moves a great many bytes."""

import ctypes
import gc
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_allocator() -> None:
    """Call before any thread starts.

    By default glibc gives each thread a heap of its own, and each heap keeps the largest burst that it saw.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)


def keep_large_blocks_off_the_heap() -> None:
    """Call in a command that goes through a long run.

    Each call is larger than the last, so the holes that the earlier ones left in the heap would stay empty.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**20)


def return_free_memory() -> None:
    """By itself, glibc gives back only the top of its heap."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def tune_interpreter() -> None:
    """Call once everything is imported."""
    # Folding makes millions of short-lived objects. By default the collector would walk every module again
    # and again on their account.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    gc.enable()
    # A read gives up the interpreter lock many times, and during a fold waits this long for it each time.
    sys.setswitchinterval(0.001)
