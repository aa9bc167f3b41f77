"""The mount on which each storage was last seen, by the storage's path. Blank means that it was on none.

It is kept apart from the settings, so that a program which writes those again cannot erase it.
"""

from sqlalchemy import select

from relay.executor.tables import node_values
from relay.shared import jsontext
from relay.shared.database import Tx, upsert
from relay.shared.files.storages import lies_in
from relay.shared.node_settings import NodeSettings, Storage

Mounts = dict[str, str]


def stored_mounts(tx: Tx) -> Mounts:
    return jsontext.loads(tx.scalar(select(node_values.c.value).where(node_values.c.name == "mounts"))) or {}


def store_mounts(tx: Tx, mounts: Mounts) -> None:
    upsert(tx, node_values, {"name": "mounts", "value": jsontext.dumps(mounts)})


def remembered_mount(mounts: Mounts, path: str) -> str:
    """A path that is new takes the mount that is known to belong above it, which may be away just now."""
    if path in mounts:
        return mounts[path]
    return max((point for point in mounts.values() if point and lies_in(path, point)), key=len, default="")


def with_mounts(settings: NodeSettings, mounts: Mounts) -> NodeSettings:
    """The settings as steps get them: a storage with no proof of its own needs its remembered mount."""

    def completed(storage: Storage) -> Storage:
        if storage.marker or storage.mount_point:
            return storage
        return storage.model_copy(update={"mount_point": remembered_mount(mounts, storage.path)})

    return settings.model_copy(update={"storages": [completed(each) for each in settings.storages]})
