from tests.operations.conftest import command, new_url, sink

__all__ = ["command", "new_url", "sink"]
