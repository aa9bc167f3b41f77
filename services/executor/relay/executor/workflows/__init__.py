"""Saved workflows and their versions."""
