"""The files of the write-ahead log, cut short and damaged."""

import os
import random

from msgspec import msgpack

from spanfold.storage.engine import log_files
from spanfold.storage.engine.write_ahead import Entry, Rows
from tests.support.otlp import Trace, traces
from tests.support.server import Server

ENTRIES = [
    msgpack.encode(Entry([Rows("records", {"payload": "String"}, [[random.Random(n).randbytes(30)]])], [], n))
    for n in range(3)
]


def written(path):
    file = os.open(path, os.O_WRONLY | os.O_CREAT)
    for each in ENTRIES:
        log_files.append(file, each)
    os.close(file)
    return path.read_bytes()


def test_every_flipped_bit_is_reported_and_costs_at_most_its_own_entry(tmp_path):
    whole = written(path := tmp_path / "0.log")
    size = len(whole) // len(ENTRIES)
    for bit in range(8 * len(whole)):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        read, (number, place) = list(log_files.entries(path)), divmod(bit // 8, size)
        is_in_a_length = place < 8
        kept = ENTRIES if is_in_a_length else ENTRIES[:number] + ENTRIES[number + 1 :]
        assert (None in read, [each for each in read if each]) == (True, kept), bit


def test_an_entry_that_a_crash_has_cut_short_is_no_damage(tmp_path):
    whole = written(path := tmp_path / "0.log")
    size = len(whole) // len(ENTRIES)
    for end in range(len(whole)):
        for unwritten in (b"", bytes(4096)):
            path.write_bytes(whole[:end] + unwritten)
            read = list(log_files.entries(path))
            assert read[: end // size] == ENTRIES[: end // size]
            assert None not in read, end


def test_a_damaged_log_is_kept_and_reported_and_its_entries_are_stored(tmp_path):
    sent = [Trace() for _ in range(5)]
    with Server(tmp_path / "data", before="INTERVALS.flush = INTERVALS.fold = 3600") as server:
        server.settle()
        for trace in sent:
            server.send(traces(trace.chat(1)))
    file = max(server.data_dir.glob("log/*"), key=lambda path: path.stat().st_size)
    damaged = bytearray(file.read_bytes())
    damaged[3] ^= 1
    file.write_bytes(damaged)
    with server:
        assert ("1 damaged part" in server.banner, server.metric("spanfold_damaged_parts")) == (True, 1)
        server.settle()
        assert server.rows().keys() == {trace.id.hex() for trace in sent}
        assert [kept.read_bytes() for kept in server.data_dir.glob("damaged-log/*")] == [damaged]
