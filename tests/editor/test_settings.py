import json
import re

from playwright.async_api import expect

from tests.editor.browser import PASSWORD
from tests.gateway.visitors import signed_in
from tests.harness import eventually


async def test_performance_storages_and_retention_are_changed_on_their_pages(node, tab, tmp_path):
    await tab.go("/settings/performance")
    await tab.type("Job cap", "many")
    await tab.click("Save")
    await tab.sees("Job cap takes whole numbers")
    await tab.type("Job cap", "8")
    await tab.add_pair("Pools", "transcode", "2")
    await tab.click("Save")
    await tab.sees("The settings are saved")

    await tab.click("Storages", role="tab")
    await tab.click("New storage")
    await tab.type("Name", "media")
    await tab.type("Path", str(tmp_path))
    await tab.type("Marker file", ".mounted")
    await tab.click("Save", within=tab.dialog)
    await expect(tab.page.get_by_role("row", name="media")).to_contain_text("Away")

    await tab.click("Retention", role="tab")
    await tab.type("Days to keep ended jobs", "7")
    await tab.click("Save")

    async def stored():
        settings = (await node.call("GetSettings")).settings
        return settings if settings.retention_days == 7 else None

    settings = await eventually(stored)
    assert (settings.job_cap, dict(settings.pools), settings.storages[0].marker) == (
        8,
        {"transcode": 2},
        ".mounted",
    )


async def test_a_collection_is_declared_and_its_records_keep_long_numbers(node, tab):
    await tab.go("/settings/collections")
    await tab.click("New collection")
    await tab.type("Name", "deliveries")
    await tab.type("Name of field 1", "code")
    await tab.choose("Type of field 1", "integer")
    await tab.click("Save")
    await tab.click("deliveries", role="link")
    await tab.click("New record")
    await tab.type("code", "soon")
    await tab.click("Save")
    await expect(tab.dialog.get_by_role("alert")).to_contain_text("code")
    await tab.type("code", "9007199254740993123")
    await tab.click("Save")
    await expect(tab.page.get_by_role("cell", name="9007199254740993123")).to_be_visible()
    [record] = (await node.call("ListRecords", collection="deliveries")).records
    assert json.loads(record.values_json) == {"code": 9007199254740993123}


async def test_editing_a_credential_keeps_the_secret_that_was_not_typed_again(node, tab, catdv):
    await node.credential("house", "catdv", **catdv.credential())
    await tab.go("/settings/credentials")
    await tab.click("Edit house")
    await expect(tab.field("Password")).to_have_value("")
    await tab.type("Seats", "5")
    await tab.click("Save")
    await tab.click("Verify house")
    await expect(tab.page.get_by_text("Verified", exact=True)).to_be_visible()
    assert (await node.call("ListSeats")).credentials[0].cap == 5


async def test_a_deleted_users_tokens_are_named_and_go_with_them_unless_they_are_kept(node, tab):
    for name in ("ines", "jon"):
        async with signed_in(node, name, "ROLE_ADMIN") as person:
            await person.call("CreateToken", name=f"{name}-bridge", role="ROLE_OPERATOR")
    await tab.go("/settings/users")
    for name in ("ines", "jon"):
        await tab.click(f"Delete {name}")
        await tab.sees(f"Otherwise these are revoked: {name}-bridge.")
        if name == "jon":
            await tab.dialog.get_by_label("Keep their tokens working").check()
        await tab.click("Delete user")
        await expect(tab.page.get_by_role("row", name=name)).to_have_count(0)
    left = [token.name for token in (await node.call("ListTokens")).tokens]
    assert ("ines-bridge" in left, "jon-bridge" in left) == (False, True)


async def test_users_and_tokens_are_made_and_the_audit_log_says_by_whom(node, tab):
    await tab.go("/settings/users")
    await tab.click("New user")
    await tab.type("Name", "grace")
    await tab.type("Password", PASSWORD)
    await tab.click("Save")
    await expect(tab.page.get_by_role("row", name="grace")).to_contain_text("Operator")

    await tab.click("Tokens", role="tab")
    await tab.click("New token")
    await tab.type("Name", "wallboard")
    await tab.click("Create")
    headers = {"Authorization": f"Bearer {await tab.dialog.get_by_role('code').inner_text()}"}
    await tab.click("Done")

    async def list_jobs():
        return (
            await node.http.post("/api/relay.api.v1.JobService/ListJobs", json={}, headers=headers)
        ).status_code

    assert await list_jobs() == 200
    await tab.click("Revoke wallboard")
    await tab.click("Revoke token")
    await tab.no_longer_sees("wallboard")
    assert await list_jobs() == 401

    await tab.click("Audit log", role="tab")
    await expect(tab.page.get_by_role("row", name=re.compile("admin Save user.*grace"))).to_be_visible()

    await tab.click("Account")
    await tab.click("Sign out", role="menuitem")
    await tab.type("Name", "grace")
    await tab.type("Password", PASSWORD)
    await tab.click("Sign in")
    await tab.click("Settings", role="link")
    await tab.sees("Only an administrator can change these")
