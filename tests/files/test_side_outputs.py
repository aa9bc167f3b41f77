"""The files that a transcode's `args` make beside its result."""

import pytest

from relay.executor.media import side_outputs
from tests.files.bench import action, begin, contents, fails, names, needs, put, succeeds
from tests.files.footage import inspect, movie, stereo

pytestmark = needs("ffmpeg", "ffprobe")
# The options, with @ for a folder, and one of the files that they write there.
WAYS = {
    "second output": ("-y -vn @/x.wav", "x.wav"),
    "file protocol": ("-vn -f wav file:@/x", "x"),
    "numbered frames": ("-an -frames:v 3 @/x%02d.png", "x02.png"),
    "segments": ("-f segment -segment_list @/list.csv @/x%d.ts", "list.csv"),
    "hls": ("-hls_time 1 @/x.m3u8", "x0.ts"),
    "dash": ("-f dash @/x.mpd", "init-stream0.m4s"),
    "tee": ("-map 0:a -c:a mp2 -f tee [f=mp2]@/x|[f=hls:hls_segment_filename=@/s%d.ts]@/y.m3u8", "s0.ts"),
    "pass log": ("-c:v mpeg4 -pass 1 -passlogfile @/x", "x-0.log"),
    "encoder's list": ("-c:v libx264 -x264-params pass=1:stats=@/x", "x"),
    "progress": ("-progress @/x", "x"),
    "statistics": ("-vstats_file @/x", "x"),
    "filter": ("-vf signalstats,metadata=mode=print:file='@/x'", "x"),
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return movie(tmp_path_factory.mktemp("in") / "a.mov", stereo(seconds=0.2), seconds=0.2)


@pytest.mark.parametrize("way", WAYS)
async def test_a_file_that_args_name_is_made_if_new_and_never_replaced(node, tmp_path, source, way):
    options, name = WAYS[way]
    args = [word.replace("@", str(tmp_path / "side")) for word in options.split()]
    settings = {"source": source, "to": tmp_path / "b.mov", "args": args, "if_exists": "overwrite"}
    theirs = put(tmp_path / "side" / name, b"the only copy")
    error = await fails(node, "conflict", "media.transcode", **settings)
    assert str(theirs) in error.message and contents(tmp_path) == {f"side/{name}": b"the only copy"}
    theirs.unlink()
    await succeeds(node, "media.transcode", **settings)
    made = contents(tmp_path)
    assert made[f"side/{name}"] and made["b.mov"]
    assert not any(".relay" in path or b".relay" in content for path, content in made.items())


async def test_args_that_name_the_source_leave_it_whole(node, tmp_path, source):
    own = put(tmp_path / "a.mov", source.read_bytes())
    for args in ([f"{tmp_path}/./a.mov"], ["-vstats_file", own]):
        await fails(node, "conflict", "media.transcode", source=own, to=tmp_path / "b.mov", args=args)
    assert contents(tmp_path) == {"a.mov": source.read_bytes()}


async def test_a_result_that_is_refused_leaves_no_second_output(node, tmp_path, source):
    put(tmp_path / "b.mov")
    await fails(
        node,
        "conflict",
        "media.transcode",
        source=source,
        to=tmp_path / "b.mov",
        args=["-vn", tmp_path / "x.wav"],
    )
    assert names(tmp_path) == ["b.mov"]


async def test_a_playlist_as_the_result_replaces_no_segment(node, tmp_path, source):
    settings = {
        "source": source,
        "to": tmp_path / "b.m3u8",
        "args": ["-hls_time", 1],
        "check_duration": False,
    }
    theirs = put(tmp_path / "b0.ts")
    await fails(node, "conflict", "media.transcode", **settings)
    assert contents(tmp_path) == {"b0.ts": b"footage"}
    theirs.unlink()
    await succeeds(node, "media.transcode", **settings)
    assert names(tmp_path) == ["b.m3u8", "b0.ts"] and inspect(tmp_path / "b.m3u8")["video"]


async def test_the_result_keeps_its_preset_after_a_second_output(node, tmp_path, source):
    settings = {"source": source, "to": tmp_path / "b.mov", "preset": "prores_422", "audio_map": [2]}
    for _ in "12":
        await succeeds(node, "media.transcode", **settings, args=["-c:v", "mpeg4", tmp_path / "x.mov"])
    made, second = inspect(tmp_path / "b.mov"), inspect(tmp_path / "x.mov")
    assert [each["video"][0]["codec_name"] for each in (made, second)] == ["prores", "mpeg4"]
    assert made["audio"][0]["channels"] == 1


async def test_a_second_pass_reads_the_log_of_the_first(node, tmp_path, source):
    for number in (1, 2):
        args = ["-c:v", "libx264", "-b:v", "200k", "-pass", number, "-passlogfile", tmp_path / "log"]
        await succeeds(node, "media.transcode", source=source, to=tmp_path / f"{number}.mp4", args=args)


async def test_a_step_that_stopped_after_placing_its_second_output_goes_on(
    node, tmp_path, source, monkeypatch
):
    def fail_after_placing(path):
        if path == str(tmp_path):
            raise PermissionError(13, "Permission denied", path)

    # Matroska gets a new identifier each time, so the second run's bytes differ.
    step = action("media.transcode", source=source, to=tmp_path / "b.mov", args=[tmp_path / "x.mkv"])
    with monkeypatch.context() as patch:
        patch.setattr(side_outputs, "sync_path", fail_after_placing)
        job_id = await begin(node, step)
        assert (await node.finished(job_id)).status == "failed" and names(tmp_path) == ["x.mkv"]
    await node.call("ResumeJobs", ids=[job_id])
    assert (await node.finished(job_id)).status == "succeeded" and names(tmp_path) == ["b.mov", "x.mkv"]


async def test_a_second_output_keeps_to_the_storages_or_the_jobs_scratch_folder(
    sqlite_relay, tmp_path, source
):
    inside = put(tmp_path / "media/a.mov", source.read_bytes())
    await sqlite_relay.settings(
        storages=[{"name": "media", "path": str(inside.parent)}], confine_to_storages=True
    )
    settings = {"source": inside, "to": inside.with_name("b.mov")}
    await fails(sqlite_relay, "permission", "media.transcode", **settings, args=[tmp_path / "x.mov"])
    assert not (tmp_path / "x.mov").exists()
    await succeeds(sqlite_relay, "media.transcode", **settings, args=["${job.scratch}/x.mov"])
