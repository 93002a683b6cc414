ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS doubts Array(LowCardinality(String));
