"""The one place that puts the services together."""
