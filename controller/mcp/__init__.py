"""The MCP server. It only checks arguments and shapes replies; the client does the work."""
