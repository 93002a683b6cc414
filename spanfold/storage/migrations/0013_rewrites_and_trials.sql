-- Records that were stored again with something taken out, until a purge has removed their earlier bytes.
CREATE TABLE IF NOT EXISTS rewritten_records
(
    workspace LowCardinality(String),
    trace_id FixedString(16),
    record_id UInt64,
    revision UInt16,
    at DateTime64(6, 'UTC')
)
ENGINE = MergeTree
ORDER BY (workspace, trace_id, record_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    min_compressed_bytes_to_fsync_after_fetch = 1, old_parts_lifetime = 5;
-- That of the record which the text was taken from, so that a rewritten record's earlier text can be told.
ALTER TABLE texts ADD COLUMN IF NOT EXISTS revision UInt16 CODEC(ZSTD(1));
-- A run that was made to test its agent. Rows that are stored already work it out as they are read.
ALTER TABLE runs ADD COLUMN IF NOT EXISTS is_trial Bool
    DEFAULT source_type = 'evaluation' OR arrayExists(pair -> startsWith(pair, 'dataset.row='), metadata);
