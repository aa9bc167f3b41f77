"""The watcher on its own threads, with the system's real file events."""

import errno
import os
import shutil
import sys
import threading
import time

import pytest

from relay.trigger.watch import scan
from tests.trigger.watch.bench import until


def test_events_alone_find_a_folder_moved_in_whole_and_a_clip_added_to_it(run, folder, tmp_path):
    _, started = run(folder, poll=3600)
    (tmp_path / "card").mkdir()
    for name in "abc":
        (tmp_path / f"card/{name}.mov").write_bytes(b"clip")
    (tmp_path / "card").rename(folder / "card")
    until(lambda: len(started()) == 3)
    (folder / "card/d.mov").write_bytes(b"clip")
    until(lambda: started() == [f"card/{name}.mov" for name in "abcd"])


def test_events_alone_tell_a_file_that_left_and_came_back_from_one_that_stayed(run, folder, tmp_path):
    _, started = run(folder, poll=3600)
    (folder / "a.mov").write_bytes(b"clip")
    until(started)
    (folder / "a.mov").rename(tmp_path / "a.mov")
    (tmp_path / "a.mov").rename(folder / "a.mov")
    until(lambda: started() == ["a.mov", "a.mov"])


def test_a_watched_folder_may_be_reached_through_a_link(run, folder, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    _, started = run(tmp_path / "link", poll=3600)
    (folder / "a.mov").write_bytes(b"clip")
    until(lambda: started() == ["a.mov"])


@pytest.mark.parametrize("mode", ["local", "network"])
def test_a_deleted_folder_is_reported_and_heals_when_it_is_made_again(run, folder, mode):
    runner, started = run(folder, mode=mode)
    shutil.rmtree(folder)
    until(lambda: "is missing" in (runner.problem() or ""))
    folder.mkdir()
    (folder / "a.mov").write_bytes(b"clip")
    until(lambda: started() == ["a.mov"] and runner.problem() is None)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
@pytest.mark.parametrize("when", ["at the start", "later"])
def test_at_the_kernels_watch_limit_the_cause_is_reported_and_polling_carries_on(
    run, folder, monkeypatch, when
):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    running = run(folder) if when == "later" else None
    # The real limit is shared by the whole machine, so a test must not use it up.
    monkeypatch.setattr("watchdog.observers.inotify_c.InotifyFD.add_callback", refuse)
    runner, started = running or run(folder)
    (folder / "day").mkdir()
    until(lambda: "max_user_watches" in "".join(runner.remarks()))
    (folder / "day/a.mov").write_bytes(b"clip")
    until(lambda: started() == ["day/a.mov"])


def test_a_scan_that_hangs_is_reported_and_holds_up_no_other_folder(run, folder, tmp_path, monkeypatch):
    answer, hanging, compare, ahead = threading.Event(), threading.Event(), scan._compare, [0]

    def hang(rules, *arguments):
        if rules.root == str(folder):
            hanging.set()
            answer.wait()
        return compare(rules, *arguments)

    monkeypatch.setattr(scan, "_compare", hang)
    hung, _ = run(folder, clock=lambda: time.monotonic() + ahead[0], look=False, mode="network")
    (tmp_path / "other").mkdir()
    _, started = run(tmp_path / "other")
    (tmp_path / "other/a.mov").write_bytes(b"clip")
    until(lambda: started() and hanging.is_set())
    ahead[0] = 40
    assert "hanging" in hung.problem()
    answer.set()
    until(lambda: hung.problem() is None and hung.has_looked.is_set())
    assert "polled less often" in hung.remarks()[0]


def test_files_in_an_unreadable_folder_are_not_taken_for_removed(run, folder, monkeypatch):
    (folder / "day").mkdir()
    (folder / "day/a.mov").write_bytes(b"clip")
    runner, started = run(folder, mode="network")
    until(started)
    real_open = os.open

    def deny(path, *arguments, **options):
        if path == str(folder / "day"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", deny)  # Permissions would not stop root.
        until(lambda: "day cannot be read (Permission denied)" in (runner.problem() or ""))
        assert not runner.watcher.memory.get("day/a.mov").absent_since
    until(lambda: runner.problem() is None)
