"""A move or delete gives its source a visible name aside during its last look, and may put it back."""

import shutil
import time

import pytest

from relay.shared.files.aside import aside_name
from relay.shared.files.removal import Aside, put_back
from tests.trigger.watch.bench import until


def set_aside(path):
    time.sleep(0.02)  # Change times can be as coarse as the kernel's tick.
    return path.rename(path.with_name(aside_name(path.name, "0123456789ab")))


@pytest.mark.parametrize("unit", ["file", "folder"])
def test_a_name_aside_is_no_part_of_any_delivery_whatever_the_globs_say(watch, folder, unit):
    bench = watch(unit=unit, patterns=("*", "*.relay-aside"), ignore=())
    bench.put("card/a.mov")
    left = [set_aside(bench.put("card/b.mov")), set_aside(bench.put("old/c.mov").parent) / "c.mov"]
    bench.wait()
    assert [delivery.files for delivery in bench.deliveries] == [["card/a.mov"]]
    assert [bench.why(path.relative_to(folder)).code for path in left] == ["aside", "aside"]


@pytest.mark.parametrize("name", ["day/a.mov", f"day/{'é' * 120}.mov"], ids=["short", "long"])
@pytest.mark.parametrize("meanwhile", ["nothing", "scans", "a restart"])
@pytest.mark.parametrize("unit", ["file", "folder"])
def test_a_source_that_is_put_back_starts_no_second_job(watch, unit, meanwhile, name):
    bench = watch(unit=unit, start_on_change=True)
    clip = bench.put(name)
    bench.wait()
    aside = set_aside(clip)
    if meanwhile == "a restart":
        bench.restart()
    if meanwhile != "nothing":
        bench.wait()
    aside.rename(clip)
    bench.wait()
    assert (len(bench.started), bench.jobs.flags, bench.why(name).code) == (1, [], "started")


def test_a_source_that_left_by_way_of_a_name_aside_starts_a_job_when_it_is_brought_back(watch, tmp_path):
    bench = watch()
    clip = bench.put("a.mov")
    bench.wait()
    aside = set_aside(clip)
    bench.poll()
    aside.rename(tmp_path / "archived.mov")
    bench.poll()
    (tmp_path / "archived.mov").rename(clip)
    bench.wait()
    assert bench.started == ["a.mov", "a.mov"]


def test_a_new_delivery_starts_while_its_namesake_lies_aside(watch):
    bench = watch()
    clip = bench.put("a.mov")
    bench.wait()
    aside = set_aside(clip)
    bench.poll()
    shutil.copy2(aside, clip)
    bench.wait()
    assert bench.started == ["a.mov", "a.mov"]


@pytest.mark.parametrize("by", ["a rename", "a link"])
def test_events_alone_tell_a_source_put_back_from_one_that_left(run, folder, tmp_path, monkeypatch, by):
    if by == "a link":
        monkeypatch.setattr("relay.shared.system.rename_if_free", lambda old, new: False)
    _, started = run(folder, poll=3600)
    kept, moved = folder / "kept.mov", folder / "moved.mov"
    for clip in (kept, moved):
        clip.write_bytes(b"clip")
    until(lambda: len(started()) == 2)
    put_back(Aside(str(kept), str(set_aside(kept))))
    set_aside(moved).rename(tmp_path / "moved.mov")
    (tmp_path / "moved.mov").rename(moved)
    until(lambda: started().count("moved.mov") == 2)
    (folder / "last.mov").write_bytes(b"clip")
    until(lambda: "last.mov" in started())
    assert started() == ["kept.mov", "last.mov", "moved.mov", "moved.mov"]
