"""Walks through every page, empty and busy. With SCREENSHOTS=DIR it leaves pictures of each."""

import os
from pathlib import Path

from playwright.async_api import expect

from tests.editor.scene import fill

PLACES = ["Jobs", "Attention", "Files", "Stats", "Workflows", "Settings"]


class Walk:
    def __init__(self, tab, prefix):
        self.tab, self.prefix, self.faults = tab, prefix, []

    async def look(self, name, in_the_dark=True):
        page = self.tab.page
        await expect(page.get_by_role("heading", level=1).first).to_be_attached()
        await expect(page.locator("[aria-busy=true]")).to_have_count(0)
        await self.tab.no_longer_sees("could not be")
        folder = os.environ.get("SCREENSHOTS")
        for scheme in ("dark", "light") if in_the_dark or folder else ("light",):
            await page.emulate_media(color_scheme=scheme)
            await expect(page.locator("html")).to_have_attribute("data-mantine-color-scheme", scheme)
            # Only the colours differ in the dark.
            self.faults += await self.tab.serious_faults("color-contrast" if scheme == "dark" else None)
            if folder:
                await page.screenshot(path=Path(folder, f"{scheme}-{self.prefix}-{name}.png"))

    async def every_place(self, in_the_dark):
        page = self.tab.page
        for place in PLACES:
            link = page.get_by_role("navigation").get_by_role("link", name=place)
            await link.click()
            await expect(link).to_have_attribute("aria-current", "page")
            await self.look(place.lower(), in_the_dark)
        for section in (await page.get_by_role("tab").all_inner_texts())[1:]:
            await self.tab.click(section, role="tab")
            await expect(page.get_by_role("heading", name=section)).to_be_visible()
            await self.look(section.lower().replace(" ", "-"), in_the_dark=False)


async def test_axe_finds_nothing_serious_on_the_pages_of_a_new_node(node, new_tab):
    tab = await new_tab(role=None)
    walk = Walk(tab, "empty")
    await tab.go(await node.node.services["gateway"].setup_link())
    await walk.look("setup")

    await tab.sign_in_as(node)
    await tab.go("/workflows")
    await walk.every_place(in_the_dark=False)
    await tab.click("Workflows", role="link")
    await tab.click("New workflow")
    await tab.type("Name", "Ingest")
    await walk.look("dialog")
    await tab.click("Create")
    await tab.sees("Start with a trigger")
    await walk.look("editor", in_the_dark=False)
    assert not walk.faults, "\n".join(walk.faults)


async def test_axe_finds_nothing_serious_on_the_pages_of_a_busy_node(node, new_tab, catdv, tmp_path):
    job = await fill(node, catdv, tmp_path)
    tab = await new_tab(width=1440, height=900)
    walk = Walk(tab, "busy")
    await tab.go("/settings/collections/spots")
    await walk.look("records", in_the_dark=False)
    await walk.every_place(in_the_dark=True)
    await tab.go("/files?q=A001_C003.mov")
    await walk.look("why", in_the_dark=False)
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
    await walk.look("webhook", in_the_dark=False)
    await tab.click("Rehearse")
    await walk.look("rehearse", in_the_dark=False)

    await tab.go("/workflows/offload?step=copy")
    await tab.type("To", "${steps.nowhere.path}")
    await tab.sees("1 problem", tab.problems)
    await walk.look("loop")
    for view in ("List", "YAML"):
        await tab.pick(view)
        await walk.look(view.lower(), in_the_dark=view == "YAML")
    await tab.click("Versions")
    await walk.look("versions")
    assert not walk.faults, "\n".join(walk.faults)
