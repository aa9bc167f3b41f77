"""Importing this fills the table. Each module has the cases of one section of docs/limits.md."""

from tests.limits.cases import expressions, files, names, network, records, requests, workflows

__all__ = ["expressions", "files", "names", "network", "records", "requests", "workflows"]
