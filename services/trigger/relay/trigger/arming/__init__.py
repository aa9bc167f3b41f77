"""Decides which replica serves each trigger, runs it there, and keeps its state."""
