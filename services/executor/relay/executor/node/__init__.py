"""The node's settings and figures."""
