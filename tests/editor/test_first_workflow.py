import re

from playwright.async_api import expect

from tests.editor.browser import PASSWORD
from tests.simulators.catdv.seed import HARBOUR, STATE


async def create_administrator(tab, link):
    await tab.go(link)
    await tab.type("Name", "ada")
    await tab.type("Password", PASSWORD)
    await tab.type("Password again", PASSWORD)
    await tab.page.keyboard.press("Enter")
    await tab.sees("Start from an example")


async def add_catdv_credential(tab, catdv):
    await tab.click("Settings", role="link")
    await tab.click("New credential")
    await tab.choose("Kind", "CatDV")
    await tab.type("Id", "house")
    await tab.type("Server", catdv.url)
    await tab.type("Username", catdv.username)
    await tab.type("Password", catdv.password)
    await tab.click("Save")
    await tab.click("Verify house")
    await expect(tab.page.get_by_text("Verified", exact=True)).to_be_visible()


async def test_a_newcomer_builds_tests_saves_and_enables_a_catdv_workflow(node, new_tab, catdv):
    tab = await new_tab(role=None)
    page = tab.page
    await create_administrator(tab, await node.node.services["gateway"].setup_link())
    await add_catdv_credential(tab, catdv)

    await tab.click("Workflows", role="link")
    await tab.click("New workflow")
    await tab.type("Name", "Approve clips", tab.dialog)
    await page.keyboard.press("Enter")

    await tab.add_step("Webhook")
    await tab.sees(f"{node.url}/hooks/approve-clips")
    await tab.sees("Not listening")
    await tab.click("Generate a secret")
    await tab.click("Reveal the secret")
    secret = await tab.bench.get_by_text(re.compile("^[0-9a-f]{48}$")).inner_text()
    await tab.click("Save secret")
    await tab.no_longer_sees(secret)

    await tab.add_step("Get Clip")
    await tab.field("Clip ID").click()
    await tab.value("trigger.payload").click()
    await page.keyboard.press("ArrowLeft")
    await page.keyboard.type(".clip")
    await expect(tab.field("Clip ID")).to_have_text("${trigger.payload.clip}")
    await tab.sees("CatDV: none chosen")
    await tab.choose("CatDV connection", "house")
    await tab.sees("CatDV: house")

    await tab.step("get_clip").get_by_text("success").click()
    await expect(tab.field("Search steps")).to_be_focused()
    await tab.add_step("If")
    await tab.field("Condition").click()
    await tab.sees("Built-in fields")
    await tab.sees("User-defined fields")
    await tab.click("Inside steps.get_clip.fields")
    await tab.value(f"steps.get_clip.fields['{STATE}']").click()
    await page.keyboard.press("ArrowLeft")
    await page.keyboard.type(" == 'Ready'")

    await tab.add_step("Update Clip")
    await tab.field("Clip ID").click()
    await page.keyboard.type("${get_clip.clip.id")
    await page.get_by_role("option", name=re.compile(r"^steps\.get_clip\.clip\.id")).click()
    await expect(tab.field("Clip ID")).to_have_text("${steps.get_clip.clip.id}")
    await tab.choose("Add a field", "Review state")
    await tab.click("Choices for Review state")
    await tab.click("Approved", role="menuitem")

    await tab.add_step("Log")
    await tab.type("Message", "Done")
    await tab.sees("No problems")

    await tab.select("webhook")
    await tab.click("Test")
    await tab.sees("This does real work")
    await tab.click("Start listening")
    await tab.no_longer_sees("Not listening")
    request = {"json": {"clip": HARBOUR}, "headers": {"X-Relay-Secret": secret}}
    assert (await node.http.post("/hooks/approve-clips", **request)).status_code == 202
    for slug in ("webhook", "get_clip", "if", "update_clip", "log"):
        await expect(tab.step(slug).get_by_label("Succeeded")).to_be_visible()
    await expect(tab.route("if", "then", "update_clip")).to_have_class(re.compile("route-taken"))
    assert catdv.library.clips[HARBOUR]["fields"][STATE] == "Approved"

    await tab.select("log")
    await tab.click("Available data", role="tab")
    await tab.type("Search data", "clip.name")
    await tab.sees("Harbour dawn")
    await tab.click("Disable step", within=tab.step("log"))
    await tab.type("Disabled, because", "too chatty")
    await tab.sees("Disabled: too chatty", tab.step("log"))

    await tab.save(version=1)
    await tab.click("Enabled", role="switch")
    await tab.select("webhook")
    await tab.sees("Armed", tab.bench)

    catdv.library.clips[HARBOUR]["fields"][STATE] = "Ready"
    job = await node.finished((await node.http.post("/hooks/approve-clips", **request)).json()["run_id"])
    assert (job.status, job.mode, job.step["log"].status) == ("succeeded", "production", "skipped")
    assert len(catdv.writes) == 2


async def test_a_workflow_is_built_saved_enabled_and_run_with_no_mouse(node, tab):
    await tab.go("/workflows")
    page, keyboard = tab.page, tab.page.keyboard

    async def press(name, role="button", key="Enter"):
        await tab.reach(page.get_by_role(role, name=name, exact=True))
        await keyboard.press(key)

    await press("New workflow")
    await expect(tab.field("Name", tab.dialog)).to_be_focused()
    await keyboard.type("Hello\n")
    await tab.reach(tab.field("Search steps"))
    await keyboard.type("run now\nlog")
    await keyboard.press("ArrowDown")
    await expect(page.get_by_role("button", name="Log", exact=True)).to_be_focused()
    await keyboard.press("Enter")
    await expect(tab.route("manual", "success", "log")).to_be_attached()
    await tab.reach(tab.field("Message"))
    await keyboard.type("by keyboard")
    await tab.reach(tab.step("manual"), "Shift+Tab")
    await keyboard.press("Enter")
    await expect(tab.field("Slug")).to_have_value("manual")

    await keyboard.press("ControlOrMeta+s")
    await tab.sees("Saved, version 1")
    await tab.reach(page.get_by_role("switch", name="Enabled"), "Shift+Tab")
    await keyboard.press("Space")
    await expect(page.get_by_role("button", name="Run now").first).to_be_enabled()
    await tab.reach(page.locator("header").get_by_role("button", name="Run now"))
    await keyboard.press("Enter")
    await press("Run")
    await expect(tab.step("log").get_by_label("Succeeded")).to_be_visible()
    [job] = await node.jobs()
    assert (job.mode, (await node.job(job.id)).step["log"].outputs) == (
        "production",
        {"message": "by keyboard"},
    )


async def test_an_example_opens_as_a_draft_and_its_missing_credential_is_added_in_place(node, tab):
    await tab.go("/")
    await tab.page.get_by_role("button", name="Alert the team in chat").click()
    await tab.problems.get_by_role("button", name="There is no credential").click()
    await tab.click("Add the credential team-chat")
    await expect(tab.field("Id", tab.dialog)).to_have_value("team-chat")
    await tab.type("URL", "http://127.0.0.1:9/hook", tab.dialog)
    await tab.click("Save", within=tab.dialog)
    await tab.no_longer_sees("There is no credential")

    await tab.type("Link", "")
    await tab.value("trigger.type").drag_to(tab.field("Link"))
    await expect(tab.field("Link")).to_contain_text("${trigger.type}")
    assert not (await node.call("ListWorkflows")).workflows
