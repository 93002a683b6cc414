"""How far a destination has been sent one signal."""

from dataclasses import asdict, dataclass, field
from typing import Self

import msgspec

from spanfold.config.destinations import Destination
from spanfold.model.record import to_micros
from spanfold.otlp.signals import Signal
from spanfold.storage.engine.checkpoints import Checkpoints
from spanfold.storage.records.arrivals import Arrivals


@dataclass
class Position:
    """Each writer commits in the order of its stamps, but two writers' inserts may show in any order."""

    floor_us: int
    """Everything up to here has been sent, whoever wrote it."""
    by_writer: dict[int, int] = field(default_factory=dict)
    is_ahead: bool = False
    """The floor is a `since` in the future, and so no sign that the clock has gone back."""
    host: str = ""
    """The destination without its path."""
    is_held: bool = False

    @classmethod
    def load(cls, checkpoints: Checkpoints, task: str) -> Self | None:
        saved = checkpoints.load(task)
        return msgspec.convert(saved, cls, str_keys=True) if saved else None

    def save(self, checkpoints: Checkpoints, task: str) -> None:
        checkpoints.save(task, asdict(self))

    def raise_floor(self, micros: int) -> None:
        if micros > self.floor_us:
            self.floor_us, self.is_ahead = micros, False
            self.by_writer = {writer: sent for writer, sent in self.by_writer.items() if sent > micros}

    def follow_the_clock(self, arrivals: Arrivals, now_us: int, settled_us: int) -> bool:
        """If the clock has gone back, a new writer will stamp records below the floor.

        Returns whether it has.
        """
        if self.floor_us <= now_us or self.is_ahead:
            return False
        self.by_writer = (
            dict.fromkeys(arrivals.writers_between(settled_us, self.floor_us), self.floor_us) | self.by_writer
        )
        self.floor_us = settled_us
        return True


def task_of(destination: Destination, signal: Signal) -> str:
    return f"{destination.task} {signal.name}"


def starting_position(
    checkpoints: Checkpoints, destination: Destination, others: list[Destination], signal: Signal, now_us: int
) -> Position:
    since = destination.options.since
    since_us = max(to_micros(since) - 1, 0) if since else now_us
    if position := Position.load(checkpoints, task_of(destination, signal)):
        return position
    # Up to 0.2.0, both signals had one position.
    if position := Position.load(checkpoints, destination.task):
        position.host, position.is_ahead = destination.host_identity, position.floor_us == since_us > now_us
        return position
    # A URL whose path has been mended is a new destination, and takes over what waited for the old one.
    in_use = {task_of(other, signal) for other in others}
    for task in checkpoints.tasks("forward "):
        is_left = task.endswith(f" {signal.name}") and task not in in_use
        left = Position.load(checkpoints, task) if is_left else None
        if left and left.host == destination.host_identity and left.is_held:
            Position(left.floor_us, left.by_writer).save(checkpoints, task)
            return left
    return Position(since_us, is_ahead=since_us > now_us, host=destination.host_identity)
