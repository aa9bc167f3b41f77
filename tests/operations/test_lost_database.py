import asyncio

from tests.gateway.visitors import code_of, over_http
from tests.harness import eventually
from tests.harness.in_process import InProcess
from tests.hooks.hooked import SECRET, feed, job_of, states
from tests.operations.posting import posted, posting
from tests.simulators.server import Hang


async def test_a_lost_postgresql_refuses_new_work_clearly_loses_nothing_and_heals_without_a_restart(
    data, postgres, postgres_url, sink
):
    async with InProcess(data, postgres_url, lease_seconds=2) as relay:

        def offer(key):
            return relay.http.post("/hooks/flow", json={"key": key}, headers={"Idempotency-Key": key})

        async def accepted(key):
            return answer if (answer := await offer(key)).status_code == 202 else None

        await relay.apply(posting(sink))
        await relay.call(
            "SaveIconikJob", job={"job_type": "x", "name": "X", "contexts": ["ASSET"]}, secret=SECRET
        )
        await relay.settings(job_cap=1)
        sink.fail("POST", "/sending", hang := Hang())
        before = [await offer("sending"), await offer("queued")]
        await eventually(hang.reached.is_set)

        await asyncio.to_thread(postgres.stop)
        try:
            hang.release()
            for refused in (await offer("refused"), await relay.http.post("/iconik/x")):
                assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
                assert "cannot use its database" in refused.json()["error"]
                # Anyone may call a webhook's address, so the answer does not say where the database is.
                assert str(postgres.port) not in refused.text
            assert (
                await code_of(relay.start()) == await code_of(over_http(relay, "ListJobs")) == "unavailable"
            )
            # Past its leases, and long enough for every background loop to meet the loss.
            await asyncio.sleep(3)
            assert [(await relay.http.get(path)).status_code for path in ("/healthz", "/readyz")] == [
                200,
                503,
            ]
        finally:
            await asyncio.to_thread(postgres.start)

        after = await eventually(lambda: accepted("refused"))
        await eventually(lambda: len(posted(sink)) >= 3)

        async def calls_work():
            return {await code_of(relay.call("ListJobs")) for _ in range(12)} == {"ok"}

        await eventually(calls_work)
        assert [(await job_of(relay, each)).status for each in (*before, after)] == ["succeeded"] * 3
        assert posted(sink) == ["queued", "refused", "sending"]
        assert 503 in [each.status for each in await feed(relay)]
        assert (await relay.http.get("/readyz")).status_code == 200

        async def armed():
            return (await states(relay))["flow", "start"].state == "armed"

        await eventually(armed)
