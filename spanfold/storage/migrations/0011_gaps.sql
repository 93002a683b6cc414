-- For a phrase in `search`: each space with the two bytes on either side, which tell words that stand side by side
-- from words that only share a run. A query must repeat this expression exactly for the index to serve it.
-- The space is worked out from a column, since ClickHouse fails on a constant lambda in a part that lacks the index.
ALTER TABLE runs ADD INDEX IF NOT EXISTS gaps arrayMap(
    (before, after) -> concat(right(before, 2), char(greatest(32, is_deleted)), left(after, 2)),
    arrayPopBack(splitByChar(' ', if(empty(search_text), lower(concat(agent_name, '\0', user_input, '\0', final_output)), search_text))),
    arrayPopFront(splitByChar(' ', if(empty(search_text), lower(concat(agent_name, '\0', user_input, '\0', final_output)), search_text)))
) TYPE text(tokenizer = array);
ALTER TABLE runs MATERIALIZE INDEX gaps SETTINGS mutations_sync = 0;
