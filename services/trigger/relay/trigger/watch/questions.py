"""People's questions about watch folders, answered on any replica and for disabled workflows too."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from relay.api.v1 import intake_pb2, sources_pb2
from relay.shared import clock, jsontext
from relay.shared.errors import NotFound, Unavailable
from relay.shared.files.access import ShareHangs, reach, reach_entry, touch
from relay.shared.files.private import PrivateFiles
from relay.shared.steps.types.sources import TRIGGER_WATCH_FOLDER, WatchFolder
from relay.trigger import notes
from relay.trigger.core import Core
from relay.trigger.watch.arrivals import Arrivals
from relay.trigger.watch.flags import note_name
from relay.trigger.watch.jobs import Away
from relay.trigger.watch.last_look import private_hold
from relay.trigger.watch.memory import Memory
from relay.trigger.watch.rules import Rules
from relay.trigger.watch.scan import scan
from relay.trigger.watch.serving import WatchFolders, held_files, held_note, rules_for
from relay.trigger.watch.store import StoredMemory
from relay.trigger.watch.units import Hold
from relay.trigger.watch.why import UNSEEN, Explanation, Knowledge, held_back, why

T = TypeVar("T")
_PATIENCE_SECONDS = 10
_SEARCH_SECONDS = 3
_MOST_NAMESAKES = 20


@dataclass(frozen=True)
class _Folder:
    workflow: intake_pb2.WorkflowState
    slug: str
    rules: Rules


@dataclass
class _Recollection:
    """What the database knows of a folder that is not being watched here."""

    rules: Rules
    memory: Memory
    arrivals: Arrivals
    clock: Callable[[], float]
    refusal: Hold | None = None


class Questions:
    def __init__(self, core: Core, watched: WatchFolders) -> None:
        self._core = core
        self._watched = watched

    async def explain(self, asked: str) -> list[sources_pb2.FileAnswer]:
        folders = await self._folders()
        each = await asyncio.gather(*(self._explain_in(folder, asked) for folder in folders))
        if answers := [answer for answers in each for answer in answers]:
            return answers
        roots = sorted({folder.rules.root for folder in folders})
        watched = f"Watched folders: {', '.join(roots)}." if roots else "No workflow has a watch folder."
        message = jsontext.printable(f"{asked} is not in a watched folder. {watched}")
        return [sources_pb2.FileAnswer(path=jsontext.printable(asked), reason="not_watched", message=message)]

    async def held(self, workflow: str, slug: str) -> sources_pb2.ListHeldFilesResponse:
        response = sources_pb2.ListHeldFilesResponse()
        for folder in await self._folders(workflow):
            if slug in ("", folder.slug):
                files, total = await self._held_in(folder)
                response.files.extend(_answer(folder, path, reason) for path, reason in files.items())
                response.total += total
        return response

    async def count_existing(self, workflow: str) -> list[str]:
        return [await self._count_in(folder) for folder in await self._folders(workflow)]

    async def _folders(self, only: str = "") -> list[_Folder]:
        intake = self._core.intake
        await intake.require_snapshot()
        if only and only not in intake.workflows:
            raise NotFound(f"There is no workflow '{only}'.")
        poll = intake.settings.poll_seconds
        return [
            _Folder(workflow, each.slug, rules_for(_settings(each), poll))
            for workflow in intake.workflows.values()
            for each in workflow.triggers
            if only in ("", workflow.id) and each.type == TRIGGER_WATCH_FOLDER.name
        ]

    async def _explain_in(self, folder: _Folder, asked: str) -> list[sources_pb2.FileAnswer]:
        knowledge = self._live(folder)
        try:
            paths = await _patiently(folder, lambda: _locate(folder.rules, asked, knowledge))
            private = PrivateFiles.of(self._core.host.config)
            closed = await _patiently(
                folder, lambda: {p: private.reached_by(folder.rules.absolute(p)) for p in paths}
            )
            if os.path.isabs(asked) and any(closed.values()):
                return [_answer(folder, path, held_back(private_hold("it", closed[path]))) for path in paths]
            return [
                _answer(folder, path, await self._why(folder, path)) for path in paths if not closed[path]
            ]
        except TimeoutError:
            path = folder.rules.relative(asked) if os.path.isabs(asked) else asked
            hold = Hold("folder_hanging", f"the watched folder {folder.rules.root} is not answering")
            return [] if path is None else [_answer(folder, path, held_back(hold))]

    async def _why(self, folder: _Folder, path: str) -> Explanation:
        if knowledge := self._live(folder):
            return await _patiently(folder, lambda: why(knowledge, path))
        is_whole_folder = folder.rules.unit == "folder" and "/" not in path
        recall = self._recall(folder, None if is_whole_folder else folder.rules.absolute(path))
        answer = await _patiently(folder, lambda: why(recall(), path, self._rest(folder) or UNSEEN))
        if answer.code not in (UNSEEN.code, "empty"):
            return answer
        held, _ = await self._held_in(folder)
        return next((why for each, why in held.items() if f"{each}/".startswith(f"{path}/")), answer)

    async def _held_in(self, folder: _Folder) -> tuple[dict[str, Explanation], int]:
        if runner := self._watched.running.get((folder.workflow.id, folder.slug)):
            return held_files(runner.watcher)
        held = await notes.read_note(self._core.host.database, folder.workflow.id, held_note(folder.slug))
        if self._rest(folder) or not held:
            return {}, 0
        return {path: Explanation(*fields) for path, fields in held["files"].items()}, held["total"]

    async def _count_in(self, folder: _Folder) -> str:
        rules, recall = folder.rules, self._recall(folder, None)
        was_watched = await notes.read_note(
            self._core.host.database, folder.workflow.id, note_name(rules.root)
        )

        def count() -> int | None:
            known = recall()
            found = scan(rules, known.arrivals, private=PrivateFiles.of(self._core.host.config))
            new = (path for path in found.differing if rules.counts(path) and not known.memory.get(path))
            keys = {known.arrivals.unit.key(p) for p in new if not rules.is_sidecar(os.path.basename(p))}
            return None if "" in found.unreadable or found.exposure else len(keys)

        try:
            number = await _patiently(folder, count)
        except TimeoutError:
            return jsontext.printable(f"{rules.root} is taking too long to count.")
        if number is None:
            return jsontext.printable(f"{rules.root} cannot be read yet; it is watched as soon as it can.")
        fate = "will start" if rules.start_existing or was_watched is not None else "will be ignored"
        things = f"1 {rules.unit} is" if number == 1 else f"{number:,} {rules.unit}s are"
        return jsontext.printable(f"{things} already in {rules.root}" + (f" and {fate}." if number else "."))

    def _live(self, folder: _Folder) -> Knowledge | None:
        runner = self._watched.running.get((folder.workflow.id, folder.slug))
        is_current = runner and runner.has_looked.is_set() and runner.watcher.rules == folder.rules
        return runner.watcher if runner and is_current and not self._rest(folder) else None

    def _recall(self, folder: _Folder, only: str | None) -> Callable[[], _Recollection]:
        memory = Memory(folder.rules, StoredMemory(self._core.host.database, folder.workflow.id, only))

        def recall() -> _Recollection:
            memory.load()
            arrivals = Arrivals(folder.rules, memory, clock.monotonic)
            return _Recollection(folder.rules, memory, arrivals, clock.monotonic)

        return recall

    def _rest(self, folder: _Folder) -> Hold | None:
        if not folder.workflow.enabled:
            return Hold("workflow_disabled", f"the workflow '{folder.workflow.id}' is disabled")
        return Hold("paused", "the node is paused") if self._core.intake.settings.paused else None


def _settings(trigger: intake_pb2.ArmedTrigger) -> WatchFolder:
    return WatchFolder.model_validate(jsontext.loads(trigger.settings_json), extra="ignore")


async def _patiently(folder: _Folder, call: Callable[[], T]) -> T:
    """Raises TimeoutError if the folder is slow or its share hangs."""
    try:
        return await asyncio.wait_for(touch([folder.rules.root], call), _PATIENCE_SECONDS)
    except ShareHangs:
        raise TimeoutError from None
    except Away as error:
        raise Unavailable(f"There is no answer, as {error}.") from error


def _locate(rules: Rules, asked: str, knowledge: Knowledge | None) -> list[str]:
    """The paths in this folder that a person could mean by an absolute path or a name."""
    if not os.path.isabs(asked):
        gone = knowledge.memory.absent_named(asked) if knowledge else []
        return sorted({*_namesakes(rules, asked), *gone})[:_MOST_NAMESAKES]
    parent, name = os.path.split(os.path.normpath(asked))
    reach(parent)
    if (path := rules.relative(os.path.join(parent, name))) is None:
        path = Rules(os.path.realpath(rules.root)).relative(os.path.join(os.path.realpath(parent), name))
    return [] if path is None else [path]


def _namesakes(rules: Rules, name: str) -> Iterator[str]:
    deadline, ending = time.monotonic() + _SEARCH_SECONDS, f"/{name.casefold()}"
    for folder, folders, files in os.walk(rules.root):
        paths = (f"{folder}/{each}" for each in (*folders, *files))
        yield from (os.path.relpath(path, rules.root) for path in paths if path.casefold().endswith(ending))
        if time.monotonic() > deadline:
            return
        for each in folders:
            reach_entry(f"{folder}/{each}")


def _answer(folder: _Folder, path: str, explanation: Explanation) -> sources_pb2.FileAnswer:
    absolute = jsontext.printable(folder.rules.absolute(path))
    return sources_pb2.FileAnswer(
        path=absolute,
        workflow=folder.workflow.id,
        trigger=folder.slug,
        reason=explanation.code,
        message=f"{absolute} {jsontext.printable(explanation.predicate)}.",
        job_id=explanation.job_id,
    )
