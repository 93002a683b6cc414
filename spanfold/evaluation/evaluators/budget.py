"""What judges spend. The most that a call can cost is booked before it is made, so no crash can hide it."""

from bisect import bisect_right
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from math import inf
from typing import NamedTuple

from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

# By the day in UTC: dollars by the evaluator's id.
_SPENT = Entity("judge spending", dict[str, float])


class Booking(NamedTuple):
    day: str
    amounts: list[float]
    """For as many of the calls as the budgets have room for."""


class Budget:
    def __init__(self, entities: Entities) -> None:
        self._entities = entities

    def by_day(self, workspace: str) -> dict[str, dict[str, float]]:
        return {day: spent for (_, day), spent in self._entities.all(_SPENT, workspace).items()}

    def today(self, workspace: str) -> dict[str, float]:
        return self._entities.get(_SPENT, workspace, datetime.now(UTC).date().isoformat()) or {}

    def book(
        self, workspace: str, evaluator_id: str, amounts: list[float], own_limit: float | None, limit: float
    ) -> Booking:
        def book(edit: Edit) -> Booking:
            spent = edit.get(_SPENT, day := edit.now.date().isoformat()) or {}
            room = min(
                limit - sum(spent.values()),
                (inf if own_limit is None else own_limit) - spent.get(evaluator_id, 0),
            )
            booked = amounts[: bisect_right(list(accumulate(amounts)), room)]
            _add(day, evaluator_id, sum(booked), edit)
            return Booking(day, booked)

        return self._entities.edit(workspace, book)

    def settle(self, workspace: str, evaluator_id: str, booking: Booking, cost: float) -> None:
        self._entities.edit(workspace, partial(_add, booking.day, evaluator_id, cost - sum(booking.amounts)))


def _add(day: str, evaluator_id: str, amount: float, edit: Edit) -> None:
    if amount:
        spent = edit.get(_SPENT, day) or {}
        edit.put(_SPENT, day, spent | {evaluator_id: round(spent.get(evaluator_id, 0) + amount, 12)})
