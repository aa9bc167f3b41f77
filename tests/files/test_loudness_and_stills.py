import re
from pathlib import Path

import pytest

from tests.files.bench import fails, names, needs, succeeds
from tests.files.footage import ffmpeg, inspect, levels, movie, picture_checksum, pixels, stereo, tone

pytestmark = needs("ffmpeg", "ffprobe")


def second_opinion(path):
    """From ffmpeg's other meter, which shares no code with the one that Relay uses."""
    log = ffmpeg("-i", path, "-vn", "-af", "loudnorm=print_format=json", "-f", "null", "-").stderr.decode()
    return [float(re.search(f'"input_{name}" : "(.*?)"', log)[1]) for name in ("i", "tp")]


@pytest.mark.parametrize(("level", "compliant"), [(-23, True), (-33, False)])
async def test_the_ebu_test_tones_read_as_they_should(node, tmp_path, level, compliant):
    found = await succeeds(
        node, "media.loudness", source=movie(tmp_path / "a.wav", stereo(level, 2), picture="")
    )
    assert [found["integrated"], found["true_peak"]] == pytest.approx([level, level], abs=0.1)
    assert (found["compliant"], found["gain"], names(tmp_path)) == (compliant, 0, ["a.wav"])


async def test_a_correction_changes_the_programmes_level_and_nothing_else(node, tmp_path):
    tracks = tone((1000, -10)), tone((1000, -6), (1000, -40)), tone((1000, -16))
    source = movie(
        tmp_path / "a.mov", *tracks, timecode="10:00:00:00", options=["-metadata:s:a:2", "language=fra"]
    )
    done = await succeeds(node, "media.loudness", source=source, tracks=[1, 3], to=f"{tmp_path}/out/")
    assert (done["integrated"], done["gain"], done["compliant"]) == (-23, -11, True)
    result = tmp_path / "out/a.mov"
    assert [levels(result, track) for track in range(3)] == [[-21], [-6, -40], [-27]]
    assert picture_checksum(result) == picture_checksum(source)
    made = inspect(result)
    assert {track["codec_name"] for track in made["audio"]} == {"pcm_s24le"}
    assert (made["video"][0]["tags"]["timecode"], made["audio"][2]["tags"]["language"]) == (
        "10:00:00:00",
        "fra",
    )


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s24le"), ("a.mp4", "aac")])
async def test_peaks_are_limited_when_gain_alone_would_pass_the_ceiling(node, tmp_path, name, codec):
    clicks = "aevalsrc='sin(2*PI*1000*t)*if(lt(mod(t,1),0.002),0.5,0.02)':s=48000:d=2:c=stereo"
    source = movie(tmp_path / name, clicks, picture="", options=["-c:a", codec])
    await succeeds(node, "media.loudness", source=source, to=f"{tmp_path}/out/", target=-16)
    loudness, peak = second_opinion(tmp_path / "out" / name)
    assert loudness == pytest.approx(-16, abs=0.5) and peak <= -1


async def test_silence_is_measured_but_cannot_be_corrected(node, tmp_path):
    source = movie(tmp_path / "a.wav", "anullsrc=d=1", picture="")
    found = await succeeds(node, "media.loudness", source=source)
    assert (found["integrated"], found["true_peak"], found["compliant"]) == (-70, -144, False)
    assert (
        "silent"
        in (
            await fails(node, "invalid_request", "media.loudness", source=source, to=f"{tmp_path}/out/")
        ).message
    )
    await fails(node, "invalid_request", "media.loudness", source=source, tracks=[2])
    await fails(node, "invalid_request", "media.thumbnail", source=source, to=f"{tmp_path}/out/")
    assert names(tmp_path) == ["a.wav"]


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    """Fifty frames, each five shades of grey lighter than the last, with pixels twice as wide as high."""
    picture = "color=s=64x64,format=gray,geq=N*5,setsar=2"
    return movie(tmp_path_factory.mktemp("in") / "a.mov", picture=picture, seconds=2, timecode="10:00:00:00")


@pytest.mark.parametrize(("at", "frame"), [("100%", 49), (1.16, 29), ("0:01.5", 37), ("10:00:01:07", 32)])
async def test_a_thumbnail_is_the_very_frame_asked_for(node, tmp_path, counter, at, frame):
    await succeeds(node, "media.thumbnail", source=counter, to=tmp_path / "a.png", at=at)
    assert round(pixels(tmp_path / "a.png")[0] / 5) == frame


@pytest.mark.parametrize(("to", "start"), [("100%d/", b"\xff\xd8"), ("a.webp", b"RIFF"), ("a.tif", b"II*")])
async def test_a_thumbnail_keeps_the_pictures_shape(node, tmp_path, counter, to, start):
    done = await succeeds(node, "media.thumbnail", source=counter, to=f"{tmp_path}/{to}", width=100, at=0)
    assert (done["width"], done["height"]) == (100, 50)
    assert Path(done["path"]).read_bytes().startswith(start)


async def test_a_thumbnail_is_exact_in_a_stream_that_has_no_index(node, tmp_path, counter, monkeypatch):
    sound = ["-f", "lavfi", "-i", stereo(seconds=2), "-c:a", "aac"]
    ffmpeg("-i", counter, *sound, "-c:v", "libx264", "-crf", "5", "-g", "25", tmp_path / "a.ts")
    monkeypatch.setattr("relay.executor.media.thumbnails._RUN_UP_SECONDS", 1.2)
    await succeeds(node, "media.thumbnail", source=tmp_path / "a.ts", to=tmp_path / "a.png", at="80%")
    assert round(pixels(tmp_path / "a.png")[0] / 5) == 40


async def test_a_time_outside_the_clip_is_refused(node, tmp_path, counter):
    for at in ("3s", "09:59:59:00"):
        error = await fails(
            node, "invalid_request", "media.thumbnail", source=counter, to=f"{tmp_path}/", at=at
        )
        assert f"no frame at {at}" in error.message


def mono(level, speaker="mono"):
    return f"{tone((1000, level))}:c={speaker}"


@pytest.mark.parametrize(
    ("name", "tracks", "after"),
    [
        ("a.mxf", [mono(-13), mono(-13)], [[-23], [-23]]),
        ("a.mov", [mono(-13, "FL"), mono(-13, "FR"), mono(-6)], [[-23], [-23], [-6]]),
        ("a.mov", [stereo(-13), mono(-6), mono(-6)], [[-23, -23], [-6], [-6]]),
        # Film order, and then a stereo mix. The meter leaves the LFE out, and the gain does not.
        (
            "a.mov",
            [
                mono(-13, "FL"),
                mono(-50),
                mono(-13, "FR"),
                mono(-50, "SL"),
                mono(-50, "SR"),
                mono(-3, "LFE"),
                mono(-6, "DL"),
                mono(-6, "DR"),
            ],
            [[-23], [-60], [-23], [-60], [-60], [-13], [-6], [-6]],
        ),
    ],
)
async def test_the_programme_is_the_one_that_the_layout_shows(node, tmp_path, name, tracks, after):
    source = movie(tmp_path / name, *tracks, options=["-c:v", "mpeg2video"])
    done = await succeeds(node, "media.loudness", source=source, to=f"{tmp_path}/out/")
    assert done["gain"] == -10
    assert [levels(done["path"], track) for track in range(len(tracks))] == after
    # The result keeps the labels, so it shows the same programme.
    assert (await succeeds(node, "media.loudness", source=done["path"]))["integrated"] == -23


@pytest.mark.parametrize(
    ("tracks", "options"),
    [
        ([mono(-23)] * 4, []),
        ([mono(-23), stereo()], []),
        ([mono(-23)] * 2, ["-metadata:s:a:1", "language=fra"]),
    ],
)
async def test_a_layout_that_shows_no_programme_asks_for_tracks(node, tmp_path, tracks, options):
    source = movie(tmp_path / "a.mov", *tracks, options=options)
    for settings in ({}, {"to": f"{tmp_path}/out/"}):
        error = await fails(node, "invalid_request", "media.loudness", source=source, **settings)
        assert "Name them in tracks" in error.message
    assert (await succeeds(node, "media.loudness", source=source, tracks=[1]))["integrated"] == -26


async def test_the_third_of_three_tracks_is_the_centre_and_counts(node, tmp_path):
    source = movie(tmp_path / "a.mov", mono(-70), mono(-70), mono(-20))
    assert (await succeeds(node, "media.loudness", source=source, tracks=[1, 2, 3]))["integrated"] == -23
