"""The workflow file: reading it, checking it and editing it."""
