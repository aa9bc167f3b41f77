"""One row of a queue that always fails."""

from sqlalchemy import insert, select

from relay.connectors.iconik.reports import Reports
from relay.connectors.iconik.subject import Iconik
from relay.executor.tables import outbox
from relay.shared import clock
from tests.harness import eventually
from tests.iconik.conftest import Runner
from tests.iconik.test_report_job import REPORT
from tests.simulators.iconik import IconikSimulator
from tests.simulators.iconik.samples import add_samples


def attention_in_time(relay, count):
    async def listed():
        clock.advance(2)
        return len(entries := await relay.attention()) == count and [entries]

    return eventually(listed)


async def test_notes_that_always_fail_back_off_and_are_listed_while_the_others_go_on(relay, monkeypatch):
    tries, sick = [], {"000-refused"}

    async def note(self, note):
        tries.append(note.job_id)
        if note.job_id in sick:
            raise RuntimeError

    def left():
        return relay.database.read(lambda tx: set(tx.scalars(select(outbox.c.job_id))))

    async def only(*job_ids):
        return await left() == set(job_ids)

    monkeypatch.setattr(Iconik, "note", note)
    ids = ["000-refused", *(f"{number:03}" for number in range(1, 250))]
    rows = [
        {"job_id": each, "note": f'{{"jobId": "{each}", "ended": true}}', "sender": "gone"} for each in ids
    ]
    rows.append({"job_id": "000-torn", "note": '{"jobId": ', "sender": "gone"})
    await relay.database.write(lambda tx: tx.execute(insert(outbox), rows))
    await eventually(lambda: only("000-refused", "000-torn"))
    (entries,) = await attention_in_time(relay, 2)
    assert {(each.kind, each.job_id) for each in entries} == {
        ("outbox", "000-refused"),
        ("outbox", "000-torn"),
    }

    before = len(tries)
    for _ in range(20):
        await relay.node.services["executor"].parts.outbox.deliver()
    assert len(tries) - before <= 2
    sick.clear()
    ((entry,),) = await attention_in_time(relay, 1)
    assert (entry.job_id, await left()) == ("000-torn", {"000-torn"})


async def test_an_iconik_report_that_always_raises_is_listed_while_the_others_go_on(
    sqlite_relay, monkeypatch
):
    send, first = Reports._send, []

    async def broken(self, row):
        first.append(row.job_id)
        if row.job_id == first[0]:
            raise RuntimeError
        await send(self, row)

    monkeypatch.setattr(Reports, "_send", broken)
    with IconikSimulator() as iconik:
        add_samples(iconik)
        run = await Runner(sqlite_relay).connect(iconik)
        sick = await run.steps({"it": REPORT})
        await eventually(lambda: first)
        well = await run.steps({"it": REPORT})
        await eventually(lambda: iconik.jobs[well.step["it"].outputs["job_id"]]["status"] == "FINISHED")
        ((entry,),) = await attention_in_time(sqlite_relay, 1)
        assert (entry.kind, entry.job_id) == ("iconik_report", sick.id)
