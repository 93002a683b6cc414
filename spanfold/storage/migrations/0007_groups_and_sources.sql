ALTER TABLE runs
    -- Both are zero but for the runs into which a group is split. Such a run is deleted by its part_id.
    ADD COLUMN IF NOT EXISTS group_id UUID CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS part_id UUID CODEC(ZSTD(1)),
    -- How a record that arrived apart from its run finds it.
    ADD COLUMN IF NOT EXISTS call_keys Array(UInt32) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS seeks UInt32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS joined_ids Array(UUID) CODEC(ZSTD(1)),
    -- Three lists of one length: each service and scope, and how many of the run's records came from it.
    ADD COLUMN IF NOT EXISTS source_services Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS source_scopes Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS source_records Array(UInt32) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS unpriced_models Array(LowCardinality(String)),
    ADD INDEX IF NOT EXISTS calls call_keys TYPE bloom_filter(0.01) GRANULARITY 4,
    ADD INDEX IF NOT EXISTS strays seeks TYPE set(16) GRANULARITY 4,
    ADD INDEX IF NOT EXISTS ended ended_us TYPE minmax GRANULARITY 4;

-- The records of deleted runs that share their group with others. A purge removes them.
CREATE TABLE IF NOT EXISTS deleted_records
(
    workspace LowCardinality(String),
    trace_id FixedString(16),
    record_id UInt64
)
ENGINE = ReplacingMergeTree
ORDER BY (workspace, trace_id, record_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_compressed_bytes_to_fsync_after_fetch = 1, old_parts_lifetime = 5;

-- When each sender last sent, and what was rejected of it. The reason is empty on the row with no rejection.
CREATE TABLE IF NOT EXISTS sources
(
    workspace LowCardinality(String),
    service String,
    scope String,
    reason LowCardinality(String),
    last_us SimpleAggregateFunction(max, Int64),
    rejected SimpleAggregateFunction(sum, UInt64)
)
ENGINE = AggregatingMergeTree
ORDER BY (workspace, service, scope, reason)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_compressed_bytes_to_fsync_after_fetch = 1, old_parts_lifetime = 5;
