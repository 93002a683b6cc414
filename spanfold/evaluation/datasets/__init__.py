"""Runs that are kept as examples, in versions that do not change."""
