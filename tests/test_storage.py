"""The store, the writer and the refolder in this process, on real ClickHouse."""

import json
import random
import shutil
from contextlib import contextmanager
from itertools import permutations, product
from pathlib import Path
from types import SimpleNamespace
from typing import get_args
from uuid import UUID

import pytest

from spanfold.errors import UnavailableError
from spanfold.fold import members
from spanfold.fold.run import fold
from spanfold.ingest import facts as facts_module
from spanfold.ingest.batch import read_batch
from spanfold.ingest.deleted import DeletedRuns
from spanfold.ingest.facts import RecentFacts, WrittenFacts
from spanfold.ingest.listing import Listing
from spanfold.ingest.membership import Membership
from spanfold.ingest.posted import PostJob, read_runs
from spanfold.ingest.recovery import SoleWriter
from spanfold.ingest.refolder import Refolder
from spanfold.ingest.writer import Writer
from spanfold.mapping.facts import REVISION
from spanfold.metrics import Metrics
from spanfold.model.query import RunQuery, Sort
from spanfold.model.record import RecordColumns, Stamp, TraceKey, to_micros
from spanfold.otlp.signals import LOGS, TRACES
from spanfold.storage.engine import migrate as migrations
from spanfold.storage.engine.embedded import EmbeddedDatabase
from spanfold.storage.engine.on_server import ServerDatabase
from spanfold.storage.engine.removal import Removal
from spanfold.storage.records.deletions import Deletions
from spanfold.storage.records.intake import Intake
from spanfold.storage.records.table import RecordStore
from spanfold.storage.runs import order
from spanfold.storage.runs import search as search_module
from spanfold.storage.runs.rows import as_lines
from spanfold.storage.runs.table import RunStore
from tests.support.folding import KNOWN
from tests.support.otlp import Trace, traces
from tests.support.posted import a_call, a_run
from tests.support.server import eventually
from tests.test_groups import codex_event

MONTH_US = 31 * 86_400 * 10**6
NOW_US = 1_790_000_000 * 10**6


def columns(*spans):
    return RecordColumns.of(read_batch(TRACES, traces(*spans), KNOWN).records)


def listed(database, workspace="w", **filters):
    page = RunStore(database).page(workspace, RunQuery(limit=100, **filters))
    assert page.total == len(page.traces)
    return page.traces


def merge(database):
    with database.apart() as client:
        for table in ("records", "runs", "texts"):
            client.command(f"OPTIMIZE TABLE {table} FINAL")


@contextmanager
def ingesting(database):
    if isinstance(database, EmbeddedDatabase):
        (facts := RecentFacts(database)).learn_the_store(lambda _: None)
    else:
        facts = WrittenFacts(database)
    intake, metrics, recovery = Intake(database), Metrics(), SoleWriter(database)
    membership = Membership(database, intake, facts, DeletedRuns(Deletions(database)))
    in_this_process = SimpleNamespace(count=1, run=lambda job: job(KNOWN))
    listing = Listing(database, facts, membership, in_this_process, lambda _: {}, metrics)
    refolder = Refolder(database, facts, listing, metrics, recovery)
    writer = Writer(database, intake, facts, refolder, metrics, recovery)
    try:
        yield writer
    finally:
        writer.stop()
        refolder.stop()


def test_a_new_migration_runs_once_and_keeps_the_data(database, tmp_path):
    with ingesting(database) as writer:
        writer.submit("w", columns(Trace().chat(1)), 1)
    later = shutil.copytree(Path(migrations.__file__).parents[1] / "migrations", tmp_path / "later")
    (later / "9000_note.sql").write_text("ALTER TABLE runs ADD COLUMN note String;\n")
    for _ in range(2):
        migrations.migrate(database, REVISION, later)
    assert [run.input_tokens for run in listed(database)] == [100]


def test_migrations_can_run_again_after_a_crash_before_they_were_noted(database):
    with database.writing() as client:
        client.command("TRUNCATE TABLE versions")
    migrations.migrate(database, REVISION)
    assert listed(database) == []


def test_of_two_servers_postings_of_one_id_the_first_stands(database):
    records, run = RecordStore(database), a_run()
    for writer, tokens in ((1, 7), (2, 9), (3, 8)):
        job = PostJob(json.dumps(run | {"llm_calls": [a_call((tokens, 0))]}).encode(), "one", {})
        Intake(database).insert(
            [("w", read_runs(job, KNOWN).runs[0][2], Stamp(writer, NOW_US + writer, REVISION))]
        )
    summary = fold(key := TraceKey("w", UUID(run["id"]).bytes), records.facts_of([key])[key]).row.summary
    assert (summary.input_tokens, summary.llm_call_count) == (7, 1)


def test_a_run_is_listed_once_however_two_writers_folds_land(database):
    """The second writer's clock is a month behind, so its record moves the run's key to another partition."""
    records, runs = RecordStore(database), RunStore(database)
    for arrival in permutations(range(3)):
        trace, rows = Trace(), []
        for span, stamp in (
            (trace.chat(2, 1), Stamp(1, NOW_US, REVISION)),
            (trace.chat(2, 1), Stamp(2, NOW_US - MONTH_US, REVISION)),
            (trace.agent(1), Stamp(1, NOW_US + MONTH_US, REVISION)),
        ):
            Intake(database).insert([("w", columns(span), stamp)])
            rows.append(fold(key := TraceKey("w", trace.id), records.facts_of([key])[key]).row)
        for index in arrival:
            runs.insert(as_lines([rows[index]], 0, 0))
    for _ in range(2):
        found = [(run.span_count, run.input_tokens, to_micros(run.created_at)) for run in listed(database)]
        assert found == [(2, 100, NOW_US - MONTH_US)] * 6
        assert listed(database, search="shop") == listed(database, agent_name="shop") == []
        merge(database)


def test_merges_drop_retries_and_change_no_run(database):
    records, trace = RecordStore(database), Trace()
    for delay in range(3):
        Intake(database).insert(
            [("w", columns(trace.agent(1), trace.chat(2, 1)), Stamp(1, NOW_US + delay, REVISION))]
        )
    before = fold(key := TraceKey("w", trace.id), records.facts_of([key])[key]).row
    merge(database)
    assert (len(records.facts_of([key])[key]), fold(key, records.facts_of([key])[key]).row) == (2, before)


def test_workspaces_that_share_a_trace_id_stay_apart(database):
    trace = Trace()
    with ingesting(database) as writer:
        writer.submit("a", columns(trace.chat(1, tokens=(1, 0))), 1)
        writer.submit("b", columns(trace.chat(2, tokens=(2, 0))), 1)
    assert [[run.input_tokens for run in listed(database, name)] for name in "abc"] == [[1], [2], []]
    assert [
        len(RecordStore(database).facts_of([TraceKey(name, trace.id)]).get(TraceKey(name, trace.id), ()))
        for name in "abc"
    ] == [1, 1, 0]


@pytest.mark.parametrize("clock_went_back", [False, True])
def test_records_that_a_crash_left_unfolded_are_folded_at_the_next_start(database, clock_went_back):
    if clock_went_back:
        SoleWriter(database).save(2**52)
    with ingesting(database) as writer:
        writer.submit("w", columns(Trace().chat(1)), 1)
    position = SoleWriter(database).load()
    assert position < 2**52
    Intake(database).insert([("w", columns(Trace().chat(1)), Stamp(1, position, REVISION))])
    assert len(listed(database)) == 1
    with ingesting(database):
        pass
    assert len(listed(database)) == 2


@pytest.mark.parametrize("memory", [0, facts_module._MAX_BYTES])
def test_a_late_span_is_folded_with_those_that_only_the_store_has(database, monkeypatch, memory):
    monkeypatch.setattr(facts_module, "_MAX_BYTES", memory)
    trace = Trace()

    def has_calls(count):
        assert [run.llm_call_count for run in listed(database)] == [count]

    for first in (1, 3):
        with ingesting(database) as writer:
            for number in (first, first + 1):
                writer.submit("w", columns(trace.chat(number, 9)), 1).result()
                eventually(lambda count=number: has_calls(count))


# The embedded store's log takes any bytes, so only an insert can be refused for one record.
@pytest.mark.parametrize("database", ["on a server"], indirect=True)
def test_a_poisonous_record_fails_only_its_own_request(database):
    good, poisoned = columns(Trace().chat(1)), columns(Trace().chat(1))._replace(record_id=["not a number"])
    with ingesting(database) as writer:
        # Told that more is on the way, the writer waits and puts all three in one insert.
        writer.expect(3)
        stored = [writer.submit("w", records, 1) for records in (good, poisoned, columns(Trace().chat(1)))]
        writer.expect(-3)
    assert [type(each.exception()) for each in stored] == [type(None), UnavailableError, type(None)]
    assert len(listed(database)) == 2


def test_a_trace_that_cannot_be_folded_holds_up_no_other_and_is_folded_once_it_can_be(database, monkeypatch):
    cursed, fine = Trace(), Trace()

    def faulty_fold(key, stored):
        if key.trace_id == cursed.id:
            raise ZeroDivisionError
        return fold(key, stored)

    with monkeypatch.context() as patch:
        patch.setattr(members, "fold", faulty_fold)
        with ingesting(database) as writer:
            writer.submit("w", columns(cursed.chat(1), fine.chat(1)), 1)
    assert len(listed(database)) == 1
    with ingesting(database):
        pass
    assert len(listed(database)) == 2


@pytest.mark.slow
def test_the_short_cuts_for_large_tables_give_the_plain_querys_page(database, monkeypatch):
    monkeypatch.setattr(order, "_CHEAP_TO_SORT", 5000)
    monkeypatch.setattr(search_module, "_MAX_LISTED_MATCHES", 150)
    with database.writing() as client:
        client.command("SYSTEM STOP MERGES runs")
        # Every third run has an outdated row too, with other values.
        for version, step in ((1, 3), (2, 1)):
            client.command(
                "INSERT INTO runs (workspace, created_at, id, version, is_run, started_us, user_input, "
                "cost_usd, duration_ms, total_tokens) "
                "SELECT 'w', toDateTime64(1790000000 + intDiv(number, 50), 6), "
                "reinterpretAsUUID(sipHash128(number)), {v:UInt8} AS v, true, cityHash64(number, v) % 99999, "
                "if((number + v) % 2, 'An odd text ', 'An even text ') || toString(number % 999), "
                "nullIf(cityHash64(number, v, 1) % 300, 0) / 7e4, cityHash64(number, v, 2) % 5000, "
                "if((number + v) % 20, NULL, number % 77) "
                "FROM numbers(0, 12000, {step:UInt8})",
                {"v": version, "step": step},
            )
    # A server gets the same SQL by another way, for which two sorts are enough.
    sorts = ("-created_at", "started_at") if isinstance(database, ServerDatabase) else get_args(Sort)
    for sort, search in product(sorts, [None, "ven", "an even", "t 7", "n text 77"]):
        assert_pages_are_plain(database, sort, search)


def assert_pages_are_plain(database, sort, search):
    with database.reading() as client:
        column, direction = (
            sort.lstrip("-").replace("started_at", "started_us"),
            "DESC" if sort[0] == "-" else "ASC",
        )
        expected = client.query(
            "SELECT toString(id) FROM runs FINAL WHERE position(lower(user_input), {text:String}) "
            f"ORDER BY {column} {direction}, id {direction}",
            {"text": search or " "},
        ).result_columns[0]
    for offset in (0, min(700, len(expected) // 2), len(expected) - 3):
        page = RunStore(database).page("w", RunQuery(sort=sort, search=search, offset=offset))
        assert (page.total, [run.id for run in page.traces]) == (
            len(expected),
            list(expected[offset : offset + 20]),
        ), (sort, search, offset)


def test_searches_find_the_same_whether_all_some_or_no_parts_have_their_index(database):
    asked = ["Größe 東京タワー", "the red_fox ran", "a fox, red", "unfoxed 100%"]
    expected = {
        "RÖSS": [0],
        "京タ": [0],
        "fox": [1, 2, 3],
        "d_fox r": [1],
        "x, red": [2],
        "0%": [3],
        "ed fox": [],
    }
    for copies, step in ((1, "insert"), (1, "merge"), (2, "insert")):
        if step == "merge":
            merge(database)
        else:
            with ingesting(database) as writer:
                writer.submit("w", columns(*(Trace().chat(1, ask=each) for each in asked)), 1)
        for text, places in expected.items():
            for name in ("text", "search"):
                found = sorted(asked.index(run.user_input) for run in listed(database, **{name: text}))
                assert found == sorted(places * copies), (step, name, text)


def test_any_stretch_of_a_runs_text_finds_it_with_or_without_the_index_of_gaps(database):
    chance, words = random.Random(1), ["a", "ab", "b", "abc", "é", "éa", "東", "a,", "", "'", "\\"]
    asked = [f"<{' '.join(chance.choices(words, k=8))}>" for _ in range(20)]
    for some, is_merged in ((asked[:10], True), (asked[10:], False)):
        with ingesting(database) as writer:
            writer.submit("w", columns(*(Trace().chat(1, ask=each) for each in some)), 1)
        if is_merged:
            merge(database)
    for text in asked:
        start = chance.randrange(len(text) - 3)
        phrase = text[start : start + chance.randint(3, 9)]
        found = [run.user_input for run in listed(database, search=phrase)]
        assert sorted(found) == sorted(each for each in asked if phrase in each), phrase


@pytest.mark.parametrize("broken", ["split", "join"])
def test_a_fault_in_splitting_or_joining_stops_no_other_run(database, monkeypatch, caplog, broken):
    monkeypatch.setattr(Membership, broken, lambda *_: 1 / 0)
    prompt = read_batch(LOGS, codex_event("user_prompt", 1, prompt="One"), KNOWN).columns()
    with ingesting(database) as writer:
        writer.submit("other", prompt, 1), writer.submit("w", columns(Trace().chat(1)), 1)
    assert ([run.input_tokens for run in listed(database)], f"could not {broken}" in caplog.text) == (
        [100],
        True,
    )


def test_a_month_with_only_expired_rows_is_dropped_and_not_rewritten(database, monkeypatch):
    stored = [
        ("w", NOW_US - 3 * MONTH_US),
        ("w", NOW_US - 2 * MONTH_US),
        ("kept", NOW_US - 2 * MONTH_US),
        ("w", NOW_US),
    ]
    for workspace, at in stored:
        Intake(database).insert([(workspace, columns(Trace().chat(1)), Stamp(1, at, REVISION))])
    monkeypatch.setattr(removal := Removal(database, print), "remove", lambda *_: None)
    removal.remove_old("records", "workspace = 'w'", {}, NOW_US)
    with database.reading_records() as client:
        left = client.query("SELECT workspace, toUnixTimestamp64Micro(received_at) FROM records").result_rows
    assert sorted(left) == sorted(stored[1:])
