from playwright.async_api import expect

from relay.executor.jobs.held import hold_all
from relay.shared import clock
from tests.harness import workflow


async def test_held_jobs_are_let_go_one_by_one_or_all_at_once(node, tab):
    await node.apply(workflow({"wait": {"type": "flow.wait", "with": {"for": "10m"}}}))
    alone, *others = [(await node.waiting(await node.start())).id for _ in range(3)]
    await node.database.write(hold_all)
    clock.advance(600)

    await tab.go(f"/jobs/{alone}")
    await expect(tab.page.get_by_text("restored from a backup")).to_be_visible()
    await tab.click("Resume")
    assert (await node.finished(alone)).status == "succeeded"

    await tab.go("/attention")
    await tab.page.get_by_role("link", name="Choose jobs").click()
    await expect(tab.page.get_by_role("checkbox", name="Choose job ")).to_have_count(2)
    await tab.go("/attention")
    await tab.click("Resume all")
    await tab.click("Resume held jobs", within=tab.dialog)
    await expect(tab.page.get_by_text("Nothing needs you")).to_be_visible()
    assert [(await node.finished(each)).status for each in others] == ["succeeded"] * 2
