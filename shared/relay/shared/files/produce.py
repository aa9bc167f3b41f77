"""Making one new file, whatever writes it, so that nobody sees it before it is whole."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.disk import apply_mode
from relay.shared.files.paths import absolute, refuse_links
from relay.shared.files.placing import choose
from relay.shared.files.sources import Tree, source_file
from relay.shared.files.staging import Stage, hidden_name
from relay.shared.files.storages import require_space
from relay.shared.files.syscalls import naming, sync_path
from relay.shared.files.work import Work, failure_of, in_thread, tidy_up
from relay.shared.steps.run import StepRun


class Produced(NamedTuple):
    path: str
    size: int
    skipped: bool


async def produce(
    step: StepRun,
    final: str,
    if_exists: str,
    write: Callable[[str], Awaitable[object]],
    size: int = 0,
    extension: str = "",
    turn: int | None = None,
) -> Produced:
    """`write` fills and checks the empty hidden file that it is given. The result is carried onward.

    `size` is the space known to be needed. `extension` ends the hidden name, for programs that go by it.
    `turn` is the Stage's.
    """
    draft = _Draft(absolute(final), if_exists, extension, turn)
    try:
        produced = await in_thread(step, lambda work: draft.prepare(work, size), [draft.final])
        if produced is None:
            assert draft.stage
            try:
                await write(draft.stage.path)
            except (OSError, StepFailed) as error:
                # Waits instead, if the cause is that the storage went away.
                await in_thread(step, lambda work: None, [draft.final])
                if isinstance(error, OSError):
                    error.filename = error.filename or draft.final
                    raise failure_of(error) from error
                raise
            produced = await in_thread(step, draft.publish, [draft.final])
    finally:
        if stage := draft.stage:
            await tidy_up(step, stage.discard, [stage.path])
    step.carry(produced.path, produced.size)
    return produced


class _Draft:
    def __init__(self, final: str, if_exists: str, extension: str, turn: int | None) -> None:
        self.final = final
        self.stage: Stage | None = None
        self._if_exists = if_exists
        self._extension = extension
        self._turn = turn

    def prepare(self, work: Work, size: int) -> Produced | None:
        """Makes the hidden file, unless there is nothing to write."""
        refuse_links(work.step.context, self.final)
        self.stage = Stage(work, os.path.dirname(self.final), self.final, self._extension, self._turn)
        self.stage.sweep()
        # An encoder need not give the same bytes twice, so content cannot identify an earlier run's result.
        if earlier := work.ask(work.step.recall(hidden_name(work, self.final))):
            path, *stamp = earlier
            with suppress(FileNotFoundError):
                if list(source_file(path).stamp[:2]) == stamp:
                    sync_path(os.path.dirname(path))
                    return Produced(path, stamp[0], skipped=False)
        if os.path.isdir(self.final):
            raise StepFailed(
                ErrorKind.CONFLICT, f"{self.final} is a folder. To write into it, end `to` with a /."
            )
        if self._if_exists == "skip" and os.path.lexists(self.final):
            return Produced(self.final, source_file(self.final).size, skipped=True)
        require_space(work.node, self.final, size)
        self.stage.create_file()
        # If the share hung meanwhile, the step has tidied up before the file was there.
        if work.left_behind:
            self.stage.discard()
        return None

    def publish(self, work: Work) -> Produced:
        assert self.stage
        with naming(self.final):
            apply_mode(work.node, self.stage.path)
            sync_path(self.stage.path)
            file = source_file(self.stage.path)
        require_space(work.node, self.final, 0)
        while True:
            placement = choose(work, Tree(file.path, False, [file]), self.final, self._if_exists, "xxh128")
            path = placement.final
            if not placement.needed:
                return Produced(path, source_file(path).size, skipped=bool(placement.skipped))
            work.ask(work.step.remember(hidden_name(work, self.final), [path, *file.stamp[:2]]))
            work.produces([(path, file.size, file.stamp.modified_ns)])
            work.require_storages()
            with suppress(FileExistsError), naming(path):
                placement.put(file, file.path, path)
                sync_path(os.path.dirname(path))
                return Produced(path, file.size, skipped=False)
