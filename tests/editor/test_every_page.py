"""Walks through every page, empty and busy. With SCREENSHOTS=DIR it leaves a picture of each."""

import json
import os
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.harness import eventually, workflow
from tests.simulators.catdv import replies
from tests.simulators.catdv.seed import DROP_FRAME, HARBOUR, STATE
from tests.simulators.server import Drop

SETTINGS = ["credentials", "iconik-jobs", "collections", "performance", "storages", "retention"]
SETTINGS += ["users", "tokens", "audit"]
PAGES = ["workflows", "jobs", "attention", "files", "stats", *(f"settings/{name}" for name in SETTINGS)]

PUBLISH = f"""\
format: 1
id: publish
name: Publish reviewed clips
enabled: true
connections: {{catdv: house}}
steps:
  reviewed:
    type: trigger.webhook
    with: {{auth: none}}
    next: clip
  clip:
    type: catdv.get_clip
    with: {{clip_id: "${{trigger.payload.clip}}"}}
    next: {{success: ready, error: tell_ops}}
  ready:
    type: flow.if
    label: Is it ready?
    with: {{condition: "${{steps.clip.fields['{STATE}'] == 'Ready'}}"}}
    next: {{then: mark, else: ask}}
  mark:
    type: catdv.update_clip
    with:
      clip_id: ${{steps.clip.clip.id}}
      fields: {{{STATE}: Approved, acme.archive.location: "Playout/${{steps.clip.clip.name}}"}}
    next: settle
  settle:
    type: flow.wait
    with: {{for: 300ms}}
  ask:
    type: flow.approval
    with: {{question: "Publish ${{steps.clip.clip.name}} although it is not marked ready?"}}
  tell_ops:
    type: log
    label: Tell operations
    with: {{message: "${{error.message}}"}}
"""


class Walk:
    def __init__(self, tab, prefix):
        self.tab, self.prefix, self.faults = tab, prefix, []

    async def look(self, name, path=None):
        page = self.tab.page
        if path:
            await self.tab.go(path)
        await expect(page.get_by_role("heading", level=1).first).to_be_attached()
        await expect(page.locator("[aria-busy=true]")).to_have_count(0)
        await self.tab.no_longer_sees("could not be")
        self.faults += await self.tab.serious_faults()
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=Path(folder, f"{self.prefix}-{name.replace('/', '-')}.png"))


async def fill(node, catdv, folder):
    """Gives every page something to show, and returns a job that had to retry."""
    (folder / "in").mkdir()
    storages = [
        {"name": "media", "path": str(folder)},
        {"name": "nearline", "path": str(folder / "lto"), "marker": ".here"},
    ]
    await node.settings(pools={"transcode": 2}, storages=storages)
    await node.credential("house", "catdv", **catdv.credential())
    await node.call("VerifyCredential", id="house")
    await node.call("CreateToken", name="wallboard", role="ROLE_VIEWER")
    await node.apply(
        {
            "format": 1,
            "collection": "deliveries",
            "fields": {"code": {"type": "text", "unique": True}, "state": "text"},
        }
    )
    await node.call(
        "SaveRecord",
        collection="deliveries",
        record={"values_json": json.dumps({"code": "4711", "state": "new"})},
    )
    await node.call(
        "SaveIconikJob",
        job={"job_type": "restore", "name": "Restore", "contexts": ["ASSET"], "enabled": True},
        secret="a-secret-for-clicks",
    )

    watch = {"type": "trigger.watch_folder", "with": {"path": str(folder / "in"), "settle": "50ms"}}
    copy = {"type": "file.copy", "with": {"to": f"{folder}/${{loop.value}}/"}}
    drives = {
        "type": "flow.for_each",
        "note": "One copy a drive",
        "with": {"items": ["a", "b"]},
        "first": "copy",
        "steps": {"copy": copy},
    }
    await node.apply(workflow({"drives": drives}, id="offload", name="Offload camera files", trigger=watch))
    (folder / "in/A001_C003.mov").write_bytes(b"x" * 100_000)
    await node.finished((await eventually(node.jobs))[0].id)

    async def review(clip):
        return (await node.http.post("/hooks/publish", json={"clip": clip})).json()["run_id"]

    await node.apply(PUBLISH)
    await node.waiting(await review(DROP_FRAME))
    await node.finished(await review(1))
    catdv.fail("PUT", "*/clips/*", Drop())
    await node.finished(await review(HARBOUR))
    catdv.fail("GET", "*/clips/*", replies.proxy_error(503))
    return await node.finished(await review(HARBOUR))


@pytest.mark.parametrize("scheme", ["light", "dark"])
async def test_axe_finds_nothing_serious_on_the_pages_of_a_new_node(node, new_tab, scheme):
    walk = Walk(await new_tab(role=None, color_scheme=scheme), f"{scheme}-empty")
    await walk.look("setup", await node.node.services["gateway"].setup_link())
    faults = walk.faults

    walk = Walk(await new_tab(color_scheme=scheme), f"{scheme}-empty")
    for path in PAGES:
        await walk.look(path, f"/{path}")
    await walk.tab.go("/workflows")
    await walk.tab.click("New workflow")
    await walk.tab.type("Name", "Ingest")
    await walk.look("dialog")
    await walk.tab.click("Create")
    await walk.tab.sees("Start with a trigger")
    await walk.look("editor")
    assert faults + walk.faults == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
async def test_axe_finds_nothing_serious_on_the_pages_of_a_busy_node(node, new_tab, catdv, tmp_path, scheme):
    job = await fill(node, catdv, tmp_path)
    tab = await new_tab(color_scheme=scheme, width=1440, height=900)
    walk = Walk(tab, f"{scheme}-busy")
    for path in [*PAGES, "settings/collections/deliveries"]:
        await walk.look(path, f"/{path}")
    await walk.look("why", "/files?q=A001_C003.mov")
    await tab.go(f"/jobs/{job.id}")
    await tab.step("clip").click()
    await walk.look("job")

    await tab.click("Open in the editor", role="link")
    await expect(tab.bench).to_be_visible()
    await tab.select("mark")
    await tab.field("Clip ID").click()
    await tab.click("Inside steps.clip.fields")
    await walk.look("editor")
    await tab.select("reviewed")
    await tab.click("Recent calls")
    await walk.look("webhook")
    await tab.click("Rehearse")
    await walk.look("rehearse")

    await tab.go("/workflows/offload?step=copy")
    await tab.type("To", "${steps.nowhere.path}")
    await tab.sees("1 problem", tab.problems)
    await walk.look("loop")
    for view in ("List", "YAML"):
        await tab.pick(view)
        await walk.look(view.lower())
    await tab.click("Versions")
    await walk.look("versions")
    assert walk.faults == []
