"""Triggers that ask another service what is new."""
