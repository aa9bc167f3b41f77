"""Jobs that are heavy, too large, deadly or unreadable."""

import asyncio
import json
import os

from sqlalchemy import select, update

from relay.executor.tables import definitions
from tests.core.steps import end, for_each, log, set_vars, until_exists, wait
from tests.harness import eventually
from tests.sickness.scene import WAITING, WORKING, Server, action, exit_status, in_turn
from tests.sickness.sickness import Sickness
from tests.simulators.server import Reply

# More items than any of these loops gets through during a test.
ITEMS = list(range(5000))


class HeavyLoop(Sickness):
    """Each job does the same heavy step over and over, whether or not it fails."""

    count, concurrency = WORKING, 1

    async def begin(self):
        loop = for_each(ITEMS, {"heavy": self.step()}, on_item_error="continue", concurrency=self.concurrency)
        await self.scene.hook("sick", {"each": loop})
        self.jobs = await self.scene.post_many("sick", self.count)

    async def confirm(self):
        def runs(job):
            return [step for step in job.steps if step.slug == "heavy" and step.ended_at]

        job = await self.relay.until(self.jobs[0], lambda job: runs(job) or job.ended_at)
        await self.confirm_unfinished()
        self.confirm_run(runs(job)[-1])


class HeavyExpressions(HeavyLoop):
    def step(self):
        return action("flow.if", condition=r"('take_1' * 30 ~ '!') | regex_match('^(\w|\w\w|\w+_?)*$')")

    def confirm_run(self, run):
        assert run.error.kind == "invalid_request" and "second" in run.error.message, run


class SmallFileThatParsesHuge(HeavyLoop):
    """A CSV of 100 KB with a hundred million cells, nearly all of them left out."""

    def step(self):
        sheet = self.scene.folder / "sheet.csv"
        sheet.write_text(",".join(f"take{number}" for number in range(2500)) + "\n" + "x\n" * 40_000)
        return action("data.read", source=str(sheet))

    def confirm_run(self, run):
        assert "16 MiB" in run.error.message, run


class LoopWiderThanItsPool(HeavyLoop):
    count, concurrency = WAITING, 64

    async def prepare(self):
        await self.relay.settings(pools={"narrow": 2})

    def step(self):
        return action("file.checksum", source=str(self.scene.clip)) | {"pool": "narrow"}

    def confirm_run(self, run):
        assert run.status == "succeeded", run


class LargeJobs(Sickness):
    """So many are under way at all times: as one ends, another is sent."""

    async def begin(self):
        await self.scene.hook("sick", self.steps())
        self.ended = []
        for _ in range(self.count):
            self.scene.keep_doing(self._run_one)

    async def _run_one(self):
        job_id = await self.scene.post("sick")
        while not (job := (await self.relay.jobs(ids=[job_id]))[0]).ended_at:
            await asyncio.sleep(0.2)
        self.ended.append(job)

    async def confirm(self):
        await eventually(lambda: self.ended)
        await eventually(lambda: self.relay.jobs(workflow="sick", statuses=["running"]))
        for job in self.ended:
            self.confirm_end(job)


class BigAnswer(LargeJobs):
    """JSON of just under 16 MiB, which is the most that is parsed."""

    count = WORKING

    def steps(self):
        row = {"name": "A001C003_270314_R1AB.mxf", "frames": 1234, "rate": 29.97, "tags": ["day", "ext"]}
        self.rows = (16 << 20) // (len(json.dumps(row)) + 2) - 1
        answer = Reply(200, json.dumps([row] * self.rows).encode(), {"Content-Type": "application/json"})
        server = self.scene.bring_up(Server())
        server.fail("GET", "*", answer, times=None)
        done = end(outputs={"rows": "${steps.ask.json | length}"})
        return in_turn(ask=action("http.request", url=server.url), done=done)

    def confirm_end(self, job):
        assert (job.status, job.outputs) == ("succeeded", {"rows": self.rows}), job


class JobThatOutgrowsMemory(LargeJobs):
    """Each item of a loop would keep 3 MB, which makes 15 GB."""

    count = 1

    def steps(self):
        (notes := self.scene.folder / "notes.json").write_text(json.dumps("n" * 3_000_000))
        keep = for_each(ITEMS, {"keep": set_vars(number="${loop.value}", notes="${steps.read.data}")})
        return in_turn(read=action("data.read", source=str(notes)), each=keep)

    def confirm_end(self, job):
        assert job.status == "failed" and "MiB" in job.message, job


class JobThatKillsItsProcess(Sickness):
    """Its command kills the node, and the test starts that again as a service manager would."""

    cured_after_restart = True

    async def begin(self):
        scene = self.scene
        self.target, gate = scene.folder / "target", scene.folder / "gate"
        # Each run of the command asks for the id afresh, so that none is used after its process has gone.
        script = '[ -e "$FILE.cured" ] || { read -r id < "$FILE" && kill -9 "$id"; }'
        os.mkfifo(self.target)
        deadly = action("shell.run", script=script, env={"FILE": str(self.target)}, repeatable=True)
        await scene.hook("sick", in_turn(first=scene.sink.post(), deadly=deadly))
        await scene.hook("beside", in_turn(first=scene.sink.post(), work=until_exists(gate)))
        scene.stack.callback(gate.touch)
        scene.stack.callback(self._tell_command, "")
        self.beside = await scene.post_many("beside", WORKING)
        for each in self.beside:
            await self.relay.until(each, lambda job: "work" in job.step)
        self.jobs = [await scene.post("sick"), *self.beside]
        for death in (1, 2, 3):
            await eventually(lambda: self._tell_command(f"{scene.node.pid}\n"), what=scene.node.output)
            assert await exit_status(scene.node) == -9
            if death == 2:
                gate.touch()
            await scene.node.start()

    def _tell_command(self, text):
        """False while no command is reading."""
        try:
            pipe = os.open(self.target, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with open(pipe, "w") as file:
            file.write(text)
        return True

    async def confirm(self):
        job = await self.relay.finished(self.jobs[0])
        assert (job.status, job.resumable) == ("failed", True) and "deadly" in job.message, job
        assert [(await self.relay.finished(each)).status for each in self.beside] == ["succeeded"] * WORKING

    async def cure(self):
        self.target.with_suffix(".cured").touch()
        assert not (await self.relay.call("ResumeJobs", ids=self.jobs[:1])).refused


class UnknownStepType(Sickness):
    """As after going back a release. The jobs have each made a write, and their workflow has a new part."""

    entry, name, cured_after_restart = "workflow", "'sick'", True
    known, unknown = '"type": "log"', '"type": "log.aloud"'

    async def begin(self):
        steps = in_turn(first=self.scene.sink.post(), pause=wait("1h"), say=log())
        await self.scene.hook("sick", steps)
        self.jobs = await self.scene.post_many("sick", WAITING)
        for each in self.jobs:
            await self.relay.until(each, lambda job: job.status == "waiting" and "pause" in job.step)
        with self.scene.transaction() as tx:
            (self.stored,) = [row for row in tx.execute(select(definitions)) if '"sick"' in row.document]
        document = json.dumps(json.loads(self.stored.document)).replace(self.known, self.unknown)
        await self._restart_with(document, json.dumps(document))
        self.scene.skip(3600)

    async def confirm(self):
        for each in self.jobs:
            await self.relay.until(each, lambda job: "log.aloud" in job.message or job.ended_at)
        await self.confirm_unfinished()
        (sick,) = [each for each in (await self.relay.call("ListWorkflows")).workflows if each.id == "sick"]
        assert "log.aloud" in str(sick.problems)

    async def cure(self):
        await self._restart_with(self.stored.document, self.stored.source)

    async def _restart_with(self, document, source):
        await self.scene.stops_on_sigterm()
        with self.scene.transaction() as tx:
            row = update(definitions).where(definitions.c.digest == self.stored.digest)
            tx.execute(row.values(document=document, source=source))
        await self.scene.node.start()
