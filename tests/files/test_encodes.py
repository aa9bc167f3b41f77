"""Media steps that name no pool take turns on each executor."""

import shutil

import pytest

from relay.shared.capacity import cgroup_limits, encodes_at_once
from tests.files.bench import action, names, needs, put
from tests.files.footage import movie
from tests.harness import Cluster, NodeProcess, eventually, workflow

GIB = 1 << 30


@pytest.mark.parametrize(
    ("cores", "gib", "expected"),
    [(1, 8, 1), (2, 24, 2), (4, 16, 2), (32, 128, 16), (32, 8, 4), (0.5, 0.5, 1)],
)
def test_the_limit_follows_cores_and_memory(cores, gib, expected):
    assert encodes_at_once(cores, gib * GIB) == expected


def test_a_containers_limits_are_read(tmp_path):
    put(tmp_path / "cpu.max", "150000 100000\n"), put(tmp_path / "memory.max", "max\n")
    assert cgroup_limits(tmp_path) == (1.5, float("inf"))
    put(tmp_path / "cpu.max", "max 100000\n"), put(tmp_path / "memory.max", f"{GIB}\n")
    assert cgroup_limits(tmp_path) == (float("inf"), GIB)


class Encoder:
    """The real ffmpeg, which first notes the executor that started it and waits to be let go."""

    def __init__(self, folder):
        self.folder, self.clip, self.running = (
            folder,
            movie(folder / "a.mov", seconds=0.2),
            folder / "running",
        )
        self.running.mkdir()
        script = f"""#!/bin/sh
            case "$*" in *{folder}/out/*)
                note={self.running}/$$; echo > $note
                while [ -e $note -a ! -e {folder}/free ]; do sleep 0.05; done; rm -f $note
            esac
            exec {shutil.which("ffmpeg")} "$@"
        """
        put(folder / "programs/ffmpeg", script).chmod(0o755)
        (folder / "programs/ffprobe").symlink_to(shutil.which("ffprobe"))

    async def set_up(self, relay, **settings):
        await relay.settings(ffmpeg_folder=str(self.folder / "programs"), pools={"own": 1}, **settings)
        step = action("media.transcode", to=f"{self.folder}/out/${{job.id}}.mov", args=["-c", "copy"])
        await relay.apply(workflow({"it": step}))
        await relay.apply(workflow({"it": step | {"pool": "own"}}, id="pooled"))
        await relay.apply(workflow({"it": action("media.probe")}, id="light"))

    async def settled(self, relay, running, waiting):
        """Returns the jobs that wait, oldest first."""

        async def so():
            parked = await relay.jobs(statuses=["waiting"])
            return (len(names(self.running)), len(parked)) == (running, waiting) and [parked[::-1]]

        return (await eventually(so, 90, what=lambda: names(self.running)))[0]


@needs("ffmpeg", "ffprobe")
async def test_encodes_wait_in_order_hold_no_place_and_go_on_after_a_cancel_and_a_kill(tmp_path):
    encoder = Encoder(tmp_path)
    async with NodeProcess(tmp_path, RELAY_ENCODES="2") as node:
        relay = node.client
        await encoder.set_up(relay, job_cap=4)
        jobs = [await relay.start(file=encoder.clip) for _ in range(8)]
        waiting = await encoder.settled(relay, running=2, waiting=6)
        assert [job.id for job in waiting] == jobs[2:] and "turn to encode" in waiting[0].message
        await relay.start("pooled", file=encoder.clip)
        assert (await relay.finished(await relay.start("light", file=encoder.clip))).status == "succeeded"
        await encoder.settled(relay, running=3, waiting=6)

        await relay.call("CancelJobs", ids=[jobs[0], jobs[3]])
        await relay.until(jobs[2], lambda job: job.status == "running")
        await node.kill()
        put(tmp_path / "free")
        await node.start()
        await relay.idle()
        assert [(await relay.job(each)).status for each in jobs].count("succeeded") == 6


@needs("ffmpeg", "ffprobe")
async def test_each_executor_has_turns_of_its_own(tmp_path, postgres_url):
    encoder = Encoder(tmp_path)
    async with Cluster(tmp_path, postgres_url, executor=2, RELAY_ENCODES="1") as cluster:
        relay = cluster.client
        await encoder.set_up(relay)
        for _ in range(7):
            await relay.start(file=encoder.clip)
        await encoder.settled(relay, running=2, waiting=5)
        for waiting in (4, 3):
            next(encoder.running.iterdir()).unlink()
            await encoder.settled(relay, running=2, waiting=waiting)
        await cluster.executor[0].kill()
        put(tmp_path / "free")
        await relay.idle()
        assert [job.status for job in await relay.jobs()] == ["succeeded"] * 7
