"""A real node, the built editor and the system's Chromium."""

import fcntl
import shutil
import subprocess

import pytest
from playwright.async_api import async_playwright, expect

from tests.editor.browser import EDITOR, Tab, launch
from tests.simulators.catdv import CatdvSimulator

INDEX = EDITOR.parent / "relay/gateway/bundle/index.html"

expect.set_options(timeout=30_000)


def _changed_since(target, *sources):
    files = [file for source in sources for file in (source, *source.rglob("*")) if file.is_file()]
    return not target.exists() or any(file.stat().st_mtime > target.stat().st_mtime for file in files)


@pytest.fixture(scope="session")
def bundle():
    if not shutil.which("npm"):
        pytest.skip("Node.js is not installed")
    with (EDITOR / "package.json").open() as lock:
        # Test workers share one bundle, so only the first builds it.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _changed_since(EDITOR / "node_modules/.package-lock.json", EDITOR / "package-lock.json"):
            subprocess.run(["npm", "ci", "--ignore-scripts"], cwd=EDITOR, check=True)
        if _changed_since(INDEX, EDITOR / "src", EDITOR / "package-lock.json", EDITOR.parents[2] / "proto"):
            subprocess.run(["npm", "run", "build"], cwd=EDITOR, check=True)


@pytest.fixture
def node(bundle, sqlite_relay):
    return sqlite_relay


@pytest.fixture
def catdv():
    with CatdvSimulator() as simulator:
        yield simulator


@pytest.fixture(scope="package")
async def browser():
    async with async_playwright() as playwright:
        browser = await launch(playwright)
        yield browser
        await browser.close()


@pytest.fixture
async def new_tab(node, browser):
    """Opens a tab with cookies of its own. A script error or a request to another host fails the test."""
    tabs = []

    async def open_tab(role="ROLE_ADMIN", **options):
        tab = await Tab.open(browser, node.url, **options)
        tabs.append(tab)
        if role:
            await tab.sign_in_as(node, role)
        return tab

    yield open_tab
    for tab in tabs:
        await tab.page.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


@pytest.fixture
async def tab(new_tab):
    """Signed in as an administrator."""
    return await new_tab()
