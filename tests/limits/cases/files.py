import json
import os
import shutil
import subprocess

import pytest

from tests.harness.waiting import eventually
from tests.limits.bench import step
from tests.limits.table import MIB, limit

FILE = "A file for `data.read`"
AS_DATA = "Its content as data"
WRITTEN = "A file that `file.write` makes from `data`"


@limit(FILE, "16 MiB", 16 * MIB, 2**40)
async def file_size(bench, size):
    path = bench.file("a.json", '{"x": 7}'.ljust(min(size, 16 * MIB)))
    os.truncate(path, size)
    assert await bench.run(step("data.read", source=path), "steps.it.data.x") == 7


@limit(FILE, "2 MiB", 2 * MIB, 16 * MIB)
async def yaml_size(bench, size):
    assert await bench.read("a.yaml", "x: 7\n".ljust(size, "#"), "DATA.x") == 7


@limit(FILE, "2 MiB", 200, 100_000)
async def yaml_aliases(bench, number):
    text = f"- &a {'a' * 10_000}\n" + "- *a\n" * number
    assert await bench.read("a.yaml", text, "[DATA | length, DATA[-1] | length]") == [number + 1, 10_000]


@limit(AS_DATA, "16 MiB", 1650, 4_000_000)
async def csv_with_a_wide_header(bench, rows):
    text = ",".join(f"k{n:03}" for n in range(1000)) + "\n" + "x\n" * rows
    assert await bench.read("a.csv", text, "[DATA | length, DATA[-1].k000, DATA[-1].k999]") == [rows, "x", ""]


@limit(AS_DATA, "16 MiB", 167, 4_000_000)
async def csv_with_a_long_name(bench, rows):
    text = "n" * 100_000 + "\n" + "x\n" * rows
    assert await bench.read("a.csv", text, "[DATA | length, DATA[-1] | values]") == [rows, ["x"]]


@limit(AS_DATA, "16 MiB", 160, 100_000)
async def csv_whose_last_row_is_wide(bench, rows):
    text = "x\n" * rows + "," * 3999 + "y"
    found = await bench.read("a.csv", text, "[DATA | length, DATA.0 | length]", header=False, delimiter=",")
    assert found == [rows + 1, 4000]


@limit(AS_DATA, "16 MiB", 167, 3_000_000)
async def xml_with_a_default_attribute(bench, elements):
    text = f'<!DOCTYPE a [<!ATTLIST b c CDATA "{"x" * 100_000}">]><a>{"<b/>" * elements}</a>'
    found = await bench.read("a.xml", text, "[DATA.a.b | length, DATA.a.b[-1]['@c'] | length]")
    assert found == [elements, 100_000]


@limit(AS_DATA, "16 MiB", 160, 3_000_000)
async def xml_with_a_default_namespace(bench, elements):
    text = f'<!DOCTYPE a [<!ATTLIST b xmlns CDATA "{"x" * 100_000}">]><a>{"<b/>" * elements}</a>'
    assert await bench.read("a.xml", text, "DATA.a.b | length") == elements


@limit(AS_DATA, "16 MiB", 400_000, 15 * MIB)
async def xml_with_text_at_each_level(bench, size):
    text = "<a>-" * 40 + "x" * size + "</a>" * 40
    assert await bench.read("a.xml", text, "DATA.a['#text'] | length") == size + 40


@limit("Nesting of XML", "45", 45, 2_000_000)
async def xml_depth(bench, depth):
    # A repeated element makes the data twice as deep.
    text = "<a>" + "<a/><a>" * (depth - 1) + "7" + "</a>" * min(depth, 100)
    assert await bench.read("a.xml", text, "DATA | tojson") == json.dumps({"a": _repeated(depth - 1)})


def _repeated(levels):
    return {"a": ["", _repeated(levels - 1)]} if levels else "7"


@limit("XML attributes of one element, or declared in a DOCTYPE", "10,000", 10_000, 1_000_000)
async def xml_attributes(bench, number):
    text = "<a " + " ".join(f'a{n}="7"' for n in range(number)) + "/>"
    assert await bench.read("a.xml", text, "DATA.a | length") == number


@limit("XML attributes of one element, or declared in a DOCTYPE", "10,000", 10_000, 500_000)
async def xml_declarations(bench, number):
    declared = " ".join(f"a{n} CDATA #IMPLIED" for n in range(number))
    assert await bench.read("a.xml", f"<!DOCTYPE a [<!ATTLIST a {declared}>]><a>7</a>", "DATA.a") == "7"


async def write(bench, name, data, payload):
    action = step("file.write", to=str(bench.folder / name), data=data)
    try:
        return await bench.run(action, "steps.it.size", payload)
    finally:
        written = [each.name for each in bench.folder.iterdir()]
        assert written in ([], [name])


@limit(WRITTEN, "128 MiB", 1340, 200_000)
async def xml_with_a_long_name(bench, items):
    name = "n" * 100_000
    size = await write(bench, "a.xml", "${trigger.payload}", {"a": {name: [""] * items}})
    with open(bench.folder / "a.xml") as file:
        assert sum(line == f"  <{name} />\n" for line in file) == items
    assert size > 127 * MIB
    os.remove(bench.folder / "a.xml")


@limit(WRITTEN, "128 MiB", 1000, 60_000, slow=("over",), seconds=(30, 120))
async def csv_whose_rows_share_no_column(bench, rows):
    await write(bench, "a.csv", "${trigger.payload.x}", {"x": [{f"k{n}": 7} for n in range(rows)]})
    assert (bench.folder / "a.csv").read_text().splitlines()[-1] == "," * (rows - 1) + "7"


@limit(WRITTEN, "128 MiB", 1000, 1_500_000, seconds=(30, 60))
async def json_that_is_mostly_indentation(bench, items):
    data, expected = f"${{('a' * {items}) | list}}", ["a"] * items
    for _ in range(90):
        data, expected = [data], [expected]
    await write(bench, "a.json", data, None)
    assert json.loads((bench.folder / "a.json").read_bytes()) == expected


@limit("Entries from `file.list`", "100,000", 100_000, 110_000, slow=("under",), seconds=(120, 30))
@limit("Entries from `file.list`", "100,000", 2000, None)
async def listed_files(bench, number):
    bench.callback(shutil.rmtree, bench.folder)
    for n in range(number):
        # Links are quicker to make than files, and a file can have only so many.
        if n % 10_000:
            os.link(bench.folder / f"{n - n % 10_000}.dpx", bench.folder / f"{n}.dpx")
        else:
            bench.file(f"{n}.dpx", "a")
    assert await bench.run(step("file.list", source=str(bench.folder)), "steps.it.count") == number


@limit("What a command prints", "1 MiB", MIB, 300 * MIB, keeps=1000)
async def printed(bench, size):
    action = step("shell.run", script=f"head -c {size} /dev/zero | tr '\\0' '~'")
    shown = "(steps.it.stdout | default(steps.it.stdout_excerpt | default('')))"
    result = f"[steps.it.stdout is defined, {shown} | length - {shown} | replace('~', '') | length]"
    is_whole, kept = await bench.run(action, result)
    assert is_whole == (kept == size)
    return kept


@limit("Missing frames that a watch folder lists", "10,000", 10_000, 900_000_000, keeps=10_000)
async def missing_frames(bench, number):
    for frame in (1, number + 2):
        bench.file(f"shot.{frame:09}.exr", "a")
    trigger = step("trigger.watch_folder", path=str(bench.folder), unit="sequence", settle=0.1, poll=0.1)
    result = "[trigger.sequence.missing_count, trigger.sequence.missing | length]"
    flow = await bench.apply(bench.flow(None, result, trigger=trigger))
    (job,) = await eventually(lambda: bench.client.jobs(workflow=flow))
    counted, listed = await bench.result(job.id)
    await bench.call("DeleteWorkflow", id=flow)
    assert counted == number
    return listed


def clip(bench, tracks=1):
    """A second of picture, 32 pixels square, with that many mono tracks."""
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    inputs = ["-f", "lavfi", "-i", "color=s=32x32:d=1", "-f", "lavfi", "-i", "sine=d=1:r=48000"]
    maps = ["-map", "0", *["-map", "1"] * tracks]
    path = str(bench.folder / "clip.mov")
    subprocess.run(["ffmpeg", "-v", "error", *inputs, *maps, "-c:a", "pcm_s16le", path], check=True)
    return path


def probed(path, entry):
    options = ["-v", "error", "-of", "csv=p=0", "-show_entries", f"stream={entry}"]
    return int(subprocess.check_output(["ffprobe", *options, path]).split()[0])


@limit("A picture's `width` or `height`", "16,384", 16_384, 10**9)
async def thumbnail_size(bench, pixels):
    action = step(
        "media.thumbnail", source=clip(bench), to=f"{bench.folder}/a.png", width=pixels, height=pixels
    )
    assert probed(await bench.run(action, "steps.it.path"), "height") == 32


@limit("A picture's `width` or `height`", "16,384", 16_384, 10**9)
@limit("A picture's `width` or `height`", "16", 16, 1)
async def transcode_height(bench, lines):
    action = step(
        "media.transcode", source=clip(bench), to=f"{bench.folder}/a.mp4", preset="h264_proxy", height=lines
    )
    assert probed(await bench.run(action, "steps.it.path"), "height") == min(lines, 32)


@limit("Channels in a track of `audio_map`", "64", 64, 100_000)
async def mapped_channels(bench, number):
    action = step(
        "media.transcode",
        source=clip(bench),
        to=f"{bench.folder}/a.wav",
        preset="wav",
        audio_map=[[1] * number],
    )
    assert probed(await bench.run(action, "steps.it.path"), "channels") == number


@limit("Channels of a programme for `media.loudness`", "8", 8, 64)
async def measured_channels(bench, number):
    action = step("media.loudness", source=clip(bench, number), tracks=list(range(1, number + 1)))
    # One such track measures about -22 LUFS.
    assert -16 < await bench.run(action, "steps.it.integrated") < -10


async def measured_with(bench, **settings):
    assert (
        -25
        < await bench.run(step("media.loudness", source=clip(bench), **settings), "steps.it.integrated")
        < -18
    )


@limit("Loudness settings", "-70", -70, -1e9)
@limit("Loudness settings", "-5", -5, 1e9)
async def loudness_target(bench, target):
    await measured_with(bench, target=target)


@limit("Loudness settings", "-20", -20, -1e9)
@limit("Loudness settings", "0", 0, 99)
async def loudness_peak(bench, peak):
    await measured_with(bench, max_true_peak=peak)


@limit("Loudness settings", "0.1", 0.1, -99)
async def loudness_tolerance(bench, tolerance):
    await measured_with(bench, tolerance=tolerance)
