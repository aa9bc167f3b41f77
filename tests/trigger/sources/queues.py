"""An SQS queue on moto, and the clicks that tests send to it."""

import json

from tests.harness.waiting import eventually
from tests.trigger.sources.driving import triggered_by

TENANT, TOKEN = "5e1f0a9c-aaaa-11f0-8000-000000000000", "live.click.token-0123456789"


class Queue:
    def __init__(self, aws):
        self.aws, self.sqs, self.url = aws, aws.client("sqs"), aws.add_queue(VisibilityTimeout="1")
        # Faults are chosen before the body is read, so Relay's calls to this queue are known by their key.
        self.key = f"SIMULATED{self.url[-12:].upper()}"

    async def connect(self, relay, name="clicks", **values):
        own = {"queue_url": self.url, "system_id": TENANT, "access_key_id": self.key}
        values = self.aws.credential | own | values
        await relay.credential(name, "sqs", **values)
        assert (await relay.call("VerifyCredential", id=name)).credential.state == "verified"

    async def consume(self, relay, **values):
        await self.connect(relay, **values)
        await relay.apply(triggered_by("sqs", {"queue": self.url}))

    def send(self, body, **attributes):
        return self.sqs.send_message(
            QueueUrl=self.url,
            MessageBody=body if isinstance(body, str) else json.dumps(body),
            MessageAttributes={n: {"DataType": "String", "StringValue": v} for n, v in attributes.items()},
        )["MessageId"]

    def is_empty(self):
        counts = self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])["Attributes"]
        return counts["ApproximateNumberOfMessages"] == counts["ApproximateNumberOfMessagesNotVisible"] == "0"

    def fail(self, action, fault, **options):
        return self.aws.fail("POST", "*", fault, when=lambda request: self._is(request, action), **options)

    def calls(self, action):
        return [each.json() for each in self.aws.received() if self._is(each, action) and each.body]

    def _is(self, request, action):
        is_action = request.headers.get("x-amz-target") == f"AmazonSQS.{action}"
        return is_action and self.key in request.headers.get("authorization", "")


def click(*asset_ids, **changes):
    facts = {"system_domain_id": TENANT, "action_id": "action-1", "auth_token": TOKEN}
    return facts | {"asset_ids": list(asset_ids), "collection_ids": [], "saved_search_ids": []} | changes


async def job_for(relay, message_id, workflow_id="flow"):
    async def recorded():
        jobs = await relay.jobs(workflow=workflow_id)
        return [job for job in jobs if job.trigger["queue"]["message_id"] == message_id]

    (job,) = await eventually(recorded)
    return await relay.finished(job.id)
