"""The files that a transcode's own options make beside its result. None ever replaces a file.

ffmpeg writes them in hidden folders, one in each folder that the options name. They get their names once the
result has passed its checks, and only if every name is free or already has the same content.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from relay.executor.local_step import LocalStep
from relay.executor.media.options import Option, of_last_output, parse, words_of
from relay.executor.media.redirection import Redirection
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import reach
from relay.shared.files.disk import apply_mode, make_folders
from relay.shared.files.paths import absolute, refuse_links
from relay.shared.files.placing import Placement, choose
from relay.shared.files.removal import rename_new
from relay.shared.files.sources import SourceFile, Tree, scan, source_file
from relay.shared.files.staging import Stage, hidden_name
from relay.shared.files.syscalls import naming, sync_path
from relay.shared.files.work import Work

# These muxers write more files beside the one that they are given.
_PLAYLISTS = {"hls": ".m3u8", "dash": ".mpd"}


@contextmanager
def side_outputs(work: Work, step: LocalStep, final: str, hidden: str) -> Iterator["SideOutputs"]:
    outputs = SideOutputs(work, step, final, hidden)
    try:
        yield outputs
    except StepFailed as error:
        error.message = outputs.with_real_paths(error.message)
        raise
    finally:
        outputs.discard()


class SideOutputs:
    def __init__(self, work: Work, step: LocalStep, final: str, hidden: str) -> None:
        self._work, self._step, self._final, self._hidden = work, step, final, hidden
        # By the folder that each stands in for.
        self._stages: dict[str, Stage] = {}
        self._playlist = ""

    def redirect(self, arguments: Sequence[str]) -> list[str]:
        """The whole command line, from one that lacks only the result's path."""
        options = Redirection(self._staged).apply(parse(arguments))
        named = {each.name: each.value for each in of_last_output(options)}.get("f")
        if named in _PLAYLISTS or (not named and self._final.lower().endswith(tuple(_PLAYLISTS.values()))):
            self._playlist = self._staged(self._final)
        return words_of([*options, Option("", self._playlist or self._hidden)])

    def collect(self) -> None:
        """Call when ffmpeg has finished, to have the result in its hidden file."""
        for file, _ in self._files():
            if file.name.lower().endswith(tuple(_PLAYLISTS.values())):
                # With some options, a playlist gives the whole path of its key or its segments.
                listed = os.fsdecode(Path(file.path).read_bytes())
                Path(file.path).write_bytes(os.fsencode(self.with_real_paths(listed)))
        if self._playlist:
            shutil.copyfile(self._playlist, self._hidden)

    def publish(self, if_exists: str) -> None:
        """`if_exists` is the result's, whose own conflict must also leave everything as it was."""
        work, label = self._work, hidden_name(self._work, "side outputs")
        if not (files := [(file, place) for file, place in self._files() if file.path != self._playlist]):
            return
        self._choose(source_file(self._hidden), self._final, if_exists)
        # An encoder need not give the same bytes twice, so content cannot identify what a killed run placed.
        ours = {place: stamp for place, *stamp in work.ask(work.step.recall(label)) or []}
        ours = {place: stamp for place, stamp in ours.items() if _stamp(place) == stamp}
        new = [(file, place) for file, place in files if place not in ours and self._is_free(file, place)]
        for file, _ in new:
            apply_mode(work.node, file.path)
            sync_path(file.path)
        stamps = {place: _stamp(file.path) for file, place in new}
        work.ask(work.step.remember(label, [[place, *stamp] for place, stamp in (ours | stamps).items()]))
        work.produces([(place, size, modified) for place, (size, modified) in stamps.items()])
        for file, place in new:
            make_folders(work, os.path.dirname(place))
            with naming(place):
                rename_new(file.path, place)
        for folder in {os.path.dirname(place) for place in stamps}:
            sync_path(folder)

    def with_real_paths(self, text: str) -> str:
        for folder, stage in self._stages.items():
            text = text.replace(stage.path, folder)
        return text

    def discard(self) -> None:
        for stage in self._stages.values():
            stage.discard()

    def _staged(self, written: str) -> str:
        reach(path := absolute(written))
        with suppress(OSError):
            # Such as /dev/null, which holds nothing to lose.
            if stat.S_IFMT(os.stat(path).st_mode) in (stat.S_IFCHR, stat.S_IFIFO):
                return path
        self._work.ask(self._step.guard([], [path]))
        refuse_links(self._step.context, path)
        folder = os.path.dirname(path)
        # A pattern may number folders too, which the muxer then makes.
        while "%" in folder and not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        if folder not in self._stages:
            self._work.uses(folder)
            self._stages[folder] = stage = Stage(self._work, folder, f"side outputs in {folder}")
            stage.sweep()
            stage.create_folder()
        staged = os.path.join(self._stages[folder].path, os.path.relpath(path, folder))
        os.makedirs(os.path.dirname(staged), exist_ok=True)
        return staged

    def _files(self) -> list[tuple[SourceFile, str]]:
        """Each file that ffmpeg made, and its place."""
        return [
            (file, os.path.join(folder, file.name))
            for folder, stage in self._stages.items()
            for file in scan(self._work, stage.path, allow_empty=True).files
        ]

    def _is_free(self, file: SourceFile, place: str) -> bool:
        """False if the same content is there already. Fails if anything else is."""
        if place == self._final:
            raise StepFailed(ErrorKind.CONFIGURATION, f"args name {place}, which is the step's own result.")
        placement = self._choose(file, place, "skip")
        if placement.skipped:
            raise StepFailed(
                ErrorKind.CONFLICT,
                f"{place} already exists, and a file that args name is never replaced. Nothing was written. "
                "Give it another name, or make it in a step of its own, with if_exists.",
            )
        return bool(placement.needed)

    def _choose(self, file: SourceFile, place: str, if_exists: str) -> Placement:
        return choose(self._work, Tree(file.path, False, [file]), place, if_exists, "xxh128")


def _stamp(path: str) -> list[int]:
    """The size and the modification time, or nothing for a file that is not there."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return []
    return [status.st_size, status.st_mtime_ns]
