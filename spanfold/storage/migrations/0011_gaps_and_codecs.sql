-- A breakdown reads these columns of every run. They take a tenth more disk this way, and a third less time.
ALTER TABLE runs
    MODIFY COLUMN input_tokens CODEC(T64, LZ4),
    MODIFY COLUMN output_tokens CODEC(T64, LZ4),
    MODIFY COLUMN cache_read_tokens CODEC(T64, LZ4),
    MODIFY COLUMN cache_creation_tokens CODEC(T64, LZ4),
    MODIFY COLUMN reasoning_tokens CODEC(T64, LZ4),
    MODIFY COLUMN total_tokens CODEC(T64, LZ4),
    MODIFY COLUMN duration_ms CODEC(T64, LZ4),
    MODIFY COLUMN `calls.input_tokens` CODEC(T64, LZ4),
    MODIFY COLUMN `calls.output_tokens` CODEC(T64, LZ4),
    MODIFY COLUMN `calls.cache_read_tokens` CODEC(T64, LZ4),
    MODIFY COLUMN `calls.cache_creation_tokens` CODEC(T64, LZ4),
    MODIFY COLUMN `calls.reasoning_tokens` CODEC(T64, LZ4),
    MODIFY COLUMN `calls.duration_ms` CODEC(T64, LZ4),
    MODIFY COLUMN `calls.first_token_ms` CODEC(T64, LZ4),
    MODIFY COLUMN `tools.duration_ms` CODEC(T64, LZ4),
    MODIFY COLUMN cost_usd CODEC(LZ4),
    MODIFY COLUMN user_id CODEC(LZ4),
    MODIFY COLUMN metadata CODEC(LZ4),
    MODIFY COLUMN `calls.cost_usd` CODEC(LZ4),
    MODIFY COLUMN `calls.agent_name` CODEC(LZ4),
    MODIFY COLUMN `calls.model_name` CODEC(LZ4),
    MODIFY COLUMN `calls.provider` CODEC(LZ4),
    MODIFY COLUMN `calls.operation` CODEC(LZ4),
    MODIFY COLUMN `calls.finish_reason` CODEC(LZ4),
    MODIFY COLUMN `calls.status` CODEC(LZ4),
    MODIFY COLUMN `calls.pricing` CODEC(LZ4),
    MODIFY COLUMN `calls.rates` CODEC(LZ4);

-- For a phrase in `search`: each space with the two bytes on either side, which tell words that stand side by side
-- from words that only share a run. A query must repeat this expression exactly for the index to serve it.
-- The space is worked out from a column, since ClickHouse fails on a constant lambda in a part that lacks the index.
ALTER TABLE runs ADD INDEX IF NOT EXISTS gaps arrayMap(
    (before, after) -> concat(right(before, 2), char(greatest(32, is_deleted)), left(after, 2)),
    arrayPopBack(splitByChar(' ', if(empty(search_text), lower(concat(agent_name, '\0', user_input, '\0', final_output)), search_text))),
    arrayPopFront(splitByChar(' ', if(empty(search_text), lower(concat(agent_name, '\0', user_input, '\0', final_output)), search_text)))
) TYPE text(tokenizer = array);
ALTER TABLE runs MATERIALIZE INDEX gaps SETTINGS mutations_sync = 0;
