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

# Where `relay service install` keeps the node's variables, which may hold its keys and tokens.
SYSTEMD_VARIABLES = Path("/etc/systemd/system/relay.env")
LAUNCHD_PLIST = Path("/Library/LaunchDaemons/local.relay.plist")


def service_variable_files() -> list[Path]:
    return [SYSTEMD_VARIABLES, LAUNCHD_PLIST]


def default_data_folder() -> Path:
    return user_data_path("relay")
