"""A small facility at work, so that every page has something to show."""

import json

from tests.harness import eventually, workflow
from tests.simulators.catdv import replies
from tests.simulators.catdv.seed import DROP_FRAME, HARBOUR, STATE
from tests.simulators.server import Drop

PUBLISH = f"""\
format: 1
id: publish
name: Publish reviewed clips
enabled: true
connections: {{catdv: house}}
steps:
  reviewed:
    type: trigger.webhook
    with: {{auth: none}}
    next: clip
  clip:
    type: catdv.get_clip
    with: {{clip_id: "${{trigger.payload.clip}}"}}
    next: {{success: ready, error: tell_ops}}
  ready:
    type: flow.if
    label: Is it ready?
    with: {{condition: "${{steps.clip.fields['{STATE}'] == 'Ready'}}"}}
    next: {{then: mark, else: ask}}
  mark:
    type: catdv.update_clip
    with:
      clip_id: ${{steps.clip.clip.id}}
      fields: {{{STATE}: Approved, acme.archive.location: "Playout/${{steps.clip.clip.name}}"}}
    next: settle
  settle:
    type: flow.wait
    with: {{for: 300ms}}
  ask:
    type: flow.approval
    with: {{question: "Publish ${{steps.clip.clip.name}} although it is not marked ready?"}}
  tell_ops:
    type: log
    label: Tell operations
    with: {{message: "${{error.message}}"}}
"""


async def fill(node, catdv, folder):
    """Gives every page something to show, and returns a job that had to retry."""
    (folder / "in").mkdir()
    storages = [
        {"name": "media", "path": str(folder)},
        {"name": "nearline", "path": str(folder / "lto"), "marker": ".here"},
    ]
    await node.settings(pools={"transcode": 2}, storages=storages)
    await node.credential("house", "catdv", **catdv.credential())
    await node.call("VerifyCredential", id="house")
    await node.call("CreateToken", name="wallboard", role="ROLE_VIEWER")
    await node.apply(
        {
            "format": 1,
            "collection": "spots",
            "fields": {"clock_number": {"type": "text", "unique": True}, "agency": "text"},
        }
    )
    await node.call(
        "SaveRecord",
        collection="spots",
        record={"values_json": json.dumps({"clock_number": "ABC-123-030", "agency": "Northlight"})},
    )
    await node.call(
        "SaveIconikJob",
        job={"job_type": "restore", "name": "Restore", "contexts": ["ASSET"], "enabled": True},
        secret="a-secret-for-clicks",
    )

    watch = {"type": "trigger.watch_folder", "with": {"path": str(folder / "in"), "settle": "50ms"}}
    copy = {"type": "file.copy", "with": {"to": f"{folder}/${{loop.value}}/"}}
    drives = {
        "type": "flow.for_each",
        "note": "One copy a drive",
        "with": {"items": ["a", "b"]},
        "first": "copy",
        "steps": {"copy": copy},
    }
    await node.apply(workflow({"drives": drives}, id="offload", name="Offload camera files", trigger=watch))
    (folder / "in/A001_C003.mov").write_bytes(b"x" * 100_000)
    await node.finished((await eventually(node.jobs))[0].id)

    async def review(clip):
        return (await node.http.post("/hooks/publish", json={"clip": clip})).json()["run_id"]

    await node.apply(PUBLISH)
    await node.waiting(await review(DROP_FRAME))
    await node.finished(await review(1))
    catdv.fail("PUT", "*/clips/*", Drop())
    await node.finished(await review(HARBOUR))
    catdv.fail("GET", "*/clips/*", replies.proxy_error(503))
    return await node.finished(await review(HARBOUR))
