import shutil

SIDECARS = {"patterns": ("*.mov", "*.mxf"), "sidecars": ("{basename}.xml",), "incomplete_after": 60}


def test_a_folder_starts_one_job_once_everything_in_it_has_settled(watch):
    bench = watch(unit="folder")
    for name in ("clips/b.mxf", "clips/a.mxf", ".a.xml.Xy12Zq", "index.xml"):
        bench.put(f"A001/{name}")
        bench.wait(1)
    assert bench.started == []
    bench.put("loose.mov", "A002/c.mxf")
    bench.wait()
    assert [(delivery.path, delivery.files) for delivery in bench.deliveries] == [
        ("A001", ["A001/clips/a.mxf", "A001/clips/b.mxf", "A001/index.xml"]),
        ("A002", ["A002/c.mxf"]),
    ]


def test_what_a_folder_requires_is_looked_for_inside_it_whatever_the_patterns(watch):
    bench = watch(unit="folder", patterns=("*.mxf",), requires=("ascmhl/*.mhl",))
    bench.put("A001/a.mxf", "A001/ascmhl/0001.mhl", "A002/b.mxf", "A002/0001.mhl")
    bench.wait()
    assert bench.started == ["A001"]


def test_a_folder_does_not_leave_without_a_file_that_came_after_the_last_scan(watch):
    bench = watch(unit="folder", mode="network", settle=2)
    bench.put("A001/a.mxf")
    bench.poll()
    bench.put("A001/late/b.mxf")
    bench.now += 2
    bench.watcher.step()
    bench.wait()
    assert [delivery.files for delivery in bench.deliveries] == [["A001/a.mxf", "A001/late/b.mxf"]]


def test_a_folder_waits_for_a_stalled_download_and_for_what_it_requires(watch, folder):
    bench = watch(unit="folder", patterns=("*.mxf",), requires=("*.mhl",), incomplete_after=60)
    bench.put("A001/a.mxf", "A001/b.mxf.part")
    bench.wait(10)
    assert "A001/b.mxf.part" in bench.why("A001").predicate
    (folder / "A001/b.mxf.part").rename(folder / "A001/b.mxf")
    bench.wait(40)
    assert (bench.started, bench.jobs.flags) == ([], [])
    bench.wait(11)
    assert [(flag.kind, "*.mhl" in flag.message) for flag in bench.jobs.flags] == [
        ("incomplete_delivery", True)
    ]
    bench.put("A001/ascmhl/0001.MHL")
    bench.wait()
    assert bench.deliveries[0].files == ["A001/a.mxf", "A001/ascmhl/0001.MHL", "A001/b.mxf"]
    assert bench.jobs.flags == []


def test_a_late_file_flags_its_folder_but_finder_litter_and_own_output_do_not(watch):
    bench = watch(unit="folder")
    bench.put("A001/a.mxf")
    bench.wait()
    bench.jobs.written.add("A001/hashes.mhl")
    bench.put("A001/.DS_Store", "A001/hashes.mhl")
    bench.wait()
    bench.restart()
    bench.wait()
    assert bench.jobs.flags == []
    bench.put("A001/late.mxf")
    bench.wait()
    assert bench.started == ["A001"]
    assert [flag.path for flag in bench.jobs.flags] == ["A001/late.mxf"]


def test_a_second_card_under_the_same_name_is_a_new_delivery(watch, folder):
    bench = watch(unit="folder")
    for content in (b"monday", b"tuesday"):
        bench.put("A001/a.mxf", content=content)
        bench.wait()
        shutil.rmtree(folder / "A001")
        bench.poll()
    assert bench.started == ["A001", "A001"]


def test_a_file_waits_for_its_sidecar_which_starts_no_job_of_its_own(watch):
    bench = watch(**SIDECARS)
    bench.put("day/spot.mov")
    bench.wait(10)
    bench.put("day/SPOT.XML")
    bench.wait(1)
    bench.append("day/SPOT.XML")
    bench.wait(1)
    assert bench.started == []
    bench.wait(1)
    assert [(each.path, each.files, each.sidecars) for each in bench.deliveries] == [
        ("day/spot.mov", ["day/SPOT.XML", "day/spot.mov"], {"xml": "day/SPOT.XML"})
    ]
    bench.wait(70)
    assert (bench.jobs.offers, bench.jobs.flags) == (1, [])


def test_a_sidecar_may_come_first_and_serve_two_files(watch):
    bench = watch(sidecars=("{basename}.xml", "{name}.md5", "order.txt"))
    for names in (["a.xml", "order.txt"], ["a.mov", "a.mov.md5"], ["a.mxf", "a.mxf.md5"]):
        bench.put(*names)
        bench.wait()
    assert bench.started == ["a.mov", "a.mxf"]
    assert bench.deliveries[1].sidecars == {"xml": "a.xml", "md5": "a.mxf.md5", "txt": "order.txt"}
    assert bench.watcher.arrivals.groups == {}


def test_either_half_of_a_pair_is_flagged_when_the_other_never_comes(watch, folder):
    bench = watch(**SIDECARS)
    bench.put("a.mov", "b.xml")
    bench.wait(61)
    assert sorted(flag.path for flag in bench.jobs.flags) == ["a.mov", "b.xml"]
    (folder / "b.xml").unlink()
    bench.restart()
    assert [flag.path for flag in bench.jobs.flags] == ["a.mov"]


def test_a_corrected_sidecar_is_a_change_to_its_delivery(watch):
    bench = watch(**SIDECARS, start_on_change=True)
    bench.put("a.mov", "a.xml")
    bench.wait()
    bench.append("a.xml")
    bench.wait()
    assert bench.started == ["a.mov", "a.mov"]


def test_a_run_of_frames_starts_one_job_and_names_the_missing_ones(watch, folder):
    bench = watch(unit="sequence")
    for number in (998, 999, 1000, 1003):
        bench.put(f"shot/v2_100%.{number:04}.exr")
        bench.wait(1)
    bench.put("shot/matte.1.png", "shot/matte.2.png", "shot/notes.txt")
    bench.wait()
    beauty, matte = bench.deliveries
    assert (beauty.path, len(beauty.files), len(matte.files)) == ("shot/v2_100%.0998.exr", 4, 2)
    assert (beauty.frames.first, beauty.frames.last, beauty.frames.missing) == (998, 1003, [1001, 1002])
    assert beauty.frames.pattern % 999 == str(folder / "shot/v2_100%.0999.exr")


def test_an_absurd_gap_between_frames_is_counted_and_not_listed_in_full(watch):
    bench = watch(unit="sequence")
    bench.put("1.dpx", "20270101120000.dpx")
    bench.wait()
    frames = bench.deliveries[0].frames
    assert (frames.missing_count, len(frames.missing)) == (20270101119998, 10_000)
