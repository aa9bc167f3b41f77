import base64
import hashlib
import os

import httpx
import pytest
import xxhash

from relay.connectors.s3 import upload
from relay.shared import clock
from tests.delivery.steps import MIB, Stall, begin, cancel, chain, clip, custody, error, names, outputs, step
from tests.harness import eventually, workflow
from tests.simulators.aws import SECRET_ACCESS_KEY, AwsServer
from tests.simulators.server import Call, CutBody, Drop, Hang, Reply


@pytest.fixture(scope="module")
def server():
    with AwsServer() as server:
        yield server


@pytest.fixture
async def aws(server, node, monkeypatch):
    monkeypatch.setattr(upload, "SMALLEST_PART", 5 * MIB)
    server.heal()
    server.bucket = server.add_bucket()
    server.requests.clear()
    await node.credential("aws", "aws", **server.credential)
    return server


@pytest.fixture
def s3(aws):
    return lambda action, **more: step(
        f"s3.{action}", credential="aws", bucket=aws.bucket, retry_window=30, **more
    )


@pytest.fixture
def run(node, s3):
    return lambda action, **settings: node.run({"it": s3(action, **settings)})


@pytest.fixture
def large(tmp_path):
    return clip(tmp_path / "large.mov", 11 * MIB)


def refusal(status, code):
    return Reply(status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>")


def part(number):
    return lambda request: f"partNumber={number}" in request.query


@pytest.mark.parametrize(("size", "requests"), [(1000, 1), (10 * MIB, 2), (11 * MIB, 3)])
async def test_an_upload_is_checksummed_and_is_proof_for_a_delete(node, aws, s3, tmp_path, size, requests):
    source = clip(tmp_path / "Día 1 + 50%.mov", size)
    data = source.read_bytes()
    steps = chain(
        it=s3("upload", key="2026/", storage_class="standard_ia"),
        tidy=step("file.delete", proof="${steps.it}"),
    )
    job = await node.run(steps, file=source)
    key = f"2026/{source.name}"
    assert (outputs(job)["key"], outputs(job)["checksum"]) == (key, xxhash.xxh64_hexdigest(data))
    assert not aws.received("GET") and not source.exists()
    parts = [hashlib.md5(data[at : at + 5 * MIB]).digest() for at in range(0, size, 5 * MIB)]
    sent = [base64.b64decode(request.headers["content-md5"]) for request in aws.received("PUT")]
    assert sorted(sent) == sorted(parts) and len(sent) == requests
    assert aws.content(aws.bucket, key) == data
    assert aws.client("s3").head_object(Bucket=aws.bucket, Key=key)["StorageClass"] == "STANDARD_IA"
    assert (await custody(node, job))[0].destination == f"s3://{aws.bucket}/{key}"


async def test_an_upload_keeps_to_if_exists(aws, run, tmp_path):
    source = clip(tmp_path / "a.mov")
    first = source.read_bytes()
    assert outputs(await run("upload", source=source)) == outputs(await run("upload", source=source))
    assert len(aws.received("PUT")) == 1
    clip(source, seed=1)
    assert error(await run("upload", source=source)).kind == "conflict"
    skipped = outputs(await run("upload", source=source, if_exists="skip"))
    assert (skipped["skipped"], skipped["verified"]) == (True, False)
    assert outputs(await run("upload", source=source, if_exists="rename"))["key"] == "a (2).mov"
    assert aws.content(aws.bucket, "a.mov") == first
    outputs(await run("upload", source=source, if_exists="overwrite"))
    assert aws.content(aws.bucket, "a.mov") == source.read_bytes()


async def test_the_same_content_from_another_tool_is_a_success(aws, run, large):
    aws.client("s3").put_object(Bucket=aws.bucket, Key=large.name, Body=large.read_bytes())
    assert outputs(await run("upload", source=large))["verified"]
    assert len(aws.received("PUT")) == 1


@pytest.mark.parametrize("size", [1000, 6 * MIB])
async def test_a_name_taken_meanwhile_is_not_overwritten(aws, run, tmp_path, size):
    aws.client("s3").put_object(Bucket=aws.bucket, Key="a.mov", Body=b"Theirs")
    aws.fail("HEAD", "*", Reply(404), times=2)
    job = await run("upload", source=clip(tmp_path / "a.mov", size), if_exists="rename")
    assert outputs(job)["key"] == "a (2).mov"
    assert aws.content(aws.bucket, "a.mov") == b"Theirs" and not aws.open_uploads(aws.bucket)


async def test_a_folder_goes_whole_and_is_never_mixed_with_another_of_its_name(node, aws, s3, run, tmp_path):
    for name in ("one/A001/Clip/1.mxf", "one/A001/index.xml", "one/A001/.DS_Store", "two/A001/Clip/2.mxf"):
        clip(tmp_path / name, seed=name)
    steps = chain(it=s3("upload", key="cards/"), tidy=step("file.delete", proof="${steps.it}"))
    outputs(await node.run(steps, file=tmp_path / "one/A001"))
    assert not (tmp_path / "one/A001").exists()
    for _ in range(2):
        outputs(await run("upload", source=tmp_path / "two/A001", key="cards/", if_exists="rename"))
    assert aws.keys(aws.bucket) == [
        "cards/A001 (2)/Clip/2.mxf",
        "cards/A001/Clip/1.mxf",
        "cards/A001/index.xml",
    ]


async def test_an_upload_whose_answer_is_lost_is_found_and_not_sent_again(aws, run, tmp_path, large):
    aws.fail("PUT", "*/a.mov", Drop(after=True))
    assert outputs(await run("upload", source=clip(tmp_path / "a.mov"), if_exists="overwrite"))["verified"]
    aws.fail("POST", "*", Reply(500, after=True), when=lambda request: "uploadId" in request.query)
    assert outputs(await run("upload", source=large))["verified"]
    assert (len(aws.received("PUT", "*/a.mov")), len(aws.received("PUT", "*/large.mov"))) == (1, 3)


async def test_a_restart_sends_only_the_parts_that_are_missing(sqlite_relay, aws, s3, large):
    await sqlite_relay.credential("aws", "aws", **aws.credential)
    aws.fail("PUT", "*", hang := Hang(), when=part(2))
    job_id = await begin(sqlite_relay, {"it": s3("upload", source=large)})
    await eventually(
        lambda: hang.reached.is_set() and sum(each.status == 200 for each in aws.received("PUT")) == 2
    )
    await sqlite_relay.restart()
    outputs(await sqlite_relay.finished(job_id))
    hang.release()
    assert len(aws.received("PUT")) == 4
    assert aws.content(aws.bucket, large.name) == large.read_bytes()


@pytest.mark.parametrize("ending", ["cancel", "refusal"])
async def test_no_parts_are_left_after_a_cancel_or_a_failure(node, aws, s3, large, ending):
    aws.fail(
        "PUT", "*", (hang := Hang()) if ending == "cancel" else refusal(403, "AccessDenied"), when=part(2)
    )
    job_id = await begin(node, {"it": s3("upload", source=large)})
    if ending == "cancel":
        await eventually(hang.reached.is_set)
        assert aws.open_uploads(aws.bucket)
        await cancel(node, job_id)
        hang.release()
    else:
        assert error(await node.finished(job_id)).kind == "permission"
    assert not aws.open_uploads(aws.bucket) and not aws.keys(aws.bucket)


def conditional(request):
    return "if-none-match" in request.headers


@pytest.mark.parametrize("lack", ["reading", "conditions"])
async def test_a_storage_without_conditions_or_with_a_write_only_account_takes_uploads(
    aws, run, tmp_path, lack
):
    if lack == "reading":
        aws.fail("HEAD", "*", Reply(403), times=None)
    else:
        aws.fail("PUT", "*", refusal(501, "NotImplemented"), when=conditional, times=None)
    aws.fail("PUT", "*", refusal(503, "SlowDown"))
    source = clip(tmp_path / "a.mov")
    assert outputs(await run("upload", source=source))["verified"]
    assert error(await run("upload", source=clip(source, seed=1))).kind == "conflict"
    outputs(await run("upload", source=source, if_exists="overwrite"))
    assert aws.content(aws.bucket, "a.mov") == source.read_bytes()


async def test_a_name_that_can_be_neither_seen_nor_claimed_is_written_only_by_overwrite(aws, run, tmp_path):
    aws.client("s3").put_object(Bucket=aws.bucket, Key="a.mov", Body=b"Theirs")
    aws.fail("HEAD", "*", Reply(403), times=None)
    aws.fail("PUT", "*", refusal(501, "NotImplemented"), when=conditional, times=None)
    assert error(await run("upload", source=clip(tmp_path / "a.mov"))).kind == "permission"
    assert aws.content(aws.bucket, "a.mov") == b"Theirs"
    assert outputs(await run("upload", source=tmp_path / "a.mov", if_exists="overwrite"))["verified"]


async def test_two_jobs_do_not_overwrite_each_other_on_a_storage_without_conditions(node, aws, s3, tmp_path):
    aws.fail("PUT", "*", refusal(501, "NotImplemented"), when=conditional, times=None)
    aws.fail("PUT", "*", stall := Stall(0), when=lambda request: not conditional(request))
    one, two = (clip(tmp_path / camera / "C0001.wav", seed=camera) for camera in "AB")
    first = await begin(node, {"it": s3("upload", source=one)}, id="first")
    await stall.until_reached()
    second = await begin(node, {"it": s3("upload", source=two)}, id="second")
    await node.until(second, lambda job: "it" in job.step and job.step["it"].attempts)
    stall.released = True
    outputs(await node.finished(first))
    assert error(await node.finished(second)).kind == "conflict"
    assert aws.content(aws.bucket, "C0001.wav") == one.read_bytes()


async def test_a_cards_empty_folders_are_uploaded_too(aws, run, tmp_path):
    clip(tmp_path / "A001/CONTENTS/VIDEO/1.mxf")
    clip(tmp_path / "A001/CONTENTS/VOICE/.DS_Store")
    for _ in range(2):
        outputs(await run("upload", source=tmp_path / "A001"))
    assert aws.keys(aws.bucket) == ["A001/CONTENTS/VIDEO/1.mxf", "A001/CONTENTS/VOICE/"]
    assert len(aws.received("PUT")) == 2


async def test_an_object_that_is_not_what_was_sent_fails_the_upload(node, aws, run, tmp_path):
    aws.client("s3").put_object(Bucket=aws.bucket, Key="a.mov", Body=bytes(1000))
    aws.fail("PUT", "*", Reply(200, headers={"ETag": '"other"'}))
    job = await run("upload", source=clip(tmp_path / "a.mov"), if_exists="overwrite")
    assert error(job).kind == "verification_failed" and not await custody(node, job)


async def test_a_file_that_changes_during_its_upload_makes_no_object(aws, run, large):
    aws.fail("POST", "*", Call(lambda _: clip(large, 12 * MIB)))
    assert error(await run("upload", source=large)).kind == "verification_failed"
    assert not aws.keys(aws.bucket) and not aws.open_uploads(aws.bucket)


async def test_bad_input_is_named(node, aws, s3, run, tmp_path):
    source = clip(tmp_path / "a.mov")
    for bucket, words in [("absent-bucket", "no bucket absent-bucket"), ("s3://archive", "bare name")]:
        job = await node.run({"it": step("s3.upload", credential="aws", bucket=bucket, source=source)})
        assert words in error(job).message
    assert error(await run("download", key="absent.mov", to=f"{tmp_path}/")).kind == "not_found"
    latin = clip(tmp_path / os.fsdecode(b"caf\xe9.mov"))
    assert "UTF-8" in error(await node.run({"it": s3("upload")}, file=latin)).message
    assert error(await run("upload", source=clip(tmp_path / "empty.mov", 0))).kind == "empty_source"
    outputs(await run("upload", source=tmp_path / "empty.mov", allow_empty=True))
    assert outputs(await run("download", key="empty.mov", to=tmp_path / "back.mov"))["size"] == 0


async def test_a_download_goes_on_after_a_cut(aws, run, large, tmp_path):
    outputs(await run("upload", source=large, key="deep/large.mov"))
    aws.fail("GET", "*", CutBody(6 * MIB))
    outputs(await run("download", key="deep/large.mov", to=f"{tmp_path}/out/"))
    assert aws.received("GET")[-1].headers["range"] == f"bytes={6 * MIB}-"
    assert names(tmp_path / "out") == ["large.mov"]
    assert (tmp_path / "out/large.mov").read_bytes() == large.read_bytes()


async def test_a_download_that_differs_from_its_upload_or_changes_is_not_kept(aws, run, tmp_path):
    wrong = {"relay-xxh64": xxhash.xxh64_hexdigest(b"Good")}
    aws.client("s3").put_object(Bucket=aws.bucket, Key="a.mov", Body=b"Rot!", Metadata=wrong)
    assert error(await run("download", key="a.mov", to=f"{tmp_path}/")).kind == "verification_failed"
    aws.fail("HEAD", "*", Reply(200, b"Old!", {"ETag": '"older"'}))
    assert "changed while" in error(await run("download", key="a.mov", to=f"{tmp_path}/")).message
    assert not names(tmp_path)


async def test_a_job_waits_for_an_archived_object_to_be_restored(sqlite_relay, aws, s3, run, tmp_path):
    outputs(await run("upload", source=clip(tmp_path / "a.mov"), storage_class="DEEP_ARCHIVE"))
    assert (
        error(await run("download", key="a.mov", to=tmp_path / "b.mov", restore="never")).kind
        == "unavailable"
    )
    await sqlite_relay.credential("aws", "aws", **aws.credential)
    job_id = await begin(sqlite_relay, {"it": s3("download", key="a.mov", to=tmp_path / "b.mov")})
    assert "archive" in (await sqlite_relay.waiting(job_id)).step["it"].message
    clock.advance(901)
    outputs(await sqlite_relay.finished(job_id))
    assert (
        len(aws.received("POST")) == 1
        and (tmp_path / "b.mov").read_bytes() == (tmp_path / "a.mov").read_bytes()
    )


async def test_a_presigned_link_works_and_holds_no_secret(aws, run):
    aws.client("s3").put_object(Bucket=aws.bucket, Key="a b.mov", Body=b"Clip")
    url = outputs(await run("presign", key="a b.mov", expires="2h"))["url"]
    assert "X-Amz-Expires=7200" in url and SECRET_ACCESS_KEY not in url
    assert httpx.get(url, trust_env=False).content == b"Clip"


async def test_a_rehearsal_sends_nothing(node, aws, s3, tmp_path):
    steps = chain(up=s3("upload"), link=s3("presign", key="${steps.up.key}"))
    job = await node.rehearse(workflow(steps), item=clip(tmp_path / "a.mov"))
    assert outputs(job, "link")["url"] and not aws.requests


@pytest.mark.parametrize(
    ("code", "state"), [("", "verified"), ("AccessDenied", "verified"), ("SignatureDoesNotMatch", "failed")]
)
async def test_verify_tells_wrong_keys_from_narrow_ones(node, aws, code, state):
    if code:
        aws.fail("GET", "/", refusal(403, code))
    assert (await node.call("VerifyCredential", id="aws")).credential.state == state
    assert len(aws.requests) == 1
