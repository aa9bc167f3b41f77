"""A damaged source makes no result, and a whole one raises no alarm."""

import os
import random

import pytest

from tests.files import footage
from tests.files.bench import action, fails, names, needs, put, succeeds
from tests.files.footage import ffmpeg, inspect, movie, stereo

pytestmark = needs("ffmpeg", "ffprobe")
NOISE = "anoisesrc=d=2:a=0.1:r=48000:seed=1"
MPEG2 = "-c:v mpeg2video -g 12 -bf 2"
H264 = "-c:v libx264 -preset veryfast -g 12"
OPEN_GOP = "-c:v libx264 -preset veryfast -x264-params open-gop=1:b-adapt=0:bframes=3:keyint=10"
HEVC = "-c:v libx265 -preset ultrafast -g 12"
QUICK = {"args": ["-c:v", "mpeg4", "-c:a", "pcm_s16le"]}


def clip(path, options, picture="testsrc2=s=256x144", sound=True):
    return movie(path, *[NOISE] * sound, picture=picture, seconds=2, options=options.split())


def spoil(path, at=0.5, size=2000):
    with path.open("r+b") as file:
        file.seek(int(path.stat().st_size * at))
        file.write(random.Random(1).randbytes(size))
    return path


def behead(path):
    """As a recording that began in the middle of a broadcast."""
    whole = path.read_bytes()
    return put(path, whole[len(whole) // 7 // 188 * 188 :])


async def refused(node, step_type, source, **settings):
    error = await fails(node, "verification_failed", step_type, source=source, **settings)
    assert f"{source} is damaged" in error.message and "allow_damage" in error.message
    assert names(source.parent) == [source.name]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mxf", MPEG2),
        ("a.mp4", H264),
        ("a.ts", HEVC),
        ("a.mov", "-c:v prores"),
        ("a.mkv", "-c:v ffv1 -level 3"),
    ],
)
async def test_a_picture_that_is_damaged_midway_makes_no_master(node, tmp_path, name, options):
    source = spoil(clip(tmp_path / name, options, sound=False), size=9000)
    await refused(node, "media.transcode", source, to=tmp_path / "b.mov", check_duration=False, **QUICK)


@pytest.mark.parametrize("codec", ["flac", "mp3", "ac3", "aac", "libopus"])
async def test_damaged_sound_is_neither_measured_nor_converted(node, tmp_path, codec):
    name = {"aac": "a.m4a", "libopus": "a.ogg"}.get(codec, f"a.{codec}")
    pages = " -page_duration 200000" * (codec == "libopus")
    source = spoil(clip(tmp_path / name, f"-c:a {codec}{pages}", picture=""), at=0.3, size=600)
    await refused(node, "media.loudness", source)
    await refused(node, "media.transcode", source, to=tmp_path / "b.wav", preset="wav")


async def test_damage_is_found_in_a_picture_that_is_only_copied_or_whose_log_is_silenced(node, tmp_path):
    picture = spoil(clip(tmp_path / "picture.mov", MPEG2, sound=False))
    source, to = tmp_path / "in/a.mov", f"{tmp_path}/in/out/"
    source.parent.mkdir()
    ffmpeg("-i", picture, "-f", "lavfi", "-i", stereo(seconds=2), "-c:v", "copy", "-c:a", "pcm_s24le", source)
    await refused(node, "media.transcode", source, to=to, args=["-c", "copy"])
    await refused(node, "media.transcode", source, to=to, args=["-c:v", "mpeg4", "-v", "quiet"])
    await refused(node, "media.loudness", source, to=to)
    # These make no use of the picture.
    await succeeds(node, "media.loudness", source=source)
    await succeeds(node, "media.transcode", source=source, to=to, preset="wav")


async def test_an_excerpt_that_is_copied_is_checked_only_as_far_as_it_goes(node, tmp_path):
    source = spoil(clip(tmp_path / "in/a.mov", MPEG2, sound=False), at=0.7)
    await succeeds(
        node, "media.transcode", source=source, to=tmp_path / "b.mov", args=["-c", "copy", "-t", 0.5]
    )
    await refused(node, "media.transcode", source, to=tmp_path / "c.mov", args=["-c", "copy", "-t", 1.9])


async def test_frames_that_a_flac_file_has_lost_to_a_hole_of_zeros_are_damage(node, tmp_path):
    whole = clip(tmp_path / "a.flac", "-c:a flac", picture="").read_bytes()
    start, size = len(whole) // 2, len(whole) // 12
    source = put(tmp_path / "a.flac", whole[:start] + bytes(size) + whole[start + size :])
    await refused(node, "media.loudness", source)


async def test_damage_among_the_packets_that_identify_a_windows_media_file_is_found(node, tmp_path):
    source = clip(tmp_path / "a.wmv", "-c:v wmv2 -c:a wmav2 -q:v 31", picture="color=s=64x64")
    await refused(node, "media.loudness", spoil(source, size=6400))


async def test_damage_in_a_further_input_is_laid_at_that_input(node, tmp_path):
    mix = spoil(clip(tmp_path / "mix.flac", "-c:a flac", picture=""))
    settings = {"source": movie(tmp_path / "a.mov", seconds=2), "to": tmp_path / "b.mov", **QUICK}
    error = await fails(node, "verification_failed", "media.transcode", inputs=[mix], **settings)
    assert f"{mix} is damaged at about" in error.message


async def test_allow_damage_uses_what_can_be_read_and_says_so(node, tmp_path):
    source = spoil(clip(tmp_path / "a.mov", MPEG2, sound=False))
    step = action("media.transcode", source=source, to=tmp_path / "b.mov", allow_damage=True, **QUICK)
    job = await node.run({"it": step})
    assert job.status == "succeeded" and "went on past errors" in str(job.step["it"].logs)
    assert inspect(tmp_path / "b.mov")["video"][0]["nb_frames"] == "50"
    sound = spoil(clip(tmp_path / "a.flac", "-c:a flac", picture=""))
    assert (await succeeds(node, "media.loudness", source=sound, allow_damage=True))["integrated"] > -40
    footage.frames(tmp_path / "in/a%d.png", 1, 6)
    put(tmp_path / "in/a3.png", b"not a picture")
    frames = {"source": tmp_path / "in", "frame_rate": 25, "preset": "prores_422"}
    await succeeds(node, "media.transcode", **frames, to=tmp_path / "c.mov", allow_damage=True)


async def test_allow_damage_covers_time_lost_on_the_way_and_not_a_source_cut_short(node, tmp_path):
    holed = spoil(movie(tmp_path / "a.ogg", stereo(seconds=4), picture="", options=["-c:a", "libopus"]), 0.4)
    settings = {"to": f"{tmp_path}/", "preset": "wav", "allow_damage": True}
    assert (await succeeds(node, "media.transcode", source=holed, **settings))["duration"] < 3.5
    short = clip(tmp_path / "b.mov", "-movflags +faststart")
    os.truncate(short, short.stat().st_size // 2)
    error = await fails(node, "verification_failed", "media.transcode", source=short, **settings)
    assert "cut short" in error.message


async def test_a_thumbnail_is_refused_only_of_the_damaged_part(node, tmp_path):
    source = clip(tmp_path / "in/a.mov", "-c:v mpeg2video -g 25 -q:v 2", sound=False)
    spoil(source, at=0.7)
    await refused(node, "media.thumbnail", source, to=tmp_path / "in/a.jpg", at="98%")
    await succeeds(node, "media.thumbnail", source=source, to=tmp_path / "a.jpg")
    await succeeds(node, "media.thumbnail", source=source, to=tmp_path / "b.jpg", at="98%", allow_damage=True)


async def test_sound_that_was_cut_short_is_not_measured(node, tmp_path):
    source = movie(tmp_path / "a.wav", stereo(), picture="")
    os.truncate(source, 100_001)
    await refused(node, "media.loudness", source)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mpg", f"{MPEG2} -c:a ac3"), ("a.ts", f"{OPEN_GOP} -c:a aac"), ("a.ts", f"{HEVC} -c:a mp2")],
)
async def test_a_stream_that_opens_on_a_partial_group_of_pictures_is_not_damaged(
    node, tmp_path, name, options
):
    source = behead(clip(tmp_path / "in" / name, options))
    await succeeds(node, "media.transcode", source=source, to=f"{tmp_path}/", preset="h264_proxy")
    await succeeds(node, "media.thumbnail", source=source, to=f"{tmp_path}/", at="60%")
    await succeeds(node, "media.loudness", source=source)
    spoil(source, at=0.7, size=6000)
    await refused(node, "media.transcode", source, to=tmp_path / "b.mov", check_duration=False, **QUICK)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mxf", f"{MPEG2} -r 30000/1001"),
        ("a.mp4", f"{OPEN_GOP} -c:a aac -movflags frag_keyframe"),
        ("a.avi", "-c:v mjpeg -c:a mp3"),
        ("a.dv", "-s 720x576 -pix_fmt yuv420p -c:v dvvideo -c:a pcm_s16le -ac 2"),
        ("a.webm", "-c:v libvpx -deadline realtime -c:a libopus"),
    ],
)
async def test_a_whole_file_passes_the_check_that_a_copy_gets(node, tmp_path, name, options):
    source = clip(tmp_path / name, options)
    await succeeds(
        node, "media.transcode", source=source, to=tmp_path / f"b{source.suffix}", args=["-c", "copy"]
    )


async def test_padding_after_the_last_sound_is_no_damage(node, tmp_path):
    mp3 = clip(tmp_path / "a.mp3", "-c:a mp3", picture="")
    w64 = movie(tmp_path / "a.w64", stereo(), picture="", options=["-af", "atrim=end_sample=47998"])
    for source in (put(mp3, mp3.read_bytes() + bytes(700)), w64):
        job = await node.run({"it": action("media.loudness", source=source)})
        assert job.status == "succeeded" and "went on past errors" in str(job.step["it"].logs)


async def test_complaints_that_are_not_about_the_source_are_no_damage(node, tmp_path):
    piped = put(tmp_path / "a.wav", ffmpeg("-f", "lavfi", "-i", stereo(), "-f", "wav", "-").stdout)
    assert (await succeeds(node, "media.loudness", source=piped))["compliant"]
    source = clip(tmp_path / "a.mov", MPEG2, picture="testsrc2=s=256x144,noise=alls=80:allf=t")
    starved = ["-c:v", "mpeg2video", "-b:v", "50k", "-maxrate", "50k", "-bufsize", "20k", "-qmax", "4"]
    job = await node.run(
        {"it": action("media.transcode", source=source, to=tmp_path / "b.mov", args=starved)}
    )
    assert job.status == "succeeded" and "buffer underflow" in str(job.step["it"].logs)
