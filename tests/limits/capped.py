"""A node process that is killed when a case makes it take too much memory or processor time."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from tests.harness.processes import NodeProcess


@dataclass
class Spent:
    seconds: float = 0.0
    mebibytes: int = 0


class CappedNode(NodeProcess):
    def seconds(self):
        """Processor time, which a busy machine does not stretch as it does the time on a clock."""
        return sum(psutil.Process(self.pid).cpu_times()[:2])

    def mebibytes(self):
        return psutil.Process(self.pid).memory_info().rss >> 20

    @contextmanager
    def capped(self, seconds, mebibytes):
        """Both caps count from now."""
        spent, ended = Spent(), threading.Event()
        seconds_before, mebibytes_before = self.seconds(), self.mebibytes()

        def within():
            try:
                spent.seconds = self.seconds() - seconds_before
                spent.mebibytes = max(spent.mebibytes, self.mebibytes() - mebibytes_before)
            except psutil.NoSuchProcess:
                pass
            return spent.seconds <= seconds and spent.mebibytes <= mebibytes

        def watch():
            while not ended.wait(0.02):
                if not within():
                    self.popen.kill()
                    return

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield spent
        finally:
            ended.set()
            watcher.join()
            assert within(), f"The node passed its cap of {seconds} s and {mebibytes} MiB: {spent}"
