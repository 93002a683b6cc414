"""Puts a run's uploaded files back where their references stand."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from spanfold.mapping.content.media import REFERENCE, REFERENCE_START
from spanfold.mapping.facts import Facts
from spanfold.model.record import StoredContent

# Each call of a conversation repeats its files, so a small run could grow without end.
_MAX_INLINED_CHARS = 128 * 2**20


def records_of_files(remarks: Iterable[Facts], stored: Mapping[int, StoredContent]) -> set[int]:
    """The ids of the records with the files that `stored` refers to."""
    files = {remark.media_id: remark.record_id for remark in remarks if remark.media_id}
    return {
        record_id
        for media_id, record_id in files.items()
        if any(f"|id={media_id}|".encode() in content.payload for content in stored.values())
    }


class UploadedFiles:
    def __init__(self, remarks: Iterable[Facts], stored: Mapping[int, StoredContent]) -> None:
        self._records = {
            remark.media_id: stored[remark.record_id]
            for remark in remarks
            if remark.media_id and remark.record_id in stored
        }
        self._encoded: dict[str, str] = {}
        self._room = _MAX_INLINED_CHARS

    def may_be_in(self, payload: bytes) -> bool:
        return bool(self._records) and REFERENCE_START.encode() in payload

    def inlined(self, value: Any) -> Any:
        """With a data URI for each reference. One stays if its file is missing, or past the limit."""
        if isinstance(value, dict):
            return {key: self.inlined(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.inlined(each) for each in value]
        return REFERENCE.sub(self._data_uri, value) if isinstance(value, str) else value

    def _data_uri(self, reference: re.Match[str]) -> str:
        media_id = reference["id"]
        if media_id in self._records and media_id not in self._encoded:
            data = LogRecord.FromString(self._records[media_id].payload).body.bytes_value
            self._encoded[media_id] = b64encode(data).decode()
        if not (encoded := self._encoded.get(media_id)) or len(encoded) > self._room:
            return reference[0]
        self._room -= len(encoded)
        return f"data:{reference['type']};base64,{encoded}"
