ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS turn_index Nullable(UInt64) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS eval_score Nullable(Float64) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS eval_outcome LowCardinality(String),
    ADD COLUMN IF NOT EXISTS eval_verdict LowCardinality(String);
