"""What the doctor checks on this machine, whether or not a node is running."""

import asyncio
import os
import shutil
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path

from cryptography import x509
from sqlalchemy import text

from relay.cli.hosting.local import running_node, stored_keys
from relay.cli.operating import backup_file
from relay.cli.operating.findings import Finding
from relay.cli.output import byte_size
from relay.executor.media.programs import missing_programs
from relay.gateway.web import editor
from relay.gateway.web.listener import bind, tls_context
from relay.shared import data_folder
from relay.shared.config import Config
from relay.shared.database.schema import known_revisions, revision_of
from relay.shared.encryption import Keyring
from relay.shared.errors import NotNow
from relay.shared.files.access import ShareHangs, touch
from relay.shared.mounts import mount_of
from relay.shared.node_settings import NodeSettings

_LOW_SPACE, _NO_SPACE = 1_000_000_000, 20_000_000
_RENEWAL = timedelta(days=21)
_CLIENT_VARIABLES = ("RELAY_ADDRESS", "RELAY_TOKEN")


def variables(config: Config) -> Iterator[Finding]:
    known = [*(f"RELAY_{name.upper()}" for name in Config.model_fields), *_CLIENT_VARIABLES]
    for name in sorted(os.environ):
        if name.startswith("RELAY_") and name not in known:
            fix = "".join(f"Did you mean {each}?" for each in get_close_matches(name, known, 1, 0.8))
            yield Finding("warning", "variables", f"{name} is set, but means nothing to Relay.", fix)


def folder(config: Config) -> Iterator[Finding]:
    data = config.data.absolute()
    nearest = next(each for each in (data, *data.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        fix = "Run this as the node's user, or give another --data."
        yield Finding("problem", "data folder", f"{nearest} is not a folder that you can write to.", fix)
        return
    free = shutil.disk_usage(nearest).free
    space = f"{data} has {byte_size(free)} free."
    if free < _LOW_SPACE:
        fix = "Free some space: on a full disk Relay refuses new work."
        yield Finding("problem" if free < _NO_SPACE else "warning", "data folder", space, fix)
    else:
        yield Finding("ok", "data folder", space)
    if not config.database_url and (mount := mount_of(data / data_folder.DATABASE)).kind != "local":
        fix = "Move it to a local disk, or use PostgreSQL."
        if mount.kind == "network":
            message = "It is on a network share, where SQLite is not safe."
        else:
            message = f"Its file system ({mount.type}) is not known to be local, as SQLite's must be."
        yield Finding("problem" if mount.kind == "network" else "warning", "data folder", message, fix)
    if data.exists() and data.stat().st_mode & 0o011:
        for file in (data / name for name in (data_folder.KEYS, data_folder.TOKEN, data_folder.DATABASE)):
            if file.exists() and file.stat().st_mode & 0o044:
                yield Finding(
                    "warning", "data folder", f"Other users can read {file}.", f"Run: chmod 700 {data}"
                )


def database(config: Config) -> Iterator[Finding]:
    file = config.data / data_folder.DATABASE
    if not config.database_url and running_node(config.data).get("database") == "postgresql":
        yield Finding(
            "warning", "database", "PostgreSQL was not checked.", "Set RELAY_DATABASE_URL here too."
        )
        return
    if not config.database_url and not file.exists():
        yield Finding("ok", "database", "There is none yet. The first start makes it.")
        return
    opening = backup_file.on_postgres(config) if config.database_url else backup_file.on_file(file)
    with backup_file.explained("read its database"), opening as tx:
        revision = revision_of(tx)
        if config.database_url:
            size, damage = tx.scalar(text("SELECT pg_database_size(current_database())")), "ok"
            if tx.scalar(text("SHOW fsync")) == "off":
                message = "PostgreSQL has fsync off, so a power cut can lose accepted jobs."
                yield Finding("warning", "database", message, "Turn it on in postgresql.conf.")
        else:
            size = tx.scalar(text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
            damage = tx.scalar(text("PRAGMA quick_check(1)"))
    known = known_revisions()
    if damage != "ok":
        yield Finding("problem", "database", f"{file} is damaged.", "Restore a backup with relay restore.")
    elif revision and revision not in known:
        yield Finding(
            "problem", "database", "It is from a newer Relay.", "Upgrade Relay, or restore a backup."
        )
    else:
        state = "up to date" if revision == known[-1] else "to be upgraded at the next start"
        kind = "PostgreSQL" if config.database_url else "SQLite"
        yield Finding("ok", "database", f"{kind}, {byte_size(size)}, {state}.")


def key(config: Config) -> Iterator[Finding]:
    file = config.data / data_folder.KEYS
    if config.secret_keys or file.exists():
        Keyring(stored_keys(config))
        yield Finding(
            "ok", "key", f"The encryption key is in {'RELAY_SECRET_KEYS' if config.secret_keys else file}."
        )
    elif (config.data / data_folder.DATABASE).exists():
        message = f"There is a database, but no {file}. Stored credentials need their key."
        yield Finding(
            "warning", "key", message, "Put the file back, or set RELAY_SECRET_KEYS as the node has it."
        )


def certificate(config: Config) -> Iterator[Finding]:
    if tls_context(config) and config.tls_certificate:
        ends = x509.load_pem_x509_certificates(config.tls_certificate.read_bytes())[0].not_valid_after_utc
        left, fix = ends - datetime.now(UTC), "Renew it, and restart Relay."
        if left < timedelta(0):
            yield Finding("problem", "TLS", f"The certificate expired on {ends:%Y-%m-%d}.", fix)
        elif left < _RENEWAL:
            yield Finding("warning", "TLS", f"The certificate expires on {ends:%Y-%m-%d}.", fix)
        else:
            yield Finding("ok", "TLS", f"The certificate is good until {ends:%Y-%m-%d}.")


def bundle(config: Config) -> Iterator[Finding]:
    if Path(editor.BUNDLE, "index.html").exists():
        yield Finding("ok", "editor", "It is installed.")
    else:
        yield Finding(
            "warning",
            "editor",
            "It was not built.",
            "Install Node.js, then Relay again with pip's --force-reinstall.",
        )


def listeners(config: Config, running: bool) -> Iterator[Finding]:
    if running:
        url = running_node(config.data).get("http", "")
        if url.startswith("http://") and not url.startswith(
            ("http://127.", "http://localhost", "http://[::1]")
        ):
            message = f"The editor is at {url}, so passwords cross the network unencrypted."
            yield Finding("warning", "listeners", message, "Set RELAY_TLS_CERTIFICATE and RELAY_TLS_KEY.")
        return
    for setting in ("http", "grpc", "hooks", "metrics"):
        try:
            if address := getattr(config, setting):
                bind(address, setting)[0].close()
        except NotNow as error:
            yield Finding("problem", "listeners", str(error))


def programs(ffmpeg_folder: str) -> Iterator[Finding]:
    try:
        missing = asyncio.run(touch([], lambda: missing_programs(NodeSettings(ffmpeg_folder=ffmpeg_folder))))
    except ShareHangs as hang:
        yield Finding("problem", "ffmpeg", f"Relay cannot look for it. {hang.refusal}")
        return
    if missing:
        message = f"Media steps cannot run without {' and '.join(sorted(missing))}."
        yield Finding(
            "warning", "ffmpeg", message, "Install ffmpeg, or name its folder in the setting ffmpeg_folder."
        )
    else:
        yield Finding("ok", "ffmpeg", "ffmpeg and ffprobe are installed.")


CHECKS: dict[str, Callable[[Config], Iterator[Finding]]] = {
    "variables": variables,
    "data folder": folder,
    "database": database,
    "key": key,
    "TLS": certificate,
    "editor": bundle,
}
