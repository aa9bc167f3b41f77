"""File system types, and what `relay up` makes of them."""

import os
import subprocess
from types import SimpleNamespace

import psutil
import pytest
from structlog.testing import capture_logs

from relay.cli.hosting.local import claimed_data_folder
from relay.shared import mounts
from relay.shared.config import Config
from relay.shared.mounts import Mount, MountTable, mount_of
from relay.shared.places import Places
from tests.harness.processes import RELAY, clean_environment

TABLE = mounts._parse_mountinfo(
    rb"""21 20 0:5 / /mnt/old/disk rw - ext4 /dev/sdc rw
20 1 8:1 / / rw shared:1 - xfs /dev/sda rw
22 20 0:40 / /mnt/old rw - cifs //NAS/old rw
23 20 0:41 / /mnt/Day\0401 rw - autofs systemd-1 rw
24 23 0:42 / /mnt/Day\0401 rw shared:2 master:3 - nfs4 nas:/export/day1 rw
25 20 0:43 / /mnt/all rw - nfs4 nas:/export rw
26 20 8:1 /srv/media /media rw - xfs /dev/sda rw
27 20 0:44 / /mnt/cloud rw - fuse.lucid lucid rw
28 20 0:45 /cards /mnt/cards rw - cifs //ana@nas/OLD rw
29 20 0:46 / /mnt/view rw - fuse /srv/media rw
"""
)


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("/mnt/older/a.mov", ("xfs", "local")),
        ("/mnt/old/disk/a.mov", ("cifs", "network")),
        ("/mnt/Day 1", ("nfs4", "network")),
        ("/mnt/cloud/a.mov", ("fuse.lucid", "unknown")),
    ],
)
def test_a_path_lies_on_the_mount_that_no_other_hides(path, found):
    mount = TABLE.holding(path)
    assert (mount.type, mount.kind) == found
    assert "/mnt/old/disk" not in [each.point for each in TABLE.below("/mnt")]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("/mnt/Day 1/a.mov", "/mnt/all/day1/a.mov", True),
        ("/mnt/old/Cards/caf\u00e9.mov", "/mnt/cards/CAFE\u0301.MOV", True),
        ("/media/in/a.mov", "/srv/media/in/a.mov", True),
        ("/mnt/view/a.mov", "/srv/media/a.mov", True),
        ("/mnt/Day 1/a.mov", "/mnt/all/a.mov", False),
        ("/media/in/a.mov", "/media/IN/a.mov", False),
    ],
)
def test_two_paths_share_a_name_only_if_they_lead_to_one_place(one, other, same):
    places = Places(TABLE)
    assert bool({*places.names(one)} & {*places.names(other)}) == same


def test_the_mounts_of_a_mac_are_told_apart_in_any_letter_case(monkeypatch):
    listed = {"/": "apfs", "/Volumes/NAS": "smbfs", "/System/Volumes/Data/mnt/cloud": "macfuse"}
    partitions = [SimpleNamespace(mountpoint=point, fstype=name, device="") for point, name in listed.items()]
    with monkeypatch.context() as patch:
        patch.setattr(psutil, "disk_partitions", lambda all: partitions)
        patch.setattr("sys.platform", "darwin")
        table = MountTable.read()
    kinds = [table.holding(path).kind for path in ("/Users/ana", "/volumes/nas/in", "/mnt/cloud/in")]
    assert kinds == ["local", "network", "unknown"]


def test_a_real_volume_has_its_kind_through_a_link_and_by_either_table(volume, tmp_path):
    (tmp_path / "link").symlink_to(volume.path)
    kind = "network" if volume.kind in ("samba", "sshfs") else "local"
    assert mount_of(tmp_path / "link/not/yet/made").kind == kind
    assert MountTable.from_partitions().holding(os.path.realpath(volume.path)).kind == kind


def test_relay_up_refuses_sqlite_on_a_share_before_it_writes_there(share):
    command = [RELAY, "up", "--data", share.path / "relay", "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"]
    ended = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=60)
    assert ended.returncode and "network file system" in ended.stderr and "PostgreSQL" in ended.stderr
    assert list(share.served.iterdir()) == []


@pytest.mark.parametrize(
    ("type_name", "url", "warnings"), [("fuse.lucid", "", 1), ("ext4", "", 0), ("nfs4", "postgresql://db", 0)]
)
def test_only_sqlite_on_an_unknown_file_system_draws_a_warning(
    tmp_path, monkeypatch, type_name, url, warnings
):
    monkeypatch.setattr(MountTable, "read", lambda: MountTable((Mount("/", type_name),)))
    with capture_logs() as logs, claimed_data_folder(Config(data=tmp_path, database_url=url)):
        assert ["not known to be local" in each["event"] for each in logs] == [True] * warnings
