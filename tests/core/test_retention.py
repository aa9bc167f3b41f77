import pytest
from sqlalchemy import inspect, text

from relay.shared import clock
from tests.core.steps import approval, failing, log
from tests.harness import eventually, workflow
from tests.simulators.server import Drop, LoopbackServer, Reply

DAY = 86400


@pytest.fixture
def sink():
    with LoopbackServer(None) as server:
        server.fail("POST", "/lost", Drop(), times=None)
        server.fail("POST", "/kept", Reply(200), times=None)
        yield server


async def test_old_history_goes_with_all_that_hangs_on_it_and_open_matters_stay(relay, sink):
    def post(path, **more):
        return {"type": "http.request", "with": {"method": "POST", "url": sink.url + path}, **more}

    write = {"type": "file.write", "with": {"to": "${job.scratch}/a.txt", "text": "a"}, "next": "bad"}
    old = await relay.run({"post": post("/kept", next="write"), "write": write, "bad": failing()})
    unknown = await relay.run({"post": post("/lost")})
    await relay.apply(workflow({"ask": approval()}))
    waiting = await relay.waiting(await relay.start())
    clock.advance(29 * DAY)
    recent = await relay.run({"say": log()})
    assert (relay.config.scratch_folder / old.id).exists() and len(await relay.jobs()) == 4

    async def pruned():
        return [job.id for job in await relay.jobs()] == [recent.id, waiting.id, unknown.id]

    def mentions(tx):
        tables = [
            name for name in inspect(tx).get_table_names() if name not in ("audit_log", "news", "custody")
        ]
        return [name for name in tables if old.id in str(tx.execute(text(f"SELECT * FROM {name}")).all())]

    clock.advance(2 * DAY)
    await eventually(pruned)
    assert [name for name in await relay.database.read(mentions) if not name.startswith("pgqueuer")] == []
    assert not (relay.config.scratch_folder / old.id).exists()
