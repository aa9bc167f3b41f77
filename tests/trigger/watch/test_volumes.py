"""The watcher on real exFAT, Samba and sshfs, with a clock that the test moves."""

import os
import shutil

import pytest

from relay.shared.files.aside import aside_name
from tests.trigger.watch.bench import Bench, until

SHOT_AT = 1_700_000_001


@pytest.fixture(params=["exfat", "samba", "sshfs"])
def mounted(request):
    return request.getfixturevalue(request.param)


def deliver(bench, *paths):
    """As a copy that keeps the camera's date does."""
    for path in paths:
        os.utime(bench.put(path), (SHOT_AT, SHOT_AT))


def described(bench):
    return bench.watcher.arrivals.layout.describe()


def test_by_default_a_share_settles_for_30_seconds_and_a_disk_or_card_for_two(volume):
    bench, is_share = Bench(volume.path), volume.kind in ("samba", "sshfs")
    bench.put("a.mov")
    bench.wait(29 if is_share else 1)
    assert bench.started == []
    bench.wait(1)
    assert bench.started == ["a.mov"]
    assert ("in network mode (auto: fuse." if is_share else "in local mode (auto: ") in described(bench)


@pytest.mark.parametrize(("settings", "seconds"), [({"mode": "local"}, 2), ({"settle": 5}, 5)])
def test_a_mode_or_a_settle_time_that_is_given_outranks_the_type(sshfs, settings, seconds):
    bench = Bench(sshfs.path, **settings)
    bench.put("a.mov")
    bench.wait(seconds)
    assert bench.started == ["a.mov"]
    assert ("remove 'mode: local'" in described(bench)) == ("mode" in settings)


def test_a_share_that_is_mounted_later_is_watched_as_one_from_then_on(share):
    share.unmount()
    bench = Bench(share.path)
    assert "in local mode" in described(bench)
    (share.served / "a.mov").write_bytes(b"media")
    share.mount()
    bench.wait(29)
    assert (bench.started, "in network mode" in described(bench)) == ([], True)
    bench.wait(1)
    assert bench.started == ["a.mov"]


@pytest.mark.parametrize("unit", ["file", "folder"])
def test_a_share_below_a_local_folder_is_watched_as_one_and_the_rest_is_not(sshfs, unit):
    bench = Bench(sshfs.path.parent, unit=unit, patterns=("*.mov",))
    bench.put("near/a.mov", "mount/b.mov")
    bench.wait(29)
    assert [delivery.files for delivery in bench.deliveries] == [["near/a.mov"]]
    bench.wait(1)
    assert bench.deliveries[-1].files == ["mount/b.mov"]
    assert "Its folder 'mount' is in network mode (fuse.sshfs is a network share)" in described(bench)


def test_a_file_that_grows_on_the_server_behind_the_caches_starts_once_it_is_whole(share):
    with (share.served / "a.mov").open("wb", buffering=0) as writer:
        bench = Bench(share.path)
        for _ in range(6):
            writer.write(b"x" * 1000)
            bench.wait(25)
        assert bench.started == []
    bench.wait(60)
    assert [offer.stamps["a.mov"].size for offer in bench.jobs.started] == [6000]


@pytest.mark.parametrize("meanwhile", ["nothing", "scans", "a restart"])
@pytest.mark.parametrize("top", ["", "in"], ids=["the whole volume", "a folder"])
def test_a_volume_that_is_mounted_again_starts_only_what_is_new(mounted, top, meanwhile):
    (mounted.path / top).mkdir(exist_ok=True)
    bench = Bench(mounted.path / top, settle=2)
    deliver(bench, "b.mov", "day/c.mov")
    bench.put("a.mov")
    bench.wait()
    mounted.unmount()
    if meanwhile == "a restart":
        bench.restart()
    if meanwhile != "nothing":
        bench.wait()
    mounted.mount()
    bench.put("new.mov")  # Before the others are looked up, so that their inode numbers move.
    bench.wait()
    assert (sorted(bench.started), bench.jobs.flags) == (["a.mov", "b.mov", "day/c.mov", "new.mov"], [])
    assert bench.jobs.offers == 4


def test_nothing_starts_while_the_server_is_stopped_and_nothing_is_lost_or_doubled(share):
    bench = Bench(share.path)
    deliver(bench, "done.mov")
    bench.wait(30)
    deliver(bench, "settling.mov")
    bench.wait(5)
    share.server.stop()
    (share.served / "meanwhile.mov").write_bytes(b"media")
    bench.wait(90)
    assert bench.started == ["done.mov"]
    share.server.start()

    def is_back():
        # A write also makes sshfs forget its listing, which it would otherwise keep for 20 real seconds.
        try:
            return bench.put(".back")
        except OSError:
            return False

    until(is_back)
    bench.wait(90)
    assert (sorted(bench.started), bench.jobs.offers) == (["done.mov", "meanwhile.mov", "settling.mov"], 3)


@pytest.mark.parametrize("unit", ["file", "folder"])
def test_a_file_delivered_again_with_the_same_size_and_date_starts_a_job_each_time(mounted, unit):
    bench = Bench(mounted.path, unit=unit, settle=2)
    for count in (1, 2, 3):
        deliver(bench, "camA/C0001.wav")
        bench.wait()
        assert len(bench.started) == count
        shutil.rmtree(mounted.path / "camA")
        bench.poll()
        bench.restart()


def test_a_disk_that_drops_out_behind_the_server_starts_nothing_again(samba):
    (samba.path / "in").mkdir()
    bench = Bench(samba.path / "in", settle=2)
    deliver(bench, *(f"{number}.mov" for number in range(11)))
    bench.wait()
    (samba.served / "in").rename(samba.served / "away")
    (samba.served / "in").mkdir()
    until(lambda: bench.poll() or not bench.watcher.memory.present)
    (samba.served / "away").replace(samba.served / "in")
    until(lambda: bench.poll() or bench.watcher.arrivals.names(""))
    bench.wait()
    assert bench.jobs.offers == 11


@pytest.mark.parametrize("renamed", ["day/a.mov", "day"])
def test_a_source_that_is_put_back_on_any_volume_starts_no_second_job(mounted, renamed):
    bench, source = Bench(mounted.path, settle=2), mounted.path / renamed
    deliver(bench, "day/a.mov")
    bench.wait()
    aside = source.rename(source.with_name(aside_name(source.name, "0123456789ab")))
    bench.wait()
    aside.rename(source)
    bench.wait()
    assert bench.jobs.offers == 1


def test_a_file_whose_letter_case_changes_while_it_settles_starts_one_job(mounted):
    bench = Bench(mounted.path, settle=2)
    clip = bench.put("clip.mov")
    bench.poll()
    clip.rename(clip.with_name("CLIP.MOV"))
    bench.wait()
    assert bench.started == ["CLIP.MOV"]
