"""The connection to one node, and installing this controller's build there."""
