"""Says what made the difference in cost, error rate or latency between two sets of runs."""
