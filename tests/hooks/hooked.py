"""Workflows that webhooks start."""

from tests.harness import workflow

SECRET = "s3cret-for-the-tests"
LOG = {"say": {"type": "log", "with": {"message": "hello"}}}


def hooked(steps=LOG, id="flow", **settings):
    return workflow(steps, id, trigger={"type": "trigger.webhook", "with": settings or {"auth": "none"}})


async def feed(relay, workflow_id="flow"):
    return list((await relay.call("ListWebhookRequests", workflow=workflow_id, trigger="start")).requests)


async def job_of(relay, answer):
    assert answer.status_code == 202, answer.text
    return await relay.finished(answer.json()["run_id"])


async def states(relay, workflow_id=""):
    listed = await relay.call("ListTriggerStates", workflow=workflow_id)
    return {(each.workflow, each.slug): each for each in listed.triggers}
