"""Transfers whose local storage goes away or is full, and steps that must end early or not begin."""

import pytest

from relay.connectors.transfer.reading import CHUNK
from relay.shared import clock
from tests.delivery.steps import MIB, begin, chain, clip, error, names, outputs, step
from tests.harness import eventually, workflow
from tests.simulators.sftp import SftpServer
from tests.simulators.smtp import SmtpServer


@pytest.fixture
async def server(sqlite_relay, tmp_path):
    with SftpServer(tmp_path / "server") as server:
        await sqlite_relay.credential("sftp", "sftp", **server.credential)
        yield server


@pytest.mark.parametrize("direction", ["upload", "download"])
async def test_a_transfer_waits_for_a_storage_that_goes_away_and_then_finishes(
    sqlite_relay, server, tmp_path, direction
):
    share = clip(tmp_path / "share/.mounted").parent
    await sqlite_relay.settings(storages=[{"name": "media", "path": str(share), "marker": ".mounted"}])
    if direction == "upload":
        source, copy = clip(share / "a.mov", CHUNK + MIB), server.root / "a.mov"
        transfer = step("sftp.upload", credential="sftp", source=source)
    else:
        source, copy = clip(server.root / "a.mov", CHUNK + MIB), share / "new/a.mov"
        transfer = step("sftp.download", credential="sftp", remote_path="a.mov", to=copy)
    server.stall_after = 0
    job_id = await begin(sqlite_relay, {"it": transfer})
    await eventually(server.stalled.is_set)
    share.rename(tmp_path / "unmounted")
    share.mkdir()
    server.release()
    assert "storage 'media'" in (await sqlite_relay.waiting(job_id)).step["it"].message
    share.rmdir()
    (tmp_path / "unmounted").rename(share)
    outputs(await sqlite_relay.finished(job_id))
    assert names(copy.parent) == ["a.mov"] and copy.read_bytes() == source.read_bytes()


async def test_a_job_that_met_a_full_server_finishes_when_it_is_resumed(sqlite_relay, server, tmp_path):
    source, server.full_after = clip(tmp_path / "a.mov", CHUNK + MIB), CHUNK
    job = await sqlite_relay.run({"it": step("sftp.upload", credential="sftp", source=source)})
    assert error(job).kind == "no_space" and not server.names()
    server.full_after = None
    await sqlite_relay.call("ResumeJobs", ids=[job.id])
    await sqlite_relay.until(job.id, lambda job: job.status == "succeeded")
    assert (server.root / "a.mov").read_bytes() == source.read_bytes()


async def test_a_timeout_stops_a_transfer_and_tidies_up(sqlite_relay, server, tmp_path):
    server.stall_after = 0
    upload = step("sftp.upload", credential="sftp", source=clip(tmp_path / "a.mov"))
    job_id = await begin(sqlite_relay, {"it": upload | {"timeout": "10m"}})
    await eventually(server.stalled.is_set)
    clock.advance(601)
    assert error(await sqlite_relay.finished(job_id)).kind == "timeout" and not server.names()


async def test_a_rehearsal_signs_in_nowhere(sqlite_relay, server, tmp_path):
    with SmtpServer() as mail:
        await sqlite_relay.credential("mail", "smtp", **mail.credential)
        steps = chain(
            up=step("sftp.upload", credential="sftp"),
            down=step("sftp.download", credential="sftp", remote_path="a.mov", to=f"{tmp_path}/out/"),
            tell=step("email.send", credential="mail", to="qc@post.example", subject="${steps.up.location}"),
        )
        job = await sqlite_relay.rehearse(workflow(steps), item=clip(tmp_path / "a.mov"))
    assert [job.step[slug].status for slug in steps] == ["rehearsed"] * 3
    assert not server.passwords_seen and not mail.passwords_seen
