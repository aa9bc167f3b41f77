"""Random writes, renames, deletes, outages and restarts, against a model of what was delivered."""

import itertools
import os
import random
from collections import Counter

import pytest

from tests.trigger.watch.bench import Bench

NAMES = ["a.mov", "b.mov", "day/a.mov", "day/late/c.mov"]


class History:
    """The model: a delivery is a file's stay at one path, and is known by its path and its own size."""

    def __init__(self, root, seed):
        self.random, self.bench, self.root = random.Random(seed), Bench(root), root
        self.sizes = itertools.count(1)
        self.unstarted, self.edited, self.expected = set(), set(), Counter()

    def deliver(self, name):
        self.bench.put("incoming.part", content=b"x" * next(self.sizes))
        self.place("incoming.part", name)

    def place(self, source, name):
        # A returning file differs from itself only by its change time, which may be too coarse to show it.
        os.truncate(self.root / source, next(self.sizes))
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / source).rename(self.root / name)
        self.unstarted = self.unstarted - {source} | {name}

    def write(self, name):
        if (self.root / name).exists():
            os.truncate(self.root / name, next(self.sizes))
            self.edited.add(name)

    def rename(self, name):
        target = self.random.choice([other for other in NAMES if other != name])
        if (self.root / name).exists():
            self.place(name, target)
            self.bench.poll()

    def delete(self, name):
        (self.root / name).unlink(missing_ok=True)
        self.unstarted.discard(name)
        self.bench.poll()

    def drop_out(self, _):
        # A file that returns other than as Relay last knew it is a new delivery.
        self.unstarted |= {name for name in self.edited if (self.root / name).exists()}
        self.root.rename(self.root.with_name("away"))
        self.root.mkdir()
        self.bench.wait(self.random.randrange(4))
        self.root.rmdir()
        self.root.with_name("away").rename(self.root)
        self.bench.poll()

    def restart(self, _):
        self.bench.restart()

    def fill_queue(self, _):
        self.bench.jobs.is_away = True
        self.bench.wait()
        self.bench.jobs.is_away = False
        self.settle(_)

    def crash_before_remembering(self, _):
        self.bench.store.is_away = True
        self.settle(_)
        self.bench.store.is_away = False
        self.bench.restart()
        self.bench.wait()

    def settle(self, _):
        self.expected.update((name, (self.root / name).stat().st_size) for name in self.unstarted)
        self.unstarted, self.edited = set(), set()
        self.bench.wait()

    def started(self):
        return Counter((path, s.size) for job in self.bench.jobs.started for path, s in job.stamps.items())


@pytest.mark.parametrize("seed", range(12))
def test_every_settled_delivery_starts_exactly_one_job(folder, seed):
    history = History(folder, seed)
    moves = ["deliver"] * 4 + ["write", "rename", "delete", "settle"] * 2
    moves += ["drop_out", "restart", "fill_queue", "crash_before_remembering"]
    played = []
    for move in [*history.random.choices(moves, k=150), "settle"]:
        played.append((move, history.random.choice(NAMES)))
        getattr(history, move)(played[-1][1])
        assert history.started() == history.expected, played
    assert len(history.expected) > 10
