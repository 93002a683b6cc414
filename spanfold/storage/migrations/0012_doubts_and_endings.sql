-- `last_arrival_us` is 0 for a complete run, so the index finds the few that are waiting to count as ended.
ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS doubts Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS agent_ended Bool DEFAULT complete,
    ADD COLUMN IF NOT EXISTS last_arrival_us Int64 CODEC(ZSTD(1)),
    ADD INDEX IF NOT EXISTS waiting (folded_us, last_arrival_us) TYPE minmax GRANULARITY 4;
