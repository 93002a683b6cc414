"""Folds the facts of one trace into a run. The result depends on the set of facts alone, never on order."""
