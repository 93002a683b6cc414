"""Drafting a mapping from stored spans, and trying one on them. Neither stores anything."""
