"""What is seen to before a step runs: its working folder is made, and its paths are guarded."""

import asyncio
import os

from relay.executor.interpreter.job import Job
from relay.executor.interpreter.plan import PlannedStep
from relay.executor.parts import Parts
from relay.executor.running.step_paths import StepPaths
from relay.executor.storages.guard import guard_paths
from relay.executor.storages.mounts import remember_mounts
from relay.shared import clock
from relay.shared.durations import describe_duration
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.access import touch
from relay.shared.files.private import PrivateFiles


async def prepare_paths(parts: Parts, job: Job, step: PlannedStep, paths: StepPaths) -> None:
    """Raises StepWaits while a storage is away or a share hangs, and StepFailed for a path not allowed."""
    scratch, named = job.facts["scratch"], [*paths.reads, *paths.writes]
    uses_scratch = step.uses_scratch or any(path.startswith(scratch) for path in named)
    job.state.used_scratch |= uses_scratch
    if not (named or uses_scratch):
        return

    async def prepare() -> None:
        if uses_scratch:
            await touch([scratch], lambda: _make_working_folder(scratch))
        if named:
            await guard(parts, job.facts["id"], paths)

    preparing = asyncio.create_task(prepare())
    done = asyncio.Event()
    preparing.add_done_callback(lambda _: done.set())
    try:
        # The timeout may be shorter than it takes to tell that a share hangs.
        await (clock.wait(done, step.step.timeout) if step.step.timeout else done.wait())
        if not preparing.done():
            limit = describe_duration(step.step.timeout or 0)
            raise StepFailed(ErrorKind.TIMEOUT, f"The step's folders did not answer within {limit}.")
        preparing.result()
    finally:
        preparing.cancel()


def _make_working_folder(scratch: str) -> None:
    try:
        os.makedirs(scratch, exist_ok=True)
    except OSError as error:
        message = f"The job's working folder {scratch} cannot be made: {error.strerror}."
        raise StepFailed(ErrorKind.CONFIGURATION, message) from None


async def guard(parts: Parts, job_id: str, paths: StepPaths) -> None:
    node, private = parts.configuration.settings, PrivateFiles.of(parts.config)
    named = [path for path in dict.fromkeys([*paths.reads, *paths.writes]) if _is_path(path)]
    folders = parts.scratch_folders
    family = [job_id]
    if any(path.startswith(folders.of("")) and not path.startswith(folders.of(job_id)) for path in named):
        family += await parts.scratch_keeper.ancestors(job_id)
    if paths.from_payload or node.storages or node.confine_to_storages:
        await guard_paths(node, paths.reads, paths.writes, paths.from_payload, [*map(folders.of, family)])
    if node.storages:
        await remember_mounts(parts.configuration, named)

    def refuse_private() -> None:
        for path in named:
            private.refuse(path, family)

    await touch(named, refuse_private)


def _is_path(text: str) -> bool:
    """The step itself says what is wrong with one that is not."""
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        return False
