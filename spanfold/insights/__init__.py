"""Questions that need what was said in runs. They are answered on request, from a sample."""
