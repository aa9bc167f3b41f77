"""Triggers that fire by the clock."""
