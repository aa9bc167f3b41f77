"""Serves `trigger.watch_folder`: starts its threads, and reports how they fare."""

import asyncio
from dataclasses import astuple
from itertools import islice

from relay.shared import clock, rpc
from relay.shared.files.access import ShareHangs, reach, touch
from relay.shared.files.private import PrivateFiles
from relay.shared.files.storages import server_error
from relay.shared.jsontext import printable
from relay.shared.steps.types.sources import WatchFolder
from relay.shared.threads import start_thread
from relay.trigger import notes
from relay.trigger.arming.armed import Armed
from relay.trigger.core import Core
from relay.trigger.watch.executor_jobs import ExecutorJobs
from relay.trigger.watch.rules import Rules
from relay.trigger.watch.runner import Runner
from relay.trigger.watch.store import ArmedMemory
from relay.trigger.watch.volumes import Layout
from relay.trigger.watch.watcher import Watcher
from relay.trigger.watch.why import Explanation, why_held

MOST_HELD_LISTED = 500
_REPORT_SECONDS = 0.5
_STOP_SECONDS = 2


def rules_for(settings: WatchFolder, node_poll: float) -> Rules:
    return Rules(
        root=settings.folder,
        patterns=tuple(settings.patterns),
        ignore=tuple(settings.ignore),
        recursive=settings.recursive,
        mode=settings.mode,
        settle=settings.settle,
        poll=settings.poll or node_poll,
        unit=settings.unit,
        start_existing=settings.existing == "start",
        start_on_change=settings.on_change == "start",
        requires=tuple(settings.requires),
        sidecars=tuple(settings.sidecars),
        incomplete_after=settings.incomplete_after,
    )


def held_files(watcher: Watcher) -> tuple[dict[str, Explanation], int]:
    """The first of the files that are settling or held, and how many there are."""
    paths = (path for path in watcher.arrivals.paths() if watcher.rules.counts(path))
    return {path: why_held(watcher, path) for path in islice(paths, MOST_HELD_LISTED)}, watcher.arrivals.count


def held_note(slug: str) -> str:
    return f"held:{slug}"


class WatchFolders:
    def __init__(self, core: Core) -> None:
        # Those that this replica serves, by workflow and slug.
        self.running: dict[tuple[str, str], Runner] = {}
        self._core = core

    async def serve(self, armed: Armed) -> None:
        settings = armed.settings_as(WatchFolder)
        armed.folder = settings.folder
        while True:
            await self._serve_while_rules_hold(armed, settings)

    async def _serve_while_rules_hold(self, armed: Armed, settings: WatchFolder) -> None:
        core, loop = self._core, asyncio.get_running_loop()
        rules = rules_for(settings, core.intake.settings.poll_seconds)
        await _until_it_answers(armed, rules)
        memory, jobs = ArmedMemory(core.host.database, armed), ExecutorJobs(core, armed, rules)
        runner = Runner(
            Watcher(rules, memory, jobs, clock.monotonic, PrivateFiles.of(core.host.config), armed.slug)
        )
        place = (armed.workflow, armed.slug)
        if not armed.test_only:
            self.running[place] = runner
        runner.start()
        try:
            shared, began = None, loop.time()
            while rules == rules_for(settings, core.intake.settings.poll_seconds):
                if runner.crash:
                    raise runner.crash
                _report(armed, runner)
                if core.host.separate and not armed.test_only:
                    shared = await self._share_held_files(armed, runner.watcher, shared)
                is_arming = not runner.has_looked.is_set() and loop.time() - began < 5
                await asyncio.sleep(0.01 if is_arming else _REPORT_SECONDS)
        finally:
            if self.running.get(place) is runner:
                del self.running[place]
            runner.stop()
            await start_thread(lambda: runner.join(_STOP_SECONDS))

    async def _share_held_files(self, armed: Armed, watcher: Watcher, before: object) -> object:
        """Lets the other replicas answer for this folder."""
        files, total = held_files(watcher)
        held = {"files": {path: astuple(why) for path, why in files.items()}, "total": total}
        try:
            if held != before:
                await notes.write_note(self._core.host.database, armed, held_note(armed.slug), held)
        except rpc.AWAY:
            return before
        return held


async def _until_it_answers(armed: Armed, rules: Rules) -> None:
    """A watcher's threads would be stuck there, and two more each time that its workflow is saved."""
    while True:
        try:
            return await touch([rules.root], lambda: _ask_servers(rules))
        except ShareHangs as hang:
            armed.report(
                "problem", printable(f"The share at {hang.point} does not answer. Check its server.")
            )
        await asyncio.sleep(_REPORT_SECONDS)


def _ask_servers(rules: Rules) -> None:
    for folder in map(rules.absolute, Layout.read(rules).mounts):
        reach(folder)
        server_error(folder)


def _report(armed: Armed, runner: Runner) -> None:
    watcher = runner.watcher
    if problem := runner.problem():
        armed.report("problem", problem)
    elif watcher.refusal:
        armed.report("waiting", f"Settled files are not being started because {watcher.refusal.reason}.")
    elif runner.has_looked.is_set():
        armed.report("armed", " ".join([watcher.arrivals.layout.describe(), *runner.remarks()]))
