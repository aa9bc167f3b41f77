import json
import re

import pytest
from playwright.async_api import expect

from tests.harness import eventually, workflow
from tests.simulators.catdv.seed import KEYWORDS, STATE
from tests.simulators.iconik import IconikSimulator

SAY = {"say": {"type": "log", "with": {"message": "hello"}}}
OPEN_WEBHOOK = {"type": "trigger.webhook", "with": {"auth": "none"}}


async def open_trigger(node, tab, trigger):
    await node.apply(workflow(SAY, trigger=trigger))
    await tab.go("/workflows/flow?step=start")


async def test_the_webhook_url_is_shown_only_once_the_node_has_confirmed_it(node, tab):
    await tab.page.route("**/GetWebhookAddress", lambda route: route.abort())
    await open_trigger(node, tab, OPEN_WEBHOOK)
    await tab.sees("The URL could not be loaded")
    await expect(tab.bench.get_by_role("button", name="Retry")).to_be_visible()
    await tab.no_longer_sees("/hooks/flow")
    await tab.page.unroute("**/GetWebhookAddress")
    await tab.sees(f"curl '{node.url}/hooks/flow'")


async def test_a_failed_copy_says_so_and_leaves_the_text_to_select(node, tab):
    await tab.page.add_init_script(
        "navigator.clipboard.writeText = () => Promise.reject(new Error('denied'))"
    )
    await open_trigger(node, tab, OPEN_WEBHOOK)
    await tab.click("Generate a secret")
    await tab.click("Copy the secret")
    await tab.sees("The secret could not be copied")
    await tab.bench.get_by_text(re.compile("^[0-9a-f]{48}$")).click()
    secret = await tab.page.evaluate("getSelection().toString()")

    await tab.save(version=2)
    await tab.no_longer_sees(secret)

    async def answer(shown):
        return (await node.http.post("/hooks/flow", headers={"X-Relay-Secret": shown})).status_code

    async def only_the_secret_is_accepted():
        return (await answer("wrong"), await answer(secret)) == (401, 202)

    await eventually(only_the_secret_is_accepted)


async def test_recent_calls_are_fetched_only_while_open_and_outlive_a_failing_feed(node, tab):
    await open_trigger(node, tab, OPEN_WEBHOOK)
    await node.http.post("/hooks/flow", content="{broken")
    await tab.sees(f"{node.url}/hooks/flow")
    assert "ListWebhookRequests" not in tab.calls

    await tab.click("Recent calls")
    feed = tab.page.get_by_role("region", name="Recent calls")
    await tab.sees("1 call, updated", feed)
    await tab.page.route("**/ListWebhookRequests", lambda route: route.abort())
    await tab.sees("could not be refreshed", feed)
    await expect(feed.get_by_role("listitem")).to_contain_text("400")
    await tab.page.unroute("**/ListWebhookRequests")
    await tab.no_longer_sees("could not be refreshed")

    await tab.click("Clear view")
    await tab.sees("0 calls", feed)
    assert len((await node.call("ListWebhookRequests", workflow="flow", trigger="start")).requests) == 1


async def test_a_schedule_shows_the_next_runs_of_the_draft_or_why_it_cannot_arm(node, tab):
    await open_trigger(node, tab, {"type": "trigger.schedule", "with": {"cron": "30 7 * * 4"}})
    runs = tab.page.get_by_role("region", name="Next runs")
    await expect(runs.get_by_role("listitem")).to_have_text([re.compile("Thu .* 07:30")] * 5)
    await tab.sees("Next run:")
    await tab.type("Cron", "61 * * * *")
    await tab.sees("It cannot arm", runs)
    await tab.pick("Weekly")
    await tab.type("Days", "mon")
    await tab.type("Time", "06:15")
    await expect(runs.get_by_role("listitem")).to_have_text([re.compile("Mon .* 06:15")] * 5)


async def test_a_watch_folder_lists_its_held_files_and_has_a_folder_picker(node, tab, tmp_path):
    (tmp_path / "cards").mkdir()
    (tmp_path / "spot.mov").write_text("x")
    settings = {"path": str(tmp_path), "settle": "50ms", "sidecars": ["{basename}.xml"]}
    await open_trigger(node, tab, {"type": "trigger.watch_folder", "with": settings})
    await tab.sees("spot.xml", tab.page.get_by_role("region", name="Settling or held"))
    await tab.click("Choose a folder")
    await tab.click("cards")
    await tab.click("Choose")
    await expect(tab.field("Path")).to_have_value(str(tmp_path / "cards"))


async def test_a_chosen_queue_that_is_not_verified_stays_and_is_flagged(node, tab):
    url = "https://sqs.eu-west-1.amazonaws.com/123456789012/clicks"
    await node.credential(
        "clicks",
        "sqs",
        queue_url=url,
        region="eu-west-1",
        format="json",
        endpoint="http://127.0.0.1:9",
        access_key_id="dummy",
        secret_access_key="dummy-key",
    )
    draft = workflow(SAY, trigger={"type": "trigger.sqs", "with": {"queue": url}})
    await node.call("SaveWorkflow", source=json.dumps(draft))
    await tab.go("/workflows/flow?step=start")
    await expect(tab.field("Queue")).to_have_value("clicks (unverified)")
    await tab.sees("This queue's connection is unverified")


async def test_the_catdv_picker_marks_a_field_that_is_gone_and_the_header_a_credential(node, tab, catdv):
    await node.credential("house", "catdv", **catdv.credential())
    update = {
        "type": "catdv.update_clip",
        "with": {"clip_id": 1, "fields": {STATE: "Ready", KEYWORDS: ["sea"]}},
    }
    await node.apply(workflow({"update": update}, connections={"catdv": "house"}))
    await tab.go("/workflows/flow?step=update")
    await expect(tab.field("Review state")).to_have_text("Ready")
    catdv.library.remove_field(STATE)
    await tab.click("Refresh")
    await tab.sees("Gone from the server")

    await node.call("DeleteCredential", id="house")
    await tab.page.reload()
    await tab.sees("CatDV: house is missing, needs attention")


async def test_an_iconik_job_is_registered_and_its_workflow_picks_fields_from_a_view(node, tab):
    with IconikSimulator() as iconik:
        view = iconik.add_view("Review", [{"name": "seen_by", "label": "Seen by"}])["id"]
        await node.credential("cloud", "iconik", **iconik.credential)
        mark = {"type": "iconik.update_metadata", "with": {"asset_id": "${trigger.payload.asset_ids.0}"}}
        draft = workflow(
            {"mark": mark}, trigger={"type": "trigger.iconik_job"}, connections={"iconik": "cloud"}
        )
        await node.call("SaveWorkflow", source=json.dumps(draft))

        await tab.go("/settings/iconik-jobs")
        await tab.click("New Iconik Job")
        await tab.type("Name", "Mark as seen")
        await tab.type("Job type key", "mark")
        await tab.choose("Workflow", "flow")
        await tab.choose("Iconik credential", "cloud")
        await tab.click("Save")
        await tab.click("Register in Iconik")
        await tab.sees("Registered 1 custom action")
        assert len(iconik.custom_actions) == 1

        await tab.go("/workflows/flow?step=start")
        await tab.sees("Mark as seen", tab.bench)
        await tab.select("mark")
        await tab.choose("View", "Review")
        await tab.choose("Add a field", "Seen by")
        await tab.type("Seen by", "007")
        await tab.sees("No problems")
        assert f"view_id: {view}" in (exported := await tab.export())
        assert 'seen_by: "007"' in exported


@pytest.mark.parametrize("how", ["a reload", "another test"])
async def test_a_test_that_can_no_longer_be_seen_stops_listening(node, tab, how):
    await open_trigger(node, tab, OPEN_WEBHOOK)
    await tab.click("Test")
    await tab.sees("The event starts no normal job")
    async with tab.page.expect_response("**/StartTest") as started:
        await tab.click("Start listening")
    test_id = (await (await started.value).json())["test"]["id"]
    await tab.sees("for the next event")
    if how == "a reload":
        await tab.page.reload()
    else:
        await tab.click("Test")
        await tab.page.get_by_text("Type an input").click()
        await tab.click("Start")

    async def is_cancelled():
        return (await node.call("GetTest", id=test_id)).test.state == "cancelled"

    await eventually(is_cancelled)


async def test_a_watch_folder_shows_the_mode_that_was_chosen_for_it(node, tab, sshfs):
    await open_trigger(node, tab, {"type": "trigger.watch_folder", "with": {"path": str(sshfs.path)}})
    await tab.sees("in network mode (auto: fuse.sshfs is a network share); files start once still for 30s")
