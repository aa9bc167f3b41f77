"""The node's settings, and the revision by which replicas notice that settings or workflows have changed."""

import asyncio
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from sqlalchemy import bindparam, select

from relay.executor.storages.remembered import Mounts, stored_mounts, with_mounts
from relay.executor.tables import node_values
from relay.shared import jsontext
from relay.shared.database import Database, Tx, lock, run_often, upsert
from relay.shared.database.base import T
from relay.shared.ids import new_id
from relay.shared.node_settings import NodeSettings, Storage

_VALUE = select(node_values.c.value).where(node_values.c.name == bindparam("name"))
_SAVES_KEPT = 32


def stored_settings(tx: Tx) -> NodeSettings:
    stored = tx.scalar(_VALUE, {"name": "settings"})
    return NodeSettings.model_validate_json(stored, extra="ignore") if stored else NodeSettings()


def store_settings(tx: Tx, settings: NodeSettings) -> None:
    """Keeps the stored settings that only a newer release knows, and those of each storage that stays."""
    before = jsontext.loads(tx.scalar(_VALUE, {"name": "settings"})) or {}
    after = _unknown(before, NodeSettings) | settings.model_dump(mode="json", exclude_defaults=True)
    of_storages = {each["name"]: _unknown(each, Storage) for each in before.get("storages", ())}
    for storage in after.get("storages", ()):
        storage |= of_storages.get(storage["name"], {})
    upsert(tx, node_values, {"name": "settings", "value": jsontext.dumps(after)})


def _saves(tx: Tx) -> list[list[str]]:
    """The latest saves, oldest first: the revision before each, the one after it, and the workflow's id."""
    return jsontext.loads(run_often(tx, _VALUE, {"name": "saves"}).scalar()) or []


def _unknown(stored: dict[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    return {name: value for name, value in stored.items() if name not in model.model_fields}


class Configuration:
    def __init__(self, database: Database) -> None:
        # As steps get them, with each storage's remembered mount filled in. Never store these.
        self.settings = NodeSettings()
        self.mounts: Mounts = {}
        # Set, and replaced, at each change.
        self.changed = asyncio.Event()
        self.on_change: Callable[[], object] = lambda: None
        self._database = database
        self._revision: str | None = None
        self._refreshing = asyncio.Lock()

    async def change(self, work: Callable[[Tx], T], workflow: str | None = None) -> T:
        """Commits a change to workflows, tests or settings, which this executor then knows of.

        Naming the one `workflow` that it changes spares every executor from reading the others again.
        """

        def revised(tx: Tx) -> T:
            self.revise(tx, workflow)
            return work(tx)

        result = await self._database.write(revised)
        await self.refresh()
        return result

    @staticmethod
    def revision(tx: Tx) -> str:
        return run_often(tx, _VALUE, {"name": "revision"}).scalar() or ""

    @staticmethod
    def revise(tx: Tx, workflow: str | None = None) -> None:
        """Call it before changing a workflow, a test or the settings: it also keeps such changes in turn."""
        lock(tx, "configuration")
        values = {"revision": new_id()}
        if workflow is not None:
            save = [Configuration.revision(tx), values["revision"], jsontext.printable(workflow)]
            values["saves"] = jsontext.dumps([*_saves(tx), save][-_SAVES_KEPT:])
        upsert(tx, node_values, [{"name": name, "value": value} for name, value in values.items()])

    @staticmethod
    def saved_between(tx: Tx, earlier: str, later: str) -> set[str] | None:
        """The workflows that changed between two revisions. None if any of them may have."""
        changed, revision = set(), earlier
        for before, after, workflow in _saves(tx):
            if before == revision != later:
                changed.add(workflow)
                revision = after
        return changed if revision == later else None

    async def refresh(self) -> None:
        def read(tx: Tx) -> tuple[str, NodeSettings, Mounts] | None:
            revision = self.revision(tx)
            return None if revision == self._revision else (revision, stored_settings(tx), stored_mounts(tx))

        async with self._refreshing:
            if fresh := await self._database.read(read):
                self._revision, stored, self.mounts = fresh
                self.settings = with_mounts(stored, self.mounts)
                self.on_change()
                changed, self.changed = self.changed, asyncio.Event()
                changed.set()
