"""From what was gathered for some runs to their rows. It needs no store, so a worker can do it."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spanfold.fold.members import Gathered, fold_whole
from spanfold.fold.run import with_scales
from spanfold.model.record import RunRow, Sighting, TraceKey
from spanfold.model.scales import Scale
from spanfold.storage.runs.rows import as_lines

logger = logging.getLogger(__name__)

Scales = Mapping[str, Mapping[str, Scale]]
"""By workspace and by the score's name."""


class Folded(NamedTuple):
    """What the refolder needs to know of a run whose row is made."""

    record_count: int
    parent_ids: Sequence[bytes]
    sighting: Sighting | None

    @classmethod
    def of(cls, row: RunRow) -> "Folded":
        return cls(row.record_count, row.parent_ids, row.sighting)


class Rows(NamedTuple):
    lines: bytes
    """For `RunStore.insert`."""
    folded: list[Folded | None]
    """One for each that was gathered. None if it has no line."""
    parents: dict[TraceKey, RunRow]
    """The runs that have children. They get their lines once those are folded too."""
    faulty: list[TraceKey]


def rows_of(
    every: Sequence[Gathered], scales: Scales, version_base: int, now_us: int, _: object = None
) -> Rows:
    """As a worker's job, it is given what that knows, and needs none of it."""
    rows, faulty = fold_each(every, scales)
    parents = {key: rows.pop(key) for key in [key for key, row in rows.items() if row.child_ids]}
    folded = [Folded.of(row) if (row := rows.get(each.key)) else None for each in every]
    return Rows(as_lines(rows.values(), version_base, now_us), folded, parents, faulty)


def fold_each(every: Sequence[Gathered], scales: Scales) -> tuple[dict[TraceKey, RunRow], list[TraceKey]]:
    """The rows, and the ids whose fold has failed."""
    rows, faulty = {}, []
    for gathered in every:
        try:
            if run := fold_whole(gathered):
                rows[run.key] = with_scales(run, scales.__getitem__).row
                run.tree.take_apart()
        except Exception:
            logger.exception("could not fold trace %s", gathered.key.trace_id.hex())
            faulty.append(gathered.key)
    return rows, faulty
