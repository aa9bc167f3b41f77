"""Has a release make a data folder and a backup with a job in every kind of wait, to keep in `made/`.

    python -m tests.releases.make 0.2.0 COMMIT

Run it once for each release, and commit the two files.
"""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.catdv.house import in_turn, read, update
from tests.gateway.visitors import PASSWORD
from tests.harness import NodeProcess, workflow
from tests.harness.processes import RELAY, clean_environment
from tests.hooks.hooked import SECRET, hooked
from tests.releases.fixed_site import CARD, MEDIA, ROOT, release_site
from tests.releases.released_code import MADE, check_out
from tests.simulators.server import Drop, Hang, Reply

# Stops the move for good as it is about to delete its second source.
_FREEZER = """
import itertools, os, threading

unlink, deletes = os.unlink, itertools.count(1)

def freezing(path, *arguments, **options):
    if "/media/card/" in str(path) and os.path.exists(path) and next(deletes) == 2:
        (here / "frozen").touch()
        threading.Event().wait()
    return unlink(path, *arguments, **options)

os.unlink = freezing
"""
WAIT = {"type": "flow.wait", "with": {"for": "1h"}}
ASK = {"type": "flow.approval", "with": {"question": "Go on?"}}
PATIENTLY = {"every": "1h", "for": "30d"}


class Parking:
    """Starts each job. Its first step posts to /before/NAME, and its last to /after/NAME."""

    def __init__(self, relay, web):
        self.relay, self.web = relay, web
        self.jobs = {}

    def request(self, method, path, **more):
        return {"type": "http.request", "with": {"method": method, "url": self.web.url + path}} | more

    async def apply(self, workflow_id, steps, **more):
        before = self.request("POST", "/before/${trigger.payload.name}")
        after = self.request("POST", "/after/${trigger.payload.name}")
        await self.relay.apply(workflow(in_turn(before=before, **steps, after=after), workflow_id, **more))

    async def start(self, name, workflow_id, until):
        """`until` is the reason that the job comes to show, or a function that says when it is there."""
        job_id = await self.relay.start(workflow_id, {"name": name})
        await self.relay.until(job_id, lambda job: until() if callable(until) else job.reason == until)
        job = await self.relay.job(job_id)
        self.jobs[name] = {"id": job_id, "status": job.status, "reason": job.reason}

    async def park(self, name, steps, until, **more):
        await self.apply(name, steps, **more)
        await self.start(name, name, until)

    async def crowd(self, name, steps, reason, **more):
        """One job holds something while its request to /slow/NAME hangs, and another waits for that."""
        self.web.fail("GET", f"/slow/{name}", hang := Hang())
        await self.apply(name, steps, **more)
        await self.start(f"{name}_holder", name, hang.reached.is_set)
        await self.start(name, name, reason)


async def park_every_kind(relay, site, frozen):
    jobs, web = Parking(relay, site.web), site.web
    request, ask = jobs.request, ASK | {"next": {"approved": "after"}}
    await jobs.park("time", {"wait": WAIT}, "time")
    web.fail("GET", "/missing", Reply(404))
    retry = request("GET", "/missing", retry={"on": "not_found"} | PATIENTLY)
    await jobs.park("retry", {"again": retry}, "retry")
    web.fail("GET", "/status", Reply(200, {"done": False}))
    poll = request("GET", "/status", poll={"until": "steps.look.json.done"} | PATIENTLY)
    await jobs.park("poll", {"look": poll}, "poll")
    await jobs.park("approval", {"ask": ask}, "approval")
    await jobs.crowd("pool", {"slow": request("GET", "/slow/pool", pool="licence")}, "pool")
    await jobs.crowd("cap", {"slow": request("GET", "/slow/cap")}, "concurrent_jobs", concurrent_jobs=1)
    await relay.credential("house", "catdv", **site.catdv.credential(seats=1))
    seated = {"read": read(), "slow": request("GET", "/slow/seat"), "write": update()}
    await jobs.crowd("seat", seated, "seat", connections={"catdv": "house"})
    copy = {"type": "file.copy", "with": {"source": f"{MEDIA}/clip.mov", "to": f"{MEDIA}/nas/"}}
    await jobs.park("storage", {"copy": copy}, "storage")

    await relay.apply(workflow({"wait": WAIT}, "called", trigger={"type": "trigger.start"}))
    call = {"type": "workflow.start", "with": {"workflow": "called", "wait": True}}
    await jobs.park("child", {"call": call}, "child")
    await relay.apply(workflow({"wait": WAIT}, "pause", trigger={"type": "trigger.block"}))
    block = {"type": "flow.block", "with": {"block": "pause"}}
    await jobs.park("block", {"call": block}, "time")
    branches = {"type": "flow.parallel", "first": ["ask", "call"], "steps": {"ask": ASK, "call": block}}
    items = in_turn(post=request("POST", "/item/${loop.value}"), both=branches)
    loop = {"items": ["a", "b", "c"], "concurrency": 2}
    each = {"type": "flow.for_each", "with": loop, "first": "post", "steps": items}
    await jobs.park("nested", {"each": each}, "approval")

    web.fail("POST", "/unanswered", Drop(after=True))
    await jobs.park("unknown", {"post": request("POST", "/unanswered")}, "outcome_unknown")
    web.fail("POST", "/under-way", hang := Hang(after=True))
    await jobs.park("sending", {"post": request("POST", "/under-way")}, hang.reached.is_set)
    web.fail("GET", "/gone", Reply(404))
    await jobs.park("failed", {"get": request("GET", "/gone")}, "not_found")
    move = {"source": f"{MEDIA}/card", "to": [f"{MEDIA}/first/", f"{MEDIA}/second/"]}
    await jobs.park("move", {"move": {"type": "file.move", "with": move}}, frozen.exists)

    await jobs.apply("queued", {})
    await relay.settings(paused=True)
    await jobs.start("queued", "queued", "paused")
    return jobs.jobs


async def furnish(relay):
    """What a node has beside its jobs."""
    files = {f"card/{name}": content for name, content in CARD.items()} | {"clip.mov": b"a clip"}
    for name, content in files.items():
        (MEDIA / name).parent.mkdir(parents=True, exist_ok=True)
        (MEDIA / name).write_bytes(content)
        # Whole seconds, which an archive keeps.
        os.utime(MEDIA / name, (1_700_000_000, 1_700_000_000))
    (MEDIA / "nas").mkdir()
    nas = {"name": "nas", "path": f"{MEDIA}/nas", "marker": ".mounted"}
    await relay.settings(storages=[nas], pools={"licence": 1}, retention_days=36_500)
    await relay.call("SaveUser", name="ana", role="ROLE_ADMIN", password=PASSWORD)
    await relay.credential("hook", "webhook_secret", secret=SECRET)
    await relay.apply({"format": 1, "collection": "reels", "fields": {"name": "text"}})
    create = {"type": "record.create", "with": {"collection": "reels", "values": {"name": "A001"}}}
    assert (await relay.run({"create": create}, id="noted")).status == "succeeded"
    find = {"type": "record.get", "with": {"collection": "reels", "where": {"name": "A001"}}}
    await relay.apply(hooked({"find": find}, "hooked", credential="hook"))


def keep(version, description):
    """The database is compacted. Nothing else of the killed node's folder is changed."""
    with closing(sqlite3.connect(ROOT / "data/relay.db")) as database:
        database.execute("VACUUM")

    def anonymous(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    with tarfile.open(MADE / f"{version}.tar.xz", "w:xz") as archive:
        for name in ("data", "media", "relay.backup"):
            archive.add(ROOT / name, name, filter=anonymous)
    (MADE / f"{version}.json").write_text(json.dumps(description, indent=2) + "\n")


async def make(version, commit):
    with tempfile.TemporaryDirectory() as code, release_site() as site:
        released = check_out(commit, Path(code), _FREEZER)
        async with NodeProcess(ROOT, **released) as node:
            await furnish(node.client)
            jobs = await park_every_kind(node.client, site, Path(code, "frozen"))
            back_up = [RELAY, "backup", ROOT / "relay.backup", "--data", node.data]
            await asyncio.to_thread(subprocess.run, back_up, env=clean_environment() | released, check=True)
        writes = sorted(request.path for request in site.web.received("POST"))
        facts = {"version": version, "commit": commit, "made_at": time.time()}
        keep(version, facts | {"jobs": jobs, "writes": writes})


if __name__ == "__main__":
    asyncio.run(make(*sys.argv[1:]))
