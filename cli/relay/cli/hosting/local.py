"""A one-machine node's hold on its data folder."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from relay.shared import data_folder
from relay.shared.config import Config
from relay.shared.encryption import new_key, write_private
from relay.shared.errors import NotNow


@contextmanager
def claimed_data_folder(config: Config) -> Iterator[str]:
    """Keeps other nodes out, and gives the admin token."""
    folder = config.data
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context((folder / data_folder.LOCK).open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file = folder / data_folder.TOKEN
            stored = file.read_text().strip() if file.exists() else ""
            token = config.admin_token or stored or new_key()
            if token != stored:
                write_private(file, token + "\n")
        except BlockingIOError:
            raise NotNow(
                f"Another Relay is already using {folder}. Stop it, or choose another --data."
            ) from None
        except OSError as error:
            raise NotNow(f"Relay cannot write to its data folder {folder}: {error.strerror}.") from None
        yield token


@contextmanager
def published_addresses(config: Config) -> Iterator[None]:
    """Tells the commands run on this machine where the node listens."""
    file = config.data / data_folder.ADDRESSES
    authority = config.tls_certificate and (config.tls_authority or config.tls_certificate).absolute()
    addresses = {
        "grpc": config.grpc.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:"),
        "http": config.editor_url,
        "pid": os.getpid(),
        "authority": str(authority or ""),
    }
    write_private(file, json.dumps(addresses))
    try:
        yield
    finally:
        file.unlink(missing_ok=True)
