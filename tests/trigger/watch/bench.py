"""A watcher on a real folder, with a clock that the test moves and a list in place of the executor."""

import os
import time
from dataclasses import replace

from relay.trigger.watch.jobs import Answer, Away, SourceCheck
from relay.trigger.watch.rules import Rules
from relay.trigger.watch.scan import scan
from relay.trigger.watch.watcher import Watcher
from relay.trigger.watch.why import why


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class DictStore:
    def __init__(self):
        self.files, self.notes, self.is_away = {}, {}, False

    def load_files(self):
        return list(self.files.items())

    def save_files(self, changes):
        if self.is_away:
            raise Away("the database cannot be reached")
        self.files = {path: record for path, record in (self.files | changes).items() if record}

    def load_note(self, name):
        return self.notes.get(name)

    def save_note(self, name, value):
        self.notes[name] = value


class ListOfJobs:
    """One key starts one job, as in the executor."""

    def __init__(self):
        self.by_key, self.started, self.flags = {}, [], []
        self.checks, self.written = {}, set()
        self.refusal, self.is_away, self.offers = None, False, 0

    def offer(self, offers):
        self.offers += len(offers)
        if self.is_away:
            raise Away("the executor cannot be reached")
        if self.refusal:
            return [Answer(refusal=self.refusal) for _ in offers]
        for offer in offers:
            if offer.key not in self.by_key:
                self.started.append(offer)
                self.by_key[offer.key] = f"job-{len(self.started)}"
        return [Answer(self.by_key[offer.key]) for offer in offers]

    def source_checks(self, job_ids):
        return {job: self.checks.get(job, SourceCheck.PASSED) for job in job_ids}

    def own_outputs(self, files):
        return self.written & set(files)

    def set_attention(self, flags):
        self.flags = flags


class Bench:
    def __init__(self, root, **settings):
        self.root, self.now = root, 1000.0
        self.store, self.jobs = DictStore(), ListOfJobs()
        self.rules = Rules(str(root), **{"ignore": ("*.part", "@eaDir"), **settings})
        self.restart()

    def restart(self, **edits):
        self.rules = replace(self.rules, **edits)
        self.watcher = Watcher(self.rules, self.store, self.jobs, clock=lambda: self.now)
        self.watcher.load()
        self.poll()

    def poll(self):
        self.watcher.take_scan(scan(self.rules, self.watcher.arrivals))
        self.watcher.step()
        while (due := self.watcher.next_step_at()) is not None and due <= self.now:
            self.watcher.step()

    def wait(self, seconds=4):
        """Polls now, and after each second. The default is long enough for anything to settle."""
        self.poll()
        for _ in range(seconds):
            self.now += 1
            self.poll()

    def put(self, *paths, content=b"media"):
        for path in paths:
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(content)
        return self.root / paths[0]

    def append(self, path, content=b"more"):
        with (self.root / path).open("ab") as file:
            file.write(content)

    def why(self, path):
        return why(self.watcher, os.fspath(path))

    @property
    def started(self):
        return [offer.delivery.path for offer in self.jobs.started]

    @property
    def deliveries(self):
        return [offer.delivery for offer in self.jobs.started]
