"""An upload is proof for a delete only while the other side shows that it still holds the file."""

import os
from contextlib import ExitStack

import grpc
import pytest
from sqlalchemy import update

from relay.connectors import action_service
from relay.connectors.transfer import checking
from relay.executor.custody.tables import custody
from relay.shared import clock
from tests.delivery.steps import MIB, Stall, begin, cancel, chain, clip, error, names, outputs, step
from tests.harness import workflow
from tests.simulators.aws import AwsServer
from tests.simulators.iconik import IconikSimulator
from tests.simulators.server import CutBody, Reply
from tests.simulators.sftp import SftpServer

OTHER_CONTENT = bytes(100_000)


class S3:
    kind, more = "aws", {}

    def __init__(self, stack, folder):
        self.server = stack.enter_context(AwsServer())
        self.client, self.bucket = self.server.client("s3"), self.server.add_bucket()

    def upload(self, **settings):
        return step("s3.upload", credential="far", bucket=self.bucket, **settings)

    def remove(self, sent, below=""):
        self.client.delete_object(Bucket=self.bucket, Key=sent["key"] + below)

    def change(self, sent, below="", content=OTHER_CONTENT):
        """As a tool does that keeps an object's metadata."""
        where = {"Bucket": self.bucket, "Key": sent["key"] + below}
        head = self.client.head_object(**where)
        kept = {name: head[name] for name in ("Metadata", "StorageClass") if name in head}
        self.client.put_object(Body=content, **where, **kept)

    def forbid_reading(self):
        self.server.fail("HEAD", "*", Reply(403), times=None)


class Sftp:
    kind, more = "sftp", {}

    def __init__(self, stack, folder):
        self.server = stack.enter_context(SftpServer(folder))

    def upload(self, **settings):
        return step("sftp.upload", credential="far", **settings)

    def remove(self, sent, below=""):
        (self.server.root / (sent["remote_path"] + below)).unlink()

    def change(self, sent, below=""):
        change_last_byte(self.server.root / (sent["remote_path"] + below))

    def forbid_reading(self):
        self.server.unreadable = True


class Iconik:
    kind, more = "iconik", {"connections": {"iconik": "far"}}

    def __init__(self, stack, folder):
        self.server = stack.enter_context(IconikSimulator())

    def upload(self, **settings):
        return step("iconik.upload", **settings)

    def remove(self, sent):
        self.server.stored_path(sent["file_id"]).unlink()

    def change(self, sent):
        change_last_byte(self.server.stored_path(sent["file_id"]))

    def forbid_reading(self):
        self.server.fail("GET", "*/download_url/", Reply(403), times=None)


def change_last_byte(path):
    """Keeps the size and the date."""
    before, content = path.stat(), path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def on(*kinds):
    return pytest.mark.parametrize("far", kinds, indirect=True)


@pytest.fixture(params=[S3, Sftp, Iconik])
async def far(request, node, tmp_path):
    """The other side, under the credential `far`. Closing its `stack` stops the server."""
    with ExitStack() as stack:
        far = request.param(stack, tmp_path / "server")
        far.stack = stack
        await connect(node, far)
        yield far


async def connect(node, far):
    pace = {"requests_per_second": 1e4} if far.kind == "iconik" else {}
    await node.credential("far", far.kind, **far.server.credential | pace)


@pytest.fixture
def source(tmp_path):
    return clip(tmp_path / "in/a.mov", len(OTHER_CONTENT))


async def send(node, far, source, **settings):
    return outputs(await node.run({"it": far.upload(source=source, **settings)}, id="send", **far.more))


def deletion(source, sent):
    return {"it": step("file.delete", source=source, proof=sent)}


async def deletes(node, source, sent):
    outputs(await node.run(deletion(source, sent)))
    assert not names(source.parent)


async def refuses(node, source, sent):
    """Returns the message."""
    before = {name: (source.parent / name).read_bytes() for name in names(source.parent)}
    failure = error(await node.run(deletion(source, sent)))
    assert failure.kind == "verification_failed" and sent["location"] in failure.message
    assert {name: (source.parent / name).read_bytes() for name in names(source.parent)} == before
    return failure.message


async def as_the_last_release_recorded(node):
    await node.database.write(lambda tx: tx.execute(update(custody).values(credential=None, version=None)))


async def test_an_upload_by_an_earlier_job_is_proof_while_it_is_there(node, far, source):
    await deletes(node, source, await send(node, far, source))


@pytest.mark.parametrize("harm", ["remove", "change"])
async def test_an_upload_that_has_gone_or_changed_is_no_proof(node, far, source, harm):
    sent = await send(node, far, source)
    getattr(far, harm)(sent)
    assert "Upload it again" in await refuses(node, source, sent)


@on(S3, Sftp)
@pytest.mark.parametrize("harm", ["remove", "change"])
async def test_one_bad_file_in_an_uploaded_folder_keeps_them_all(node, far, tmp_path, harm):
    for name in ("1.mxf", "2.mxf", "z/3.mxf"):
        clip(tmp_path / "in/card" / name, len(OTHER_CONTENT), seed=name)
    sent = await send(node, far, tmp_path / "in/card")
    getattr(far, harm)(sent, "/z/3.mxf")
    assert "z/3.mxf" in await refuses(node, tmp_path / "in/card", sent)


@pytest.mark.parametrize("harm", ["remove", "change"])
async def test_an_upload_that_is_harmed_after_its_check_is_caught_by_the_last_look(
    node, far, tmp_path, monkeypatch, harm
):
    source = clip(tmp_path / "in/a.mov", 1000)
    sent = await send(node, far, source)

    async def check_then_harm(core, request, answer):
        if request.uploads[0].fingerprint:
            getattr(far, harm)(
                sent, **{"content": bytes(1000)} if (far.kind, harm) == ("aws", "change") else {}
            )
        await checking.check_uploads(core, request, answer)

    monkeypatch.setattr(action_service, "check_uploads", check_then_harm)
    await refuses(node, source, sent)


async def test_an_upload_that_the_account_may_not_read_is_no_proof(node, far, source):
    sent = await send(node, far, source)
    far.forbid_reading()
    assert "may read it" in await refuses(node, source, sent)


async def test_an_upload_whose_credential_is_gone_or_leads_elsewhere_is_no_proof(node, far, source, tmp_path):
    sent = await send(node, far, source)
    await node.call("DeleteCredential", id="far")
    assert "no credential 'far'" in await refuses(node, source, sent)
    with ExitStack() as stack:
        elsewhere = type(far)(stack, tmp_path / "elsewhere")
        if far.kind == "aws":
            # moto's servers share their buckets.
            elsewhere.server.fail("HEAD", "*", Reply(404), times=None)
        await connect(node, elsewhere)
        await refuses(node, source, sent)
    await connect(node, far)
    await deletes(node, source, sent)


async def test_nothing_is_deleted_while_the_server_is_down(node, far, source, monkeypatch):
    monkeypatch.setattr(checking, "RETRY_SECONDS", 0.2)
    sent = await send(node, far, source)
    far.stack.close()
    assert "resume the job" in await refuses(node, source, sent)


@on(S3)
async def test_an_object_in_cold_storage_is_proof_until_it_is_written_again(node, far, source):
    await deletes(node, source, await send(node, far, source, storage_class="DEEP_ARCHIVE"))
    sent = await send(node, far, clip(source, len(OTHER_CONTENT)), storage_class="DEEP_ARCHIVE")
    far.change(sent)
    assert "cold storage" in await refuses(node, source, sent)
    assert error(await node.run({"it": far.upload(source=source)})).kind == "conflict"
    assert not far.server.received("GET") and not far.server.received("POST")


@on(S3)
async def test_an_object_with_a_new_etag_is_read_back_past_a_broken_connection(node, far, tmp_path):
    source = clip(tmp_path / "in/a.mov", 17 * MIB)
    sent = await send(node, far, source)
    far.change(sent, content=source.read_bytes())
    far.server.fail("GET", "*", CutBody(3 * MIB))
    await deletes(node, source, sent)
    assert [request.headers.get("range") for request in far.server.received("GET")] == [
        None,
        f"bytes={3 * MIB}-",
    ]


@on(Iconik)
@pytest.mark.parametrize("kind", ["assets", "formats", "file_sets", "files"])
async def test_what_is_deleted_in_iconik_is_no_proof_though_its_bytes_remain(node, far, source, kind):
    sent = await send(node, far, source)
    (record,) = getattr(far.server, kind).values()
    record["status"] = "DELETED"
    await refuses(node, source, sent)


@on(Iconik)
async def test_an_empty_file_in_iconik_is_proof(node, far, source):
    sent = await send(node, far, clip(source, 0), allow_empty=True)
    outputs(await node.run({"it": step("file.delete", source=source, proof=sent, allow_empty=True)}))
    assert not source.exists()


@on(Sftp)
async def test_a_name_outside_utf8_is_asked_about_as_it_is(node, far, tmp_path):
    clip(tmp_path / "in/card" / os.fsdecode(b"caf\xe9.mov"))
    steps = chain(up=far.upload(), it=step("file.delete", proof="${steps.up}"))
    outputs(await node.run(steps, file=tmp_path / "in/card"))
    assert not names(tmp_path / "in")


@on(Iconik)
async def test_a_cancel_stops_the_read_back_and_keeps_the_source(node, far, tmp_path):
    source = clip(tmp_path / "in/a.mov", 9 * MIB)
    sent = await send(node, far, source)
    await as_the_last_release_recorded(node)
    far.server.fail("GET", "/storage/*", stall := Stall(5 * MIB), skip=1)
    job_id = await begin(node, deletion(source, sent))
    await node.until(job_id, lambda job: "it" in job.step and job.step["it"].progress)
    await cancel(node, job_id)
    stall.released = True
    assert names(source.parent) == ["a.mov"]


@pytest.mark.parametrize("changed", [False, True])
async def test_an_upload_that_the_last_release_recorded_is_read_back(node, far, source, changed):
    sent = await send(node, far, source)
    await as_the_last_release_recorded(node)
    if changed:
        far.change(sent)
    await (refuses if changed else deletes)(node, source, sent)


@on(S3)
async def test_a_cold_object_that_the_last_release_recorded_is_proof_if_it_is_no_newer(relay, far, source):
    await connect(relay, far)
    block = {"start": {"type": "trigger.block", "next": "up"}, "up": far.upload(storage_class="GLACIER")}
    await relay.apply({"format": 1, "id": "archive", "steps": block})
    await relay.run({"call": step("flow.block", block="archive")}, file=source, id="send")
    sent = {"location": f"s3://{far.bucket}/a.mov"}
    await as_the_last_release_recorded(relay)

    async def move_record(seconds):
        await relay.database.write(lambda tx: tx.execute(update(custody).values(at=custody.c.at + seconds)))

    await move_record(-3600)
    assert "cold storage" in await refuses(relay, source, sent)
    await move_record(3600)
    await deletes(relay, source, sent)


@on(Sftp)
@pytest.mark.parametrize("call", ["first", "last look"])
async def test_a_delete_waits_for_connectors_that_can_check_uploads(
    sqlite_relay, far, source, monkeypatch, call
):
    async def as_an_old_replica(core, request, answer):
        if call == "first" or request.uploads[0].fingerprint:
            raise grpc.aio.AioRpcError(
                grpc.StatusCode.UNIMPLEMENTED, grpc.aio.Metadata(), grpc.aio.Metadata()
            )
        await checking.check_uploads(core, request, answer)

    await connect(sqlite_relay, far)
    steps = chain(up=far.upload(), it=step("file.delete", proof="${steps.up}"))
    with monkeypatch.context() as patch:
        patch.setattr(action_service, "check_uploads", as_an_old_replica)
        await sqlite_relay.apply(workflow(steps))
        job_id = await sqlite_relay.start(file=source)
        assert "upgraded" in (await sqlite_relay.waiting(job_id)).step["it"].message
        assert names(source.parent) == ["a.mov"]
    clock.advance(6)
    outputs(await sqlite_relay.finished(job_id))
    assert not names(source.parent)
