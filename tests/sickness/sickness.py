"""What each row of the table does."""

from collections import Counter

from tests.harness import eventually


class Sickness:
    """A sick thing, and the jobs that need it."""

    databases = ("sqlite", "postgres")
    # The kind of its attention entry, for a thing that jobs wait for. `name` is what the entry calls it.
    entry = name = None
    # When its `cure` is tried, after which its `jobs` must succeed: on the running node, after a restart.
    cured_live = cured_after_restart = False

    def __init__(self, scene):
        self.scene = scene
        self.jobs = []

    @property
    def relay(self):
        return self.scene.relay

    async def open(self):
        """Starts the node."""
        await self.scene.open()

    async def prepare(self):
        """Sets up what it needs while all is well."""

    async def begin(self):
        """Makes the thing sick, and starts the `jobs` that need it."""
        raise NotImplementedError

    async def confirm(self):
        """Fails unless the thing is sick now."""
        raise NotImplementedError

    async def cure(self):
        raise NotImplementedError

    async def other_job_ends(self):
        job = await self.relay.finished(await self.scene.post("healthy"))
        assert job.status == "succeeded", job
        assert (self.scene.folder / f"out/{job.id}.mov").read_text() == "footage"
        assert self.scene.sink.writes[job.id] == 1

    async def confirm_recovery(self):
        """Fails unless each job has written once."""
        assert {each: self.scene.sink.writes[each] for each in self.jobs} == dict.fromkeys(self.jobs, 1)

    async def states(self):
        """How many of its jobs have each status and reason, with the message of those that have ended."""
        jobs = await self.relay.jobs(ids=self.jobs)
        return Counter((job.status, job.reason, job.message if job.ended_at else "") for job in jobs)

    async def confirm_unfinished(self):
        jobs = await self.relay.jobs(ids=self.jobs)
        assert len(jobs) == len(self.jobs) > 0
        assert [(job.status, job.message) for job in jobs if job.ended_at] == []

    async def is_on_the_attention_list(self):
        """As the only entry, which names it and counts its jobs. A row with no `entry` asks for none."""
        if not self.entry:
            return
        seen = []

        async def listed():
            seen[:] = [await self.relay.attention(), await self.states()]
            return [(each.kind, each.waiting_jobs) for each in seen[0]] == [(self.entry, len(self.jobs))]

        await self.scene.as_time_passes(listed, lambda: seen)
        message = seen[0][0].message
        assert self.name in message and f"{len(self.jobs)} jobs" in message, message

    async def recovers(self):
        seen = []

        async def ended():
            seen[:] = [await self.states()]
            return not any(status in ("queued", "running", "waiting") for status, *_ in seen[0])

        async def unlisted():
            seen[:] = await self.relay.attention()
            return not seen

        await self.scene.as_time_passes(ended, lambda: seen)
        assert seen == [{("succeeded", "", ""): len(self.jobs)}]
        await eventually(unlisted, what=lambda: seen)
        await self.confirm_recovery()


async def rises(count):
    """Returns once a count is above what it is now."""
    before = count()
    await eventually(lambda: count() > before, what=lambda: f"a rise from {before}")
