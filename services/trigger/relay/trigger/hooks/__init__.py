"""Webhooks and Iconik clicks: the requests that the gateway passes on."""
