import pytest

from tests.simulators.aws import AwsServer
from tests.trigger.sources.queues import Queue


@pytest.fixture(scope="module")
def aws():
    with AwsServer() as server:
        yield server


@pytest.fixture
def queue(aws):
    queue = Queue(aws)
    yield queue
    aws.heal()
    queue.sqs.delete_queue(QueueUrl=queue.url)
