from playwright.async_api import expect


async def test_a_storage_shows_its_mount_which_is_forgotten_once_the_folder_is_local(node, tab, exfat):
    await node.settings(storages=[{"name": "shuttle", "path": str(exfat.path)}])
    await tab.go("/settings/storages")
    row = tab.page.get_by_role("row", name="shuttle")
    await expect(row).to_contain_text(f"On the mount {exfat.path}")
    exfat.unmount()
    await expect(row).to_contain_text("Away")
    await tab.click("Forget mount")
    await tab.click("Forget mount", within=tab.dialog)
    await expect(row).not_to_contain_text("Away")
    (state,) = (await node.call("ListStorageStates")).storages
    assert state.present and not state.mount_point
    await node.settings(storages=[])
