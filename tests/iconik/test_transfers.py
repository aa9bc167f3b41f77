import pytest
import xxhash

from relay.connectors.iconik import content
from tests.delivery.steps import MIB, Stall, cancel, chain, clip, custody, error, names, outputs, step
from tests.harness import eventually
from tests.iconik.conftest import Runner
from tests.simulators.iconik.samples import ASSET_ID, COLLECTION_ID
from tests.simulators.server import Call, CutBody, Drop, Hang, Reply

EXPIRED = Reply(403, "<Error><Code>AccessDenied</Code><Message>Request has expired</Message></Error>")


@pytest.fixture
def source(tmp_path):
    return clip(tmp_path / "Día 1 #2.mov", 5 * MIB)


@pytest.fixture
def in_parts(monkeypatch, iconik):
    monkeypatch.setattr(content, "LARGEST_REQUEST", MIB)
    monkeypatch.setattr(content, "SMALLEST_PART", MIB)
    vars(iconik.switches).update(largest_put=MIB, smallest_part=MIB, largest_page=2)


def stored(iconik, job):
    (file,) = iconik.files_of(outputs(job)["asset_id"])
    assert (file["id"], file["status"]) == (outputs(job)["file_id"], "CLOSED")
    return iconik.stored_path(file["id"]).read_bytes()


@pytest.mark.parametrize("method", ["S3", "GCS", "AZURE", "B2"])
async def test_an_upload_reaches_each_kind_of_storage_and_is_proof_for_a_delete(run, iconik, source, method):
    iconik.storage["method"], data = method, source.read_bytes()
    iconik.switches.keyframes_ignored = method == "B2"
    steps = chain(
        it=step("iconik.upload", collection_id=COLLECTION_ID), tidy=step("file.delete", proof="${steps.it}")
    )
    job = await run.steps(steps, file=source)
    assert stored(iconik, job) == data and not source.exists()
    asset = iconik.assets[outputs(job)["asset_id"]]
    assert (asset["title"], iconik.parents(asset["id"])) == (source.name, [COLLECTION_ID])
    entry = (await custody(run.node, job))[0]
    assert (entry.action, entry.checksum) == ("upload", xxhash.xxh64_hexdigest(data))
    assert len(iconik.applied("POST", "*/keyframes/")) == 1
    assert {request.headers["range"] for request in iconik.received("GET", "/storage/*")} == {"bytes=0-0"}


@pytest.mark.parametrize("fault", [EXPIRED, Drop(mid_request=True), Reply(503)])
async def test_bytes_are_sent_again_through_a_new_address(run, iconik, source, fault):
    iconik.fail("PUT", "/storage/*", fault)
    job = await run("upload", source=source, transcode=False, retry_window=30)
    assert stored(iconik, job) == source.read_bytes()
    assert len({request.query for request in iconik.received("PUT", "/storage/*")}) == 2
    assert not iconik.received("POST", "*/keyframes/")


async def test_a_storage_that_gives_no_md5_is_read_back(run, iconik, source):
    iconik.fail("PUT", "/storage/*", Reply(200, headers={"ETag": '"0x8D"'}, after=True), times=None)
    assert outputs(await run("upload", source=source))["verified"]
    assert len(iconik.received("GET", "/storage/*")) == 1

    iconik.fail("GET", "*/download_url/", Reply(403))
    unchecked = await run("upload", source=source)
    assert not outputs(unchecked)["verified"] and not await custody(run.node, unchecked)

    iconik.fail("GET", "/storage/*", Reply(200, b"something else"))
    assert error(await run("upload", source=source)).kind == "verification_failed"
    assert list(iconik.files.values())[-1]["status"] == "OPEN"


@pytest.mark.parametrize("fault", [EXPIRED, Drop(after=True)])
async def test_a_large_file_goes_in_parts_and_only_the_failed_one_goes_again(
    run, iconik, source, in_parts, fault
):
    iconik.fail("PUT", "/storage/*", fault, skip=2)
    iconik.fail("POST", "/storage/*/complete/", Drop(after=True))
    job = await run("upload", source=source, retry_window=30)
    assert stored(iconik, job) == source.read_bytes() and outputs(job)["verified"]
    assert len(iconik.received("PUT", "/storage/*")) == 6


async def test_a_restart_goes_on_from_the_last_whole_part(sqlite_relay, iconik, source, in_parts):
    run = await Runner(sqlite_relay).connect(iconik)
    iconik.fail("PUT", "/storage/*", stall := Stall(MIB // 2), skip=3)
    job_id = await run.begin({"it": step("iconik.upload", source=source)})
    await stall.until_reached()
    await sqlite_relay.restart()
    stall.released = True
    assert stored(iconik, await sqlite_relay.finished(job_id)) == source.read_bytes()
    assert len(iconik.received("PUT", "/storage/*")) == 6


async def test_a_cancelled_upload_shows_progress_stops_and_leaves_no_parts(run, iconik, source, in_parts):
    iconik.fail("PUT", "/storage/*", hang := Hang(), skip=2)
    job_id = await run.begin({"it": step("iconik.upload", source=source)})
    await eventually(hang.reached.is_set)
    job = await run.node.until(job_id, lambda job: job.step["it"].progress)
    assert job.step["it"].progress.total == 5 * MIB
    await cancel(run.node, job_id)
    hang.release()
    assert not iconik.open_uploads and not iconik.received("PATCH")
    assert not [entry for entry in await run.node.attention() if entry.job_id == job_id]


@pytest.mark.parametrize("no_files_is_404", [False, True])
async def test_an_existing_asset_takes_one_original(run, iconik, source, no_files_is_404):
    vars(iconik.switches).update(no_files_is_404=no_files_is_404, second_original_is_refused=True)
    asset_id = iconik.add_asset("Placeholder")["id"]
    iconik.fail("PUT", "/storage/*", Reply(400))
    assert error(await run("upload", source=source, asset_id=asset_id)).kind == "invalid_request"
    first = outputs(await run("upload", source=source, asset_id=asset_id))
    iconik.requests.clear()
    assert outputs(await run("upload", source=source, asset_id=asset_id)) == first
    clip(source, 5 * MIB, seed=1)
    assert error(await run("upload", source=source, asset_id=asset_id)).kind == "conflict"
    assert not iconik.applied()


async def test_what_cannot_be_uploaded_makes_no_asset(run, iconik, source, tmp_path):
    (link := tmp_path / "link.mov").symlink_to(source)
    refused = {
        link: "permission",
        tmp_path: "invalid_request",
        clip(tmp_path / "empty.mov", 0): "empty_source",
    }
    for path, kind in (refused | {tmp_path / "missing.mov": "not_found"}).items():
        assert error(await run("upload", source=path)).kind == kind
    on_premises = iconik.add_storage("Machine room", "FILE")
    assert (
        "takes no uploads" in error(await run("upload", source=source, storage_id=on_premises["id"])).message
    )
    assert not iconik.applied()
    assert stored(iconik, await run("upload", source=tmp_path / "empty.mov", allow_empty=True)) == b""


async def test_a_file_that_changes_during_its_upload_is_not_closed(run, iconik, source):
    iconik.fail("POST", "*/files/", Call(lambda _: clip(source, 6 * MIB)))
    assert error(await run("upload", source=source)).kind == "verification_failed"
    assert not iconik.received("PATCH")


@pytest.mark.parametrize("path", ["*/formats/", "*/file_sets/", "*/files/"])
async def test_an_unclear_answer_inside_an_upload_waits_for_a_person(run, iconik, source, path):
    iconik.fail("POST", path, Reply(502, after=True))
    job = await run("upload", source=source)
    assert error(job).kind == "outcome_unknown"
    (entry,) = [each for each in await run.node.attention() if each.job_id == job.id]
    await run.node.call("ResolveOutcome", id=entry.id, applied=True)
    job = await run.node.until(job.id, lambda job: job.status == "succeeded")
    assert stored(iconik, job) == source.read_bytes()
    assert len(iconik.received("POST", path)) == len(iconik.received("POST", "*/v1/assets/")) == 1


@pytest.mark.parametrize(("method", "path"), [("POST", "*/files/"), ("PATCH", "*/files/*")])
async def test_a_write_whose_answer_a_stop_took_is_found_in_iconik(
    sqlite_relay, iconik, source, method, path
):
    run = await Runner(sqlite_relay).connect(iconik)
    iconik.fail(method, path, hang := Hang(after=True))
    job_id = await run.begin({"it": step("iconik.upload", source=source)})
    await eventually(hang.reached.is_set)
    await sqlite_relay.restart()
    hang.release()
    assert stored(iconik, await sqlite_relay.finished(job_id)) == source.read_bytes()
    assert len(iconik.received(method, path)) == 1 and not await sqlite_relay.attention()


@pytest.mark.parametrize("ranges", [True, False])
async def test_a_download_goes_on_after_a_cut_and_an_expired_address(run, iconik, source, tmp_path, ranges):
    iconik.switches.ranges = ranges
    asset_id = iconik.add_asset(source.name, content=source)["id"]
    iconik.add_file(asset_id, "proxy.mp4", b"proxy", format_name="PPRO_PROXY")
    iconik.add_file(asset_id, "unfinished.mov", b"half", status="OPEN")
    iconik.fail("GET", "/storage/*", CutBody(3 * MIB + 7))
    iconik.fail("GET", "/storage/*", EXPIRED)
    fetch = step("iconik.download", asset_id=asset_id, to=f"{tmp_path}/out/", retry_window=30)
    job = await run.steps(chain(it=fetch, then=step("vars.set", values={"item": "${item.path}"})))
    copy = tmp_path / "out" / source.name
    assert names(copy.parent) == [copy.name] and copy.read_bytes() == source.read_bytes()
    assert outputs(job, "then")["item"] == str(copy)
    assert iconik.received("GET", "/storage/*")[-1].headers["range"] == f"bytes={3 * MIB + 7}-"
    (entry,) = await custody(run.node, job)
    assert entry.checksum == outputs(job)["checksum"] == xxhash.xxh64_hexdigest(source.read_bytes())


async def test_a_download_does_not_join_the_halves_of_two_files(run, iconik, source, tmp_path):
    asset_id = iconik.add_asset(source.name, content=source)["id"]
    (file,) = iconik.files_of(asset_id)
    iconik.fail("GET", "/storage/*", CutBody(MIB))
    replace = Call(lambda _: clip(iconik.stored_path(file["id"]), 5 * MIB, seed=1))
    iconik.fail("GET", "*/download_url/", replace, skip=1)
    job = await run("download", asset_id=asset_id, to=f"{tmp_path}/out/", retry_window=30)
    assert error(job).kind == "verification_failed" and not (tmp_path / "out").exists()


async def test_a_download_keeps_to_if_exists(run, tmp_path):
    async def fetch(**more):
        return await run("download", asset_id=ASSET_ID, to=tmp_path / "a.txt", **more)

    assert outputs(await fetch()) == outputs(await fetch())
    (tmp_path / "a.txt").write_text("Mine")
    assert error(await fetch()).kind == "conflict"
    assert outputs(await fetch(if_exists="skip"))["skipped"]
    assert outputs(await fetch(if_exists="rename"))["path"] == str(tmp_path / "a (2).txt")
    assert (tmp_path / "a.txt").read_text() == "Mine"
    outputs(await fetch(if_exists="overwrite"))
    assert (tmp_path / "a.txt").read_text().startswith("Sample")


async def test_a_download_that_is_not_carried_leaves_the_job_its_file(run, source, tmp_path):
    fetch = step("iconik.download", asset_id=ASSET_ID, to=tmp_path / "a.txt", carry=False)
    job = await run.steps(chain(it=fetch, then=step("log", message="${item.path}")), file=source)
    assert (outputs(job)["path"], outputs(job, "then")["message"]) == (f"{tmp_path}/a.txt", str(source))


async def test_a_name_from_iconik_cannot_lead_out_of_the_folder(run, iconik, tmp_path):
    asset_id = iconik.add_asset("Odd", content=b"x", file_name="../../up.mov")["id"]
    outputs(await run("download", asset_id=asset_id, to=f"{tmp_path}/a/b/"))
    assert names(tmp_path) == ["a/b/up.mov"]


@pytest.mark.parametrize("no_files_is_404", [False, True])
async def test_an_asset_without_a_file_says_so(run, iconik, tmp_path, no_files_is_404):
    iconik.switches.no_files_is_404 = no_files_is_404
    failure = error(await run("download", asset_id=iconik.add_asset("Empty")["id"], to=f"{tmp_path}/"))
    assert failure.kind == "not_found" and "no finished ORIGINAL" in failure.message


async def test_a_cancelled_download_leaves_nothing(run, iconik, source, tmp_path):
    asset_id = iconik.add_asset("Clip", content=source)["id"]
    iconik.fail("GET", "/storage/*", stall := Stall(MIB))
    job_id = await run.begin({"it": step("iconik.download", asset_id=asset_id, to=f"{tmp_path}/out/")})
    await run.node.until(job_id, lambda job: "it" in job.step and job.step["it"].progress)
    await cancel(run.node, job_id)
    stall.released = True
    assert names(tmp_path) == [source.name]
