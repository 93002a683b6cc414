-- Which records of other traces belong to a run. It is derived, like `runs`. Always read with FINAL.
CREATE TABLE IF NOT EXISTS run_members
(
    workspace LowCardinality(String),
    -- Each member has a row under its run_id and another under its source_id.
    trace_id FixedString(16),
    run_id FixedString(16),
    source_id FixedString(16),
    kind LowCardinality(String),
    record_ids Array(UInt64),
    span_ids Array(String),
    is_followed Bool,
    weight UInt64,
    arrivals Array(Int64),
    is_current Bool,
    version UInt64,
    written_at DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(version)
PRIMARY KEY (workspace, trace_id)
ORDER BY (workspace, trace_id, run_id, source_id, kind)
SETTINGS index_granularity = 256, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_compressed_bytes_to_fsync_after_fetch = 1, old_parts_lifetime = 5;

ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS tracer UInt32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS reach_us Int64 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS is_bare Bool,
    ADD INDEX IF NOT EXISTS reach reach_us TYPE minmax GRANULARITY 4;

-- A deleted run keeps the hashes of its calls, so that a late record of one of them is deleted too.
ALTER TABLE deletions
    ADD COLUMN IF NOT EXISTS call_keys Array(UInt32),
    ADD COLUMN IF NOT EXISTS tracer UInt32,
    ADD COLUMN IF NOT EXISTS started_us Int64,
    ADD COLUMN IF NOT EXISTS ended_us Int64,
    ADD COLUMN IF NOT EXISTS is_bare Bool,
    ADD COLUMN IF NOT EXISTS source_services Array(String);

-- Format 0.3.0 kept a session's prompts as links in `records`. Its rows of `runs` say the same.
INSERT INTO run_members (workspace, trace_id, run_id, source_id, kind, record_ids, is_followed, arrivals, is_current, version, written_at)
SELECT workspace, arrayJoin([run_id, source_id]), UUIDToNum(part_id) AS run_id, UUIDToNum(group_id) AS source_id,
    if(id = part_id, 'prompt', 'trace'), record_ids, complete, [toUnixTimestamp64Micro(created_at)], true, 1, now64(6)
FROM runs FINAL WHERE notEmpty(group_id);

-- It also copied a guest's records to their run, under the last writer's number. A copy's facts begin with the span that it tells of.
INSERT INTO run_members (workspace, trace_id, run_id, source_id, kind, record_ids, span_ids, arrivals, is_current, version, written_at)
SELECT workspace, arrayJoin([run_id, source_id]), run_id, source_id, if(empty(span_ids[1]), 'continued', 'guest'),
    record_ids, span_ids, [arrival], true, 1, now64(6)
FROM (
    SELECT workspace, run_id, source_id, groupArray(record_id) AS record_ids, groupArray(span_id) AS span_ids, min(at) AS arrival
    FROM (
        SELECT DISTINCT workspace, record_id, trace_id AS source_id, toUnixTimestamp64Micro(received_at) AS at FROM records
        WHERE writer != 4294967295 AND record_id IN (SELECT record_id FROM records WHERE writer = 4294967295 AND notEmpty(origin))
    ) AS originals
    JOIN (
        SELECT DISTINCT workspace, record_id, trace_id AS run_id,
            substring(facts, position(facts, 'span_id') + 9, reinterpretAsUInt8(substring(facts, position(facts, 'span_id') + 8, 1))) AS span_id
        FROM records WHERE writer = 4294967295 AND notEmpty(origin)
    ) AS copies USING (workspace, record_id)
    GROUP BY workspace, run_id, source_id
);

-- Of what that writer stored, only the gaps stay, since they tell of deletions.
-- The bytes are MessagePack's for the field `link` and the kind `gap`, in a list of three or four items.
ALTER TABLE records DELETE WHERE writer = 4294967295
    AND NOT multiSearchAny(facts, [unhex('a46c696e6b93a3676170'), unhex('a46c696e6b94a3676170')])
SETTINGS mutations_sync = 1;
