"""The last release beside today's code on one PostgreSQL, as in a rolling upgrade."""

import asyncio
from contextlib import AsyncExitStack

import grpc
import psycopg
import pytest

from tests.catdv.house import in_turn
from tests.connectors.web import http
from tests.harness import Client, NodeProcess, eventually, workflow
from tests.harness.ports import free_port
from tests.harness.processes import ADMIN_TOKEN, SHARED_VARIABLES, Process
from tests.hooks.hooked import LOG, SECRET, hooked
from tests.operations.posting import posted
from tests.releases.released_code import check_out, has_commit, releases
from tests.simulators.server import Reply

LAST = releases()[-1]["commit"]
SERVICES = ("gateway", "trigger", "executor", "connectors")
KEYS = {"RELAY_SECRET_KEYS": "encryption-key-for-tests-only-0123456789"}
pytestmark = pytest.mark.skipif(not has_commit(LAST), reason=f"This clone lacks the last release, {LAST}")


class TwoReleases:
    """One replica of each service in each release. Each calls only the other release's."""

    def __init__(self, folder, database_url, released):
        self.old, self.new, self.through = {}, {}, {}
        grpc_of = {(age, name): f"127.0.0.1:{free_port()}" for age in ("old", "new") for name in SERVICES}
        for age, other, replicas in (("old", "new", self.old), ("new", "old", self.new)):
            variables = SHARED_VARIABLES | KEYS | (released if age == "old" else {})
            variables |= {f"RELAY_{name.upper()}_ADDRESS": grpc_of[other, name] for name in SERVICES[1:]}
            variables |= {
                "RELAY_DATA": str(folder / "data"),
                "RELAY_DATABASE_URL": database_url,
                "RELAY_SERVICE_TOKEN": "service-token-for-tests-only",
                "RELAY_HTTP": f"127.0.0.1:{free_port()}",
                "RELAY_LEASE_SECONDS": "15",
            }
            for name in SERVICES:
                own = variables | {"RELAY_GRPC": grpc_of[age, name]}
                replicas[name] = Process(["serve", name], own, folder / f"{age}-{name}.log")
            self.through[age] = Client(
                grpc_of[age, "gateway"], f"http://{variables['RELAY_HTTP']}", ADMIN_TOKEN
            )

    async def close(self):
        for client in self.through.values():
            await client.close()
        for process in (*self.old.values(), *self.new.values()):
            await process.kill()


async def start(*processes):
    await asyncio.gather(*(process.start() for process in processes))


async def reachable(relay, *rpc_names):
    async def answers():
        try:
            return [await relay.call(name) for name in rpc_names]
        except grpc.aio.AioRpcError:
            return None

    await eventually(answers)


async def deliver(gateway, workflow_id, key):
    """Sends a webhook as a patient caller would, and returns its job's id."""

    async def accepted():
        headers = {"X-Relay-Secret": SECRET, "Idempotency-Key": key}
        answer = await gateway.http.post(f"/hooks/{workflow_id}", json={"key": key}, headers=headers)
        return answer.status_code == 202 and answer.json()["run_id"]

    return await eventually(accepted)


def everyday_steps(sink, media):
    """A remote write, a download, a copy and a record, with only what the last release knows."""
    key = "${trigger.payload.key}"
    fetch = {"url": f"{sink.url}/file", "save_to": f"{media}/{key}.json"}
    return in_turn(
        post={"type": "http.request", "with": {"method": "POST", "url": f"{sink.url}/{key}"}},
        fetch={"type": "http.request", "with": fetch},
        copy={"type": "file.copy", "with": {"source": "${steps.fetch.path}", "to": f"{media}/copies/"}},
        note={"type": "record.create", "with": {"collection": "seen", "values": {"key": key}}},
    )


def stored_state(url, job_id):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT state, claim FROM jobs WHERE id = %s", [job_id]).fetchone()


async def test_jobs_pass_between_the_releases_and_the_older_gets_none_that_it_cannot_read(
    new_url, sink, tmp_path
):
    released, media = check_out(LAST, tmp_path / "released"), tmp_path / "media"
    (media / "in").mkdir(parents=True)
    steps = everyday_steps(sink, media)
    ask = {"ask": {"type": "flow.approval", "with": {"question": "Go?"}, "next": {"approved": "say"}}} | LOG
    async with NodeProcess(tmp_path, new_url, **released | KEYS) as node:
        await node.client.credential("hook", "webhook_secret", secret=SECRET)
        await node.client.apply({"format": 1, "collection": "seen", "fields": {"key": "text"}})
        await node.client.apply(hooked(steps, "saved-by-old", credential="hook"))
        await node.client.apply(workflow(ask, "asking"))
        look_up = {"type": "record.get", "with": {"collection": "seen", "where": {"key": "first"}}}
        await node.client.apply(workflow({"look_up": look_up}, "reading"))
        await node.client.settings(storages=[{"name": "media", "path": str(media)}], poll_seconds=0.2)
        await node.terminate()

    async with AsyncExitStack() as stack:
        both = TwoReleases(tmp_path, new_url, released)
        stack.push_async_callback(both.close)
        old, new = both.old, both.new
        # Each gateway leads to the other release's executor.
        old_gateway = new_executor = both.through["old"]
        new_gateway = old_executor = both.through["new"]
        await start(*old.values())
        await start(new["gateway"], new["trigger"], new["connectors"])
        await reachable(old_executor, "ListJobs")

        # Old gateway, new trigger, old executor, new connectors.
        job = await old_executor.finished(await deliver(old_gateway, "saved-by-old", "first"))
        assert job.status == "succeeded", job
        sink.fail("POST", "/put-off", Reply(503, headers={"retry-after": "4"}))
        put_off = http(f"{sink.url}/put-off", "POST", refusal_statuses=[503])
        job = await old_executor.run({"put_off": put_off}, id="backing-off")
        first, second = sink.received("POST", "/put-off")
        assert (job.status, job.step["put_off"].retry_wait_seconds) == ("succeeded", 0)
        assert second.at - first.at >= 4
        sink.requests[:] = [each for each in sink.requests if each.path != "/put-off"]
        begun_by_old = (await old_executor.waiting(await old_executor.start("asking"))).id

        # New gateway, old trigger, new executor, old connectors.
        await start(new["executor"])
        await reachable(new_executor, "ListJobs")
        await new_executor.settings(storages=[{"name": "media", "path": str(media), "file_mode": "0664"}])
        await new_executor.apply(hooked(steps, "saved-by-new", credential="hook"))
        job = await new_executor.finished(await deliver(new_gateway, "saved-by-new", "second"))
        assert job.status == "succeeded", job
        assert (await old_executor.job(job.id)).step["copy"].outputs == job.step["copy"].outputs

        fetch = {"url": f"{sink.url}/file", "save_to": f"{media}/first.json", "if_exists": "overwrite"}
        await new_executor.apply(workflow({"fetch": {"type": "http.request", "with": fetch}}, "novel"))
        watch = {"type": "trigger.watch_folder", "with": {"path": f"{media}/in", "settle": "100ms"}}
        await new_executor.apply(workflow(LOG, "watching", trigger=watch))
        old["executor"].freeze()
        begun_by_new = (await new_executor.waiting(await new_executor.start("asking"))).id
        old["executor"].thaw()
        await new["executor"].terminate()

        # Alone now, the old executor accepts a job, wakes one and cancels one, and takes none of them.
        before = stored_state(new_url, begun_by_new)
        novel, unwanted = await old_executor.start("novel"), await old_executor.start("novel")
        reading = await old_executor.start("reading")
        await old_executor.call("CancelJobs", ids=[unwanted])
        for entry in await old_executor.attention():
            if entry.kind == "approval":
                await old_executor.call("DecideApproval", id=entry.id, approved=True)
        assert (await old_executor.finished(begun_by_old)).status == "succeeded"
        for job_id in (novel, unwanted, reading, begun_by_new):
            job = await old_executor.until(job_id, lambda job: job.reason == "upgrade" or job.ended_at)
            assert (job.ended_at, "executor of a newer release" in job.message) == (None, True), job
        assert stored_state(new_url, begun_by_new) == before

        # The new executor takes them. Its connectors is old, and does not know the step's `if_exists`.
        await start(new["executor"])
        for job_id in (begun_by_new, reading):
            assert (await old_executor.finished(job_id)).status == "succeeded"
        assert (await old_executor.finished(unwanted)).status == "cancelled"
        job = await old_executor.until(
            novel, lambda job: "connectors of a newer" in job.message or job.ended_at
        )
        assert (job.status, job.reason) == ("waiting", "upgrade"), job

        await new["trigger"].terminate()
        (media / "in/clip.mov").write_bytes(b"a clip")
        (watched,) = await eventually(lambda: old_executor.jobs(workflow="watching", statuses=["succeeded"]))
        assert watched.file_name == "clip.mov"

        await old["connectors"].terminate()
        del old["connectors"].variables["PYTHONPATH"]
        await start(old["connectors"])
        assert (await old_executor.finished(novel)).status == "succeeded"
        assert [path for path in posted(sink) if path != "file"] == ["first", "second"]
        assert sorted(file.name for file in (media / "copies").iterdir()) == ["first.json", "second.json"]
        assert not await old_executor.jobs(statuses=["failed"])
        assert "Traceback" not in "".join(each.output() for each in (*old.values(), *new.values()))
