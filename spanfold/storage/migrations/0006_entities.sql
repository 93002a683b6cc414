-- All that is not a run, such as keys, prompts and manifests. Always read with FINAL.
CREATE TABLE IF NOT EXISTS entities
(
    kind LowCardinality(String),
    workspace LowCardinality(String),
    -- What it belongs to, such as a prompt version's agent. Empty if it stands alone.
    parent String CODEC(ZSTD(1)),
    key String CODEC(ZSTD(1)),
    -- Its place in a list: a version number, or a time in microseconds.
    position Int64 CODEC(ZSTD(1)),
    revision UInt64 CODEC(ZSTD(1)),
    is_deleted UInt8,
    body String CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree(revision, is_deleted)
ORDER BY (kind, workspace, parent, key)
SETTINGS
    -- Small granules make reading one entity cheap.
    index_granularity = 64,
    auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_compressed_bytes_to_fsync_after_fetch = 1,
    old_parts_lifetime = 5, cleanup_delay_period = 2, max_cleanup_delay_period = 5, cleanup_delay_period_random_add = 0;
