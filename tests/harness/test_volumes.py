"""The real volumes do what other tests count on, and leave nothing behind."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.harness import eventually
from tests.harness.volumes import janitor


def test_each_volume_treats_case_as_it_says(volume):
    (volume.path / "A001.mov").write_text("take")
    assert (volume.path / "a001.MOV").exists() == volume.ignores_case


def test_a_card_is_an_empty_local_folder_until_it_is_mounted_again(exfat):
    (exfat.path / "A001.mov").write_text("take")
    exfat.unmount()
    assert not os.path.ismount(exfat.path) and not os.listdir(exfat.path)
    exfat.mount()
    assert (exfat.path / "A001.mov").read_text() == "take"


def test_a_second_mount_shows_the_same_file_on_another_device(share):
    first, second = share.path / "A001.mov", share.mount_again().path / "A001.mov"
    first.write_text("take")
    assert second.read_text() == (share.served / "A001.mov").read_text() == "take"
    assert not first.samefile(second)


async def test_a_share_fails_while_its_server_is_stopped_and_works_once_it_is_back(share):
    share.server.stop()
    with pytest.raises(OSError):
        (share.path / "lost.mov").write_text("take")
    share.server.start()
    await eventually(lambda: subprocess.run(["mkdir", share.path / "back"]).returncode == 0)
    assert os.listdir(share.served) == ["back"]


async def test_a_call_waits_for_a_frozen_server(share):
    share.server.freeze()
    writing = asyncio.create_task(asyncio.to_thread((share.path / "A001.mov").write_text, "take"))
    assert not (await asyncio.wait([writing], timeout=0.3))[0]
    share.server.thaw()
    await writing
    assert (share.served / "A001.mov").read_text() == "take"


DIES_WHILE_STUCK = """
import threading
from tests.harness.volumes import Exfat, Samba, Sshfs
with Exfat() as card, Samba() as nas, Sshfs() as far:
    for share in (nas, far):
        (share.path / "before").touch()
        share.server.freeze()
        threading.Thread(target=(share.path / "stuck").touch).start()
    print(card.path.parents[2], flush=True)
    input()
"""


async def test_a_killed_test_process_leaves_nothing_even_of_frozen_servers(exfat, samba, sshfs):
    command = [sys.executable, "-c", DIES_WHILE_STUCK]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes) as process:
        top = Path(process.stdout.readline().strip())
        assert len(janitor.mounts_in(top)) == 3
        started = psutil.Process(process.pid).children(recursive=True)
        process.kill()

    def loop_devices():
        listing = subprocess.run(["losetup", "--list"], capture_output=True, text=True, check=True)
        return str(top) in listing.stdout

    await eventually(lambda: not any(janitor.started_at(each.pid) for each in started))
    await eventually(lambda: not loop_devices())
    assert not janitor.mounts_in(top) and not top.exists()
