import re
from pathlib import Path

from relay.executor.local_step import actions
from relay.shared.steps.catalog import catalog
from relay.shared.workflow.check import check

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


async def test_the_page_on_adding_an_action_adds_one(sqlite_relay, tmp_path, monkeypatch):
    monkeypatch.setattr(actions, "_functions", dict(actions._functions))
    page = {"__name__": __name__}
    exec("\n".join(blocks(ROOT / "docs/adding-an-action.md", "python")), page)
    monkeypatch.setitem(catalog(), "text.count_lines", page["COUNT_LINES"])
    await page["test_lines_are_counted"](sqlite_relay, tmp_path)


def test_the_readmes_workflow_is_valid():
    (source,) = blocks(ROOT / "README.md", "yaml")
    assert check(source).problems == []


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
