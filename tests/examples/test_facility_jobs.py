"""The examples as they are shipped, each from its real trigger to its end."""

import json

import pytest

from relay.shared import clock
from tests.examples.facility import BUCKET, EXAMPLES
from tests.files.bench import contents, custody, names, needs
from tests.files.footage import inspect, levels, picture_checksum, pixels
from tests.harness import eventually

pytestmark = needs("ffmpeg", "ffprobe")
# And the steps of each that a rehearsal must only show.
WRITES = {
    "offload-card": {"offload", "verify", "clear"},
    "ingest": {"proxy", "register"},
    "publish-approved": {"playout", "web", "mark"},
    "archive-to-s3": {"upload", "note", "delete"},
    "restore-from-s3": {"restore", "tell"},
    "take-in-commercial": {"accept", "register"},
    "conform-audio": {"layout", "level"},
    "deliver-master": {"broadcast", "screener", "mix", "poster", "approval", "send"},
    "sequence-to-movie": {"movie"},
    "alert-the-team": {"alert"},
}


async def test_the_gallery_and_the_manual_list_every_example(facility):
    listed = (await facility.relay.call("ListExamples")).examples
    assert {each.id for each in listed} == {file.stem for file in EXAMPLES.glob("*.yaml")} >= set(WRITES)
    manual = (EXAMPLES.parent / "docs/examples.md").read_text(encoding="utf-8")
    assert [each.id for each in listed if not each.description or f"{each.id}.yaml" not in manual] == []


async def test_no_example_gets_a_warning_on_a_node_that_has_what_it_needs(facility):
    await facility.relay.apply(facility.source("ingest"))
    warned = {}
    for example in (*WRITES, "archive"):
        checked = await facility.relay.call("CheckWorkflow", source=json.dumps(facility.source(example)))
        warned |= {each.message: example for each in checked.problems}
    assert warned == {}


@pytest.mark.parametrize("example", WRITES)
async def test_a_rehearsal_goes_all_the_way_and_changes_nothing(facility, example):
    recorded = await custody(facility.relay)
    job, before = await facility.rehearse(example)
    assert job.status == "succeeded", job.message
    assert {step.slug for step in job.steps if step.status == "rehearsed"} == WRITES[example]
    assert facility.world() == before
    assert await custody(facility.relay) == recorded


async def test_a_rehearsed_copy_names_the_source_in_place_of_copies_that_do_not_exist(facility):
    job, _ = await facility.rehearse("offload-card")
    assert job.step["offload"].outputs["paths"] == [str(facility.media / "cards/A001")]


async def test_a_camera_file_gets_a_proxy_and_a_clip(facility):
    await facility.finished("ingest")
    original, proxy = (
        facility.media / "ingest/day 1/A001C001.mov",
        facility.media / "proxies/day 1/A001C001.mp4",
    )
    (picture,) = inspect(proxy)["video"]
    assert (picture["codec_name"], picture["tags"]["timecode"]) == ("h264", "10:00:00:00")
    under_the_clock = [sum(pixels(each, filters="crop=40:8:108:126")) for each in (proxy, original)]
    assert under_the_clock[0] != pytest.approx(under_the_clock[1], rel=0.05)
    (clip,) = facility.catdv.library.clips.values()
    assert (clip["media"]["filePath"], clip["media"]["fileSize"]) == (str(original), original.stat().st_size)
    assert (clip["in"]["txt"], clip["out"]["txt"]) == ("10:00:00:00", "10:00:01:00")


async def test_an_approved_clip_goes_to_playout_and_the_web(facility):
    await facility.finished("publish-approved")
    assert contents(facility.media / "playout") == contents(facility.media / "library")
    assert inspect(facility.media / "web/harbour.mp4")["video"][0]["codec_name"] == "h264"
    assert facility.catdv.library.clips[facility.clip_id]["status"] == "Published"


async def test_a_clip_is_archived_noted_and_deleted_with_proof(facility):
    job = await facility.finished("archive-to-s3")
    key = f"clips/{facility.clip_id}/harbour.mov"
    assert facility.aws.content(BUCKET, key) == facility.before["files"]["library/harbour.mov"]
    assert facility.catdv.library.clips[facility.clip_id]["fields"] == {
        "acme.archive.location": f"s3://{BUCKET}/{key}"
    }
    assert names(facility.media / "library") == []
    assert [each.action for each in await custody(facility.relay) if each.job_id == job.id] == [
        "delete",
        "upload",
    ]


async def test_a_click_in_iconik_restores_an_asset(facility):
    await facility.finished("restore-from-s3")
    assert contents(facility.media / "restored") == {"gull.mov": b"archived footage"}
    (comment,) = facility.iconik.applied("POST", f"*/{facility.asset['id']}/segments/")
    assert f"Restored to {facility.media}/restored/gull.mov" in comment.json()["segment_text"]


async def test_a_commercial_at_the_right_loudness_is_registered(facility):
    await facility.finished("take-in-commercial")
    (clip,) = facility.catdv.library.clips.values()
    assert (clip["name"], clip["notes"]) == ("Soap & water", "Clock ABC/SOAP007/030, -23.0 LUFS")
    assert set(contents(facility.media / "commercials")) == {"accepted/soap.mov", "accepted/soap.xml"}
    assert len(facility.smtp.messages) == facility.before["mail"]


async def test_a_commercial_that_is_too_loud_is_rejected_by_email(facility):
    await facility.finished("take-in-commercial", level=-14)
    (message,) = facility.smtp.messages[facility.before["mail"] :]
    assert (message["To"], message["Subject"]) == ("ads@agency.example", "Rejected: ABC/SOAP007/030")
    assert "soap.mov measures -14.0 LUFS" in message.get_content()
    assert set(contents(facility.media / "commercials")) == {"rejected/soap.mov", "rejected/soap.xml"}
    assert not facility.catdv.library.clips


async def test_a_suppliers_audio_gets_the_house_layout_and_level(facility):
    await facility.finished("conform-audio")
    result = facility.media / "conformed/show.mov"
    assert [levels(result, track) for track in (0, 1)] == [[-23, -23], [-30, -36]]
    assert picture_checksum(result) == picture_checksum(facility.media / "supplier/show.mov")
    assert inspect(result)["video"][0]["tags"]["timecode"] == "10:00:00:00"


async def test_deliverables_are_sent_only_once_they_are_approved(facility):
    relay, job_id = facility.relay, await facility.run("deliver-master")

    async def asked():
        return [each for each in await relay.attention() if each.job_id == job_id]

    (question,) = await eventually(asked)
    made = contents(facility.media / "deliveries/promo")
    assert set(made) == {"promo.mov", "promo.mp4", "promo.wav", "promo.jpg"}
    assert facility.sftp.names() == []
    await relay.call("DecideApproval", id=question.id, approved=True)
    assert (await relay.finished(job_id)).status == "succeeded"
    assert contents(facility.sftp.root / "incoming/promo") == made


async def test_a_render_becomes_a_movie(facility):
    await facility.finished("sequence-to-movie")
    (picture,) = inspect(facility.media / "movies/reel 1/shot_010.mov")["video"]
    assert (picture["codec_name"], picture["nb_frames"], picture["r_frame_rate"]) == ("prores", "12", "24/1")
    assert picture["tags"]["timecode"] == "00:00:41:17"


async def test_the_team_hears_of_a_failure(facility):
    await facility.finished("alert-the-team")
    (posted,) = facility.chat.requests[facility.before["chat"] :]
    assert "doomed" in posted.body.decode() and "gone.mov" in posted.body.decode()


async def test_the_team_hears_when_the_daily_feed_is_late(facility):
    heard = len(facility.chat.requests)
    await facility.enable("ingest")
    await facility.enable("alert-the-team")

    def late():
        clock.advance(6 * 3600)
        return [each for each in facility.chat.requests[heard:] if b"ingest" in each.body]

    assert b"succeeded" in (await eventually(late))[0].body
