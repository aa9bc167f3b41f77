def test_a_storage_shows_the_mount_that_it_needs_until_that_is_forgotten(cli, exfat):
    cli.ok("storages", "set", "shuttle", "--path", exfat.path)
    assert "still lies on the mount" in cli("storages", "forget-mount", "shuttle").err
    exfat.unmount()
    (away,) = cli.json("storages")
    assert (away["present"], away["needs_mount"], away["mount_point"]) == (False, str(exfat.path), "")
    assert "relay storages forget-mount shuttle" in cli.ok("storages")
    cli.ok("storages", "forget-mount", "shuttle")
    (local,) = cli.json("storages")
    assert local["present"] and local["needs_mount"] != str(exfat.path)
    cli.ok("storages", "delete", "shuttle")
