"""What a person sees of the things that jobs wait for."""

from playwright.async_api import expect

from relay.api.v1.attention_pb2 import AttentionEntry
from relay.executor.attention.entries import raise_entry
from relay.executor.jobs import deaths
from relay.executor.jobs.control import job_row
from tests.connectors.web import answer_ok, http
from tests.files.bench import action
from tests.files.test_storages import Share
from tests.harness import workflow
from tests.outages.lines import in_time, parked
from tests.simulators.server import LoopbackServer, Reply


def card(tab, title):
    return tab.page.get_by_role("article", name=title)


async def test_a_storage_and_a_service_that_are_down_count_their_jobs_and_each_job_says_why(
    node, tab, tmp_path
):
    share = Share(tmp_path / "nas")
    await node.settings(storages=[share.setting()])
    share.unmount()
    with LoopbackServer(answer_ok) as server:
        server.fail("GET", "*", Reply(503), times=None)
        retry = {"retry": {"on": ["unavailable"], "every": "20s", "for": "6h"}}
        await node.apply(workflow({"write": action("file.write", to=f"{share.path}/a", text="x")}, "store"))
        await node.apply(workflow({"call": http(server.url, retry_window="10s") | retry}, "call"))
        stored, _, called = [await node.start(each) for each in ("store", "store", "call")]
        await parked(node, 2, "storage")

        async def both_listed():
            return len(await node.attention()) == 2

        await in_time(both_listed)
        await tab.go("/attention")
        await expect(card(tab, "Storage away")).to_contain_text("2 jobs are waiting for it.")
        await expect(card(tab, "Service down")).to_contain_text("1 job is waiting for it.")
        for job_id, cause in ((stored, "'nas'"), (called, "answered 503")):
            await tab.go(f"/jobs/{job_id}")
            await tab.sees(cause)
    await node.settings(storages=[])


async def test_a_job_that_was_set_aside_is_resumed_or_cancelled_from_its_entry(node, tab):
    await node.apply(workflow({"wait": {"type": "flow.wait", "with": {"for": "10m"}}}))
    resumed, cancelled = [(await node.waiting(await node.start())).id for _ in range(2)]

    def set_aside(tx):
        for job_id in (resumed, cancelled):
            deaths.park(tx, job_row(tx, job_id), deaths.SET_ASIDE_AFTER)
        for kind in ("workflow", "outbox"):
            raise_entry(tx, AttentionEntry(id=kind, kind=kind, message="Why."), source="a test")

    await node.database.write(set_aside)
    await tab.go("/attention")
    for title in ("Workflow cannot run here", "Job's news held up"):
        await expect(card(tab, title)).to_be_visible()
    entries = card(tab, "Job set aside")
    await tab.click("Resume job", within=entries.filter(has=tab.page.locator(f'[href$="{resumed}"]')))
    await expect(entries).to_have_count(1)
    await tab.click("Cancel job", within=entries)
    await tab.click("Cancel job", within=tab.dialog)
    await expect(entries).to_have_count(0)
    assert (await node.finished(cancelled)).status == "cancelled"
    assert (await node.job(resumed)).reason != "set_aside"
