"""What a one-machine node keeps in its data folder. Light to import, since every command needs it."""

from pathlib import Path

from platformdirs import user_data_path

DATABASE = "relay.db"
# Encryption keys, one a line, newest first.
KEYS = "secret.key"
# An admin API token, for the commands run on this machine.
TOKEN = "token"
# While the node runs: {"grpc": "host:port", "http": "<url>", "pid": n, "database": "<kind>"}.
ADDRESSES = "node.json"
LOCK = "node.lock"


def default_data_folder() -> Path:
    return user_data_path("relay")
