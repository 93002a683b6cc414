-- A run's steps are lists in its own row, so they are replaced, deleted and expired with it.
ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS user_id String CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS environment LowCardinality(String),
    ADD COLUMN IF NOT EXISTS release LowCardinality(String),
    ADD COLUMN IF NOT EXISTS tags Array(LowCardinality(String)),
    -- Each as KEY=VALUE. No key holds that sign.
    ADD COLUMN IF NOT EXISTS metadata Array(String) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS unpriced_calls UInt32,
    ADD COLUMN IF NOT EXISTS calls Nested(
        agent_name LowCardinality(String), model_name LowCardinality(String), provider LowCardinality(String),
        operation LowCardinality(String), finish_reason LowCardinality(String), status LowCardinality(String),
        duration_ms Nullable(UInt32), first_token_ms Nullable(UInt32), cost_usd Nullable(Float64), pricing UInt8,
        rates LowCardinality(String), input_tokens Nullable(UInt64), output_tokens Nullable(UInt64),
        cache_read_tokens Nullable(UInt64), cache_creation_tokens Nullable(UInt64), reasoning_tokens Nullable(UInt64)
    ) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS tools Nested(
        agent_name LowCardinality(String), tool_name LowCardinality(String), status LowCardinality(String),
        duration_ms UInt32
    ) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS nested Nested(
        agent_name LowCardinality(String), status LowCardinality(String), duration_ms UInt32, cost_usd Nullable(Float64)
    ) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS failures Nested(
        group_id UInt64, times UInt32, step_type String, step String, exception_type String, pattern String, example String
    ) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS scores Nested(
        name LowCardinality(String), value Nullable(Float64), passed Nullable(Bool), call UInt32, tool UInt32
    ) CODEC(ZSTD(1)),
    ADD INDEX IF NOT EXISTS users user_id TYPE bloom_filter(0.002) GRANULARITY 4,
    ADD INDEX IF NOT EXISTS tags_index tags TYPE text(tokenizer = array),
    ADD INDEX IF NOT EXISTS metadata_index metadata TYPE text(tokenizer = array);

-- The views are for Grafana and SQL on a ClickHouse server. Their columns are documented, and the tables' are not.
CREATE VIEW IF NOT EXISTS runs_view AS
SELECT workspace, id AS trace_id, fromUnixTimestamp64Micro(started_us, 'UTC') AS started_at, created_at, agent_name,
    toString(status) AS status, source_type, session_id, user_id, environment, release, tags,
    mapFromArrays(
        arrayMap(pair -> substring(pair, 1, position(pair, '=') - 1), runs.metadata),
        arrayMap(pair -> substring(pair, position(pair, '=') + 1), runs.metadata)
    ) AS metadata,
    prompt_version, duration_ms, llm_call_count, input_tokens, output_tokens, cache_read_tokens, cost_usd, cost_partial,
    eval_score, eval_outcome
FROM runs FINAL WHERE is_run;

CREATE VIEW IF NOT EXISTS calls_view AS
SELECT workspace, id AS trace_id, fromUnixTimestamp64Micro(started_us, 'UTC') AS started_at,
    runs.agent_name AS run_agent_name, source_type, session_id, user_id, environment, release,
    step.agent_name AS agent_name, step.model_name AS model_name, step.provider AS provider, step.operation AS operation,
    step.status AS status, step.finish_reason AS finish_reason, step.duration_ms AS duration_ms,
    step.first_token_ms AS time_to_first_token_ms, step.input_tokens AS input_tokens, step.output_tokens AS output_tokens,
    step.cache_read_tokens AS cache_read_tokens, step.cost_usd AS cost_usd
FROM runs FINAL ARRAY JOIN calls AS step WHERE is_run;

CREATE VIEW IF NOT EXISTS tools_view AS
SELECT workspace, id AS trace_id, fromUnixTimestamp64Micro(started_us, 'UTC') AS started_at,
    runs.agent_name AS run_agent_name, source_type, session_id, user_id, environment, release,
    step.agent_name AS agent_name, step.tool_name AS tool_name, step.status AS status, step.duration_ms AS duration_ms
FROM runs FINAL ARRAY JOIN tools AS step WHERE is_run;
