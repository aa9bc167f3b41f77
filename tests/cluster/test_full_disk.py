import sys

import pytest

from tests.cluster.full_disk import refuses_work_and_heals, writes_refused
from tests.harness import NodeProcess


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")
async def test_a_full_disk_refuses_new_work_clearly_loses_nothing_and_heals_without_a_restart(tmp_path):
    async with NodeProcess(tmp_path) as node:
        assert "disk" in await refuses_work_and_heals(node, writes_refused)
