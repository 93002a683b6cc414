"""The MCP server at /mcp, through which an assistant reads a workspace's runs."""
