"""Faults within Relay: rows that cannot be dealt with, a loop that raises, and a wrong service token."""

import json

from sqlalchemy import delete, insert, select, text

from relay.executor.attention.entries import CONNECTORS, UNKNOWN_OUTCOME
from relay.executor.tables import attention, outbox
from tests.harness import Cluster, eventually
from tests.sickness.scene import WAITING, action
from tests.sickness.sickness import Sickness

# More than are delivered in one batch.
BAD_ROWS = [f"bad{number}" for number in range(120)]


class UnreadableOutboxRows(Sickness):
    """Left by an executor that has gone. A good row that comes after them must be delivered."""

    cause = "cannot be read"

    def note(self, job_id):
        return "{cut short"

    async def begin(self):
        with self.scene.transaction() as tx:
            rows = [{"job_id": each, "note": self.note(each), "sender": "gone"} for each in BAD_ROWS]
            tx.execute(insert(outbox), rows)

    async def confirm(self):
        def left():
            with self.scene.transaction() as tx:
                return set(tx.scalars(select(outbox.c.job_id)))

        await eventually(lambda: self.cause in str(self.scene.errors_logged()), what=self.scene.errors_logged)
        with self.scene.transaction() as tx:
            note = json.dumps({"jobId": "good", "claim": 1, "ended": True})
            tx.execute(insert(outbox), {"job_id": "good", "note": note, "sender": "gone"})
        await eventually(lambda: "good" not in left())
        assert left() >= set(BAD_ROWS)


class RefusedOutboxRows(UnreadableOutboxRows):
    """Connectors answers INTERNAL to each, since the database refuses what it writes for them."""

    cause = "INTERNAL"

    def note(self, job_id):
        return json.dumps({"jobId": job_id, "claim": 2, "ended": True})

    async def prepare(self):
        on_postgres = "ALTER TABLE connectors_fences ADD CHECK (left(job_id, 3) <> 'bad')"
        on_sqlite = (
            "CREATE TRIGGER refuse BEFORE INSERT ON connectors_fences WHEN substr(NEW.job_id, 1, 3) = 'bad' "
            "BEGIN SELECT RAISE(ABORT, 'damaged'); END"
        )
        with self.scene.transaction() as tx:
            tx.execute(text(on_postgres if self.scene.database_url else on_sqlite))


class RaisingLoop(Sickness):
    """The loop that keeps the attention list up to date meets a damaged entry, and leaves a stale one."""

    cured_live = True

    async def begin(self):
        blank = dict.fromkeys(("message", "advice", "workflow", "job_id", "step"), "")
        entry = blank | {"visit": 0, "since": 0, "closed": False, "facts": json.dumps({"needs": []})}
        damaged = entry | {"id": "damaged", "source": "job", "kind": UNKNOWN_OUTCOME}
        with self.scene.transaction() as tx:
            tx.execute(insert(attention), damaged)
        await eventually(self._raised)
        with self.scene.transaction() as tx:
            tx.execute(insert(attention), entry | {"id": "stale", "source": CONNECTORS, "kind": "seat"})

    def _raised(self):
        return [line for line in self.scene.errors_logged() if "concerns" in line and "KeyError" in line]

    async def confirm(self):
        assert {each.id for each in await self.relay.attention()} == {"damaged", "stale"}

    async def cure(self):
        with self.scene.transaction() as tx:
            tx.execute(delete(attention).where(attention.c.id == "damaged"))

    async def recovers(self):
        async def caught_up():
            return not await self.relay.attention()

        await self.scene.as_time_passes(caught_up, self.scene.errors_logged)


class WrongServiceToken(Sickness):
    """Connectors has a token of its own. That cannot be on SQLite, where one process makes one for all."""

    databases = ("postgres",)

    async def open(self):
        scene = self.scene
        cluster = Cluster(scene.folder, scene.database_url, RELAY_GRACE_SECONDS="0.5")
        await scene.stack.enter_async_context(cluster)
        scene.relay, scene.processes, (self.connectors,) = (
            cluster.client,
            cluster.processes,
            cluster.connectors,
        )

    async def begin(self):
        await self.scene.hook("sick", {"tell": self.scene.sink.post()})
        await self.scene.hook("local", {"sum": action("file.checksum", source=str(self.scene.clip))})
        await self.connectors.terminate()
        self.connectors.variables["RELAY_SERVICE_TOKEN"] = "another-token-for-tests-only"
        await self.connectors.start()
        self.jobs = await self.scene.post_many("sick", WAITING)

    async def confirm(self):
        for each in self.jobs:
            await self.relay.until(each, lambda job: "token" in job.message.lower())
        assert "token" in str(self.scene.errors_logged()).lower()
        await self.confirm_unfinished()

    async def other_job_ends(self):
        assert (await self.relay.finished(await self.scene.post("local"))).status == "succeeded"
