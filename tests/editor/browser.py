"""The few things that a person does over and over, by mouse and keyboard."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.async_api import expect

EDITOR = Path(__file__).parents[2] / "services/gateway/editor"
PASSWORD = "correct horse battery"
# The headless shell is the same engine without a window around each tab, and much cheaper.
BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--font-render-hinting=none",
]


# axe would judge the colours halfway between light and dark.
NO_TRANSITIONS = """() => {
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("* { transition: none !important }");
    document.adoptedStyleSheets.push(sheet);
}"""


async def launch(playwright):
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    return await playwright.chromium.launch(executable_path=program, args=QUIET)


class Tab:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.faults = []
        self.calls = []
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", self._on_console)
        page.on("request", self._on_request)
        # Looking these up by role would cost the page a walk over all its elements at every use.
        self.bench = page.locator("aside[aria-label=Bench]")
        self.dialog = page.locator("[role=dialog]:visible")
        self.problems = page.locator("section[aria-label=Problems]")

    @classmethod
    async def open(cls, browser, url, width=1280, height=800, **options):
        viewport = {"width": width, "height": height}
        context = await browser.new_context(
            base_url=url, viewport=viewport, reduced_motion="reduce", **options
        )
        return cls(await context.new_page(), url)

    def _on_console(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def _on_request(self, request):
        self.calls.append(request.url.rpartition("/")[2])
        if not request.url.startswith((self.url, "blob:", "data:")):
            self.faults.append(f"a request left the node: {request.url}")

    async def sign_in_as(self, node, role="ROLE_ADMIN"):
        """The user is named after the role, and made if need be."""
        name = role.removeprefix("ROLE_").lower()
        if name not in [user.name for user in (await node.call("ListUsers")).users]:
            await node.call("SaveUser", name=name, role=role, password=PASSWORD)
        path, person = "/api/relay.api.v1.AccessService/SignIn", {"name": name, "password": PASSWORD}
        answer = await self.page.request.post(path, data=person, headers={"Origin": self.url})
        assert answer.ok, await answer.text()

    async def go(self, path):
        await self.page.goto(path)

    async def click(self, name, role="button", within=None):
        await (within or self.page).get_by_role(role, name=name, exact=True).click()

    def field(self, label, within=None):
        named = re.compile(rf"^{re.escape(label)}( \*)?$")
        typable = self.page.locator("input:not([type=radio]), textarea, .cm-content")
        return (within or self.page).get_by_label(named).and_(typable)

    async def type(self, label, text, within=None):
        """Replaces what the field holds."""
        await self.field(label, within).click()
        await self.page.keyboard.press("ControlOrMeta+a")
        await self.page.keyboard.insert_text(text)

    async def reach(self, target, key="Tab"):
        """Gets there by keyboard alone."""
        element = await target.element_handle()
        for _ in range(150):
            if await element.evaluate("(element) => element === document.activeElement"):
                return
            await self.page.keyboard.press(key)
        raise AssertionError(f"{key} never reaches {target}")

    async def add_pair(self, label, name, value):
        await self.click(f"Add to {label}")
        await self.page.keyboard.type(name)
        await self.page.keyboard.press("Tab")
        await self.page.keyboard.type(value)

    async def choose(self, label, option, within=None):
        await self.field(label, within).click()
        await self.page.get_by_role("option", name=option).first.click()

    async def pick(self, text, within=None):
        """One segment of a segmented control."""
        await (within or self.page).get_by_role("radiogroup").get_by_text(text, exact=True).click()

    async def sees(self, text, within=None):
        await expect((within or self.page).get_by_text(text).first).to_be_visible()

    async def no_longer_sees(self, text, within=None):
        await expect((within or self.page).get_by_text(text)).to_have_count(0)

    def step(self, slug):
        return self.page.locator(f'.react-flow__node[data-id="{slug}"]')

    def value(self, reference):
        """Its row under Available data."""
        return self.page.get_by_role("button", name=f"Insert {reference}:")

    def route(self, slug, outcome, target):
        return self.page.locator(f'.react-flow__edge[data-id="{slug}:{outcome}:{target}"]')

    async def select(self, slug):
        await self.step(slug).locator(".step-title").click()
        await expect(self.field("Slug")).to_have_value(slug)

    async def add_step(self, title):
        await self.click("Steps", role="tab")
        await self.type("Search steps", title)
        await self.page.keyboard.press("Enter")
        await expect(self.bench.get_by_role("heading")).to_have_text(title)

    async def drag(self, source, x, y):
        await source.hover()
        await self.page.mouse.down()
        await self.page.mouse.move(x, y, steps=6)
        await self.page.mouse.up()

    async def centre(self, locator):
        await locator.hover()
        box = await locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    async def save(self, version):
        await self.click("Save")
        await self.sees(f"Saved, version {version}")

    async def export(self):
        await self.click("More for this workflow")
        async with self.page.expect_download() as download:
            await self.click("Export", role="menuitem")
        return Path(await (await download.value).path()).read_text()

    async def serious_faults(self, only_rule=None):
        """What axe finds on the page as it is now."""
        if not await self.page.evaluate("'axe' in window"):
            await self.page.evaluate((EDITOR / "node_modules/axe-core/axe.min.js").read_text() + ";0")
            await self.page.evaluate(NO_TRANSITIONS)
        options = {"resultTypes": ["violations"]} | ({"runOnly": [only_rule]} if only_rule else {})
        found = await self.page.evaluate(
            "(options) => axe.run(options).then((all) => all.violations)", options
        )
        return [
            f"{self.page.url} {rule['id']}: {node['html'][:200]} {node['failureSummary']}"
            for rule in found
            if rule["impact"] in ("serious", "critical")
            for node in rule["nodes"]
        ]
