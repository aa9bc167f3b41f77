import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from relay.executor.data.formats import MOST_BYTES, parse, render
from relay.executor.local_step import LocalStep, runs
from relay.shared import heavy
from relay.shared.errors import ErrorKind, StepFailed
from relay.shared.files.paths import absolute
from relay.shared.files.produce import produce
from relay.shared.files.sources import empty_source, open_source
from relay.shared.files.syscalls import naming
from relay.shared.files.work import Work, in_thread
from relay.shared.steps.result import Done
from relay.shared.steps.types.files import DATA_READ, FILE_WRITE, ReadData, WriteFile, Written

T = TypeVar("T")
# Large files are converted one at a time, so that many jobs together need no more working memory than one.
_CONVERTER = heavy.Worker()


async def _converted(step: LocalStep, convert: Callable[[], T]) -> T:
    try:
        return heavy.briefly(convert)
    except heavy.TooHeavy:
        pass
    return await _CONVERTER.run(convert, step.workflow)


@runs(DATA_READ)
async def read_data(settings: ReadData, step: LocalStep) -> Done:
    source = absolute(step.source(settings.source))

    def read(work: Work) -> bytes:
        with open_source(source) as file, naming(source):
            if os.fstat(file.fileno()).st_size > MOST_BYTES:
                message = f"{source} is larger than {MOST_BYTES >> 20} MiB, the most that data.read takes."
                raise StepFailed(ErrorKind.INVALID_REQUEST, message)
            return file.readall()

    content = await in_thread(step, read, [source])
    try:
        data = await _converted(step, lambda: parse(source, content, settings))
        if data is None and not settings.allow_empty:
            raise empty_source(source)
    except StepFailed:
        # A storage that has gone meanwhile may have cut the file short, and then the step waits for it.
        await in_thread(step, lambda work: None, [source])
        raise
    return Done({"data": data})


@runs(FILE_WRITE)
async def write_file(settings: WriteFile, step: LocalStep) -> Written:
    if settings.to.endswith("/"):
        raise StepFailed(ErrorKind.INVALID_REQUEST, f"{settings.to} names a folder. Add the file's name.")
    content = await _converted(step, lambda: render(settings))

    async def write(hidden: str) -> None:
        def fill(work: Work) -> None:
            with naming(settings.to):
                Path(hidden).write_bytes(content)

        await in_thread(step, fill, [hidden])

    return Written(**(await produce(step, settings.to, settings.if_exists, write, len(content)))._asdict())
