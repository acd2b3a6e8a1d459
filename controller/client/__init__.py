"""The one client under the command line, the MCP server and the Python interface."""
