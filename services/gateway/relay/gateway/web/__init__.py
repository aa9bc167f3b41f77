"""The HTTP side: webhooks, the editor and its API."""
