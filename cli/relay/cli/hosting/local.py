"""A one-machine node's hold on its data folder."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import structlog

from relay.shared import data_folder
from relay.shared.config import Config
from relay.shared.encryption import new_key, write_private
from relay.shared.errors import NotNow
from relay.shared.files.removal import remove_own
from relay.shared.mounts import mount_of


@contextmanager
def claimed_data_folder(config: Config) -> Iterator[str]:
    """Keeps other nodes out, and gives the admin token."""
    folder = config.data
    _require_safe_place_for_sqlite(config)
    with ExitStack() as stack:
        with writing_to(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / data_folder.LOCK).open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise NotNow(
                    f"Another Relay is already using {folder}. Stop it, or choose another --data."
                ) from None
            file = folder / data_folder.TOKEN
            stored = file.read_text().strip() if file.exists() else ""
            token = config.admin_token or stored or new_key()
            if token != stored:
                write_private(file, token + "\n")
        yield token


def _require_safe_place_for_sqlite(config: Config) -> None:
    """SQLite's locks and shared memory do not hold across a network, and the database is then corrupted."""
    if config.database_url:
        return
    file = config.data.absolute() / data_folder.DATABASE
    mount = mount_of(file)
    fix = "Choose a --data folder on a local disk, or set RELAY_DATABASE_URL to use PostgreSQL."
    if mount.kind == "network":
        raise NotNow(
            f"{file} would be on a network file system ({mount.type} at {mount.point}), where SQLite can "
            f"lose jobs. Nothing was written there. {fix}"
        )
    if mount.kind == "unknown":
        structlog.get_logger().warning(
            f"{file} is on a file system that is not known to be local ({mount.type} at {mount.point}). "
            f"If it is reached over a network, SQLite can lose jobs there. {fix}"
        )


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NotNow(f"Relay cannot write to its data folder {folder}: {error.strerror}.") from None


def running_node(folder: Path) -> dict[str, Any]:
    """What the node on this folder has published. A node that was killed leaves it behind."""
    try:
        published: dict[str, Any] = json.loads((folder / data_folder.ADDRESSES).read_bytes())
    except (OSError, ValueError):
        return {}
    return published


def require_same_database(config: Config) -> None:
    """The folder may still hold the SQLite file that the node used before it moved."""
    if not config.database_url and running_node(config.data).get("database") == "postgresql":
        raise NotNow(f"The node on {config.data} uses PostgreSQL. Set RELAY_DATABASE_URL as it has it.")


def stored_keys(config: Config) -> list[str]:
    """The encryption keys, newest first. Empty before the first start."""
    if config.secret_keys:
        return [key.strip() for key in config.secret_keys.split(",")]
    file = config.data / data_folder.KEYS
    return file.read_text().split() if file.exists() else []


@contextmanager
def published_addresses(config: Config, grpc: str) -> Iterator[None]:
    """Tells the commands run on this machine where the node listens."""
    file = config.data / data_folder.ADDRESSES
    addresses = {
        "grpc": grpc.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:"),
        "http": config.editor_url,
        "pid": os.getpid(),
        "database": "postgresql" if config.database_url else "sqlite",
    }
    with writing_to(config.data):
        write_private(file, json.dumps(addresses))
    try:
        yield
    finally:
        remove_own(file)
