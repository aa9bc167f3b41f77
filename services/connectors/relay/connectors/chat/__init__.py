"""Slack and Teams incoming webhooks."""
