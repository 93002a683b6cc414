"""Takes the earlier wordings of edited and deleted annotations out of the store."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from spanfold.fold.scores import standing_annotations
from spanfold.fold.stored import distinct_records, latest_stamps
from spanfold.ingest.pipeline import Pipeline
from spanfold.ingest.remap import next_revision
from spanfold.mapping.attribute_names import ANNOTATION_EVENT
from spanfold.mapping.facts import encode_facts
from spanfold.mapping.remarks import OWN_ORIGIN
from spanfold.model.record import Record, StoredFacts, StoredRecord, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.records.repeats import Repeats
from spanfold.storage.records.rewrites import Rewrites
from spanfold.storage.records.table import RecordStore

_NAME = ANNOTATION_EVENT.encode()


class Retraction:
    """A record is blanked and not removed, so that its run's version does not fall."""

    def __init__(self, database: Database, pipeline: Pipeline) -> None:
        self._records, self._rewrites = RecordStore(database, for_writer=True), Rewrites(database)
        self._pipeline = pipeline

    def follow(self, key: TraceKey) -> None:
        """Call after an annotation of the run has been edited or deleted."""
        self.follow_all(self._records.facts_of([key]))

    def follow_all(self, traces: Mapping[TraceKey, Sequence[StoredFacts]]) -> int:
        """Returns how many records it has blanked."""
        if blanks := [blank for key, stored in traces.items() for blank in _blanks(key, stored)]:
            self._rewrites.note(blanks)
            self._pipeline.intake.insert_again(blanks, Repeats())
            self._pipeline.refolder.fold_again({each.key for each in blanks})
        return len(blanks)


def _blanks(key: TraceKey, stored: Sequence[StoredFacts]) -> Iterator[StoredRecord]:
    """One for each writer's copy of each outdated annotation."""
    if not (copies := [row for row in stored if _NAME in row[4]]):
        return
    logs = distinct_records(copies).logs
    # The record of a deletion has no marks and no words. It stays, so that no late edit revives anything.
    outdated = {log.record_id: log for log in logs if log.annotation and log.annotation[1]}
    for log in standing_annotations(logs):
        del outdated[log.record_id]
    for (record_id, _), stamp in latest_stamps(copies).items():
        if facts := outdated.get(record_id):
            blank = LogRecord(trace_id=key.trace_id, event_name=ANNOTATION_EVENT, time_unix_nano=facts.start)
            encoded = encode_facts(replace(facts, annotation=None, record_id=0))
            record = Record(key.trace_id, record_id, True, encoded, OWN_ORIGIN, blank.SerializeToString())
            yield StoredRecord(record, next_revision(stamp), key.workspace)
