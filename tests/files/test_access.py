"""The one way to touch a path, on a share whose server is frozen."""

import asyncio
import os
import threading
import time
from functools import partial

import pytest

from relay.shared.files import access
from relay.shared.files.access import Call, ShareHangs, answers, hung_mounts, touch, touch_when_possible
from relay.shared.files.patience import Patience
from tests.harness import eventually


@pytest.fixture(autouse=True)
def quick_to_tell(monkeypatch):
    monkeypatch.setattr(access, "HANG_SECONDS", 1)


def look(path):
    return touch([path], partial(os.path.lexists, path))


async def test_of_many_calls_on_a_frozen_share_few_get_a_thread_and_all_are_let_go(sshfs):
    (sshfs.served / "7.mov").touch()
    sshfs.server.freeze()
    before = set(threading.enumerate())
    paths = [sshfs.path / f"{number}.mov" for number in range(200)]
    for _ in range(2):
        hangs = await asyncio.gather(*map(look, paths), return_exceptions=True)
        assert {(type(each), each.line) for each in hangs} == {(ShareHangs, f"mount:{sshfs.path}")}
    stuck = set(threading.enumerate()) - before
    assert len(stuck) == access.MOST_UNPROVEN + 1
    assert hung_mounts() == {str(sshfs.path)} and not await answers(str(sshfs.path))
    sshfs.server.thaw()
    await eventually(lambda: not any(thread.is_alive() for thread in stuck))
    assert not hung_mounts() and await look(paths[7])


async def test_a_share_that_answers_takes_any_number_of_calls_at_once(sshfs):
    all_there = threading.Barrier(5 * access.MOST_UNPROVEN)
    calls = [touch([sshfs.path], partial(all_there.wait, 60)) for _ in range(all_there.parties)]
    assert sorted(await asyncio.gather(*calls)) == list(range(all_there.parties))


async def test_a_link_into_a_frozen_share_counts_against_the_share_and_not_its_own_disk(sshfs, other_disk):
    (other_disk / "link").symlink_to(sshfs.path / "day 1")
    sshfs.server.freeze()
    before = set(threading.enumerate())
    hangs = await asyncio.gather(*(look(other_disk / f"link/{n}") for n in range(60)), return_exceptions=True)
    assert {each.point for each in hangs} == hung_mounts() == {str(sshfs.path)}
    await eventually(lambda: len(set(threading.enumerate()) - before) <= access.MOST_UNPROVEN + 1)
    assert await look(other_disk)


async def test_a_share_hangs_no_longer_once_it_has_been_unmounted(sshfs):
    sshfs.server.freeze()
    with pytest.raises(ShareHangs):
        await look(sshfs.path / "a.mov")
    sshfs.unmount()
    assert not hung_mounts() and await answers(str(sshfs.path))
    assert not await look(sshfs.path / "a.mov")


async def test_a_call_that_makes_progress_or_has_patience_outlasts_a_hang(sshfs):
    done, begun = threading.Event(), threading.Event()

    def copy_slowly():
        begun.set()
        while not done.wait(0.01):
            moving.moved()

    moving = Call([sshfs.path], copy_slowly)
    kept = [asyncio.create_task(moving.result())]
    await eventually(begun.is_set)
    sshfs.server.freeze()
    patient = Call([sshfs.path], partial(os.path.lexists, sshfs.path / "b.mov"), lambda: 60)
    kept.append(asyncio.create_task(patient.result()))
    with pytest.raises(ShareHangs):
        await look(sshfs.path / "a.mov")
    await asyncio.sleep(0.6)
    sshfs.server.thaw()
    done.set()
    assert await asyncio.gather(*kept) == [None, False]


async def test_calls_that_stay_stuck_on_a_mount_that_answers_probes_are_bounded_too(other_disk):
    recalled, stuck = threading.Event(), []

    def read_from_tape():
        stuck.append(1)
        recalled.wait(60)

    try:
        for count in range(access.MOST_ABANDONED):
            call = asyncio.create_task(touch([other_disk], read_from_tape))
            await eventually(lambda count=count: len(stuck) > count)
            call.cancel()
            await asyncio.wait([call])
        await eventually(hung_mounts)
        with pytest.raises(ShareHangs):
            await look(other_disk)
    finally:
        recalled.set()
    await eventually(lambda: not hung_mounts())


async def test_calls_that_stay_stuck_on_a_share_do_not_count_against_a_disk_that_they_also_use(
    sshfs, other_disk, monkeypatch
):
    monkeypatch.setattr(access, "MOST_ABANDONED", 1)
    recalled, begun = threading.Event(), threading.Event()
    call = asyncio.create_task(touch([sshfs.path, other_disk], lambda: begun.set() or recalled.wait(60)))
    try:
        await eventually(begun.is_set)
        call.cancel()
        assert await eventually(hung_mounts) == {str(sshfs.path)}
    finally:
        recalled.set()


async def test_a_share_that_is_always_slow_to_answer_does_not_count_as_hanging_for_ever(sshfs, monkeypatch):
    real = os.lstat

    def slow(path, **options):
        if f"{sshfs.path}/.relay-" in str(path):
            time.sleep(1.5 * access.HANG_SECONDS)
        return real(path, **options)

    monkeypatch.setattr(os, "lstat", slow)
    await eventually(lambda: answers(str(sshfs.path)))


async def test_a_relative_name_does_no_harm_once_the_current_folder_has_gone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert not await look("libx264")


async def test_tidying_up_is_put_off_until_the_share_answers(sshfs):
    (sshfs.served / "left").touch()
    sshfs.server.freeze()
    assert not await answers(str(sshfs.path))
    tidying = touch_when_possible([sshfs.path], (sshfs.path / "left").unlink)
    await asyncio.sleep(0)
    sshfs.server.thaw()
    await tidying
    assert not os.listdir(sshfs.served)


def test_a_step_bears_longer_with_a_hang_each_time_that_it_has_lost_its_work():
    seconds = []
    for _ in range(6):
        seconds.append((patience := Patience("a job on a slow share", 3))())
        patience.run_out()
    assert seconds == [0, 20, 80, 320, 1280, 1280]
    assert Patience("a job on a slow share", 4)() == 0
