"""Work on large collections and long lists, which goes on for as long as the test does."""

import itertools
import json

from sqlalchemy import insert

from relay.executor.records.index import _plain
from relay.executor.tables import record_values, records
from tests.core.steps import for_each, log, record
from tests.harness import eventually, workflow
from tests.sickness.scene import WAITING, WORKING, in_turn
from tests.sickness.sickness import Sickness


def declaration(copies):
    fields = {"code": {"type": "text", "unique": True}, "copies": copies}
    return {"format": 1, "collection": "stock", "fields": fields}


async def fill_stock(scene, count):
    """Straight into the tables, since a commit for each record would take minutes."""
    await scene.relay.apply(declaration("integer"))
    values = {f"{number:026}": {"code": f"tape{number}", "copies": number} for number in range(count)}
    rows = [{"id": id, "created": id, "data": json.dumps(each)} for id, each in values.items()]
    index = [
        {"record_id": id, "field": field, "digest": _plain(json.dumps(value))}
        for id, each in values.items()
        for field, value in each.items()
    ]
    with scene.transaction() as tx:
        tx.execute(insert(records).values(collection="stock"), rows)
        tx.execute(insert(record_values).values(collection="stock"), index)


class RepeatedCall(Sickness):
    """A costly call is made again as soon as it is answered."""

    async def begin(self):
        self.calls = 0
        self.caller = self.scene.keep_doing(self._counted_call)

    async def _counted_call(self):
        await self.call()
        self.calls += 1

    async def confirm(self):
        await eventually(lambda: self.calls or self.caller.done())
        assert not self.caller.done(), self.caller.exception()


class FieldChange(RepeatedCall):
    """A field of 10,000 records changes to and fro, while jobs add to them."""

    cured_after_restart, count = True, 10_000

    async def prepare(self):
        await fill_stock(self.scene, self.count)
        add = record("create", values={"code": "${job.id}", "copies": 1})
        await self.scene.hook("sick", in_turn(add=add, tell=self.scene.sink.post()))
        self.types = itertools.cycle(["decimal", "integer"])

    async def begin(self):
        await super().begin()
        self.jobs = await self.scene.post_many("sick", WAITING)

    async def call(self):
        assert (await self.relay.apply(declaration(next(self.types)))).result == "updated"

    async def cure(self):
        self.caller.cancel()

    async def confirm_recovery(self):
        await super().confirm_recovery()
        (stock,) = (await self.relay.call("ListCollections")).collections
        assert stock.record_count == self.count + WAITING


class LongListOfWorkflows(RepeatedCall):
    count = 500

    async def prepare(self):
        for number in range(self.count):
            await self.relay.call("Apply", source=json.dumps(workflow({"say": log()}, f"show{number}")))

    async def call(self):
        assert len((await self.relay.call("ListWorkflows")).workflows) > self.count


class LookUpAmongManyRecords(Sickness):
    count = 100_000

    async def begin(self):
        await fill_stock(self.scene, self.count)
        find = record("find", where={"code": "tape${99999 - loop.value}"})
        await self.scene.hook("sick", {"each": for_each(list(range(50_000)), {"find": find})})
        self.jobs = await self.scene.post_many("sick", WORKING)

    async def confirm(self):
        job = await self.relay.until(self.jobs[0], lambda job: len(job.steps) > 3 or job.ended_at)
        assert job.steps[2].outputs["values"] == {"code": "tape99999", "copies": 99_999}
        await self.confirm_unfinished()
