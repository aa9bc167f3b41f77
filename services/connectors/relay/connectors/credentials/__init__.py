"""Credentials: stored encrypted, and opened nowhere but here."""
