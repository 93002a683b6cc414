"""Watches a measure of the runs, and tells people when it crosses a threshold."""
