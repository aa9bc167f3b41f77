import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.harness.in_process import InProcess


@pytest.fixture(scope="module")
async def node(tmp_path_factory, migrated_sqlite):
    """One node for all of a module's tests that leave its settings and its clock alone."""
    data = tmp_path_factory.mktemp("data")
    shutil.copy(migrated_sqlite, data)
    async with InProcess(data) as node:
        yield node


@pytest.fixture
def other_disk(tmp_path):
    """A folder on another file system than tmp_path's."""
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == tmp_path.stat().st_dev:
        pytest.skip("/dev/shm is not a second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="relay-test-") as folder:
        yield Path(folder)


@pytest.fixture
def small_disk(tmp_path):
    """Mounts a real file system of so many MiB."""
    folder = tmp_path / "disk"
    folder.mkdir()

    def mount(size):
        command = ["mount", "-t", "tmpfs", "-o", f"size={size}m", "relay-test", folder]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("this user may not mount a tmpfs")
        return folder

    yield mount
    if os.path.ismount(folder):
        subprocess.run(["umount", "--lazy", folder], check=True)
