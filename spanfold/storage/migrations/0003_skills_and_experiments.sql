ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS routing_id String CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS experiment_id LowCardinality(String),
    ADD COLUMN IF NOT EXISTS experiment_arm LowCardinality(String),
    -- The run's skill fields as JSON, which keeps null apart from empty.
    ADD COLUMN IF NOT EXISTS skills String CODEC(ZSTD(1)),
    -- The same for filtering and counting, as step:name.
    ADD COLUMN IF NOT EXISTS skill_steps Array(LowCardinality(String)),
    ADD INDEX IF NOT EXISTS skill_steps_index skill_steps TYPE text(tokenizer = array);
