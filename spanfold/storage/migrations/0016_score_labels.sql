-- Mapping the stored runs again fills it in.
ALTER TABLE runs ADD COLUMN IF NOT EXISTS `scores.label` Array(LowCardinality(String)) CODEC(ZSTD(1));
