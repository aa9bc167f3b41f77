import pytest
from sqlalchemy import inspect, text

from relay.shared import clock, data_folder
from tests.core.steps import approval, failing, log, set_vars
from tests.harness import eventually, workflow
from tests.simulators.server import Drop, LoopbackServer, Reply
from tests.trigger.sources.driving import jobs_of, put, watching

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


async def test_the_database_levels_off_under_rounds_of_large_jobs_and_no_old_file_starts_again(
    sqlite_relay, data, tmp_path
):
    """benchmarks/soak.py is the same at full size."""
    relay, files_a_round, sizes = sqlite_relay, 50, []
    await relay.apply(watching(tmp_path, {"large": set_vars(text="${trigger.name | center(100000)}")}))

    async def pruned():
        return not await relay.jobs()

    def size(tx):
        return tx.scalar(text("PRAGMA page_count")) * tx.scalar(text("PRAGMA page_size"))

    for number in range(5):
        files = [put(tmp_path / f"{number}-{each}.mov") for each in range(files_a_round)]
        await jobs_of(relay, files_a_round)
        await relay.idle()
        jobs = await relay.jobs(statuses=["succeeded"])
        assert sorted(job.trigger["name"] for job in jobs) == sorted(file.name for file in files)
        sizes.append(await relay.database.read(size))
        clock.advance(31 * DAY)
        await eventually(pruned)
    assert sizes[-1] - sizes[1] < files_a_round * 100_000, sizes
    # A log that was never emptied would hold every round.
    assert (data / f"{data_folder.DATABASE}-wal").stat().st_size < 3 * sizes[0]
