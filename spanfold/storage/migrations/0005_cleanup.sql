-- A purge waits until the parts that it replaced are gone. By default they stay for up to five minutes.
-- On replicas, a part that was fetched is synced as one that was inserted is.
ALTER TABLE records MODIFY SETTING min_compressed_bytes_to_fsync_after_fetch = 1,
    old_parts_lifetime = 5, cleanup_delay_period = 2, max_cleanup_delay_period = 5, cleanup_delay_period_random_add = 0;
ALTER TABLE runs MODIFY SETTING min_compressed_bytes_to_fsync_after_fetch = 1,
    old_parts_lifetime = 5, cleanup_delay_period = 2, max_cleanup_delay_period = 5, cleanup_delay_period_random_add = 0;
ALTER TABLE deletions MODIFY SETTING min_compressed_bytes_to_fsync_after_fetch = 1;
ALTER TABLE positions MODIFY SETTING min_compressed_bytes_to_fsync_after_fetch = 1;
ALTER TABLE members MODIFY SETTING min_compressed_bytes_to_fsync_after_fetch = 1;
ALTER TABLE versions MODIFY SETTING min_compressed_bytes_to_fsync_after_fetch = 1;
