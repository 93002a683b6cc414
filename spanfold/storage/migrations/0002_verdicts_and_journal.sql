ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS turn_index Nullable(UInt64) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS eval_score Nullable(Float64) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS eval_outcome LowCardinality(String),
    ADD COLUMN IF NOT EXISTS eval_verdict LowCardinality(String);

-- What is not a run, such as keys and manifests. Entries are only added, so writers need no lock.
CREATE TABLE IF NOT EXISTS journal
(
    workspace LowCardinality(String),
    kind LowCardinality(String),
    subject String,
    at DateTime64(6, 'UTC'),
    body String CODEC(ZSTD(3))
)
ENGINE = MergeTree
ORDER BY (workspace, kind, subject, at)
SETTINGS
    index_granularity = 256,
    auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 5;
