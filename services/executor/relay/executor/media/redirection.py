"""Finding every file that an ffmpeg command line would write, and giving each another path."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from relay.executor.media.options import GRAPHS, Option, edit_filters, edit_list, escape, item, unescape
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import reach

# Options of ffmpeg, of its muxers, and inside an encoder's list of parameters.
_WRITTEN = {
    *("progress", "vstats_file", "sdp_file", "dump_attachment", "print_graphs_file"),
    *("stats_enc_pre", "stats_enc_post", "stats_mux_pre"),
    *("segment_list", "segment_header_filename", "header"),
    *("hls_segment_filename", "hls_subtitle_path", "hls_enc_key_url"),
    *("dump-yuv", "dump_yuv", "opencl-clbin", "csv", "recon", "analysis-save", "analysis-reuse-file"),
}
_PASS_LOGS = {"passlogfile", "stats"}
# The muxer puts these in its playlist's folder.
_BESIDE_PLAYLIST = {
    *("hls_fmp4_init_filename", "master_pl_name", "var_stream_map"),
    *("init_seg_name", "media_seg_name", "single_file_name", "hls_master_name"),
}
_LISTS = re.compile(r".*(-params|opts|_options)")
# The names of each filter's setting for a file to write, and its place among settings that have no name.
_STATISTICS = ("stats_file", "f", 0)
_FILTERS: dict[str, tuple[str | int, ...]] = {
    **dict.fromkeys(("psnr", "xpsnr", "ssim", "ssim360", "vmafmotion"), _STATISTICS),
    **dict.fromkeys(("metadata", "ametadata"), ("file", 5)),
    **dict.fromkeys(("libvmaf", "libvmaf_cuda"), ("log_path", 0)),
    "asr": ("logfn", 6),
    "curves": ("plot", 7),
    "deshake": ("filename", 10),
    "firequalizer": ("dumpfile", 9),
    "paletteuse": ("debug_kdtree",),
    "signature": ("filename", 2),
    "vidstabdetect": ("result", 0),
    "whisper": ("destination",),
}
_SCRIPTS = {"filter_script": "filter", "filter_complex_script": "filter_complex"}
_PROTOCOL = re.compile(r"[A-Za-z0-9+.-]+[:,]")
_STREAM = re.compile(r"-$|(pipe|fd|rtmp\w*|s?rtp|rtsps?|srt|rist|udp|tcp|tls|https?|icecast|unix|zmq):")


class Redirection:
    """`move` is given each path or pattern that would be written, and returns the one to write instead."""

    def __init__(self, move: Callable[[str], str]) -> None:
        self._move = move
        self._reads_pass_log = False

    def apply(self, options: Sequence[Option]) -> list[Option]:
        said = " ".join(f"{flag} {value}" for flag, value in options)
        self._reads_pass_log = set(re.findall(r"\bpass(?::\S+ | |=|)([123])\b", said)) == {"2"}
        changed, format_name = [], None
        for option in options:
            changed.append(self._option(option, format_name))
            if option.name in ("f", "i", ""):
                format_name = option.value if option.name == "f" else None
        return changed

    def _option(self, option: Option, format_name: str | None) -> Option:
        flag, value = option
        if value is None:
            return option
        if not flag:
            return Option("", self._tee(value) if format_name == "tee" else self._path(value))
        if option.name in GRAPHS or (option.name, format_name) == ("i", "lavfi"):
            return Option(flag, edit_filters(value, self._filter))
        if option.name in _SCRIPTS or option.name.startswith("/"):
            return self._script(option, value)
        return Option(flag, self._setting(option.name, value))

    def _script(self, option: Option, path: str) -> Option:
        """An option whose value is in a file. One that names something to write is spelt out instead."""
        name = _SCRIPTS.get(option.name, option.name.removeprefix("/"))
        reach(path)
        # ffmpeg has the better words for a script that it cannot read.
        with suppress(OSError, ValueError):
            spelt = Option(option.flag.replace(option.name, name, 1), os.fsdecode(Path(path).read_bytes()))
            if (changed := self._option(spelt, None)) != spelt:
                return changed
        return option

    def _setting(self, name: str | int, value: str) -> str:
        if name in _WRITTEN or (name in _PASS_LOGS and not self._reads_pass_log):
            return self._path(value)
        if name in _BESIDE_PLAYLIST and (value.startswith("/") or "../" in value):
            raise _refused(f"{name} must stay in its playlist's folder, and {value} does not")
        return edit_list(value, self._setting) if _LISTS.fullmatch(str(name)) else value

    def _filter(self, name: str, settings: str) -> str:
        if not (written := _FILTERS.get(name)):
            return settings
        return edit_list(settings, lambda key, value: self._path(value) if key in written else value)

    def _tee(self, outputs: str) -> str:
        def output(found: re.Match[str]) -> str:
            text = unescape(found[0])
            listed = re.match(rf"\[({item(']')})?\]", text, re.DOTALL)
            settings = f"[{edit_list(listed[1] or '', self._setting)}]" if listed else ""
            return escape(settings + self._path(text[listed.end() if listed else 0 :]), "|")

        return re.sub(item("|"), output, outputs, flags=re.DOTALL)

    def _path(self, written: str) -> str:
        if _STREAM.match(written):
            return written
        if not written:
            raise _refused("An output has no name, so the source could choose one")
        if not written.startswith("file:") and _PROTOCOL.match(written) and ":" in written:
            raise _refused(f"Relay cannot tell what {written} would replace")
        return self._move(written.removeprefix("file:"))


def _refused(cause: str) -> StepFailed:
    return StepFailed(ErrorKind.CONFIGURATION, f"{cause}. Name a plain path in args.")
