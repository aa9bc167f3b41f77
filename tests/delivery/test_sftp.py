import pytest

from relay.connectors.transfer.reading import CHUNK
from tests.delivery.steps import MIB, begin, cancel, chain, clip, custody, error, names, outputs, step
from tests.harness import eventually
from tests.simulators.sftp import SftpServer


@pytest.fixture
async def server(node, tmp_path):
    with SftpServer(tmp_path / "server") as server:
        await node.credential("sftp", "sftp", private_key=None, passphrase=None, **server.credential)
        yield server


@pytest.fixture
def run(node, server):
    return lambda action, **settings: node.run({"it": sftp(action, **settings)})


@pytest.fixture
def large(tmp_path):
    return clip(tmp_path / "large.mov", 2 * CHUNK + MIB)


def sftp(action, **settings):
    return step(f"sftp.{action}", credential="sftp", retry_window=30, **settings)


async def verified(node, **values):
    await node.credential("sftp", "sftp", **values)
    return (await node.call("VerifyCredential", id="sftp")).credential


async def test_a_folder_is_uploaded_and_is_proof_for_a_delete(node, server, tmp_path):
    content = clip(tmp_path / "Spot/Día 1/a b.mov").read_bytes()
    clip(tmp_path / "Spot/notes.txt", 0)
    steps = chain(it=sftp("upload", to="/in/new/"), tidy=step("file.delete", proof="${steps.it}"))
    job = await node.run(steps, file=tmp_path / "Spot")
    assert outputs(job)["remote_path"] == "/in/new/Spot" and not (tmp_path / "Spot").exists()
    assert server.names() == ["in/new/Spot/Día 1/a b.mov", "in/new/Spot/notes.txt"]
    assert (server.root / server.names()[0]).read_bytes() == content


@pytest.mark.parametrize("pinned", ["", "SHA256:" + "A" * 43])
async def test_a_server_without_the_pinned_key_never_gets_the_password(node, server, run, tmp_path, pinned):
    state = await verified(node, host_key=pinned)
    assert state.state == "failed" and server.host_key.get_fingerprint() in state.state_message
    assert error(await run("upload", source=clip(tmp_path / "a.mov"))).kind == "authentication"
    assert not server.passwords_seen


async def test_a_host_key_is_taken_as_people_paste_it(node, server):
    for key in (server.host_key, server.other_host_key):
        public = key.export_public_key().decode().strip()
        for pasted in (
            f"256 {key.get_fingerprint()} host (KEY)",
            f"{public} root@host\n",
            f"[host]:22 {public}",
        ):
            assert (await verified(node, host_key=pasted)).state == "verified"
    assert "neither" in (await verified(node, host_key="aa:bb:cc")).state_message


async def test_a_private_key_signs_in_and_a_wrong_password_is_tried_once(node, server, run, tmp_path):
    locked = (
        server.client_key.export_private_key("openssh", "open sesame", rounds=1, ignore_few_rounds=True)
        .decode()
        .replace("\n", "\r\n")
    )
    assert "passphrase" in (await verified(node, password="", private_key=locked)).state_message
    assert (await verified(node, passphrase="open sesame")).state == "verified"
    await node.credential("sftp", "sftp", password="not-the-password", private_key="")
    assert error(await run("upload", source=clip(tmp_path / "a.mov"))).kind == "authentication"
    assert len(server.passwords_seen) == 1


async def test_an_upload_keeps_to_if_exists(server, run, tmp_path):
    source = clip(tmp_path / "a.mov")
    assert outputs(await run("upload", source=source)) == outputs(await run("upload", source=source))
    assert server.bytes_written == 1000
    clip(source, seed=1)
    assert error(await run("upload", source=source)).kind == "conflict"
    assert outputs(await run("upload", source=source, if_exists="skip"))["skipped"]
    assert (
        outputs(await run("upload", source=source, to="~/", if_exists="rename"))["remote_path"] == "a (2).mov"
    )
    outputs(await run("upload", source=source, if_exists="overwrite"))
    assert (server.root / "a.mov").read_bytes() == source.read_bytes() and len(server.names()) == 2


@pytest.mark.parametrize("cause", ["cut", "restart"])
async def test_an_upload_has_a_hidden_name_and_goes_on_where_it_broke(sqlite_relay, server, large, cause):
    await sqlite_relay.credential("sftp", "sftp", **server.credential)
    server.stall_after = 2 * CHUNK
    job_id = await begin(sqlite_relay, {"it": sftp("upload", source=large)})
    await eventually(server.stalled.is_set)
    (name,) = server.names()
    assert name.startswith(".") and large.name not in name
    if cause == "restart":
        await sqlite_relay.restart()
    else:
        server.cut()
        await sqlite_relay.until(job_id, lambda job: job.step["it"].attempts[1:])
    server.release()
    outputs(await sqlite_relay.finished(job_id))
    assert server.names() == [large.name] and (server.root / large.name).read_bytes() == large.read_bytes()
    assert server.bytes_written <= large.stat().st_size + CHUNK


async def test_a_cancelled_upload_leaves_nothing(node, server, large):
    server.stall_after = CHUNK
    job_id = await begin(node, {"it": sftp("upload", source=large)})
    await eventually(server.stalled.is_set)
    await cancel(node, job_id)
    assert not server.names()


@pytest.mark.parametrize(
    ("trouble", "kind"),
    [
        ({"corrupt_writes": True}, "verification_failed"),
        ({"full_after": 0}, "no_space"),
        ({"unreadable": True}, "permission"),
    ],
)
async def test_a_copy_that_is_not_sound_never_gets_its_name(node, server, run, tmp_path, trouble, kind):
    vars(server).update(trouble)
    job = await run("upload", source=clip(tmp_path / "a.mov"))
    assert error(job).kind == kind
    assert not server.names() and not await custody(node, job)


async def test_an_unchecked_upload_is_no_proof(node, server, tmp_path):
    server.unreadable = True
    steps = chain(up=sftp("upload", verify=False), it=step("file.delete", proof="${steps.up}"))
    assert error(await node.run(steps, file=clip(tmp_path / "a.mov"))).kind == "verification_failed"
    assert server.names() == ["a.mov"] and (tmp_path / "a.mov").exists()


async def test_a_drop_folder_that_takes_the_file_as_the_line_breaks_gets_it_once(server, run, tmp_path):
    def take(path, connection):
        path.unlink()
        connection.abort()

    server.after_rename = take
    outputs(await run("upload", source=clip(tmp_path / "a.mov")))
    assert server.bytes_written == 1000


async def test_a_value_cannot_lead_out_of_the_folder_on_the_server(node, server, tmp_path):
    steps = {"it": sftp("upload", to="/in/${trigger.payload.client}/")}
    job = await node.run(steps, {"client": "../other"}, file=clip(tmp_path / "a.mov"))
    assert error(job).kind == "invalid_request" and not server.passwords_seen


async def test_a_download_goes_on_after_a_cut(server, run, large, tmp_path):
    content = large.read_bytes()
    large.rename(server.root / large.name)
    server.cut_after = 2 * CHUNK
    job = await run("download", remote_path="/large.mov", to=f"{tmp_path}/out/")
    assert outputs(job)["size"] == len(content) and job.step["it"].attempts[1].retry_in_seconds
    assert names(tmp_path / "out") == [large.name] and (tmp_path / "out/large.mov").read_bytes() == content
    assert server.bytes_read < len(content) + CHUNK


async def test_a_file_that_is_missing_or_still_growing_is_not_downloaded(node, server, run, tmp_path):
    assert error(await run("download", remote_path="a.mov", to=f"{tmp_path}/out/")).kind == "not_found"
    clip(server.root / "a.mov")
    server.stall_after = 0
    job_id = await begin(node, {"it": sftp("download", remote_path="a.mov", to=f"{tmp_path}/out/")})
    await eventually(server.stalled.is_set)
    clip(server.root / "a.mov", 2000)
    server.release()
    assert error(await node.finished(job_id)).kind == "verification_failed"
    assert not (tmp_path / "out").exists()
