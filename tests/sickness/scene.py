"""A node with few places and a clock that can be moved, and the healthy world around it."""

import asyncio
import json
import os
import signal
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psutil
from sqlalchemy import create_engine, make_url
from starlette.responses import JSONResponse

from relay.shared.data_folder import DATABASE
from tests.gateway.visitors import PASSWORD, Browser
from tests.harness import NodeProcess, eventually, workflow
from tests.harness.volumes.janitor import started_at
from tests.simulators.server import Hang, LoopbackServer

JOB_CAP = 4
# Jobs that only wait must give up their places, so a sick thing gets far more than would fill them.
WAITING = 3 * JOB_CAP
# A job that works has a right to its place, so such jobs get all but one.
WORKING = JOB_CAP - 1
MEMORY_CAP = 1 << 30
WEBHOOK = {"type": "trigger.webhook", "with": {"auth": "none"}}


def action(type, **settings):
    return {"type": type, "with": settings}


def in_turn(**steps):
    """The steps, each leading to the next."""
    following = [*list(steps)[1:], None]
    return {slug: step | {"next": then} for (slug, step), then in zip(steps.items(), following, strict=True)}


class Server(LoopbackServer):
    """Answers every request, and counts the writes that it has applied for each job."""

    def __init__(self):
        self.writes = Counter()
        super().__init__(self._answer)

    async def _answer(self, scope, receive, send):
        if scope["method"] == "POST":
            self.writes[scope["path"][1:]] += 1
        await JSONResponse({})(scope, receive, send)

    def post(self, **settings):
        return action("http.request", method="POST", url=f"{self.url}/${{job.id}}", **settings)


class Scene:
    def __init__(self, folder, database_url, bring_up):
        self.folder, self.database_url, self.bring_up = folder, database_url, bring_up
        self.clip = folder / "clip.mov"
        self.clip.write_text("footage")
        self.stack = AsyncExitStack()
        self.sink = bring_up(Server())
        self._clock, self._ahead = folder / "clock", 0
        self._clock.write_text("0")
        self._told_to_stop = False

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.stack.aclose()

    async def open(self, **variables):
        """Starts the node for the first time."""
        paths = [Path(__file__).with_name("site"), *filter(None, [os.environ.get("PYTHONPATH")])]
        own = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "CLOCK_AHEAD": str(self._clock)}
        self.node = NodeProcess(self.folder, self.database_url, RELAY_GRACE_SECONDS="0.5", **own | variables)
        self.relay, self.processes = self.node.client, [self.node]
        self.stack.push_async_callback(self.relay.close)
        # Not awaited: one that is stuck on a share cannot be reaped until that share has gone.
        self.stack.callback(lambda: self.node.popen and self.node.popen.kill())
        await self.node.start()
        self.in_background(self._cap_memory())

    async def furnish(self):
        await self.relay.settings(job_cap=JOB_CAP)
        await self.relay.call("SaveUser", name="ana", role="ROLE_ADMIN", password=PASSWORD)
        copy = action("file.copy", source=str(self.clip), to=f"{self.folder}/out/${{job.id}}.mov")
        await self.hook("healthy", in_turn(copy=copy, tell=self.sink.post()))

    async def hook(self, id, steps, **more):
        await self.relay.apply(workflow(steps, id, WEBHOOK, **more))

    async def post(self, id):
        answer = await self.relay.http.post(f"/hooks/{id}", json={})
        assert answer.status_code == 202, answer.text
        return answer.json()["run_id"]

    async def post_many(self, id, count):
        return [await self.post(id) for _ in range(count)]

    @asynccontextmanager
    async def every_place_taken(self):
        """Jobs that are accepted in here stay queued until its end."""
        with Server() as server:
            server.fail("GET", "*", hang := Hang(), times=None)
            await self.relay.settings(job_cap=1)
            await self.hook("busy", {"ask": action("http.request", url=server.url, timeout="1h")})
            busy = await self.post("busy")
            await eventually(hang.reached.is_set)
            yield
            hang.release()
            await self.relay.settings(job_cap=JOB_CAP)
            await self.relay.finished(busy)

    def in_background(self, work):
        """Runs until the scene ends. If it fails, so does the test."""
        task = asyncio.create_task(work)

        async def end():
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

        self.stack.push_async_callback(end)
        return task

    def keep_doing(self, call):
        """Makes the call again as soon as it is answered, until the node is told to stop."""

        async def repeat():
            while True:
                try:
                    await call()
                except Exception:
                    if not self._told_to_stop:
                        raise
                    return

        return self.in_background(repeat())

    def skip(self, seconds):
        """Moves the node's clock."""
        self._ahead += seconds
        (draft := self._clock.with_suffix(".new")).write_text(str(self._ahead))
        draft.replace(self._clock)
        self.node.popen.send_signal(signal.SIGUSR1)

    async def as_time_passes(self, condition, what):
        """Like `eventually`, and moves the node's clock on after each look."""

        async def holds():
            if not (value := await condition()):
                self.skip(10)
                await asyncio.sleep(0.1)
            return value

        return await eventually(holds, what=what)

    @contextmanager
    def transaction(self):
        """For damage that no API will do."""
        if self.database_url:
            engine = create_engine(make_url(self.database_url).set(drivername="postgresql+psycopg"))
        else:
            engine = create_engine(f"sqlite:///{self.node.data / DATABASE}", connect_args={"timeout": 60})
        try:
            with engine.begin() as tx:
                yield tx
        finally:
            engine.dispose()

    def errors_logged(self):
        lines = [line for each in self.processes for line in each.output().split("\n")[:-1]]
        logged = [line for line in lines if line.startswith("{")]
        return [line for line in logged if json.loads(line)["level"] in ("warning", "error")]

    async def editor_answers(self):
        """What a person does first: load the page, sign in, see the lists, and type in a workflow."""
        async with Browser(self.relay.url) as browser:
            # As a proxy would tell it. It counts only where the node trusts that proxy.
            browser.headers["X-Forwarded-For"] = "192.0.2.10"
            answers = [await browser.get("/"), await browser.sign_in("ana")]
            answers += [await browser.call(name) for name in ("ListWorkflows", "ListJobs", "ListAttention")]
            draft = workflow({"copy": action("file.copy", source=str(self.clip), to=f"{self.folder}/out/")})
            answers.append(await browser.call("CheckWorkflow", source=json.dumps(draft)))
        assert [(each.url.path, each.status_code, each.text) for each in answers if not each.is_success] == []

    async def stops_on_sigterm(self):
        self._told_to_stop = True
        for process in self.processes:
            assert process.popen.poll() is None, process.output()
            process.popen.terminate()
        for process in self.processes:
            assert await exit_status(process) == 0, process.output()

    async def _cap_memory(self):
        """Plays the kernel's out-of-memory killer, so that a fault cannot take the machine with it."""
        while True:
            with suppress(psutil.NoSuchProcess):
                node = psutil.Process(self.node.pid)
                if (used := node.memory_info().rss) > MEMORY_CAP:
                    node.kill()
                    raise AssertionError(f"The node took {used >> 20} MiB.")
            await asyncio.sleep(0.1)


async def exit_status(process):
    """The kernel keeps a process that has exited for as long as a FUSE driver holds one of its threads."""
    await eventually(lambda: not started_at(process.pid), what=lambda: f"an exit. {process.output()}")
    if (status := process.popen.poll()) is not None:
        return status
    return os.waitstatus_to_exitcode(int(Path(f"/proc/{process.pid}/stat").read_text().split()[-1]))
