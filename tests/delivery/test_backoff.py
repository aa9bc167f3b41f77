"""Transfers that back off: a park repeats no work, and a file that is half moved keeps its step running."""

import asyncio
import threading

import pytest

from relay.connectors.s3 import bucket, upload
from relay.connectors.transfer.reading import CHUNK
from relay.shared import clock
from tests.connectors.fixtures import parked
from tests.delivery.steps import MIB, begin, cancel, clip, custody, names, outputs, step
from tests.harness import eventually
from tests.simulators.aws import AwsServer
from tests.simulators.server import CutBody, Reply
from tests.simulators.sftp import SftpServer
from tests.simulators.smtp import SmtpServer

LATER = Reply(503, headers={"retry-after": "30"})


@pytest.fixture(scope="module")
def server():
    with AwsServer() as server:
        yield server


@pytest.fixture
async def aws(server, sqlite_relay, monkeypatch):
    monkeypatch.setattr(upload, "SMALLEST_PART", 5 * MIB)
    server.heal()
    server.bucket = server.add_bucket()
    server.requests.clear()
    server.step = lambda action, **more: step(f"s3.{action}", credential="aws", bucket=server.bucket, **more)
    await sqlite_relay.credential("aws", "aws", **server.credential)
    return server


@pytest.fixture
def read(monkeypatch):
    """The names of the files that were read for their checksums."""
    seen, real = [], upload.take_checksums

    def take_checksums(work, file, *more):
        seen.append(file.name)
        return real(work, file, *more)

    monkeypatch.setattr(upload, "take_checksums", take_checksums)
    return seen


@pytest.fixture
def card(tmp_path):
    for seed, name in enumerate("abc"):
        clip(tmp_path / f"card/{name}.mov", seed=seed)
    return tmp_path / "card"


async def test_a_folder_goes_on_after_a_park_without_reading_or_sending_a_file_again(
    sqlite_relay, aws, waits, health, read, card
):
    aws.fail("PUT", "*/b.mov", LATER, times=2)
    job = await sqlite_relay.run({"it": aws.step("upload", source=card, if_exists="rename")})
    assert (outputs(job)["key"], outputs(job)["verified"], waits.parks) == ("card", True, 2)
    assert sorted(read) == ["a.mov", "b.mov", "c.mov"]
    assert [each.method for each in aws.received("*", "*/a.mov")][-1] == "PUT"
    assert [len(aws.received("PUT", f"*/{name}.mov")) for name in "abc"] == [1, 3, 1]
    assert len(await custody(sqlite_relay, job)) == 3
    assert health == ["failing", "failing", "answering"]


async def test_a_file_that_changes_during_a_park_is_read_and_sent_anew(sqlite_relay, aws, waits, read, card):
    aws.fail("PUT", "*/b.mov", LATER)
    waits.meanwhile = lambda: clip(card / "a.mov", 2000, seed=9)
    outputs(await sqlite_relay.run({"it": aws.step("upload", source=card, if_exists="overwrite")}))
    assert sorted(read) == ["a.mov", "a.mov", "b.mov", "c.mov"]
    assert aws.content(aws.bucket, "card/a.mov") == (card / "a.mov").read_bytes()


async def test_progress_made_with_other_values_of_the_credential_is_not_trusted(sqlite_relay, aws, card):
    aws.fail("PUT", "*/b.mov", LATER)
    job_id = await begin(sqlite_relay, {"it": aws.step("upload", source=card)})
    await parked(sqlite_relay, job_id)
    aws.client("s3").delete_object(Bucket=aws.bucket, Key="card/a.mov")
    await sqlite_relay.credential("aws", "aws", **aws.credential | {"session_token": "another-account"})
    clock.advance(31)
    outputs(await sqlite_relay.finished(job_id))
    assert aws.content(aws.bucket, "card/a.mov") == (card / "a.mov").read_bytes()


async def test_an_upload_in_parts_waits_in_its_place_so_that_a_cancel_can_abort_it(
    sqlite_relay, aws, tmp_path
):
    aws.fail(
        "PUT", "*", Reply(503, headers={"retry-after": "100"}), when=lambda each: "partNumber=3" in each.query
    )
    job_id = await begin(sqlite_relay, {"it": aws.step("upload", source=clip(tmp_path / "a.mov", 11 * MIB))})
    job = await sqlite_relay.until(
        job_id, lambda job: "it" in job.step and job.step["it"].status == "retrying"
    )
    assert job.status == "running"
    await cancel(sqlite_relay, job_id)
    await eventually(lambda: not aws.client("s3").list_multipart_uploads(Bucket=aws.bucket).get("Uploads"))


async def test_a_download_parks_before_its_first_byte_and_not_after(sqlite_relay, aws, waits, tmp_path):
    data = clip(tmp_path / "a.mov", 7 * MIB).read_bytes()
    aws.client("s3").put_object(Bucket=aws.bucket, Key="a.mov", Body=data)
    for fault in (LATER, CutBody(6 * MIB), LATER):
        aws.fail("GET", "*", fault)
    outputs(await sqlite_relay.run({"it": aws.step("download", key="a.mov", to=f"{tmp_path}/out/")}))
    assert (waits.parks, aws.received("GET")[-1].headers["range"]) == (1, f"bytes={6 * MIB}-")
    assert names(tmp_path / "out") == ["a.mov"] and (tmp_path / "out/a.mov").read_bytes() == data


async def test_a_wait_for_an_archive_does_not_use_up_the_window(sqlite_relay, aws, waits, tmp_path):
    aws.client("s3").put_object(Bucket=aws.bucket, Key="a.mov", Body=b"picture")
    cold = {"x-amz-storage-class": "GLACIER", "x-amz-restore": 'ongoing-request="true"'}
    for fault in (Reply(503), Reply(200, headers=cold), Reply(503)):
        aws.fail("HEAD", "*", fault)
    job_id = await begin(sqlite_relay, {"it": aws.step("download", key="a.mov", to=f"{tmp_path}/")})
    await sqlite_relay.until(job_id, lambda job: job.reason == "restore")
    clock.advance(1000)
    outputs(await sqlite_relay.finished(job_id))


async def test_sftp_parks_while_it_cannot_connect_and_not_in_the_middle_of_a_file(
    sqlite_relay, waits, health, tmp_path
):
    source = clip(tmp_path / "a.mov", 2 * CHUNK + MIB)
    with SftpServer(tmp_path / "server") as sftp:
        await sqlite_relay.credential("sftp", "sftp", **sftp.credential)
        send = step("sftp.upload", credential="sftp", source=source, retry_window="1h")
        sftp.cut_after = CHUNK + MIB
        outputs(await sqlite_relay.run({"it": send}))
        assert (len(waits.seconds), waits.parks, health) == (1, 0, ["failing", "answering"])
    assert ((await sqlite_relay.run({"it": send})).reason, waits.parks) == ("transport", 5)


async def test_mail_that_is_put_off_parks_and_is_delivered_once(sqlite_relay, waits, health):
    with SmtpServer() as mail:
        mail.data_replies = ["451 Try later"]
        await sqlite_relay.credential("mail", "smtp", **mail.credential)
        send = step("email.send", credential="mail", to="qc@post.example", subject="Hi", retry_window="1h")
        outputs(await sqlite_relay.run({"it": send}))
    assert (len(mail.messages), waits.parks, health) == (1, 1, ["failing", "answering"])


async def test_the_threads_of_a_silent_storage_are_bounded_and_another_has_its_own():
    over, started = threading.Event(), []

    def silent():
        started.append(1)
        over.wait()

    try:
        for _ in range(3):
            asked = [
                asyncio.create_task(bucket.Bucket(None, "silent", "b").run("it", silent))
                for _ in range(bucket.MOST_THREADS)
            ]
            assert await bucket.Bucket(None, "well", "b").run("it", lambda: "ok") == "ok"
            await eventually(lambda: len(started) >= bucket.MOST_THREADS)
            for task in asked:
                task.cancel()
        assert len(started) == bucket.MOST_THREADS
    finally:
        over.set()
    assert await bucket.Bucket(None, "silent", "b").run("it", lambda: "ok") == "ok"
