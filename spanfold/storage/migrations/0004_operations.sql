-- The runs that were deleted. A purge removes their records.
CREATE TABLE IF NOT EXISTS deletions
(
    workspace LowCardinality(String),
    trace_id FixedString(16),
    at DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(at)
ORDER BY (workspace, trace_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 5;

-- How far each kind of background work has come, as JSON.
CREATE TABLE IF NOT EXISTS positions
(
    task String,
    saved_at DateTime64(6, 'UTC') DEFAULT now64(6),
    body String
)
ENGINE = ReplacingMergeTree
ORDER BY task
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 5;

-- The processes that share a ClickHouse server. The embedded store has none.
CREATE TABLE IF NOT EXISTS members
(
    -- Begins with the time at which it joined.
    id String,
    seen_at DateTime64(6, 'UTC'),
    -- Every record that it stored or adopted before this time is in its run.
    folded_before DateTime64(6, 'UTC'),
    duties Array(String),
    has_left Bool
)
ENGINE = ReplacingMergeTree(seen_at)
ORDER BY id
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 5;
