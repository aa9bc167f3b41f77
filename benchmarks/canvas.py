"""How a 200-step workflow feels in the editor: `python -m benchmarks.canvas [--quick]`.

Chromium, with no GPU, drags a step with real mouse events: once at reading size, and once zoomed out, with
many steps in view. Frame times are the gaps between animation frames. Work is the CPU time of the page's
thread, which other programs on the machine hardly change.
"""

import argparse
import asyncio
import math
import statistics
import sys
import tempfile
from contextlib import asynccontextmanager
from itertools import pairwise
from pathlib import Path

from playwright.async_api import async_playwright, expect

from benchmarks.figures import missed, show
from tests.editor.browser import Tab, launch
from tests.harness import NodeProcess, workflow

STEPS = 200
FRAME_MS = 1000 / 60
RECORD_FRAMES = """() => {
    const times = (window.frameTimes = []);
    const note = (time) => times.push(time) && window.frameTimes === times && requestAnimationFrame(note);
    requestAnimationFrame(note);
}"""
TAKE_FRAMES = "() => { const times = window.frameTimes; window.frameTimes = null; return times; }"
NEXT_PAINT = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def forks_and_joins():
    """A chain of diamonds: If, a step on each side, and a step where they meet."""
    steps = {}
    for n in range(STEPS // 4):
        say = {"type": "log", "with": {"message": "Clip ${trigger.payload.id}"}}
        steps[f"fork{n}"] = {
            "type": "flow.if",
            "with": {"condition": "${trigger.payload.ready}"},
            "next": {"then": f"left{n}", "else": f"right{n}"},
        }
        steps[f"left{n}"] = steps[f"right{n}"] = say | {"next": f"join{n}"}
        steps[f"join{n}"] = say | ({"next": f"fork{n + 1}"} if n + 1 < STEPS // 4 else {})
    return workflow(steps)


class Meter:
    def __init__(self, tab, devtools):
        self.tab, self.devtools = tab, devtools

    async def _thread_ms(self):
        await self.tab.page.evaluate(NEXT_PAINT)
        metrics = (await self.devtools.send("Performance.getMetrics"))["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    @asynccontextmanager
    async def work(self, name, target_ms, times=1):
        before = await self._thread_ms()
        yield
        each = (await self._thread_ms() - before) / times
        show(name, f"{each:.1f} ms", f"under {target_ms:.0f} ms", each < target_ms)

    async def drag(self, view, moves):
        page = self.tab.page
        x, y = await self.tab.centre(self.tab.step("left25"))
        await page.mouse.down()
        await page.mouse.move(x - 10, y, steps=3)
        await page.evaluate(RECORD_FRAMES)
        async with self.work(f"{view}: work per move", FRAME_MS, moves):
            for n in range(moves):
                await page.mouse.move(x - 70 + 60 * math.cos(n / 10), y + 60 * math.sin(n / 10))
        times = await page.evaluate(TAKE_FRAMES)
        gaps = [later - earlier for earlier, later in pairwise(times)]
        median, slow = statistics.median(gaps), statistics.quantiles(gaps, n=20)[-1]
        figure = f"{median:.1f} ms median, {slow:.1f} ms at 95%"
        show(f"{view}: frame time", figure, "60 a second at 95%", slow < FRAME_MS + 1)
        async with self.work(f"{view}: work to put it down", 100):
            await page.mouse.up()


async def measure(tab, moves):
    await tab.go("/workflows/flow?step=left25")
    await tab.sees("No problems")
    devtools = await tab.page.context.new_cdp_session(tab.page)
    await devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    meter = Meter(tab, devtools)
    await meter.drag("reading size", moves)
    await tab.click("Fit View")
    await meter.drag("zoomed out", moves)

    await tab.field("Message").click()
    text = " has been checked in"
    async with meter.work("work per key typed in a setting", 50, len(text)):
        await tab.page.keyboard.type(text)


async def run(folder, moves):
    expect.set_options(timeout=60_000)
    async with NodeProcess(folder) as node, async_playwright() as playwright:
        await node.client.apply(forks_and_joins())
        tab = await Tab.open(await launch(playwright), node.client.url, width=1440, height=900)
        await tab.sign_in_as(node.client)
        await measure(tab, moves)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a shorter drag")
    moves = 40 if parser.parse_args().quick else 300
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(run(Path(scratch), moves))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
