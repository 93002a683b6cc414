-- A record that is stored as chunks has an empty payload.
ALTER TABLE records
    ADD COLUMN IF NOT EXISTS chunk_ids Array(UInt64) CODEC(ZSTD(3)),
    ADD COLUMN IF NOT EXISTS chunked_size UInt32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS shelf UInt32 CODEC(ZSTD(1));

-- The bytes of large records, each piece once a trace.
CREATE TABLE IF NOT EXISTS chunks
(
    workspace LowCardinality(String),
    -- The traces of one conversation share a shelf, so that what they repeat compresses away.
    shelf UInt32 CODEC(ZSTD(1)),
    trace_id FixedString(16) CODEC(ZSTD(1)),
    received_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    id UInt64 CODEC(NONE),
    -- A sweep leaves the chunks of its own epoch alone, since their records may still be on the way.
    epoch UInt32 CODEC(ZSTD(1)),
    data String CODEC(ZSTD(7)) SETTINGS (min_compress_block_size = 1048576, max_compress_block_size = 4194304)
)
ENGINE = MergeTree
PARTITION BY toYYYYMM(received_at)
PRIMARY KEY (workspace, shelf, trace_id)
ORDER BY (workspace, shelf, trace_id, received_at)
SETTINGS
    index_granularity = 2048, index_granularity_bytes = 4194304, max_compress_block_size = 4194304,
    merge_max_block_size = 2048, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_compressed_bytes_to_fsync_after_fetch = 1,
    old_parts_lifetime = 5, cleanup_delay_period = 2, max_cleanup_delay_period = 5, cleanup_delay_period_random_add = 0;

-- For the `text` filter: what each record says that its run had not said before, in search form.
CREATE TABLE IF NOT EXISTS texts
(
    workspace LowCardinality(String),
    received_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    shelf UInt32 CODEC(ZSTD(1)),
    trace_id FixedString(16) CODEC(LZ4),
    record_id UInt64 CODEC(NONE),
    text String CODEC(ZSTD(3)),
    INDEX words text TYPE text(tokenizer = splitByNonAlpha)
)
ENGINE = MergeTree
PARTITION BY toYYYYMM(received_at)
PRIMARY KEY (workspace, toStartOfHour(received_at))
ORDER BY (workspace, toStartOfHour(received_at), shelf)
SETTINGS
    -- A phrase is checked against each granule that has its words, so those are small.
    index_granularity = 256, index_granularity_bytes = 1048576,
    min_parts_to_merge_at_once = 8, max_parts_to_merge_at_once = 24, merge_max_block_size = 2048,
    text_index_max_memory_usage_before_flush = 67108864, auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_compressed_bytes_to_fsync_after_fetch = 1,
    old_parts_lifetime = 5, cleanup_delay_period = 2, max_cleanup_delay_period = 5, cleanup_delay_period_random_add = 0;

-- The records that the run's id does not find: all of them where a group is split, and else the copies.
ALTER TABLE runs ADD COLUMN IF NOT EXISTS record_ids Array(UInt64) CODEC(ZSTD(1));
