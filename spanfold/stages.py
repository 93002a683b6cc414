"""Takes many small jobs through the same code together, a stage at a time.

Mapping a record or folding a run goes through more code than the processor's caches hold. Doing one stage
for a few dozen jobs before the next stage saves a fifth to a quarter of the time.
"""

from collections.abc import Generator, Iterable
from itertools import groupby, zip_longest
from operator import itemgetter
from typing import TypeVar, cast

from more_itertools import chunked, consume

_Result = TypeVar("_Result")
_SIDE_BY_SIDE = 64

Staged = Generator[None, None, _Result]
"""A job with a bare `yield` between its stages. Other jobs may run at each."""


def run_all(jobs: Iterable[tuple[Staged[None], bool]]) -> None:
    """Each comes with whether it must run alone. They begin in their order, and may end in another."""
    for is_alone, alike in groupby(jobs, itemgetter(1)):
        for some in chunked(map(itemgetter(0), alike), 1 if is_alone else _SIDE_BY_SIDE):
            consume(zip_longest(*some))


def result_of(job: Staged[_Result]) -> _Result:
    try:
        while True:
            next(job)
    except StopIteration as end:
        return cast(_Result, end.value)
