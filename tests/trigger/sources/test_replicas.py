"""Two trigger replicas on PostgreSQL."""

from relay.shared import clock
from tests.harness.in_process import InProcess
from tests.harness.processes import Cluster
from tests.harness.waiting import eventually
from tests.trigger.sources.driving import (
    jobs_of,
    put,
    set_clock,
    state_when,
    triggered_by,
    watching,
    why_when,
)
from tests.trigger.sources.queues import click, job_for


async def test_every_source_moves_to_the_replica_that_is_left_and_starts_nothing_twice(
    tmp_path, folder, queue, postgres_url
):
    async with Cluster(tmp_path, postgres_url, trigger=2) as cluster:
        relay, (first, second) = cluster.client, cluster.trigger
        await queue.consume(relay)
        await relay.apply(watching(folder, sidecars=["{basename}.xml"]) | {"id": "watch"})
        await relay.apply(triggered_by("schedule", {"every": "1s"}, id="tick"))
        put(folder / "lonely.mov")
        for _ in range(4):  # Calls are spread over the replicas.
            await why_when(relay, folder / "lonely.mov", "waiting_for_companion")
        names = []

        async def every_source_works(name):
            names.append(put(folder / f"{name}.mov").name)
            put(folder / f"{name}.xml")
            await job_for(relay, queue.send(click(name)))
            await jobs_of(relay, len(names), "watch")
            ticks = len(await relay.jobs(workflow="tick"))

            async def ticked():
                return len(await relay.jobs(workflow="tick")) > ticks

            await eventually(ticked)

        await every_source_works("both")
        first.freeze()
        await every_source_works("first frozen")
        first.thaw()
        await second.kill()
        await every_source_works("second killed")
        await cluster.executor[0].kill()
        await why_when(relay, put(folder / "lonely.xml").with_suffix(".mov"), "unreachable")
        await cluster.executor[0].start()
        await why_when(relay, folder / "lonely.mov", "started")
        await eventually(queue.is_empty)
        assert [job.file_name for job in await jobs_of(relay, 4, "watch")] == [*names, "lonely.mov"]
        await jobs_of(relay, 3)
        instants = [job.trigger["scheduled_at"] for job in await relay.jobs(workflow="tick")]
        assert len(instants) == len(set(instants))


async def test_no_instant_runs_twice_when_the_clock_jumps_on_and_back(tmp_path, postgres_url, monkeypatch):
    def node(name):
        return InProcess(tmp_path / name, postgres_url, secret_keys="one-key-for-both-nodes-0123456789abc")

    async def next_run_is(hour):
        def is_planned(state):
            return state.next_run_at.ToDatetime().hour == hour

        return await state_when(relay, is_planned, moving=0.5)

    set_clock("2099-01-01T00:30Z")
    async with node("first") as first, node("second") as relay:
        await relay.apply(triggered_by("schedule", {"cron": "0 * * * *", "timezone": "UTC"}))
        set_clock("2099-01-01T06:00:01Z")
        assert (await next_run_is(7)).missed == 5
        now = clock.now  # Timers are not set back with the clock.
        monkeypatch.setattr(clock, "now", lambda: now() - 2 * 3600)
        await next_run_is(5)
        for hour, replica in ((5, first), (6, relay), (7, first)):
            await replica.restart()
            await next_run_is(hour)
            set_clock(f"2099-01-01T{hour:02}:00:01Z")
            await next_run_is(hour + 1)
        assert sorted(job.trigger["scheduled_at"][11:13] for job in await relay.jobs()) == ["05", "06", "07"]
