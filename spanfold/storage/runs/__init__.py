"""The `runs` table: one row a run, for the list and for sums."""
