"""Learns which mount each storage lies on, and forgets it when an administrator says so."""

import asyncio
from collections.abc import Iterable

from relay.executor.node.settings_store import Configuration, store_settings, stored_settings
from relay.executor.storages.remembered import Mounts, remembered_mount, store_mounts, stored_mounts
from relay.executor.storages.state import state_of
from relay.shared.database import Tx
from relay.shared.errors import NotFound, NotNow
from relay.shared.files.storages import is_listed_mount, lies_in, storages_of


async def remember_mounts(configuration: Configuration, paths: Iterable[str] | None = None) -> None:
    """Looks at every storage, or at those that hold the paths, and commits whatever is news."""
    node = configuration.settings
    storages = (
        node.storages if paths is None else [each for path in paths for each in storages_of(node, path)]
    )
    by_path = {each.path: each for each in storages}
    states = await asyncio.gather(*map(state_of, by_path.values()))
    seen = {path: state.mount for path, state in zip(by_path, states, strict=True)}

    def updated(mounts: Mounts, declared: Iterable[str]) -> Mounts:
        return {path: _kept(remembered_mount(mounts, path), seen.get(path, "/")) for path in declared}

    def update(tx: Tx) -> None:
        store_mounts(tx, updated(stored_mounts(tx), (each.path for each in stored_settings(tx).storages)))

    if updated(configuration.mounts, (each.path for each in node.storages)) != configuration.mounts:
        await configuration.change(update)


def _kept(remembered: str, seen: str) -> str:
    """What shows beneath a mount that is away never takes its place."""
    if lies_in(remembered or "/", seen) or (remembered and not is_listed_mount(remembered)):
        return remembered
    return seen


async def forget_mount(configuration: Configuration, name: str) -> None:
    """Takes the storage's folder as it is now, on whichever disk that is."""

    def forget(tx: Tx) -> None:
        settings, mounts = stored_settings(tx), stored_mounts(tx)
        if not (storage := next((each for each in settings.storages if each.name == name), None)):
            raise NotFound(f"There is no storage {name}.")
        point = storage.mount_point or remembered_mount(mounts, storage.path)
        if point.strip("/") and lies_in(storage.path, point) and is_listed_mount(point):
            raise NotNow(f"Storage '{name}' still lies on the mount {point}. Unmount that first.")
        freed = storage.model_copy(update={"mount_point": ""})
        storages = [freed if each is storage else each for each in settings.storages]
        store_settings(tx, settings.model_copy(update={"storages": storages}))
        store_mounts(tx, mounts | {storage.path: ""})

    await configuration.change(forget)
    await remember_mounts(configuration)
