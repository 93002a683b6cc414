"""The one format in which a workspace's mappings and the plainer dialects say how spans are read."""
