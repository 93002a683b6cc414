"""A self-hosted trace store for AI agents."""
