"""The `records` table, which is the truth, and taking records out of it."""
