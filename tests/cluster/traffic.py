"""Work for a cluster, by every kind of trigger, and the outside world that receives its writes."""

import asyncio
import itertools
import json
from collections import Counter
from contextlib import AsyncExitStack

import httpx
from starlette.responses import JSONResponse

from tests.harness import eventually, workflow
from tests.simulators.aws import AwsServer
from tests.simulators.catdv import CatdvSimulator
from tests.simulators.catdv.seed import HARBOUR
from tests.simulators.server import LoopbackServer

SEAT_CAP = 2
# What a job that has succeeded has written, by its workflow.
WRITES = {
    "hook": ("first", "second"),
    "catdv": ("clip", "first"),
    "folder": ("command", "first"),
    "queue": ("first",),
    "tick": ("first",),
}
_MIX = ["hook"] * 11 + ["folder"] * 4 + ["queue"] * 4 + ["catdv"]


def key_of(job):
    """The name of the event that started the job."""
    trigger = job.trigger
    return trigger.get("scheduled_at") or trigger.get("name") or trigger["payload"]["key"]


class Sink(LoopbackServer):
    """Takes a moment to answer, so that a fault finds sends under way."""

    def __init__(self, seconds):
        async def app(scope, receive, send):
            await receive()
            await asyncio.sleep(seconds)
            await JSONResponse({})(scope, receive, send)

        super().__init__(app)

    def post(self, name, key, **step):
        settings = {"method": "POST", "url": f"{self.url}/{name}", "query": {"key": key}}
        return {"type": "http.request", "with": settings, **step}

    def writes(self):
        return [(httpx.QueryParams(each.query)["key"], each.path[1:]) for each in self.received()]


class Traffic:
    def __init__(self, cluster, rng):
        self.cluster = cluster
        # Each event that its source has been told is safe, and its workflow.
        self.accepted = {}
        # The job id in each 202.
        self.promised = {}
        self.refusals = Counter()
        self._rng = rng
        self._numbers = itertools.count()
        self._folder = cluster.media / "in"
        self._commands = cluster.media / "commands.log"
        self._offers = []

    async def __aenter__(self):
        async with AsyncExitStack() as stack:
            self.sink = stack.enter_context(Sink(0.3))
            self.catdv = stack.enter_context(CatdvSimulator(seats=5, idle_timeout=None))
            self._aws = stack.enter_context(AwsServer())
            self._http = await stack.enter_async_context(httpx.AsyncClient(timeout=10, trust_env=False))
            stack.callback(lambda: [offer.cancel() for offer in self._offers])
            await self._set_up()
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_):
        await self._stack.aclose()

    async def feed(self, count, per_second):
        for _ in range(count):
            kind = self._rng.choice(_MIX)
            self._offers.append(asyncio.create_task(self._offer(kind, f"{kind}-{next(self._numbers)}")))
            await asyncio.sleep(1 / per_second)

    async def finish(self):
        """Waits until every event has been accepted, and stops the schedule."""
        await asyncio.wait_for(asyncio.gather(*self._offers), 300)
        await self.cluster.client.call("SetEnabled", id="tick", enabled=False)
        # What a dead trigger had in hand would otherwise stay hidden for two minutes.
        await asyncio.to_thread(self._aws.end_visibility_timeouts, self._queue)

    def writes(self):
        """How often each (event, write) has arrived."""
        commands = [(key, "command") for key in self._commands.read_text().split()]
        clips = [(values["notes"], "clip") for _, _, values in self.catdv.writes]
        return Counter(self.sink.writes() + commands + clips)

    async def _offer(self, kind, key):
        body = json.dumps({"key": key})
        if kind == "folder":
            (self._folder / key).write_text(body)
        elif kind == "queue":
            await asyncio.to_thread(self._sqs.send_message, QueueUrl=self._queue, MessageBody=body)
        else:
            while not await self._deliver(kind, key, body):
                await asyncio.sleep(1)
        self.accepted[key] = kind

    async def _deliver(self, path, key, body):
        if not (url := self.cluster.url(f"/hooks/{path}")):
            self.refusals["no gateway"] += 1
            return False
        try:
            answer = await self._http.post(url, content=body, headers={"Idempotency-Key": key})
        except httpx.TransportError as error:
            self.refusals[type(error).__name__] += 1
            return False
        if answer.status_code == 202:
            self.promised[key] = answer.json()["run_id"]
        else:
            self.refusals[str(answer.status_code)] += 1
        return answer.status_code == 202

    async def _set_up(self):
        client, post = self.cluster.client, self.sink.post
        self._folder.mkdir()
        self._commands.touch()
        self._sqs = self._aws.client("sqs")
        self._queue = self._aws.add_queue(VisibilityTimeout="10")
        await client.credential("house", "catdv", **self.catdv.credential(seats=SEAT_CAP))
        await client.credential("queue", "sqs", **self._aws.credential, queue_url=self._queue, format="json")
        await client.call("VerifyCredential", id="queue")

        key, name = "${trigger.payload.key}", "${trigger.name}"
        webhook = {"type": "trigger.webhook", "with": {"auth": "none"}}
        hook = {
            "first": post("first", key, next="pause"),
            "pause": {"type": "flow.wait", "with": {"for": "200ms"}, "next": "second"},
            "second": post("second", key),
        }
        catdv = {
            "read": {"type": "catdv.get_clip", "with": {"clip_id": HARBOUR}, "next": "clip"},
            "clip": {
                "type": "catdv.update_clip",
                "with": {"clip_id": HARBOUR, "notes": key},
                "next": "first",
            },
            "first": post("first", key),
        }
        script = {
            "script": 'echo "$KEY" >> "$LOG"; sleep 0.2',
            "env": {"KEY": name, "LOG": str(self._commands)},
        }
        folder = {
            "copy": {
                "type": "file.copy",
                "with": {"to": f"{self.cluster.media}/archive/"},
                "next": "command",
            },
            "command": {"type": "shell.run", "with": script, "next": "first"},
            "first": post("first", name),
        }
        watch = {"type": "trigger.watch_folder", "with": {"path": str(self._folder), "settle": "500ms"}}
        sqs = {"type": "trigger.sqs", "with": {"queue": self._queue}}
        schedule = {"type": "trigger.schedule", "with": {"every": "1s"}}
        files = [
            workflow(hook, "hook", webhook),
            workflow(catdv, "catdv", webhook, connections={"catdv": "house"}),
            workflow(folder, "folder", watch),
            workflow({"first": post("first", key)}, "queue", sqs),
            workflow({"first": post("first", "${trigger.scheduled_at}")}, "tick", schedule),
        ]
        for file in files:
            await client.apply(file)

        async def all_armed():
            states = (await client.call("ListTriggerStates")).triggers
            return [each.state for each in states] == ["armed"] * len(files)

        await eventually(all_armed)
