"""SFTP steps against OpenSSH, with real disks behind it."""

import unicodedata

import pytest

from tests.delivery.steps import MIB, chain, clip, error, names, outputs, step
from tests.harness.volumes import OpenSsh


async def connect(node, server):
    account = {"username": server.user, "private_key": server.key, "host_key": server.host_key}
    await node.credential("sftp", "sftp", host=server.host, port=server.port, **account)


def upload(**settings):
    return step("sftp.upload", credential="sftp", **settings)


def upload_and_delete(**settings):
    return chain(up=upload(**settings), it=step("file.delete", proof="${steps.up}"))


def contents(folder):
    return {name: (folder / name).read_bytes() for name in names(folder)}


async def test_a_card_is_uploaded_with_its_empty_folders_and_deleted(node, openssh, tmp_path):
    await connect(node, openssh)
    clip(tmp_path / "card/VIDEO/Día 1.mxf", 5 * MIB)
    (tmp_path / "card/VOICE").mkdir()
    before = contents(tmp_path)
    outputs(await node.run(upload_and_delete(), file=tmp_path / "card"))
    assert contents(openssh.folder) == before and (openssh.folder / "card/VOICE").is_dir()
    assert not (tmp_path / "card").exists()


@pytest.mark.parametrize(
    ("denied", "replaced"),
    [([], True), (["rename"], True), (["posix-rename"], True), (["posix-rename", "rename"], False)],
    ids=str,
)
async def test_an_overwrite_leaves_the_old_file_or_the_new_and_nothing_else(
    node, bring_up, tmp_path, denied, replaced
):
    await connect(node, server := bring_up(OpenSsh(deny=denied)))
    name = "é" * 125 + ".mov"
    old, new = clip(server.folder / name, seed=1).read_bytes(), clip(tmp_path / name, seed=2).read_bytes()
    job = await node.run({"it": upload(if_exists="overwrite")}, file=tmp_path / name)
    assert outputs(job)["verified"] if replaced else error(job).kind == "permission"
    assert contents(server.folder) == {name: new if replaced else old}


async def test_an_old_file_that_cannot_be_removed_is_named(node, bring_up, tmp_path):
    await connect(node, server := bring_up(OpenSsh(deny=["posix-rename", "remove"])))
    old, new = clip(server.folder / "a.mov", seed=1).read_bytes(), clip(tmp_path / "a.mov").read_bytes()
    job = await node.run({"it": upload(if_exists="overwrite")}, file=tmp_path / "a.mov")
    _, aside = names(server.folder)
    assert outputs(job)["verified"] and contents(server.folder) == {"a.mov": new, aside: old}
    assert [line.level for line in job.step["it"].logs if aside in line.message][-1] == "warning"


@pytest.mark.parametrize(
    "twins", [("a.mov", "A.MOV"), ("x/É.mov", "X/é.mov"), ("clip", "CLIP/1.mov")], ids=str
)
async def test_names_that_collide_on_the_servers_disk_are_a_conflict(node, openssh, exfat, tmp_path, twins):
    await connect(node, openssh)
    for name in ("0.mov", *twins):
        clip(tmp_path / "card" / name, seed=name)
    for if_exists in ("fail", "skip", "rename", "overwrite"):
        job = await node.run(
            {"it": upload(to=f"{exfat.path}/in/", if_exists=if_exists)}, file=tmp_path / "card"
        )
        assert error(job).kind == "conflict" and not list(exfat.path.iterdir())
    outputs(await node.run({"it": upload()}, file=tmp_path / "card"))
    assert contents(openssh.folder) == contents(tmp_path)


async def test_names_that_only_look_alike_to_the_servers_disk_are_uploaded(node, openssh, exfat, tmp_path):
    await connect(node, openssh)
    for name in ("é.mov", unicodedata.normalize("NFD", "é.mov"), "straße.mov", "strasse.mov"):
        clip(tmp_path / "card" / name, seed=name)
    outputs(await node.run({"it": upload(to=f"{exfat.path}/")}, file=tmp_path / "card"))
    assert contents(exfat.path) == contents(tmp_path)


@pytest.mark.parametrize("what", ["card", "card/a.mov"])
@pytest.mark.parametrize("seen", ["on the server's disk", "through sshfs", "by the server through sshfs"])
async def test_an_upload_onto_the_source_itself_harms_nothing_and_is_no_proof(node, sshfs, what, seen):
    await connect(node, sshfs.server)
    clip(sshfs.served / "card/a.mov")
    before = contents(sshfs.served)
    source = (sshfs.path if seen == "through sshfs" else sshfs.served) / what
    to = (sshfs.path if seen == "by the server through sshfs" else sshfs.served) / what
    job = await node.run(upload_and_delete(to=to, if_exists="overwrite"), file=source)
    assert error(job).kind == "verification_failed" and contents(sshfs.served) == before


async def test_an_upload_onto_the_source_in_another_letter_case_is_no_proof(node, openssh, exfat):
    await connect(node, openssh)
    content = clip(exfat.path / "a.mov").read_bytes()
    steps = upload_and_delete(to=exfat.path / "A.MOV", if_exists="overwrite")
    assert error(await node.run(steps, file=exfat.path / "a.mov")).kind == "verification_failed"
    assert contents(exfat.path) == {"a.mov": content}


async def test_an_upload_onto_the_disk_behind_the_sources_share_is_no_proof(node, openssh, samba):
    await connect(node, openssh)
    content = clip(samba.served / "a.mov").read_bytes()
    job = await node.run(upload_and_delete(to=f"{samba.served}/"), file=samba.path / "a.mov")
    assert error(job).kind == "verification_failed" and contents(samba.served) == {"a.mov": content}


@pytest.mark.parametrize("mounted", [False, True])
async def test_an_upload_into_its_own_folder_replaces_none_of_its_sources(node, sshfs, mounted):
    await connect(node, sshfs.server)
    for name in ("a.mov", "old/a.mov"):
        clip(sshfs.served / "card" / name, seed=name)
    before = contents(sshfs.served)
    source = (sshfs.path if mounted else sshfs.served) / "card"
    job = await node.run({"it": upload(to="card/old", if_exists="overwrite")}, file=source)
    assert "itself" in error(job).message and contents(sshfs.served) == before


async def test_a_server_that_lets_nothing_be_read_does_not_get_to_replace_the_source(node, bring_up):
    await connect(node, server := bring_up(OpenSsh(deny=["read"])))
    source = clip(server.folder / "a.mov")
    before = source.stat().st_ino
    job = await node.run({"it": upload(if_exists="overwrite", verify=False)}, file=source)
    assert "itself" in error(job).message
    assert names(server.folder) == ["a.mov"] and source.stat().st_ino == before


async def test_a_download_onto_the_servers_own_file_harms_nothing(node, sshfs):
    await connect(node, sshfs.server)
    content = clip(sshfs.served / "a.mov").read_bytes()
    fetch = step(
        "sftp.download", credential="sftp", remote_path="a.mov", to=f"{sshfs.path}/", if_exists="overwrite"
    )
    outputs(await node.run({"it": fetch}))
    assert contents(sshfs.served) == {"a.mov": content}
