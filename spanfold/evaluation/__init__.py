"""Scores, decisions and annotations."""
