import time

import pytest

from relay.trigger.watch.rules import Rules
from relay.trigger.watch.runner import Runner
from relay.trigger.watch.watcher import Watcher
from tests.trigger.watch.bench import Bench, DictStore, ListOfJobs


@pytest.fixture
def watch(folder):
    return lambda **settings: Bench(folder, **settings)


@pytest.fixture
def run():
    runners = []

    def start(root, clock=time.monotonic, look=True, **settings):
        jobs = ListOfJobs()
        rules = Rules(str(root), **{"settle": 0.05, "poll": 0.05, **settings})
        runner = Runner(Watcher(rules, DictStore(), jobs), clock)
        runners.append(runner)
        runner.start()
        assert not look or runner.has_looked.wait(60)
        return runner, lambda: sorted(offer.delivery.path for offer in jobs.started)

    yield start
    for runner in runners:
        runner.stop()
        runner.join(10)
    assert [runner.crash for runner in runners if runner.crash] == []
