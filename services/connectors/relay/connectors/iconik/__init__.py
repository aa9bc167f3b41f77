"""Iconik: its actions, its rate limit, and the reports to its job list."""
