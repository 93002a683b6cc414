"""Made-up runs, for a first look."""
