import os
import shutil
import sys
import time
import unicodedata

import pytest

from relay.shared import system
from relay.shared.steps.types.sources import PARTIAL_DOWNLOADS
from relay.trigger.watch.jobs import SourceCheck
from relay.trigger.watch.units import Hold

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says who has a file open")


def test_a_file_starts_one_job_once_it_has_been_still_for_the_settle_time(watch):
    bench = watch(settle=5)
    bench.put("a.mov")
    bench.wait(4)
    assert bench.started == []
    bench.append("a.mov")
    bench.wait(4)
    assert bench.started == []
    bench.wait(1)
    assert bench.started == ["a.mov"]
    bench.wait(20)
    assert bench.jobs.offers == 1


def test_a_write_between_the_last_poll_and_the_deadline_starts_the_wait_again(watch):
    bench = watch()
    bench.put("a.mov")
    bench.poll()
    bench.append("a.mov")
    bench.now += 2
    bench.watcher.step()
    assert bench.started == []


@linux_only
def test_a_reserved_file_that_stalls_while_open_starts_once_after_its_last_write(watch, folder):
    bench = watch()
    with (folder / "a.mov").open("wb", buffering=0) as file:
        file.truncate(50_000_000)
        for pause in (1, 1, 30, 1):
            file.write(b"x" * 1000)
            bench.wait(pause)
        assert bench.started == []
    bench.wait()
    assert bench.started == ["a.mov"]
    assert bench.jobs.started[0].stamps["a.mov"].changed_ns == (folder / "a.mov").stat().st_ctime_ns


@linux_only
def test_without_the_kernels_word_a_write_with_no_close_event_holds_the_file(watch, monkeypatch):
    monkeypatch.setattr(system, "is_open_for_writing", lambda path: None)
    bench = watch()
    bench.put("a.mov")
    bench.watcher.take_events([], ["a.mov"], [])
    bench.append("a.mov")
    bench.wait(30)
    assert bench.why("a.mov").code == "open_for_writing"
    bench.watcher.take_events([], ["a.mov"], [])
    bench.wait()
    assert bench.started == ["a.mov"]


def test_a_reader_does_not_hold_a_file_back(watch):
    bench = watch()
    with bench.put("a.mov").open("rb"):
        bench.wait()
    assert bench.started == ["a.mov"]


@pytest.mark.parametrize(
    "date", [1_240_000_000, time.time() + 5 * 365 * 86400, -86400], ids=["2009", "ahead", "1969"]
)
def test_a_files_own_date_has_no_say_in_when_it_starts(watch, date):
    bench = watch(settle=3)
    os.utime(bench.put("a.mov"), (date, date))
    bench.wait(2)
    assert bench.started == []
    bench.wait(1)
    bench.restart()
    bench.wait()
    assert (bench.started, bench.jobs.offers) == (["a.mov"], 1)


def test_patterns_match_in_any_letter_case_and_either_spelling_of_an_accent(watch):
    bench = watch(patterns=("*.mp4", "café*", "audio/**/*.wav"))
    decomposed = unicodedata.normalize("NFD", "CAFÉ.txt")
    bench.put("C0001.MP4", decomposed, "notes.txt", "audio/a.wav", "audio/day/b.wav", "c.wav")
    bench.wait()
    assert set(bench.started) == {"C0001.MP4", decomposed, "audio/a.wav", "audio/day/b.wav"}


@pytest.mark.parametrize("temporary", ["a.mov.part", ".a.mov.Xy12Zq"])
def test_a_download_starts_only_under_its_final_name(watch, folder, temporary):
    bench = watch()
    bench.put(temporary)
    bench.wait(60)
    (folder / temporary).rename(folder / "a.mov")
    bench.wait()
    assert bench.started == ["a.mov"]


@pytest.mark.parametrize(
    ("checkpoint", "content"),
    [(".aspx", b"half"), (".aspera-ckpt", b"half"), (".aria2", b"half"), (".part", b"")],
)
def test_an_interrupted_transfer_under_its_final_name_waits_for_its_checkpoint_to_go(
    watch, checkpoint, content
):
    bench = watch(ignore=PARTIAL_DOWNLOADS, incomplete_after=20)
    bench.put("reel.mxf", content=content)
    beside = bench.put(f"reel.mxf{checkpoint}")
    bench.wait(30)
    assert (bench.started, bench.why("reel.mxf").code) == ([], "unfinished_transfer")
    assert [flag.kind for flag in bench.jobs.flags] == ["incomplete_delivery"]
    bench.append("reel.mxf")
    beside.unlink()
    bench.wait()
    assert (bench.started, bench.jobs.flags) == (["reel.mxf"], [])


def test_hidden_files_folders_links_and_pipes_start_nothing(watch, folder, tmp_path):
    bench = watch()
    bench.put(".a.mov", ".cache/b.mov", "@eaDir/c.mov", "../elsewhere/d.mov")
    (folder / "empty.mov").mkdir()
    (folder / "link.mov").symlink_to(tmp_path / "elsewhere/d.mov")
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    os.mkfifo(folder / "pipe.mov")
    bench.watcher.take_events([], [".cache/b.mov", "link.mov", "linked/d.mov", "pipe.mov"], ["linked"])
    bench.wait()
    assert bench.started == []


def test_subfolders_are_left_alone_when_recursive_is_off(watch):
    bench = watch(recursive=False)
    bench.put("a.mov", "day/b.mov")
    bench.wait()
    assert bench.started == ["a.mov"]


def test_a_share_that_drops_out_and_returns_starts_only_what_is_new(watch, folder, tmp_path):
    bench = watch(mode="network", settle=2)
    bench.put(*(f"day{n % 3}/{n}.mov" for n in range(50)))
    bench.wait()
    folder.rename(tmp_path / "away")
    folder.mkdir()
    bench.wait(3)
    bench.restart()
    folder.rmdir()
    (tmp_path / "away").rename(folder)
    bench.put("new.mov")
    bench.wait()
    assert bench.started[50:] == ["new.mov"]
    assert bench.jobs.offers == 51


@pytest.mark.parametrize("how", ["seen absent", "renamed over", "between scans", "moved out and in"])
def test_a_new_file_with_the_same_name_size_and_date_starts_a_new_job(watch, folder, tmp_path, how):
    bench = watch()
    original = bench.put("a.mov")
    if how == "between scans" and not system.birth_time_ns(str(original)):
        pytest.skip("this file system keeps no birth times")
    bench.wait()
    time.sleep(0.02)  # Change times can be as coarse as the kernel's tick.
    spare = shutil.copy2(original, tmp_path / "spare")
    if how == "moved out and in":
        original.rename(spare)
    elif how != "renamed over":
        original.unlink()
    if how in ("seen absent", "moved out and in"):
        bench.poll()
    (os.rename if how in ("renamed over", "moved out and in") else shutil.copy2)(spare, original)
    bench.wait()
    assert bench.started == ["a.mov", "a.mov"]


def test_memory_outlasts_restarts_and_edits_of_the_trigger(watch, folder):
    bench = watch(patterns=("*.mov",))
    bench.put("a.mov", "b.mxf")
    bench.wait()
    for edit in ({"patterns": ("*.mxf",)}, {"patterns": ()}, {"root": str(folder.parent)}):
        bench.restart(**edit)
        bench.wait()
    assert (bench.started, bench.jobs.offers) == (["a.mov", "b.mxf"], 2)


def test_a_crash_between_the_start_and_its_being_remembered_gives_one_job(watch):
    bench = watch()
    bench.store.is_away = True
    bench.put("a.mov")
    bench.wait()
    bench.store.is_away = False
    bench.restart()
    bench.wait()
    assert (bench.started, bench.jobs.offers) == (["a.mov"], 2)


def test_existing_files_are_ignored_only_at_the_first_enabling(watch, folder):
    (folder / "old.mov").write_bytes(b"old")
    bench = watch(start_existing=False)
    bench.put("while_down.mov")
    bench.restart()
    bench.wait()
    assert bench.started == ["while_down.mov"]


def test_a_copy_under_way_at_the_first_enabling_is_not_an_existing_file(watch, folder):
    (folder / "a.mov").write_bytes(b"half")
    bench = watch(start_existing=False)
    bench.append("a.mov")
    bench.wait()
    assert bench.started == ["a.mov"]


def test_an_edit_in_place_is_flagged_until_the_file_is_delivered_again(watch, folder):
    bench = watch()
    bench.put("a.mov")
    bench.wait()
    bench.append("a.mov")
    bench.wait()
    bench.restart()
    assert bench.started == ["a.mov"]
    assert [(flag.kind, flag.path, flag.job_id) for flag in bench.jobs.flags] == [
        ("file_changed", "a.mov", "job-1")
    ]
    bench.put(".new", content=b"second take").rename(folder / "a.mov")
    bench.wait()
    assert (bench.started, bench.jobs.flags) == (["a.mov", "a.mov"], [])


def test_on_change_start_takes_an_edit_but_not_a_change_of_permissions(watch):
    bench = watch(start_on_change=True)
    file = bench.put("a.mov")
    bench.wait()
    file.chmod(0o600)
    bench.wait()
    assert bench.started == ["a.mov"]
    bench.append("a.mov")
    bench.wait()
    assert (bench.started, bench.jobs.flags) == (["a.mov", "a.mov"], [])


def test_a_file_that_changed_while_its_job_was_queued_is_a_new_delivery(watch):
    bench = watch()
    bench.put("a.mov")
    bench.wait()
    bench.jobs.checks["job-1"] = SourceCheck.NOT_YET
    bench.append("a.mov")
    bench.wait(10)
    assert bench.why("a.mov").code == "job_queued"
    bench.jobs.checks["job-1"] = SourceCheck.FAILED
    bench.wait(1)
    assert (bench.started, bench.jobs.flags) == (["a.mov", "a.mov"], [])


@pytest.mark.parametrize("trouble", [{"refusal": Hold("queue_full", "the queue is full")}, {"is_away": True}])
def test_offers_go_on_at_each_poll_until_one_is_accepted(watch, trouble):
    bench = watch()
    vars(bench.jobs).update(trouble)
    bench.put("a.mov")
    bench.wait(6)
    assert (bench.started, bench.jobs.offers) == ([], 5)
    bench.jobs.refusal, bench.jobs.is_away = None, False
    bench.wait(1)
    assert bench.started == ["a.mov"]


def test_a_workflows_own_output_does_not_fire_its_folder(watch):
    bench = watch()
    bench.jobs.written.add("x_proxy.mov")
    bench.put("x.mov", "x_proxy.mov")
    bench.wait()
    assert bench.started == ["x.mov"]


def test_files_long_gone_are_forgotten_but_not_while_nothing_arrives(watch, folder, monkeypatch):
    bench = watch()
    bench.put("a.mov")
    bench.wait()
    (folder / "a.mov").unlink()
    bench.poll()
    next_year = time.time() + 365 * 86400
    monkeypatch.setattr(time, "time", lambda: next_year)
    bench.now += 365 * 86400
    bench.wait()
    assert list(bench.store.files) == [str(folder / "a.mov")]
    bench.put("b.mov")
    bench.wait()
    assert list(bench.store.files) == [str(folder / "b.mov")]


@pytest.mark.parametrize(
    ("names", "held"),
    [
        (["a.mov", "lo_a.mov", "lo_lo_a.mov", "lo_lo_lo_a.mov"], 1),
        (["a.mov", "web/a.mov", "web/web/a.mov", "web/web/web/a.mov"], 1),
        (["a.mov", "a10.mov", "a1010.mov", "a101010.mov"], 0),
        (["a.mov", "aha.mov", "b.mov", "ahahaha.mov"], 0),
    ],
)
def test_only_a_name_that_grew_by_the_same_word_with_each_job_is_held_as_a_chain(watch, folder, names, held):
    bench = watch()
    for name in names:
        bench.put(name)
        bench.wait()
    assert (bench.started, len(bench.jobs.flags)) == (names[: 4 - held], held)
    (folder / names[-1]).rename(folder / "real.mov")
    bench.wait()
    assert (bench.started[-1], bench.jobs.flags) == ("real.mov", [])
