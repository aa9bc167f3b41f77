"""What a media step reads stays as it was, and leads to no other file."""

import os
import shutil

import pytest

from relay.executor.media import ffmpeg as runner
from tests.files import footage
from tests.files.bench import fails, names, needs, put, succeeds
from tests.files.footage import ffmpeg, movie, stereo

pytestmark = needs("ffmpeg", "ffprobe")


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return movie(
        tmp_path_factory.mktemp("stock") / "a.mov",
        stereo(),
        options=["-c:v", "rawvideo", "-pix_fmt", "uyvy422"],
    )


@pytest.fixture
def source(tmp_path, stock):
    return put(tmp_path / "a.mov", stock.read_bytes())


@pytest.fixture
def meanwhile(monkeypatch):
    """Does something once, just as the real program ends its first run over a file."""
    real = runner.run

    def arrange(program, change):
        pending = [change]

        def run(work, name, arguments, *more):
            outcome = real(work, name, arguments, *more)
            if name == program and "-i" in arguments and pending:
                pending.pop()()
            return outcome

        monkeypatch.setattr(runner, "run", run)

    return arrange


def grow(path):
    with path.open("ab") as file:
        file.write(bytes(100))


def replace_keeping_size_and_date(path):
    other = put(path.with_name("other"), path.read_bytes()[::-1])
    shutil.copystat(path, other)
    other.replace(path)


def rewrite_one_byte(path):
    before = path.stat().st_mtime_ns
    with path.open("r+b") as file:
        file.seek(20_000)
        file.write(b"!")
    os.utime(path, ns=(before, before + 1000))


@pytest.mark.parametrize(
    ("step_type", "program", "settings", "change"),
    [
        ("media.probe", "ffprobe", {}, grow),
        (
            "media.transcode",
            "ffprobe",
            {"to": "b.mp4", "preset": "h264_proxy"},
            replace_keeping_size_and_date,
        ),
        ("media.transcode", "ffmpeg", {"to": "b.wav", "preset": "wav"}, rewrite_one_byte),
        ("media.loudness", "ffmpeg", {}, lambda path: os.truncate(path, 1000)),
        ("media.loudness", "ffmpeg", {"to": "b.mov"}, grow),
        ("media.thumbnail", "ffmpeg", {"to": "b.jpg"}, replace_keeping_size_and_date),
        ("media.thumbnail", "ffmpeg", {"to": "b.jpg"}, os.unlink),
    ],
)
async def test_a_source_that_changes_while_it_is_read_gives_no_result(
    node, tmp_path, source, meanwhile, step_type, program, settings, change
):
    meanwhile(program, lambda: change(source))
    settings = settings | ({"to": tmp_path / "out" / settings["to"]} if settings else {})
    error = await fails(node, "verification_failed", step_type, source=source, **settings)
    assert str(source) in error.message and "while it was being read" in error.message
    assert not (tmp_path / "out").exists()


async def test_every_input_is_held_to_that(node, tmp_path, source, meanwhile):
    mix, to = movie(tmp_path / "mix.wav", stereo(), picture=""), tmp_path / "out/b.mov"
    for adding in ({"inputs": [mix]}, {"input_args": ["-i", mix], "args": ["-map", "0", "-map", "1:v"]}):
        meanwhile("ffmpeg", lambda: grow(mix))
        error = await fails(
            node,
            "verification_failed",
            "media.transcode",
            source=source,
            to=to,
            preset="prores_422",
            **adding,
        )
        assert f"{mix} changed" in error.message
    footage.frames(tmp_path / "in/a%d.png", 1, 4)
    frames = {"source": tmp_path / "in", "frame_rate": 25, "preset": "prores_422", "to": to}
    for change, words in [
        (lambda: grow(tmp_path / "in/a2.png"), "a2.png changed"),
        (lambda: shutil.copy(tmp_path / "in/a1.png", tmp_path / "in/a5.png"), "gained frames"),
    ]:
        meanwhile("ffmpeg", change)
        assert words in (await fails(node, "verification_failed", "media.transcode", **frames)).message
    assert not to.parent.exists()


async def test_a_new_mode_tag_or_inode_number_is_no_change(node, tmp_path, source, meanwhile):
    def touch_up():
        # What a share does to a file that has dropped out of its cache.
        shutil.copy2(source, tmp_path / "same").replace(source)
        source.chmod(0o440)
        os.link(source, tmp_path / "second name")

    meanwhile("ffmpeg", touch_up)
    await succeeds(node, "media.transcode", source=source, to=f"{tmp_path}/", preset="wav")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.mov", "ffconcat version 1.0\nfile next.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nnext.ts\n#EXT-X-ENDLIST\n"),
        (
            "list.mpd",
            '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period><AdaptationSet>'
            '<Representation mimeType="video/mp4"><BaseURL>next.ts</BaseURL></Representation>'
            "</AdaptationSet></Period></MPD>",
        ),
    ],
)
async def test_what_a_playlist_names_is_never_opened(node, tmp_path, source, name, content):
    # Whoever opened this would wait for ever.
    os.mkfifo(tmp_path / "next.ts")
    playlist = put(tmp_path / name, content)
    assert "a playlist" in (await fails(node, "invalid_request", "media.probe", source=playlist)).message
    settings = {"source": source, "to": tmp_path / "b.mov", "preset": "prores_422"}
    await fails(node, "invalid_request", "media.transcode", **settings, inputs=[playlist])


async def test_a_source_that_becomes_a_playlist_after_its_probe_is_not_followed(
    node, tmp_path, source, meanwhile
):
    os.mkfifo(tmp_path / "next.ts")
    meanwhile("ffprobe", lambda: put(source, "ffconcat version 1.0\nfile next.ts\n"))
    await fails(
        node, "verification_failed", "media.transcode", source=source, to=f"{tmp_path}/", preset="wav"
    )


async def test_an_author_may_still_ask_for_a_concat_list(node, tmp_path, source):
    parts = put(tmp_path / "parts.txt", "file a.mov\nfile a.mov\n")
    settings = {"to": tmp_path / "b.wav", "preset": "wav", "input_args": ["-f", "concat"]}
    assert (await succeeds(node, "media.transcode", source=parts, **settings))["duration"] == 2


async def test_a_percent_sign_in_a_pictures_name_stands_for_no_other_picture(node, tmp_path):
    footage.frames(tmp_path / "a%d.sgi", 1, 1)
    ffmpeg("-f", "lavfi", "-i", "color=s=32x32", "-frames:v", 1, tmp_path / "small.sgi")
    source = (tmp_path / "small.sgi").rename(tmp_path / "a%d.sgi")
    assert (await succeeds(node, "media.thumbnail", source=source, to=tmp_path / "b.png"))["width"] == 32


async def test_a_frame_that_is_a_link_is_refused(node, tmp_path):
    footage.frames(tmp_path / "in/a%d.png", 1, 3)
    (tmp_path / "in/a2.png").symlink_to((tmp_path / "in/a2.png").rename(tmp_path / "private.png"))
    frames = {"source": tmp_path / "in", "frame_rate": 25, "preset": "prores_422", "to": f"{tmp_path}/"}
    assert (
        "a2.png is a symbolic link" in (await fails(node, "permission", "media.transcode", **frames)).message
    )
    assert names(tmp_path) == ["in", "private.png"]


async def test_options_do_not_reach_relays_own_files(node, tmp_path, source):
    own = put(node.data / "note", "private")
    for args in (["-vf", f"drawtext=textfile={own}"], ["-attach", own], [node.data / "new.wav"]):
        await fails(node, "permission", "media.transcode", source=source, to=tmp_path / "b.mkv", args=args)
    assert names(tmp_path) == ["a.mov"] and not (node.data / "new.wav").exists()


async def test_on_every_kind_of_volume_a_change_is_noticed_and_nothing_else_is(
    node, volume, stock, meanwhile
):
    source = put(volume.path / "a.mov", stock.read_bytes())
    settings = {
        "source": source,
        "to": volume.path / "b.mov",
        "args": ["-vn", volume.path / "b.wav", "-c", "copy"],
    }
    meanwhile("ffmpeg", lambda: source.rename(volume.path / "aside").rename(source))
    await succeeds(node, "media.transcode", **settings)
    assert names(volume.path) == ["a.mov", "b.mov", "b.wav"]
    # On a share, another machine does this.
    meanwhile("ffmpeg", lambda: grow(getattr(volume, "served", volume.path) / "a.mov"))
    await fails(node, "verification_failed", "media.loudness", source=source)


async def test_a_result_never_overwrites_its_source_under_another_name(node, tmp_path, exfat, sshfs, stock):
    settings = {"preset": "prores_422", "if_exists": "overwrite"}
    for source, alias in [
        (exfat.path / "a.mov", exfat.path / "A.MOV"),
        (sshfs.path / "a.mov", sshfs.mount_again().path / "a.mov"),
    ]:
        put(source, stock.read_bytes())
        error = await fails(node, "invalid_request", "media.transcode", source=source, to=alias, **settings)
        assert "the source itself" in error.message and source.read_bytes() == stock.read_bytes()
    copy = shutil.copy2(stock, tmp_path)
    await succeeds(node, "media.transcode", source=stock, to=copy, **settings)
