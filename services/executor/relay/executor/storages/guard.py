"""What is checked of a step's paths before the step runs."""

import os

from relay.executor.storages.state import state_of
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.storages import lies_in, storages_of, waiting_for
from relay.shared.node_settings import NodeSettings, Storage
from relay.shared.threads import start_thread


async def guard_paths(
    node: NodeSettings, reads: list[str], writes: list[str], from_payload: list[str], scratch: list[str]
) -> None:
    """Raises StepWaits while a storage is away, and StepFailed for a path that is not allowed.

    `scratch` are the working folders that the job may use: its own, and its ancestors'.
    """
    paths = [path for path in dict.fromkeys([*reads, *writes, *from_payload]) if "\0" not in path]
    # By name first, as following links into a share that hangs would hang too.
    await _require_usable(node, paths, writes)
    real_storages, real_scratch, real = await start_thread(lambda: _resolve(node, paths, scratch))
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
        elif node.confine_to_storages and not any(lies_in(real[path], each) for each in real_scratch):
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
    if not state.present:
        raise waiting_for(storage, state.problem)
    if written and state.problem:
        raise StepFailed(ErrorKind.NO_SPACE, f"Storage '{storage.name}' is too full: {state.problem}.")


def _resolve(
    node: NodeSettings, paths: list[str], scratch: list[str]
) -> tuple[list[tuple[Storage, str]], list[str], dict[str, str]]:
    # Actions tidy a path by name before they use it, so this must too.
    real = {path: os.path.realpath(os.path.abspath(path)) for path in paths}
    # A storage that this step does not name may be hanging, so it is looked at only when it must be.
    named = [each for each in node.storages if any(lies_in(path, each.path) for path in paths)]
    folders = {each.name: os.path.realpath(each.path) for each in named}
    if not all(any(lies_in(path, folder) for folder in folders.values()) for path in real.values()):
        folders = {each.name: os.path.realpath(each.path) for each in node.storages} | folders
    storages = [(each, folders[each.name]) for each in node.storages if each.name in folders]
    return storages, [os.path.realpath(folder) for folder in scratch], real
