"""Linear and logarithmic pictures come out as a screen should show them."""

import struct

import pytest

from tests.files.bench import needs, put, succeeds
from tests.files.footage import ffmpeg, inspect, movie, pixels

pytestmark = needs("ffmpeg", "ffprobe")
# 18% grey by sRGB's curve, of 255.
MID_GREY = pytest.approx([118] * 3, abs=3)


def grey(path, stored, pixel_format, *options):
    """Two frames in which every channel holds this fraction of full scale."""
    path.parent.mkdir(exist_ok=True)
    if pixel_format == "gbrpf32le":
        sample = struct.pack("<f", stored)
    else:
        sample = struct.pack("<H", round(stored * 1023))
    raw = put(path.parent.parent / "raw", sample * 3 * 64 * 64 * 2)
    ffmpeg("-f", "rawvideo", "-pix_fmt", pixel_format, "-s", "64x64", "-i", raw, *options, path)
    return path


async def shown(node, tmp_path, source, **settings):
    settings = {"frame_rate": 25, "preset": "prores_422", "if_exists": "overwrite"} | settings
    await succeeds(node, "media.transcode", source=source, to=tmp_path / "a.mov", **settings)
    return list(pixels(tmp_path / "a.mov", "rgb24")[:3])


async def still(node, tmp_path, source):
    await succeeds(node, "media.thumbnail", source=source, to=tmp_path / "a.png")
    return list(pixels(tmp_path / "a.png", "rgb24")[:3])


@pytest.mark.parametrize(
    "own",
    [
        {},
        {"args": ["-vf", "hflip"]},
        {"args": ["-filter_complex", "hflip"]},
        {"preset": None, "args": ["-crf", 5]},
    ],
)
async def test_linear_exr_is_converted(node, tmp_path, own):
    grey(tmp_path / "in/a%d.exr", 0.18, "gbrpf32le")
    assert await shown(node, tmp_path, tmp_path / "in", **own) == MID_GREY


async def test_a_thumbnail_of_exr_is_converted_and_highlights_clip(node, tmp_path):
    grey(tmp_path / "in/a%d.exr", 0.18, "gbrpf32le")
    assert await still(node, tmp_path, tmp_path / "in/a1.exr") == MID_GREY
    grey(tmp_path / "in/a%d.exr", 12.0, "gbrpf32le")
    assert await shown(node, tmp_path, tmp_path / "in") == pytest.approx([255] * 3, abs=2)


@pytest.mark.parametrize(
    ("own", "level"),
    [
        ({"input_args": ["-apply_trc", "bt709"]}, 104),
        ({"args": ["-vf", "format=rgb48le,lutrgb=r=2*val:g=2*val:b=2*val"]}, 92),
        ({"args": ["-vf", "setparams=color_trc=bt709"]}, 46),
    ],
)
async def test_an_authors_own_conversion_is_the_only_one(node, tmp_path, own, level):
    grey(tmp_path / "in/a%d.exr", 0.18, "gbrpf32le")
    assert await shown(node, tmp_path, tmp_path / "in", **own) == pytest.approx([level] * 3, abs=3)


@pytest.mark.parametrize(("transfer", "stored"), [("linear", 0.18), ("log100", 0.6276), ("log316", 0.7021)])
async def test_a_movie_is_converted_by_its_tag(node, tmp_path, transfer, stored):
    source = grey(tmp_path / "in/a.mkv", stored, "gbrp10le", "-c:v", "ffv1", "-color_trc", transfer)
    assert await shown(node, tmp_path, source) == MID_GREY
    assert inspect(tmp_path / "a.mov")["video"][0]["color_transfer"] == "bt709"
    assert await still(node, tmp_path, source) == MID_GREY


async def test_dpx_is_converted_only_if_its_header_says_log(node, tmp_path):
    # In printing density, 18% grey is about code 468.
    grey(tmp_path / "in/a%d.dpx", 468 / 1023, "gbrp10le")
    grey(tmp_path / "black/a%d.dpx", 95 / 1023, "gbrp10le")
    assert await shown(node, tmp_path, tmp_path / "black") == pytest.approx([24] * 3, abs=3)
    for frame in tmp_path.glob("*/*.dpx"):
        with frame.open("r+b") as file:
            file.seek(801)
            file.write(b"\x01")
    assert await shown(node, tmp_path, tmp_path / "in") == MID_GREY
    assert await shown(node, tmp_path, tmp_path / "black") == pytest.approx([0] * 3, abs=2)


async def test_dnxhr_of_an_interlaced_source_is_deinterlaced_and_not_only_relabelled(node, tmp_path):
    # The two fields are a black picture and a white one, which change places each frame.
    combed = "color=s=256x144,format=yuv422p,geq='16+219*mod(Y+N,2)':128:128,setfield=tff"
    source = movie(
        tmp_path / "a.mov",
        picture=combed,
        seconds=0.2,
        options=["-c:v", "prores_ks", "-flags", "+ildct", "-field_order", "tt"],
    )
    await succeeds(node, "media.transcode", source=source, to=tmp_path / "b.mov", preset="dnxhr")
    column = pixels(tmp_path / "b.mov", filters="select=eq(n\\,2)")[256 * 40 + 100 :: 256][:8]
    assert max(column) - min(column) < 30
