"""Typed settings, from flags, SPANFOLD_* variables and the prices file."""
