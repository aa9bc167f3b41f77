"""Reading an ffmpeg command line as ffmpeg does: options, outputs, and the lists inside a value."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# Every other option takes a value. Each of these also has a form that starts with "no".
_FLAGS = frozenset(
    """accurate_seek an auto_conversion_filters autorotate autoscale benchmark benchmark_all bitexact
    copy_unknown copyinkf copyts debug_ts deinterlace display_hflip display_vflip dn dump find_stream_info
    fix_sub_duration fix_sub_duration_heartbeat force_fps hex hide_banner ignore_unknown intra n print_graphs
    psnr qphist re recast_media report shortest sn start_at_zero stats stdin vn vstats xerror y""".split()  # noqa: SIM905
)
GRAPHS = frozenset({"vf", "af", "filter", "filter_complex", "lavfi"})
_QUOTING = re.compile(r"\\(.)|'([^']*)'?", re.DOTALL)


class Option(NamedTuple):
    """One option with its value, or an output, which has a value and no `flag`."""

    flag: str
    value: str | None = None

    @property
    def name(self) -> str:
        """Without the dash and the stream specifier."""
        return self.flag[1:].partition(":")[0]


def parse(words: Sequence[str]) -> list[Option]:
    options, rest = [], iter(words)
    for word in rest:
        name = Option(word).name
        if word == "--":
            options.append(Option("", next(rest, None)))
        elif word == "-" or not word.startswith("-"):
            options.append(Option("", word))
        elif name in _FLAGS or name.removeprefix("no") in _FLAGS:
            options.append(Option(word))
        else:
            options.append(Option(word, next(rest, None)))
    return options


def words_of(options: Iterable[Option]) -> list[str]:
    words = []
    for flag, value in options:
        if flag or (value and value != "-" and value.startswith("-")):
            words.append(flag or "--")
        if value is not None:
            words.append(value)
    return words


def of_last_output(options: Sequence[Option]) -> list[Option]:
    """The options after the last output that is named among them."""
    start = max((place + 1 for place, each in enumerate(options) if not each.flag), default=0)
    return list(options[start:])


def item(separators: str) -> str:
    """A pattern for the text up to the first of these characters that is not quoted or escaped."""
    return rf"(?:\\.|'[^']*'?|[^\\'{re.escape(separators)}])+"


def unescape(text: str) -> str:
    return _QUOTING.sub(lambda found: found[1] or found[2] or "", text.strip())


def escape(text: str, separators: str) -> str:
    return re.sub(rf"[\\'{re.escape(separators)}]", r"\\\g<0>", text)


def edit_list(text: str, edit: Callable[[str | int, str], str]) -> str:
    """Puts each value of `a:key=b` through `edit`, with its key or else its place."""
    place = -1

    def entry(found: re.Match[str]) -> str:
        nonlocal place
        place += 1
        named = re.fullmatch(r"\s*([\w./-]+)\s*=(.*)", found[0], re.DOTALL)
        old = unescape(named[2] if named else found[0])
        if (new := edit(named[1] if named else place, old)) == old:
            return found[0]
        return (f"{named[1]}=" if named else "") + escape(new, ":=")

    return re.sub(item(":"), entry, text, flags=re.DOTALL)


def edit_filters(graph: str, edit: Callable[[str, str], str]) -> str:
    """Puts the name and the settings of each filter through `edit`, which returns its new settings."""

    def each_filter(found: re.Match[str]) -> str:
        if found[0].startswith("["):
            return found[0]
        name, _, written = found[0].partition("=")
        old = unescape(written)
        new = edit(unescape(name).partition("@")[0], old)
        return found[0] if new == old else f"{name}={escape(new, '[],;')}"

    return re.sub(rf"\[[^\]]*\]|{item('[],;')}", each_filter, graph, flags=re.DOTALL)


def values_in(options: Sequence[Option]) -> list[str]:
    """The value of each option, and of each setting of each filter."""
    found = [each.value for each in options if each.value]

    def note(key: str | int, value: str) -> str:
        found.append(value)
        return value

    for _, settings in filters_in(options):
        edit_list(settings, note)
    return found


def filters_in(options: Iterable[Option]) -> list[tuple[str, str]]:
    """The name and the settings of each filter."""
    found = []

    def note(name: str, settings: str) -> str:
        found.append((name, settings))
        return settings

    for option in options:
        if option.name in GRAPHS:
            edit_filters(option.value or "", note)
    return found
