import os
import sys

import pytest

from relay.trigger.watch.units import Hold


@pytest.mark.parametrize(
    ("settings", "path", "code", "words"),
    [
        ({}, ".a.mov", "hidden", "hidden"),
        ({}, ".cache/a.mov", "hidden", "hidden folder '.cache'"),
        ({}, "a.mov.part", "ignored", "'*.part'"),
        ({}, "@eaDir/a.mov", "ignored", "'@eaDir'"),
        ({"patterns": ("*.mov", "*.mxf")}, "a.txt", "no_pattern", "no pattern matches it (*.mov, *.mxf)"),
        ({"recursive": False}, "day/a.mov", "in_subfolder", "'recursive' is off"),
        ({"unit": "folder"}, "a.mov", "not_in_a_folder", "loose"),
        ({"unit": "sequence"}, "a.mov", "not_a_frame", "no frame number"),
        ({"settle": 30}, "a.mov", "settling", "26s left"),
        ({"unit": "folder", "settle": 30}, "A001/a.mov", "settling", "whole folder"),
        ({"sidecars": ("{basename}.xml",)}, "a.mov", "waiting_for_companion", "'a.xml'"),
        ({"sidecars": ("{basename}.xml",)}, "a.xml", "companion", "the file that it belongs to"),
        ({"unit": "folder", "requires": ("*.mhl",)}, "A001/a.mov", "waiting_for_companion", "'*.mhl'"),
        ({}, "a.mov", "started", "started as job job-1"),
    ],
)
def test_the_answer_names_the_rule_that_decides(watch, settings, path, code, words):
    bench = watch(**settings)
    bench.put(path)
    bench.wait(4)
    assert bench.why(path).code == code
    assert words in bench.why(path).predicate


def test_the_answer_follows_a_file_through_its_life(watch, folder):
    bench = watch()
    bench.jobs.refusal = Hold("queue_full", "the queue is full")
    codes = []
    for event in (
        lambda: None,
        lambda: bench.put("a.mov"),
        bench.poll,
        lambda: bench.append("a.mov"),
        bench.poll,
        lambda: bench.wait(1),
        bench.wait,
        lambda: (vars(bench.jobs).update(refusal=None, is_away=True), bench.wait()),
        lambda: (vars(bench.jobs).update(is_away=False), bench.wait()),
        lambda: (bench.append("a.mov"), bench.wait()),
        lambda: ((folder / "a.mov").unlink(), bench.wait()),
    ):
        event()
        codes.append(bench.why("a.mov").code)
    assert " ".join(codes) == (
        "missing not_seen_yet settling growing growing settling queue_full unreachable started edited started"
    )


def test_a_file_that_was_once_held_for_a_companion_reports_the_full_queue(watch):
    bench = watch(sidecars=("{basename}.xml",))
    bench.jobs.refusal = Hold("queue_full", "the queue is full")
    for name in ("a.mov", "a.xml"):
        bench.put(name)
        bench.wait()
    assert bench.why("a.mov").code == "queue_full"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says who has a file open")
def test_the_answer_names_the_file_that_holds_its_folder_open(watch):
    bench = watch(unit="folder")
    with bench.put("A001/b.mxf", "A001/a.mxf").open("ab"):
        bench.wait()
        assert "'A001/b.mxf' open for writing" in bench.why("A001/a.mxf").predicate
    bench.wait()
    assert bench.why("A001").job_id == "job-1"


def test_the_answer_names_what_is_not_a_delivery_at_all(watch, folder):
    (folder / "old.mov").write_bytes(b"old")
    bench = watch(start_existing=False)
    bench.jobs.written.add("day/proxy.mov")
    bench.put("day/proxy.mov")
    (folder / "link.mov").symlink_to(folder / "old.mov")
    (folder / "linked").symlink_to(folder / "day")
    os.mkfifo(folder / "pipe")
    bench.wait()
    paths = ["old.mov", "day/proxy.mov", "link.mov", "linked/proxy.mov", "day", "pipe", "x" * 300]
    codes = ["existing", "own_output", "link", "link", "folder", "not_a_file", "unreadable"]
    assert [bench.why(path).code for path in paths] == codes
    folder.rename(folder.with_name("away"))
    assert bench.why("new.mov").code == "folder_missing"
