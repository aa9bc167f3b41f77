import os

import psutil
import pytest

from tests.files import footage
from tests.files.bench import action, begin, fails, fill, names, needs, put, succeeds
from tests.files.footage import inspect, levels, movie, pixels, stereo, tone
from tests.harness import eventually

pytestmark = needs("ffmpeg", "ffprobe")
ENDLESS = {
    "input_args": ["-re", "-stream_loop", "-1"],
    "preset": "h264_proxy",
    "args": ["-tune", "zerolatency"],
}


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    """Drop-frame, with a stereo and two mono tracks whose channels peak at -6, -12, -18 and -24 dBFS."""
    tracks = tone((500, -6), (500, -12)), tone((500, -18)), tone((500, -24))
    return movie(
        tmp_path_factory.mktemp("in") / "master.mov", *tracks, rate="30000/1001", timecode="00:59:59;28"
    )


async def test_a_probe_gives_exact_rate_timecode_and_audio_layout(node, master):
    found = await succeeds(node, "media.probe", source=master)
    expected = {
        "container": "mov",
        "video_codec": "mpeg4",
        "width": 256,
        "height": 144,
        "frames": 30,
        "frame_rate": "30000/1001",
        "fps": 29.97,
        "timecode": "00:59:59;28",
        "drop_frame": True,
        "audio_layout": "stereo+mono+mono",
        "audio_channels": 4,
        "audio_codec": "pcm_s24le",
        "size": master.stat().st_size,
        "duration": pytest.approx(1, abs=0.01),
        "start": pytest.approx(3599.93, abs=0.01),
    }
    assert {name: found[name] for name in expected} == expected
    assert len(found["raw"]["streams"]) == 5


async def test_a_probe_reads_mxf_sound_files_and_stills(node, tmp_path):
    options = ["-c:v", "mpeg2video", "-flags", "+ildct+ilme", "-top", "1"]
    mxf = await succeeds(
        node,
        "media.probe",
        source=movie(tmp_path / "a.mxf", stereo(), timecode="10:00:00:00", options=options),
    )
    assert (mxf["container"], mxf["frame_rate"], mxf["timecode"], mxf["interlaced"]) == (
        "mxf",
        "25",
        "10:00:00:00",
        True,
    )
    wav = await succeeds(node, "media.probe", source=movie(tmp_path / "a.wav", stereo(), picture=""))
    assert (wav["container"], wav["duration"], wav["video_codec"], wav["frame_rate"]) == ("wav", 1, "", "")
    footage.frames(tmp_path / "%d.png", 1, 1)
    still = await succeeds(node, "media.probe", source=(tmp_path / "1.png").rename(tmp_path / "50%d off.png"))
    assert (still["container"], still["duration"], still["width"], still["frames"]) == ("image", 0, 256, 1)


async def test_what_is_not_media_is_refused_and_a_playlist_is_not_followed(node, tmp_path, master):
    os.link(master, tmp_path / "private.mov")
    for name, content in [
        ("a.mov", "not a movie"),
        ("a.txt", "words\n" * 500),
        ("b.mov", "ffconcat version 1.0\nfile private.mov\n"),
    ]:
        error = await fails(node, "invalid_request", "media.probe", source=put(tmp_path / name, content))
        assert "is not media" in error.message
    await fails(node, "empty_source", "media.probe", source=put(tmp_path / "empty.mov", b""))
    await fails(node, "not_found", "media.probe", source=tmp_path / "gone.mov")


@pytest.mark.parametrize(
    ("preset", "to", "name", "codec"),
    [
        ("h264_proxy", "", "master.mp4", "h264"),
        ("prores_422", "", "master.mov", "prores"),
        ("dnxhr", "a.mxf", "a.mxf", "dnxhd"),
    ],
)
async def test_a_preset_keeps_timecode_and_audio_tracks(node, tmp_path, master, preset, to, name, codec):
    done = await succeeds(node, "media.transcode", source=master, to=f"{tmp_path}/{to}", preset=preset)
    made = inspect(tmp_path / name)
    assert (done["path"], done["timecode"], names(tmp_path)) == (str(tmp_path / name), "00:59:59;28", [name])
    assert (made["video"][0]["codec_name"], made["video"][0]["r_frame_rate"]) == (codec, "30000/1001")
    assert (made["tags"] | made["video"][0]["tags"])["timecode"] == "00:59:59;28"
    assert [track["channels"] for track in made["audio"]] == [2, 1, 1]


async def test_a_wav_holds_every_channel_in_order_and_the_timecode(node, tmp_path, master):
    await succeeds(node, "media.transcode", source=master, to=f"{tmp_path}/", preset="wav")
    assert levels(tmp_path / "master.wav") == [-6, -12, -18, -24]
    assert int(inspect(tmp_path / "master.wav")["tags"]["time_reference"]) == round(
        107_890 * 1001 / 30_000 * 48_000
    )


async def test_an_audio_map_makes_new_tracks_from_any_channels(node, tmp_path, master):
    settings = {"source": master, "to": tmp_path / "a.mov", "args": ["-c:v", "copy", "-c:a", "pcm_s24le"]}
    assert (
        "has 4"
        in (await fails(node, "invalid_request", "media.transcode", **settings, audio_map=[5])).message
    )
    await succeeds(node, "media.transcode", **settings, audio_map=[[4, 1], 2, [0, 3, 3]])
    assert [levels(tmp_path / "a.mov", track) for track in range(3)] == [[-24, -6], [-12], [None, -18, -18]]


async def test_burnt_in_timecode_runs_from_the_sources_own(node, tmp_path):
    async def burnt(name, timecode, frame):
        source = movie(tmp_path / f"{name}.mov", picture="color=s=640x360", seconds=0.2, timecode=timecode)
        await succeeds(
            node,
            "media.transcode",
            source=source,
            to=tmp_path / f"{name}.mkv",
            burn_timecode=True,
            args=["-c:v", "ffv1", "-vf", "hflip"],
        )
        return [pixels(tmp_path / f"{name}.mkv", filters=f"select=eq(n\\,{n})") for n in frame]

    first, third = await burnt("a", "10:00:00:00", [0, 2])
    assert max(first) > 200 and first != third
    assert await burnt("b", "10:00:00:02", [0]) == [third]


async def test_a_proxy_is_scaled_down_and_a_bundle_of_channels_becomes_pairs(node, tmp_path):
    bundle = tone(*[(500, -20)] * 11, seconds=0.08)
    source = movie(tmp_path / "a.mov", bundle, picture="color=s=1998x1080", seconds=0.08)
    await succeeds(node, "media.transcode", source=source, to=f"{tmp_path}/", preset="h264_proxy")
    made = inspect(tmp_path / "a.mp4")
    assert (made["video"][0]["width"], made["video"][0]["height"]) == (1332, 720)
    assert [track["channels"] for track in made["audio"]] == [2, 2, 2, 2, 2, 1]
    assert "audio_map" in (await fails(node, "invalid_request", "media.loudness", source=source)).message


@pytest.mark.parametrize("source", ["100% shots", "100% shots/sh_010.####.png"])
async def test_an_image_sequence_becomes_a_movie(node, tmp_path, source):
    footage.frames(
        tmp_path / "made/sh_010.%04d.png", 1001, 6, picture="color=c=0x00C000:s=64x64,format=rgb24"
    )
    (tmp_path / "made").rename(tmp_path / "100% shots")
    await succeeds(
        node,
        "media.transcode",
        source=tmp_path / source,
        to=f"{tmp_path}/",
        preset="prores_422",
        frame_rate=23.976,
    )
    (picture,) = inspect(tmp_path / "sh_010.mov")["video"]
    assert (picture["nb_frames"], picture["r_frame_rate"], picture["color_space"]) == (
        "6",
        "24000/1001",
        "bt709",
    )
    assert list(pixels(tmp_path / "sh_010.mov", "rgb24")[:3]) == pytest.approx([0, 0xC0, 0], abs=4)


async def test_a_sequence_with_a_frame_missing_or_damaged_makes_no_movie(node, tmp_path):
    footage.frames(tmp_path / "in/a%d.png", 8, 6)
    settings = {"source": tmp_path / "in", "to": f"{tmp_path}/out/", "preset": "h264_proxy"}
    assert "frame_rate" in (await fails(node, "configuration", "media.transcode", **settings)).message
    put(tmp_path / "in/a11.png", b"not a picture")
    await fails(node, "command_failed", "media.transcode", **settings, frame_rate=25)
    (tmp_path / "in/a11.png").unlink()
    error = await fails(node, "verification_failed", "media.transcode", **settings, frame_rate=25)
    assert "a11.png is missing" in error.message and names(tmp_path) == ["in"]


async def test_more_inputs_add_sound_and_captions(node, tmp_path):
    captions = put(tmp_path / "a.srt", "1\n00:00:00,100 --> 00:00:00,900\nHello\n")
    inputs = [movie(tmp_path / "mix.wav", stereo(), picture=""), captions]
    await succeeds(
        node,
        "media.transcode",
        source=movie(tmp_path / "a.mov"),
        inputs=inputs,
        to=f"{tmp_path}/",
        preset="h264_proxy",
    )
    made = inspect(tmp_path / "a.mp4")
    assert [made[kind][0]["codec_name"] for kind in ("video", "audio", "subtitle")] == [
        "h264",
        "aac",
        "mov_text",
    ]


async def test_a_source_that_was_cut_short_gives_no_result(node, tmp_path):
    source = movie(tmp_path / "a.mov", stereo(seconds=3), seconds=3, options=["-movflags", "+faststart"])
    os.truncate(source, source.stat().st_size // 2)
    error = await fails(
        node,
        "verification_failed",
        "media.transcode",
        source=source,
        to=f"{tmp_path}/out/",
        preset="h264_proxy",
    )
    assert "should last 3.00 s" in error.message and names(tmp_path) == ["a.mov"]


async def test_an_excerpt_that_was_asked_for_passes_and_has_its_own_timecode(node, tmp_path, master):
    done = await succeeds(
        node,
        "media.transcode",
        source=master,
        to=f"{tmp_path}/",
        preset="prores_422",
        input_args=["-ss", 0.5],
    )
    assert (done["timecode"], done["duration"]) == ("01:00:00;13", pytest.approx(0.5, abs=0.05))


async def test_a_transcode_can_be_run_again_but_never_replaces_its_source(node, tmp_path, master):
    source = put(tmp_path / "-y $(x) 'a':b.mov", master.read_bytes())
    for _ in "12":
        await succeeds(node, "media.transcode", source=source, to=f"{tmp_path}/", preset="h264_proxy")
    await fails(
        node,
        "invalid_request",
        "media.transcode",
        source=source,
        to=f"{tmp_path}/",
        preset="dnxhr",
        if_exists="overwrite",
    )
    error = await fails(
        node,
        "command_failed",
        "media.transcode",
        source=source,
        to=tmp_path / "b.mov",
        args=["-c:v", "nonesuch"],
    )
    assert "nonesuch" in error.message
    assert (
        names(tmp_path) == [source.name, f"{source.stem}.mp4"] and source.read_bytes() == master.read_bytes()
    )


async def test_a_full_disk_is_no_space_and_the_transcode_is_resumed(node, small_disk, master):
    filler = fill(disk := small_disk(4), leaving=100_000)
    job_id = await begin(
        node, action("media.transcode", source=master, to=f"{disk}/out/", preset="prores_422")
    )
    assert (await node.finished(job_id)).reason == "no_space" and names(disk) == ["filler"]
    filler.unlink()
    await node.call("ResumeJobs", ids=[job_id])
    assert (await node.finished(job_id)).status == "succeeded" and names(disk / "out") == ["master.mov"]


async def test_a_pool_caps_encoders_lets_light_jobs_by_and_a_cancel_frees_its_place(
    sqlite_relay, tmp_path, master
):
    relay = sqlite_relay
    await relay.settings(pools={"transcode": 2})
    step = action("media.transcode", source=master, to=f"{tmp_path}/${{job.id}}.mp4", **ENDLESS) | {
        "pool": "transcode"
    }

    def encoders():
        return [each for each in psutil.Process().children(recursive=True) if each.name() == "ffmpeg"]

    async def encoding(job_id):
        job = await relay.until(job_id, lambda job: "it" in job.step and job.step["it"].progress)
        assert (job.step["it"].progress.unit, job.step["it"].progress.total) == ("frames", 30)

    jobs = []
    for number in range(4):
        jobs.append(await begin(relay, step, id="heavy"))
        await (encoding if number < 2 else relay.waiting)(jobs[-1])
    assert "pool transcode" in (await relay.job(jobs[2])).message
    await succeeds(relay, "file.checksum", source=master)
    assert len(encoders()) == 2 and [name[0] for name in names(tmp_path)] == [".", "."]
    await relay.call("CancelJobs", ids=jobs[:1])
    await encoding(jobs[2])
    assert (await relay.job(jobs[3])).status == "waiting"
    await relay.call("CancelJobs", ids=jobs[1:])
    await relay.idle()
    await eventually(lambda: not encoders() and not names(tmp_path))


async def test_the_check_and_the_step_say_when_ffmpeg_is_missing(sqlite_relay, tmp_path, master):
    await sqlite_relay.settings(ffmpeg_folder=str(tmp_path))
    source = "format: 1\nid: x\nsteps:\n  it: {type: media.probe}\n"
    assert "ffprobe" in str((await sqlite_relay.call("Apply", source=source)).problems)
    error = await fails(sqlite_relay, "configuration", "media.probe", source=master)
    assert "ffmpeg_folder" in error.message
