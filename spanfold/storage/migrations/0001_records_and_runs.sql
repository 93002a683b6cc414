-- The truth: every span and GenAI log record as it arrived, beside the facts that the fold reads.
CREATE TABLE IF NOT EXISTS records
(
    workspace LowCardinality(String),
    trace_id FixedString(16) CODEC(LZ4),
    record_id UInt64 CODEC(NONE),
    -- One start of one process. Its inserts commit in the order of received_at.
    writer UInt32 CODEC(ZSTD(1)),
    received_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    revision UInt16 CODEC(ZSTD(1)),
    is_log Bool CODEC(ZSTD(1)),
    facts String CODEC(ZSTD(3)) SETTINGS (min_compress_block_size = 262144),
    origin LowCardinality(String) CODEC(ZSTD(1)),
    payload String CODEC(ZSTD(3)) SETTINGS (min_compress_block_size = 786432),
    -- Of a record's copies, merges keep the newest mapping, and of those the first to arrive.
    precedence UInt64 MATERIALIZED
        bitShiftLeft(toUInt64(revision) + 1, 52) - toUnixTimestamp64Micro(received_at) CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(precedence)
PARTITION BY toYYYYMM(received_at)
PRIMARY KEY (workspace, trace_id)
ORDER BY (workspace, trace_id, record_id, writer)
SETTINGS
    -- Small granules make looking up one trace cheap. The large blocks above let prompts compress across traces.
    index_granularity = 256,
    -- Merging many parts at once rewrites each record fewer times. Small blocks bound a merge's memory.
    min_parts_to_merge_at_once = 8, max_parts_to_merge_at_once = 24, merge_max_block_size = 1024,
    auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 5, cleanup_delay_period = 2, max_cleanup_delay_period = 5, cleanup_delay_period_random_add = 0;

-- One row a run, folded from its records. Always read with FINAL.
CREATE TABLE IF NOT EXISTS runs
(
    workspace LowCardinality(String),
    created_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    id UUID CODEC(NONE),
    version UInt64 CODEC(ZSTD(1)),
    is_deleted UInt8,
    is_run Bool,
    complete Bool,
    agent_name LowCardinality(String),
    status Enum8('success' = 0, 'error' = 1, 'degraded' = 2),
    source_type LowCardinality(String),
    session_id String CODEC(ZSTD(1)),
    manifest_id LowCardinality(String),
    parent_trace_id String CODEC(ZSTD(1)),
    -- Microseconds since 1970: a sender's clock may say any year.
    started_us Int64 CODEC(Delta, LZ4),
    ended_us Int64 CODEC(Delta, ZSTD(1)),
    duration_ms UInt64 CODEC(T64, ZSTD(1)),
    input_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    output_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    total_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cache_read_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cache_creation_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    reasoning_tokens Nullable(UInt64) CODEC(ZSTD(1)),
    cost_usd Nullable(Float64) CODEC(ZSTD(1)),
    cost_partial Bool,
    span_count UInt32 CODEC(T64, LZ4),
    llm_call_count UInt32 CODEC(T64, LZ4),
    model_names Array(LowCardinality(String)),
    tool_names Array(LowCardinality(String)),
    child_agents Array(LowCardinality(String)),
    -- Each outcome as status:name, as status: and as :name, one for each way of filtering.
    child_outcomes Array(LowCardinality(String)),
    prompt String CODEC(ZSTD(1)),
    prompt_version UInt64,
    prompt_is_fallback Bool,
    error_message String CODEC(ZSTD(1)),
    user_input String CODEC(ZSTD(1)),
    final_output String CODEC(ZSTD(1)),
    -- Empty unless folding the letter case of the text takes more than lower(), which knows only ASCII.
    search_text String CODEC(ZSTD(1)),
    -- A query must repeat this expression exactly for the index to serve it.
    INDEX words if(empty(search_text), lower(concat(agent_name, '\0', user_input, '\0', final_output)), search_text)
        TYPE text(tokenizer = splitByNonAlpha),
    INDEX models model_names TYPE text(tokenizer = array),
    INDEX tools tool_names TYPE text(tokenizer = array),
    INDEX children child_outcomes TYPE text(tokenizer = array),
    INDEX started started_us TYPE minmax GRANULARITY 4,
    INDEX sessions session_id TYPE bloom_filter(0.002) GRANULARITY 4
)
ENGINE = ReplacingMergeTree(version, is_deleted)
PARTITION BY toYYYYMM(created_at)
ORDER BY (workspace, created_at, id)
SETTINGS
    index_granularity = 2048,
    min_parts_to_merge_at_once = 5, merge_max_block_size = 2048, text_index_max_memory_usage_before_flush = 67108864,
    auto_statistics_types = '',
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    old_parts_lifetime = 5, cleanup_delay_period = 2, max_cleanup_delay_period = 5, cleanup_delay_period_random_add = 0;
