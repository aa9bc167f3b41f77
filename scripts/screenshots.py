"""Remakes the pictures in docs/images from a real node: `python -m scripts.screenshots`.

It needs the built editor, Chromium, and ffmpeg, which shrinks each picture to 256 colours.
"""

import asyncio
import subprocess
import tempfile
from pathlib import Path

from playwright.async_api import async_playwright, expect

from tests.editor.browser import Tab, launch
from tests.editor.scene import fill
from tests.harness import NodeProcess
from tests.simulators.catdv import CatdvSimulator

IMAGES = Path(__file__).parent.parent / "docs/images"
TO_256_COLOURS = "split[a][b];[a]palettegen=reserve_transparent=0[colours];[b][colours]paletteuse=dither=none"


async def save(tab, name, scratch):
    await tab.page.mouse.move(0, 0)
    await expect(tab.page.locator("[aria-busy=true]")).to_have_count(0)
    await tab.no_longer_sees(str(scratch))
    picture = await tab.page.screenshot()
    command = ["ffmpeg", "-v", "error", "-y", "-i", "-", "-vf", TO_256_COLOURS, IMAGES / name]
    subprocess.run(command, input=picture, check=True)
    print(IMAGES / name)


async def photograph(tab, job, scratch):
    await tab.go(f"/jobs/{job.id}")
    await expect(tab.step("clip")).to_be_visible()
    await tab.sees("Again in")
    await save(tab, "job.png", scratch)

    await tab.click("Open in the editor", role="link")
    await tab.sees("No problems")
    await tab.select("mark")
    await tab.field("Clip ID").click()
    await tab.click("Inside steps.clip.fields")
    await save(tab, "editor.png", scratch)


async def run(scratch):
    expect.set_options(timeout=60_000)
    (scratch / "media").mkdir()
    with CatdvSimulator() as catdv:
        async with NodeProcess(scratch) as node, async_playwright() as playwright:
            job = await fill(node.client, catdv, scratch / "media")
            browser = await launch(playwright)
            tab = await Tab.open(browser, node.client.url, width=1400, height=800, device_scale_factor=1.5)
            await tab.sign_in_as(node.client)
            await photograph(tab, job, scratch)


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(Path(folder)))
