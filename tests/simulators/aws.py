"""S3 and SQS from moto, on loopback with dummy keys, with the request log and faults of `LoopbackServer`.

with AwsServer() as aws:
    bucket = aws.add_bucket()
    aws.fail("PUT", f"/{bucket}/*", Reply(503))
    aws.client("s3").list_objects_v2(Bucket=bucket)

moto keeps its state per process, so buckets and queues get names of their own.
"""

import asyncio
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from tests.simulators.server import LoopbackServer

REGION = "us-east-1"
ACCESS_KEY_ID = "SIMULATEDACCESSKEYID"
SECRET_ACCESS_KEY = "simulated/secret+access-key"


class AwsServer(LoopbackServer):
    def __init__(self, *, port=0):
        from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app

        # Inherited by the nodes that a test starts, so that no boto3 looks for an instance role.
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        super().__init__(self._forward, port=port)
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._threads = ThreadPoolExecutor(32)  # long polls hold one each
        self._clients = {}

    @property
    def credential(self):
        """The fields of a Relay credential of kind `aws`."""
        keys = {"access_key_id": ACCESS_KEY_ID, "secret_access_key": SECRET_ACCESS_KEY}
        return {**keys, "region": REGION, "endpoint": self.url}

    def client(self, service):
        import boto3

        if service not in self._clients:
            session = boto3.Session(ACCESS_KEY_ID, SECRET_ACCESS_KEY, region_name=REGION)
            self._clients[service] = session.client(service, endpoint_url=self.url)
        return self._clients[service]

    def add_bucket(self, name=None):
        name = name or f"bucket-{uuid.uuid4().hex[:12]}"
        self.client("s3").create_bucket(Bucket=name)
        return name

    def add_queue(self, name=None, **attributes):
        """Returns the queue's URL."""
        name = name or f"queue-{uuid.uuid4().hex[:12]}"
        return self.client("sqs").create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]

    def end_visibility_timeouts(self, queue_url):
        """As if their time had passed: each message that was hidden, and not deleted, can be received."""
        sqs = self.client("sqs")
        for request in self.received():
            is_hiding = request.headers.get("x-amz-target") == "AmazonSQS.ChangeMessageVisibility"
            if is_hiding and request.body and request.json()["QueueUrl"] == queue_url:
                with suppress(sqs.exceptions.ReceiptHandleIsInvalid):
                    sqs.change_message_visibility(**request.json() | {"VisibilityTimeout": 0})

    def content(self, bucket, key):
        return self.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read()

    def keys(self, bucket):
        return [item["Key"] for item in self.client("s3").list_objects_v2(Bucket=bucket).get("Contents", [])]

    def open_uploads(self, bucket):
        return self.client("s3").list_multipart_uploads(Bucket=bucket).get("Uploads", [])

    async def _forward(self, scope, receive, send):
        from werkzeug.test import EnvironBuilder, run_wsgi_app

        request = Request(scope, receive)
        try:
            body = await request.body()
        except ClientDisconnect:
            return  # S3 keeps nothing of a request that broke off; moto would
        path, query = scope["raw_path"].decode(), scope["query_string"].decode()
        environ = EnvironBuilder(
            path, self.url, query, request.method, headers=request.headers.items(), data=body
        ).get_environ()
        environ["RAW_URI"] = f"{path}?{query}".removesuffix("?")  # moto reads keys from here
        chunks, status, headers = await asyncio.get_running_loop().run_in_executor(
            self._threads, run_wsgi_app, self._moto, environ, True
        )
        await Response(b"".join(chunks), int(status[:3]), dict(headers))(scope, receive, send)
