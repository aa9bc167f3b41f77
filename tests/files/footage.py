"""Small media made by ffmpeg, and an opinion of results that does not come from Relay."""

import json
import re
import subprocess


def ffmpeg(*arguments):
    command = ["ffmpeg", "-nostdin", "-hide_banner", "-y", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done


def tone(*channels, seconds=1):
    """One track. Each channel is (frequency, level in dBFS)."""
    waves = "|".join(f"{10 ** (level / 20)}*sin(2*PI*{frequency}*t)" for frequency, level in channels)
    return f"aevalsrc='{waves}':s=48000:d={seconds}"


def stereo(level=-23, seconds=1):
    """EBU Tech 3341: a 1 kHz tone in both channels reads its level in dBFS as LUFS."""
    return tone((1000, level), (1000, level), seconds=seconds)


def movie(path, *tracks, picture="testsrc2=s=256x144", rate="25", seconds=1, timecode="", options=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    sources = [picture.replace("=", f"=r={rate}:d={seconds}:", 1)] * bool(picture) + list(tracks)
    ffmpeg(
        *(word for source in sources for word in ("-f", "lavfi", "-i", source)),
        *(word for number in range(len(sources)) for word in ("-map", number)),
        *("-c:v", "mpeg4", "-q:v", "2", "-c:a", "pcm_s24le"),
        *(("-timecode", timecode) if timecode else ()),
        *options,
        path,
    )
    return path


def frames(pattern, first, count, picture="testsrc2=s=256x144"):
    pattern.parent.mkdir(parents=True, exist_ok=True)
    ffmpeg("-f", "lavfi", "-i", picture, "-frames:v", count, "-start_number", first, pattern)


def inspect(path):
    command = ["ffprobe", "-v", "error", "-of", "json", "-show_streams", "-show_format", path]
    said = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    kinds = ("video", "audio", "subtitle")
    return said["format"] | {kind: [s for s in said["streams"] if s["codec_type"] == kind] for kind in kinds}


def levels(path, track=0):
    """Each channel's peak in dBFS, to the nearest whole number; None for silence."""
    log = ffmpeg("-i", path, "-map", f"0:a:{track}", "-af", "astats", "-f", "null", "-").stderr.decode()
    peaks = re.findall(r"Peak level dB: (\S+)", log.partition("Overall")[0])
    return [None if peak == "-inf" else round(float(peak)) for peak in peaks]


def pixels(path, pixel_format="gray", filters="null"):
    arguments = ["-vf", filters, "-frames:v", 1, "-pix_fmt", pixel_format, "-f", "rawvideo", "-"]
    return ffmpeg("-i", path, *arguments).stdout


def picture_checksum(path):
    return ffmpeg("-i", path, "-map", "0:v", "-c", "copy", "-f", "md5", "-").stdout
