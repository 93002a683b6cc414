"""Pure functions from OTLP records to runs: dialects read each record alone, the fold joins them."""
