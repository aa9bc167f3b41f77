import asyncio
import re
import shutil
import subprocess

import pytest
from playwright.async_api import expect

from tests.editor.browser import PASSWORD
from tests.harness import eventually, workflow
from tests.simulators.catdv import replies
from tests.simulators.catdv.seed import HARBOUR
from tests.simulators.server import Drop, Hang

MARKUP_NAME = "<img src=x onerror=alert(1)>.mov"
LONG_ID = "9007199254740993123"


async def apply_catdv(node, catdv, step, **credential):
    await node.credential("house", "catdv", **catdv.credential(**credential))
    await node.apply(workflow({"clip": step}, connections={"catdv": "house"}))


async def test_an_operator_watches_a_job_wait_for_a_seat_and_retry(node, new_tab, catdv):
    tab = await new_tab("ROLE_OPERATOR")
    await apply_catdv(node, catdv, {"type": "catdv.get_clip", "with": {"clip_id": HARBOUR}}, seats=1)
    holding, retried = Hang(), Hang()
    for fault in (holding, replies.proxy_error(503), retried):
        catdv.fail("GET", "*/clips/*", fault)
    holder = await node.start()
    await eventually(holding.reached.is_set)
    waiter = await node.start()

    await tab.go("/stats")
    await tab.sees("1 of 1, 1 waiting")
    await tab.sees(holder[-8:])
    await tab.click("Jobs", role="link")
    await tab.page.get_by_role("row", name=waiter[-8:]).get_by_role("link").click()
    timeline = tab.page.get_by_role("region", name="Timeline")
    await tab.sees("seat", timeline)
    await expect(tab.step("clip").get_by_label("Waiting")).to_be_visible()

    holding.release()
    await eventually(retried.reached.is_set)
    await tab.sees("Again in", timeline.get_by_role("group", name="Attempts"))
    retried.release()
    await expect(tab.step("clip").get_by_label("Succeeded")).to_be_visible()
    await tab.step("clip").click()
    await tab.sees("Harbour dawn", timeline)
    await expect(timeline.locator(".timeline-bar [data-time=retry]")).to_be_attached()


async def test_an_operator_resolves_an_unknown_outcome_and_approves_an_approval_on_a_phone(
    node, new_tab, catdv
):
    tab = await new_tab("ROLE_OPERATOR", width=390)
    await node.credential("house", "catdv", **catdv.credential())
    steps = {
        "mark": {"type": "catdv.update_clip", "with": {"clip_id": HARBOUR, "status": "Done"}, "next": "ask"},
        "ask": {"type": "flow.approval", "with": {"question": "Send it to playout?"}},
    }
    catdv.fail("PUT", "*/clips/*", Drop())
    job = await node.run(steps, connections={"catdv": "house"})
    assert job.reason == "outcome_unknown"

    await tab.go("/attention")
    await tab.sees(str(HARBOUR), tab.page.get_by_role("article", name="Unknown outcome"))
    await tab.click("Not applied")
    await tab.click("Confirm")
    await tab.sees("Send it to playout?")
    await tab.click("Approve")
    await tab.type("Comment", "Looks right")
    await tab.click("Approve", within=tab.dialog)
    await tab.sees("Nothing needs you")

    job = await node.finished(job.id)
    decision = job.step["ask"].outputs
    assert (decision["by"], decision["comment"], len(catdv.writes)) == ("operator", "Looks right", 1)
    for path, text in (
        ("/jobs", "flow"),
        (f"/jobs/{job.id}", "Timeline"),
        ("/files", "Nothing is"),
        ("/stats", "Pools"),
    ):
        await tab.go(path)
        await tab.sees(text, tab.page.get_by_role("main").locator(":visible"))
        assert await tab.page.evaluate("document.documentElement.scrollWidth") <= 390, path


async def test_why_a_file_has_not_started_is_answered_and_a_name_that_looks_like_markup_stays_text(
    node, tab, tmp_path
):
    inbox = tmp_path / "in"
    inbox.mkdir()
    watch = {
        "type": "trigger.watch_folder",
        "with": {"path": str(inbox), "patterns": ["*.mov"], "settle": "50ms"},
    }
    await node.apply(
        workflow({"copy": {"type": "file.copy", "with": {"to": f"{tmp_path}/out/"}}}, trigger=watch)
    )
    for name in ("notes.txt", MARKUP_NAME):
        (inbox / name).write_text("x")
    await node.finished((await eventually(node.jobs))[0].id)

    await tab.go("/files")
    await tab.type("File name or path", str(inbox / "notes.txt"))
    await tab.page.keyboard.press("Enter")
    await tab.sees("*.mov", tab.page.get_by_role("region", name="Answer"))

    await tab.type("File name or path", MARKUP_NAME)
    await tab.click("Ask")
    for region in ("Answer", "Jobs", "Custody record"):
        await tab.sees(MARKUP_NAME, tab.page.get_by_role("region", name=region, exact=True))
    await expect(tab.page.locator("main img")).to_have_count(0)
    await tab.click("flow", role="link", within=tab.page.get_by_role("region", name="Jobs", exact=True))
    await tab.sees("Timeline")
    await tab.sees(MARKUP_NAME)
    await expect(tab.page.locator("main img")).to_have_count(0)


async def test_a_19_digit_id_sent_to_a_webhook_keeps_every_digit_on_the_jobs_page(node, tab):
    keep = {"type": "vars.set", "with": {"values": {"id": "${trigger.payload.id}"}}}
    await node.apply(workflow({"keep": keep}, trigger={"type": "trigger.webhook", "with": {"auth": "none"}}))
    accepted = await node.http.post("/hooks/flow", content=f'{{"id": {LONG_ID}}}')
    await tab.go(f"/jobs/{accepted.json()['run_id']}")
    await tab.page.get_by_role("button", name="keep vars.set").click()
    for part in ("Trigger", "Produced"):
        await expect(tab.page.get_by_role("group", name=part)).to_contain_text(f'"id": {LONG_ID}')


async def test_jobs_are_filtered_cancelled_and_resumed_in_bulk(node, tab, tmp_path):
    await node.apply(workflow({"rest": {"type": "flow.wait", "with": {"for": "1h"}}}, id="slow"))
    await node.apply(workflow({"read": {"type": "data.read", "with": {"source": str(tmp_path / "a.json")}}}))
    waiting = [await node.waiting(await node.start("slow")) for _ in range(2)]
    failed = [await node.finished(await node.start()) for _ in range(2)]
    (tmp_path / "a.json").write_text("{}")
    rows = tab.page.locator("tbody tr")

    await tab.go("/jobs")
    await expect(rows).to_have_count(4)
    await tab.choose("Workflow", "slow")
    await expect(rows).to_have_count(2)
    await tab.click("Choose every job on this page", role="checkbox")
    await tab.click("Cancel 2")
    await tab.click("Cancel jobs")
    await expect(rows).to_contain_text(["Cancelled"] * 2)

    await tab.go("/jobs?status=failed&time=1")
    await expect(rows).to_have_count(2)
    await tab.click("Choose every job on this page", role="checkbox")
    await tab.click("Resume 2")
    await tab.sees("No job matches")
    ended = await asyncio.gather(*(node.finished(job.id) for job in waiting + failed))
    assert [job.status for job in ended] == ["cancelled", "cancelled", "succeeded", "succeeded"]


async def test_a_jobs_page_leads_to_its_children_cancels_a_step_and_runs_it_again(node, tab):
    rest = {"type": "flow.wait", "with": {"for": "1h"}}
    await node.apply(workflow({"rest": rest}, id="child", trigger={"type": "trigger.start"}))
    await node.apply(workflow({"spawn": {"type": "workflow.start", "with": {"workflow": "child"}}}))
    parent = await node.finished(await node.start())

    await tab.go(f"/jobs/{parent.id}")
    await tab.click("child", role="link")
    await tab.click("Cancel step")
    await tab.click("Cancel step", within=tab.dialog)
    await expect(tab.step("rest").get_by_label("Cancelled")).to_be_visible()
    await tab.click(parent.id[-8:], role="link")
    await expect(tab.step("spawn")).to_be_visible()
    await tab.click("Run again")
    await expect(tab.page).not_to_have_url(re.compile(parent.id))
    assert len(await node.jobs(workflow="flow")) == 2


async def test_a_list_that_fails_offers_retry_and_one_that_fails_to_refresh_keeps_its_rows(node, tab):
    await node.run({"say": {"type": "log", "with": {"message": "hi"}}})
    await tab.page.route("**/ListJobs", lambda route: route.abort())
    await tab.go("/jobs")
    await tab.sees("The jobs could not be loaded")
    await expect(tab.page.get_by_role("button", name="Retry")).to_be_visible()
    await tab.page.unroute("**/ListJobs")
    await expect(tab.page.locator("tbody tr")).to_have_count(1)
    await tab.page.route("**/ListJobs", lambda route: route.abort())
    await tab.sees("The jobs could not be refreshed. Relay cannot be reached.")
    await expect(tab.page.locator("tbody tr")).to_have_count(1)


async def test_a_viewer_can_read_a_workflow_and_is_offered_no_change(node, new_tab):
    tab = await new_tab("ROLE_VIEWER")
    await node.apply(workflow({"say": {"type": "log", "with": {"message": "hi"}}}))
    await tab.go("/workflows/flow?step=say")
    await expect(tab.field("Message")).to_have_attribute("contenteditable", "false")
    await expect(tab.page.get_by_role("switch", name="Enabled")).to_be_disabled()
    await expect(tab.page.get_by_role("button", name=re.compile("^(Save|Test|Run now)$"))).to_have_count(0)


async def test_a_session_that_ends_asks_for_the_password_and_keeps_the_draft(node, tab):
    await node.apply(workflow({"say": {"type": "log", "with": {"message": "hi"}}}))
    await tab.go("/workflows/flow?step=say")
    await tab.type("Message", "not lost")
    await tab.page.context.clear_cookies()
    await tab.page.keyboard.press("ControlOrMeta+s")
    await tab.type("Name", "admin", tab.dialog)
    await tab.type("Password", PASSWORD)
    await tab.click("Sign in")
    await tab.save(version=2)
    assert "not lost" in (await node.call("GetWorkflow", id="flow")).source


async def test_a_transcode_shows_its_progress_and_is_cancelled_from_its_page(node, tab, tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    source = tmp_path / "long.mov"
    make = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "color=size=32x32:rate=1:duration=600", source]
    subprocess.run(make, check=True)
    in_real_time = {"to": f"{tmp_path}/out.mov", "input_args": ["-re"], "args": ["-c:v", "mjpeg"]}
    await node.apply(workflow({"encode": {"type": "media.transcode", "with": in_real_time}}))
    job = await node.start(file=source)

    await tab.go("/jobs")
    await tab.page.get_by_role("cell", name=job[-8:], exact=True).click()
    await expect(tab.page.get_by_role("progressbar", name="Progress")).to_be_visible()
    await tab.sees("of 600 frames")
    await tab.click("Cancel")
    await tab.click("Cancel job")
    await expect(tab.step("encode").get_by_label("Cancelled")).to_be_visible()


async def test_a_long_loop_shows_its_first_steps_and_the_one_that_failed(node, tab):
    say = {"type": "log", "with": {"message": "${loop.value.name}"}}
    items = [{"name": "fine"}] * 150 + [{}]
    loop = {"type": "flow.for_each", "with": {"items": items}, "first": "say", "steps": {"say": say}}
    job = await node.run({"each": loop})
    rows = tab.page.locator(".timeline-row")

    await tab.go(f"/jobs/{job.id}")
    await expect(rows).to_have_count(101)
    await expect(rows.last).to_contain_text("each[150]")
    await tab.click("Show more steps")
    await expect(rows).to_have_count(len(job.steps))
