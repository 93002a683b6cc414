"""How often background work runs, and how long a server waits for others. Tests shorten these."""

from dataclasses import dataclass


@dataclass
class Intervals:
    """In seconds."""

    fold: float = 1
    """From the start of one round of folding to the next. The list is promised within two seconds."""
    flush: float = 15
    """The longest that records stay in the write-ahead log, if no read asks for them."""
    save_position: float = 15
    check: float = 5
    """Between looks at the disk, and for deletes that were cut short."""
    query: float = 30
    """The longest that one query of a read may take."""
    playground_call: float = 300
    judge_call: float = 60
    judge_retry: float = 2
    """After a provider has failed and named no wait. Each further wait is twice as long."""
    quiet: float = 10
    """How long a run must have been left alone before it is scored. Exporters send a batch every 5 s."""
    score: float = 2
    """Between looks for runs to score, and for alerts to send."""
    alert: float = 30
    """Between two checks of one alert."""
    first_retry: float = 10
    """Of an alert's message. Each further wait is twice as long."""
    forward_poll: float = 0.5
    upload_stall: float = 10
    fresh: float = 1.5
    """On a shared store, each server looks for the others' changes several times in this long."""
    heartbeat: float = 2
    dead_after: float = 15
    """With no heartbeat for this long, a server's work is taken over."""


INTERVALS = Intervals()
