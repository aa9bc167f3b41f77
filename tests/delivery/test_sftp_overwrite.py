"""An overwrite on a server without posix-rename, cut short at each of its requests."""

import itertools
import threading

import asyncssh
import pytest

from tests.delivery.steps import begin, cancel, clip, error, outputs, step
from tests.harness import eventually
from tests.harness.processes import NodeProcess
from tests.simulators.sftp import SftpServer

OLD, NEW = b"the old cut", b"the new cut"


@pytest.fixture
async def server(node, tmp_path):
    with SftpServer(tmp_path / "server") as server:
        server.posix_rename = False
        (server.root / "a.mov").write_bytes(OLD)
        await node.credential("sftp", "sftp", **server.credential)
        yield server


@pytest.fixture
def overwrite(tmp_path):
    (source := clip(tmp_path / "a.mov")).write_bytes(NEW)
    return lambda **more: {
        "it": step("sftp.upload", credential="sftp", source=source, if_exists="overwrite", **more)
    }


def contents(server):
    return {name: (server.root / name).read_bytes() for name in server.names()}


def at_rename(number, act):
    """A hook for the server that acts once."""
    count = itertools.count(1)
    return lambda *arguments: act(*arguments) if next(count) == number else None


def refuse(*_):
    raise asyncssh.SFTPPermissionDenied("Permission denied")


@pytest.mark.parametrize("number", [1, 2])
async def test_a_refused_rename_leaves_the_old_file_under_its_name(node, server, overwrite, number):
    server.before_rename = at_rename(number, refuse)
    assert error(await node.run(overwrite())).kind == "permission"
    assert contents(server) == {"a.mov": OLD}


async def test_an_old_file_that_cannot_be_put_back_is_named_and_a_resume_finishes(node, server, overwrite):
    server.before_rename = lambda old, new: new == "a.mov" and refuse()
    job = await node.run(overwrite())
    (aside,) = [name for name, content in contents(server).items() if content == OLD]
    assert aside.startswith("a.mov.") and aside in error(job).message
    server.before_rename = None
    await node.call("ResumeJobs", ids=[job.id])
    await node.until(job.id, lambda job: job.status == "succeeded")
    assert contents(server) == {"a.mov": NEW}


@pytest.mark.parametrize("number", [1, 2])
async def test_an_overwrite_goes_on_after_a_rename_whose_answer_is_lost(node, server, overwrite, number):
    server.after_rename = at_rename(number, lambda path, connection: connection.abort())
    assert outputs(await node.run(overwrite(retry_window=10)))["verified"]
    assert contents(server) == {"a.mov": NEW}


async def test_a_cancel_between_the_renames_puts_the_old_file_back(node, server, overwrite):
    server.after_rename = at_rename(1, lambda path, connection: connection.abort())
    job_id = await begin(node, overwrite(retry_window=3600))
    await node.until(job_id, lambda job: "it" in job.step and job.step["it"].attempts[1:])
    assert "a.mov" not in server.names()
    await cancel(node, job_id)
    await eventually(lambda: contents(server) == {"a.mov": OLD})


async def test_a_new_file_that_the_server_cleared_away_is_sent_again(node, server, overwrite):
    def clear_away(path, connection):
        next(server.root.glob(".relay-*")).unlink()
        connection.abort()

    server.after_rename = at_rename(1, clear_away)
    outputs(await node.run(overwrite(retry_window=10)))
    assert contents(server) == {"a.mov": NEW}


async def test_a_kill_after_either_rename_loses_nothing(server, overwrite, tmp_path):
    async with NodeProcess(tmp_path) as process:
        await process.client.credential("sftp", "sftp", **server.credential)
        for number in (1, 2):
            reached, killed = threading.Event(), threading.Event()
            (server.root / "a.mov").write_bytes(OLD)
            server.after_rename = at_rename(number, lambda *_, r=reached, k=killed: (r.set(), k.wait(60)))
            job_id = await begin(process.client, overwrite())
            await eventually(reached.is_set)
            await process.kill()
            killed.set()
            assert [content for name, content in contents(server).items() if name.startswith("a.mov.")] == [
                OLD
            ]
            await process.start()
            outputs(await process.client.finished(job_id))
            assert contents(server) == {"a.mov": NEW}
