"""Before a release: comparing two of them, replaying runs, and checking a manifest against past runs."""
