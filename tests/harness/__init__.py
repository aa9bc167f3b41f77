"""Real nodes for tests: in this process, where time can be moved, or as processes that can be killed."""

from tests.harness.client import Client, workflow
from tests.harness.processes import Cluster, NodeProcess
from tests.harness.waiting import eventually

__all__ = ["Client", "Cluster", "NodeProcess", "eventually", "workflow"]
