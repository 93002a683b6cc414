ALTER TABLE runs
    -- When the row was written. Evaluators follow it to find the runs that have changed.
    ADD COLUMN IF NOT EXISTS folded_us Int64 CODEC(Delta, ZSTD(1)),
    ADD COLUMN IF NOT EXISTS score_marks Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS review_marks Array(LowCardinality(String)),
    ADD INDEX IF NOT EXISTS folded folded_us TYPE minmax GRANULARITY 4;

-- A dataset's version has the rows of its last whole build, with the changes of the versions since.
CREATE TABLE IF NOT EXISTS dataset_rows
(
    workspace LowCardinality(String),
    dataset_id LowCardinality(String),
    version_id UUID,
    trace_id UUID,
    -- 1 adds the run's row, 0 replaces it, and -1 takes it out.
    change Int8,
    started_us Int64,
    -- By these a row is deleted, even after its run has expired.
    own_id FixedString(16),
    user_id String,
    session_id String,
    agent_name String,
    body String CODEC(ZSTD(3))
)
ENGINE = MergeTree
ORDER BY (workspace, dataset_id, version_id, trace_id)
SETTINGS
    index_granularity = 64,
    auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_compressed_bytes_to_fsync_after_fetch = 1,
    old_parts_lifetime = 5, cleanup_delay_period = 2, max_cleanup_delay_period = 5, cleanup_delay_period_random_add = 0;
