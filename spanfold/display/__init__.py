"""Amounts and steps as the dashboard and the command line both show them."""
