"""Fills and inspects a stopped store with SQL. A program, since chDB opens one folder a process."""

import json
import sys
import time
from contextlib import closing
from pathlib import Path

from benchmarks.workload import AGENTS, TOOLS
from spanfold.manifests.history import Manifests
from spanfold.manifests.shapes import NewManifest
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.embedded import EmbeddedDatabase
from spanfold.storage.entities.editing import Entities

RUNS_A_MONTH = 1_000_000

# Copies of the ingested runs, with new ids, times and sessions, their words shuffled, and values for the
# filters that the workload leaves empty.
_RUNS = """
INSERT INTO runs
WITH {first:UInt64} + number AS n, addMicroseconds({month:DateTime64(6)}, number * 2000000) AS arrived,
    if(n % 1000 = 0, 'error', 'success') AS outcome, n % 10 < 3 AS is_scored
SELECT seed.* EXCEPT place REPLACE (
    arrived AS created_at,
    reinterpretAsUUID(sipHash128(n)) AS id,
    toUnixTimestamp64Micro(arrived) - 5000000 - cityHash64(n) % 10000000 AS started_us,
    toUnixTimestamp64Micro(arrived) - 1000000 AS ended_us,
    concat('session-', toString(intDiv(n, 4) + 1000000)) AS session_id,
    transform(seed.agent_name, {agents:Array(String)}, {manifests:Array(String)}, '') AS manifest_id,
    ['pass', 'pass', 'fail', '', '', '', '', '', '', ''][n % 10 + 1] AS eval_outcome,
    if(n % 100 = 2, 'drop', eval_outcome) AS eval_verdict,
    if(n % 50 = 0, 'evaluation', 'production') AS source_type,
    if(n % 10 = 0, ['researcher'], []) AS child_agents,
    if(n % 10 = 0, [outcome || ':researcher', outcome || ':', ':researcher'], []) AS child_outcomes,
    arrayStringConcat(arrayShuffle(splitByChar(' ', seed.user_input)), ' ') AS user_input,
    arrayStringConcat(arrayShuffle(splitByChar(' ', seed.final_output)), ' ') AS final_output,
    ['offered:skill-1', 'active:skill-' || toString(n % 200)] AS skill_steps,
    if(n % 5 = 0, 'exp_' || toString(intDiv(n, 1000000)), '') AS experiment_id,
    if(n % 5 = 0, ['a', 'b'][n % 2 + 1], '') AS experiment_arm,
    'user-' || toString(cityHash64(n) % 1000000) AS user_id,
    if(n % 20 = 0, 'staging', 'production') AS environment,
    '1.' || toString(intDiv(n, 500000)) AS release,
    ['tag-' || toString(n % 30)] AS tags,
    ['plan=' || ['free', 'pro'][n % 2 + 1], 'tenant=t' || toString(cityHash64(n, 1) % 300)] AS metadata,
    arrayMap(took -> intDiv(took, 3), seed.`calls.duration_ms`) AS `calls.first_token_ms`,
    arrayResize(['helpful'], is_scored) AS `scores.name`,
    arrayResize([cityHash64(n, 2) % 100 / 100], is_scored) AS `scores.value`,
    arrayResize([n % 10 < 2], is_scored) AS `scores.passed`,
    arrayResize([0], is_scored) AS `scores.call`,
    arrayResize([0], is_scored) AS `scores.tool`,
    arrayResize([''], is_scored) AS `scores.label`,
    n % 7 AS prompt_version,
    n % 7 = 0 AS prompt_is_fallback
)
FROM numbers({count:UInt64}) AS counter
ANY LEFT JOIN (
    SELECT rowNumberInAllBlocks() AS place, * FROM (
        SELECT * FROM runs FINAL ORDER BY created_at DESC, id LIMIT {seeds:UInt64}
    )
) AS seed ON seed.place = counter.number % {seeds:UInt64}
SETTINGS prefer_column_name_to_alias = 1, max_threads = 1, min_insert_block_size_rows = 100000
"""
# Six records a run, with real keys but no content. A look-up of any other trace reads only their keys.
_RECORDS = """
INSERT INTO records (workspace, trace_id, record_id, writer, received_at, revision)
SELECT 'default', sipHash128({first:UInt64} + intDiv(number, 6)), cityHash64(number), 1,
    addMicroseconds({month:DateTime64(6)}, intDiv(number, 6) * 2000000), 1
FROM numbers({count:UInt64} * 6)
SETTINGS min_insert_block_size_rows = 10000000, min_insert_block_size_bytes = 0
"""


# The text of the ingested runs with its words shuffled, under the ids of the copies.
_TEXTS = """
INSERT INTO texts (workspace, received_at, shelf, trace_id, record_id, text)
WITH {first:UInt64} + number AS n, UUIDToNum(reinterpretAsUUID(sipHash128(n))) AS run_id
SELECT 'default', addMicroseconds({month:DateTime64(6)}, number * 2000000), toUInt32(cityHash64(n)), run_id,
    cityHash64(n, step), arrayStringConcat(
        arrayMap(said -> arrayStringConcat(arrayShuffle(splitByChar(' ', said)), ' '),
            splitByChar('\\0', step)),
        '\\0')
FROM numbers({count:UInt64}) AS counter
ANY LEFT JOIN (
    SELECT rowNumberInAllBlocks() AS place, steps FROM (
        SELECT groupArray(text) AS steps FROM texts
        WHERE received_at >= toStartOfMonth(now() - INTERVAL 1 HOUR)
        GROUP BY trace_id LIMIT {seeds:UInt64}
    )
) AS seed ON seed.place = counter.number % {seeds:UInt64}
ARRAY JOIN steps AS step
SETTINGS max_threads = 1, max_block_size = 8192, min_insert_block_size_bytes = 134217728
"""


def load(database: Database, first_month: int, last_month: int) -> None:
    """A million runs for each month, counted back from now. The first million have their text too."""
    with database.writing() as client:
        for month in range(first_month, last_month + 1):
            manifests = [_register(database, agent, month) for agent in AGENTS]
            start = client.command(
                "SELECT toString(toStartOfMonth(today()) - toIntervalMonth({n:UInt8}))", {"n": month}
            )
            values = {"first": month * RUNS_A_MONTH, "count": RUNS_A_MONTH, "month": start, "seeds": 5000}
            for table, insert in (("runs", _RUNS), ("records", _RECORDS)):
                client.command(insert, values | {"agents": AGENTS, "manifests": manifests})
                client.command(f"OPTIMIZE TABLE {table} PARTITION ID '{str(start)[:7].replace('-', '')}'")
            if month == 1:
                client.command(_TEXTS, values)
    _wait_for_merges(database)


def _register(database: Database, agent: str, version: int) -> str:
    """Each version changes the schema of one more tool."""
    tools = [
        {
            "component_type": "tool",
            "component_name": name,
            "schema_json": {"input_schema_hash": str(index < version)},
        }
        for index, name in enumerate(TOOLS)
    ]
    new = NewManifest.model_validate({"agent_name": agent, "components": tools, "is_closed_world": True})
    return Manifests(Entities(database)).register("default", new)[0].id


def size(database: Database) -> dict[str, int]:
    """Bytes on disk by table, once background merges have ended. No merge is forced."""
    _wait_for_merges(database)
    with database.reading() as client:
        query = "SELECT table, sum(bytes_on_disk) FROM system.parts WHERE active GROUP BY table"
        return {row[0]: row[1] for row in client.query(query).result_rows}


def totals(database: Database) -> dict[str, int | None]:
    """The total tokens of every whole run that the list holds from this month, by the hex of its id."""
    query = (
        "SELECT replaceAll(toString(id), '-', ''), total_tokens FROM runs FINAL "
        "WHERE complete AND created_at >= toStartOfMonth(now() - INTERVAL 1 HOUR)"
    )
    with database.reading() as client:
        return {row[0]: row[1] for row in client.query(query).result_rows}


def _wait_for_merges(database: Database) -> None:
    quiet = 0
    while quiet < 6:
        time.sleep(0.5)
        with database.reading() as client:
            quiet = 0 if client.command("SELECT count() FROM system.merges") else quiet + 1


def main() -> None:
    folder, task, *months = sys.argv[1:]
    with closing(EmbeddedDatabase(Path(folder))) as database:
        if task == "load":
            load(database, *map(int, months))
        json.dump(totals(database) if task == "totals" else size(database), sys.stdout)


if __name__ == "__main__":
    main()
