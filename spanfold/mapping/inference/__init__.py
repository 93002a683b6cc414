"""Reads what no dialect has, by what a span's names and payloads plainly say. It only fills what is empty.

A guess about a span's kind is tentative, and the fold keeps it only beside a real model call. So an ordinary
span never becomes a run.
"""
