"""Collections and their records."""
