"""What is checked of a step's paths before the step runs."""

import asyncio
import os

from relay.executor.storages.state import last_seen_at, state_of
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import ShareHangs, touch
from relay.shared.files.storages import lies_in, storages_of, waiting_for
from relay.shared.node_settings import NodeSettings, Storage


async def guard_paths(
    node: NodeSettings, reads: list[str], writes: list[str], from_payload: list[str], scratch: list[str]
) -> None:
    """Raises StepWaits while a storage is away, and StepFailed for a path that is not allowed.

    `scratch` are the working folders that the job may use: its own, and its ancestors'.
    """
    paths = [path for path in dict.fromkeys([*reads, *writes, *from_payload]) if "\0" not in path]
    # By name first, so that a wait names its storage.
    await _require_usable(node, paths, writes)
    real = await touch(paths, lambda: _resolve(paths))
    real_storages = await _real_folders(node, real)
    for storage, folder in real_storages:
        if reached := [
            path for path in paths if lies_in(real[path], folder) and not lies_in(path, storage.path)
        ]:
            await _require(storage, any(path in writes for path in reached))
    for path in paths:
        if any(lies_in(real[path], folder) for _, folder in real_storages):
            continue
        if path in from_payload:
            rule = "A path that comes from a payload must lie in one of the node's storages"
        elif node.confine_to_storages and not await _lies_in_scratch(real[path], scratch):
            rule = "This node confines file actions to its storages"
        elif holders := storages_of(node, path):
            rule = f"A symbolic link leads out of storage '{holders[0].name}'"
        else:
            continue
        raise StepFailed(ErrorKind.PERMISSION, f"{rule}, so {path} cannot be used.")


async def _require_usable(node: NodeSettings, paths: list[str], writes: list[str]) -> None:
    written = {holders[0].name for path in writes if (holders := storages_of(node, path))}
    for storage in node.storages:
        if any(lies_in(path, storage.path) for path in paths):
            await _require(storage, storage.name in written)


async def _require(storage: Storage, written: bool) -> None:
    state = await state_of(storage)
    if state.hangs:
        raise ShareHangs(state.mount, waiting_for(storage, state.problem).message)
    if not state.present:
        raise waiting_for(storage, state.problem)
    if written and state.problem:
        raise StepFailed(ErrorKind.NO_SPACE, f"Storage '{storage.name}' is too full: {state.problem}.")


async def _real_folders(node: NodeSettings, real: dict[str, str]) -> list[tuple[Storage, str]]:
    """The storages that the paths may lie in, each with its links resolved."""
    named = [each for each in node.storages if any(lies_in(path, each.path) for path in real)]
    folders = {each.name: await last_seen_at(each) for each in named}
    if not all(any(lies_in(path, folder) for folder in folders.values()) for path in real.values()):
        found = await asyncio.gather(*map(last_seen_at, node.storages))
        return list(zip(node.storages, found, strict=True))
    return [(each, folders[each.name]) for each in named]


def _resolve(paths: list[str]) -> dict[str, str]:
    # Actions tidy a path by name before they use it, so this must too.
    return {path: os.path.realpath(os.path.abspath(path)) for path in paths}


async def _lies_in_scratch(real: str, scratch: list[str]) -> bool:
    # By name first, since the scratch folder may lie on a share that this step does not need.
    if not any(os.path.basename(folder) in real.split("/") for folder in scratch):
        return False
    return any(lies_in(real, each) for each in (await touch(scratch, lambda: _resolve(scratch))).values())
