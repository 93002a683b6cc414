"""Reads a run's content a few steps at a time, so that memory does not grow with the run."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar

from more_itertools import constrained_batches

from spanfold.errors import NotFoundError
from spanfold.fold.detail.batches import with_library
from spanfold.fold.detail.library import Library
from spanfold.fold.detail.uploads import records_of_files
from spanfold.fold.run import FoldedRun
from spanfold.ingest.helpers import Helpers
from spanfold.mapping.facts import Facts
from spanfold.mapping.rules.mappings import Mappings
from spanfold.model.record import StoredContent
from spanfold.storage.records.content import ContentReader

_Result = TypeVar("_Result")
_Step = tuple[Any, list[Facts]]
"""Anything, and the records that it takes."""

# Up to this much is worked on at once. Passing more between processes would hold up other requests.
BATCH_BYTES = 4 * 2**20


class Batching:
    def __init__(
        self,
        run: FoldedRun,
        sizes: Mapping[int, int],
        reader: ContentReader,
        helpers: Helpers,
        mappings: Mappings,
    ) -> None:
        self._run, self._mappings = run, mappings
        self._sizes = sizes
        self._reader = reader
        self._helpers = helpers
        self._files = [remark for remark in run.remarks if remark.media_id]
        self.is_large = sum(sizes.get(record_id, 0) for record_id in run.record_ids()) > BATCH_BYTES

    def map(self, work: Callable[[list[Any], Library], _Result], steps: Iterable[_Step]) -> Iterator[_Result]:
        """What `work` gives for each batch. Both must pickle."""
        for batch in map(list, constrained_batches(steps, BATCH_BYTES, get_len=self._size, strict=False)):
            content = self._read({facts.record_id for _, records in batch for facts in records})
            if files := records_of_files(self._files, content):
                content |= self._read(files)
            job = partial(with_library, partial(work, batch), content, self._files, self._mappings)
            yield self._helpers.run(job) if self.is_large else job(None)

    def _read(self, record_ids: set[int]) -> dict[int, StoredContent]:
        content = self._reader.read(self._run.homes_of(record_ids))
        if len(content) < len(record_ids):
            raise NotFoundError("the trace was deleted while it was being read")
        return content

    def _size(self, step: _Step) -> int:
        return sum(self._sizes.get(facts.record_id, 0) for facts in step[1])
