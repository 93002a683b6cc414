"""How often background work runs, and how long a server waits for others. Tests shorten these."""

from dataclasses import dataclass


@dataclass
class Intervals:
    """In seconds."""

    save_position: float = 5
    check: float = 5
    """Between looks at the disk, and for deletes that were cut short."""
    forward_poll: float = 0.5
    upload_stall: float = 10
    fresh: float = 1.5
    """On a shared store, each server looks for the others' changes several times in this long."""
    heartbeat: float = 2
    dead_after: float = 15
    """With no heartbeat for this long, a server's work is taken over."""


INTERVALS = Intervals()
