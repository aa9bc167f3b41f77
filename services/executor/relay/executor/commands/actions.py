import asyncio
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from relay.executor.commands.capture import Capture, last_line
from relay.executor.commands.own_files import named_paths, noting_own_files
from relay.executor.commands.process import NotStarted, run_program
from relay.executor.local_step import LocalStep, runs
from relay.shared import heavy, jsontext
from relay.shared.durations import describe_duration
from relay.shared.errors import ErrorKind, Invalid, StepFailed, Unavailable
from relay.shared.files.access import reach
from relay.shared.files.paths import absolute
from relay.shared.files.storages import nearest_folder, server_error
from relay.shared.files.work import Work, in_thread
from relay.shared.hiding import hider
from relay.shared.mounts import mount_of
from relay.shared.steps.result import Done
from relay.shared.steps.types.commands import SCRIPT_PYTHON, SHELL_RUN, ChildProcess, RunCommand, RunPython

_MOST_OUTPUT_BYTES = 16 << 20
_MOST_LOG_LINES = 200
_TOO_LONG = (
    "It printed more than 1 MiB, so the step has no stdout or json. stdout_excerpt has the start and the "
    "end. To pass all of it on, have the command write a file."
)
_PYTHON_CHILD = str(Path(__file__).with_name("python_child.py"))


@runs(SHELL_RUN)
async def run_command(settings: RunCommand, step: LocalStep) -> Done:
    arguments = settings.command or [settings.shell, "-c", settings.script or "", step.slug]
    what = f"The command {os.path.basename(arguments[0])[:100]}" if settings.command else "The script"
    child = _Child(step, settings, what)

    def run(work: Work) -> dict[str, Any]:
        child.run(work, arguments)
        stdout, parsed = child.stdout.text(), None
        if not child.stdout.is_whole:
            # Under its usual name, a listing with its middle missing would pass for the whole.
            work.warn(_TOO_LONG)
            return {"exit_code": 0, "stdout_excerpt": stdout, "stderr": child.stderr.text()}
        with suppress(Invalid):
            parsed = jsontext.parse(stdout.removeprefix("\ufeff"))
        return {"exit_code": 0, "stdout": stdout, "stderr": child.stderr.text(), "json": parsed}

    # What it printed is lost if a person had to say that it ran.
    return Done(await child.perform(run, settings.command or [], if_confirmed={"exit_code": 0}))


@runs(SCRIPT_PYTHON)
async def run_python(settings: RunPython, step: LocalStep) -> Done:
    context = {name: value for name, value in step.scope().items() if not name.startswith("_")}
    request = await heavy.run(
        lambda: jsontext.dumps({"code": settings.code, "context": context}).encode(), step.workflow
    )
    child = _Child(step, settings, "The Python script")

    def run(work: Work) -> dict[str, Any]:
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as returned:
            given.write(request)
            given.seek(0)
            # -P keeps Relay's own modules beside the child's program off the script's import path.
            arguments = [sys.executable, "-P", "-u", "-X", "utf8", _PYTHON_CHILD]
            try:
                child.run(work, arguments, given, returned)
            finally:
                for capture, level in ((child.stdout, "info"), (child.stderr, "warning")):
                    for line in hider.hide(capture.text()).splitlines()[-_MOST_LOG_LINES:]:
                        work.tell(step.log, line[:2000], level)
            returned.seek(0)
            return _outputs(returned.read(_MOST_OUTPUT_BYTES + 1))

    return Done(await child.perform(run, [], {}))


def _outputs(returned: bytes) -> dict[str, Any]:
    try:
        if len(returned) > _MOST_OUTPUT_BYTES:
            raise Invalid("What main(context) returned is larger than 16 MiB.")
        # A script that calls sys.exit(0) returns nothing.
        outputs: dict[str, Any] = jsontext.parse(returned or "{}", "What main(context) returned")
    except Invalid as error:
        raise StepFailed(ErrorKind.COMMAND_FAILED, str(error), _details(0, "")) from None
    return outputs


class _Child:
    """One step's program: its surroundings, its output and its single run."""

    def __init__(self, step: LocalStep, settings: ChildProcess, what: str) -> None:
        self._step, self._settings, self._what = step, settings, what
        self._cwd = absolute(settings.cwd or step.context.scratch)
        self._env = dict(settings.env)
        self.stdout, self.stderr = Capture(), Capture()

    async def perform(
        self, run: Callable[[Work], dict[str, Any]], arguments: list[str], if_confirmed: dict[str, Any]
    ) -> dict[str, Any]:
        step = self._step
        await self._add_secrets()
        named = named_paths([*arguments, *self._settings.env.values()], self._cwd)
        # On the error path it may be there to tell of the carried file's share.
        item = None if "error" in step.scope() else step.context.item
        needed = [*named, item["path"]] if item else named
        shares = await in_thread(step, lambda work: self._prepare(work, needed))

        async def transmit() -> dict[str, Any]:
            try:
                # It names no paths, so that no hang makes the step give up a command that has begun.
                with step.commands_on_shares.running(step, shares):
                    return await in_thread(step, run)
            except asyncio.CancelledError:
                # Relay ended it on purpose, so there is no unknown outcome for a person to settle.
                if step.stopping and not self._settings.repeatable:
                    raise self._stopped() from None
                raise

        try:
            async with noting_own_files(step, named):
                if self._settings.repeatable:
                    await step.confirm_owner()
                    return await transmit()
                outputs: dict[str, Any] = await step.send(
                    "command",
                    self._what,
                    transmit,
                    check="Check whether it did its work. If it may run twice, mark the step repeatable.",
                    if_confirmed=lambda _: if_confirmed,
                    details=_details(None, ""),
                    interruptible=True,
                )
                return outputs
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if step.stopping != "timeout" or step.doubts or task is None:
                raise
            # The engine's own failure for a timeout would lack error.shell.
            task.uncancel()
            raise self._stopped() from None

    def run(
        self,
        work: Work,
        arguments: list[str],
        stdin: IO[bytes] | None = None,
        answer: IO[bytes] | None = None,
    ) -> None:
        sinks = self.stdout.add, self.stderr.add
        try:
            code = run_program(
                work, arguments, *sinks, env=self._env, cwd=self._cwd, stdin=stdin, answer=answer
            )
        except NotStarted as error:
            message = f"{self._what} could not be started: {error}."
            if " " in arguments[0]:
                message += " Give the program and each argument as an item of its own."
            raise StepFailed(
                ErrorKind.COMMAND_FAILED, message, _details(error.exit_code, str(error))
            ) from None
        if code:
            stderr = self.stderr.text()
            how = (
                f"exited with code {code}"
                if code > 0
                else f"was ended by a signal ({signal.strsignal(-code)})"
            )
            message = f"{self._what} {how}: {said}" if (said := last_line(stderr)) else f"{self._what} {how}."
            details = _details(code if code > 0 else 128 - code, stderr, self.stdout.text())
            raise StepFailed(ErrorKind.COMMAND_FAILED, message, details)

    def _stopped(self) -> StepFailed:
        details = _details(128 + signal.SIGTERM, self.stderr.text(), self.stdout.text())
        applied = not self._settings.repeatable
        if self._step.stopping == "cancel":
            return StepFailed(
                ErrorKind.COMMAND_FAILED, f"{self._what} was cancelled.", details, maybe_applied=applied
            )
        message = f"{self._what} did not finish within {describe_duration(self._step.context.timeout or 0)}."
        return StepFailed(ErrorKind.TIMEOUT, message, details, maybe_applied=applied)

    def _prepare(self, work: Work, paths: list[str]) -> set[str]:
        """Sees to the working folder. Returns the points of the shares that hold it and the paths."""
        shares = set()
        for path in (self._cwd, *paths):
            reach(path)
            # An argument need not be a usable path.
            with suppress(ValueError):
                if (mount := mount_of(path)).kind != "local" and mount.point not in shares:
                    shares.add(mount.point)
                    # Only to wait here if it hangs, which a cache might hide until the command has begun.
                    server_error(nearest_folder(path))
        if not self._settings.cwd:
            os.makedirs(self._cwd, exist_ok=True)
        elif not os.path.isdir(self._cwd):
            work.uses(self._cwd)
            raise StepFailed(ErrorKind.NOT_FOUND, f"The working folder {self._cwd} does not exist.")
        return shares

    async def _add_secrets(self) -> None:
        credentials = self._step.credentials
        for name, credential_id in self._settings.secrets.items():
            if not credentials.loaded.is_set():
                waiting = "Waiting for the connectors service, which holds this step's secrets."
                raise Unavailable(f"{waiting} {credentials.why_not_loaded}".strip())
            credential = credentials.by_id.get(credential_id)
            if credential is None or credential.kind != "secret":
                message = (
                    f"There is no credential '{credential_id}' of the kind secret. Add it under Settings."
                )
                raise StepFailed(ErrorKind.CONFIGURATION, message)
            self._env[name] = credential.values["secret"]
            hider.add(self._env[name])


def _details(exit_code: int | None, stderr: str, stdout: str = "") -> dict[str, Any]:
    return {"shell": {"exit_code": exit_code, "stderr": stderr, "stdout": stdout}}
