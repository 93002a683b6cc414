-- Requests that were refused whole. The workspace is empty where the key is unknown.
CREATE TABLE IF NOT EXISTS refusals
(
    workspace LowCardinality(String),
    key_id String,
    address String,
    user_agent String,
    protocol LowCardinality(String),
    reason LowCardinality(String),
    message String,
    day Date,
    last_us SimpleAggregateFunction(max, Int64),
    requests SimpleAggregateFunction(sum, UInt64)
)
ENGINE = AggregatingMergeTree
ORDER BY (workspace, key_id, address, user_agent, protocol, reason, message, day)
TTL day + INTERVAL 8 DAY
SETTINGS old_parts_lifetime = 5;
