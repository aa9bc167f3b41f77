"""Shares that hang, and a storage that is away."""

import subprocess
import uuid

from tests.harness import workflow
from tests.harness.volumes import Samba, Sshfs
from tests.sickness.scene import WAITING, action, in_turn
from tests.sickness.sickness import Sickness


class SickStorage(Sickness):
    """Each job copies a clip to `share`, and then tells the sink."""

    entry = "storage"
    cured_live = cured_after_restart = True

    async def prepare(self):
        self.copies = set()
        to = f"{self.share.path}/${{job.id}}.mov"
        copy = action("file.copy", source=str(self.scene.clip), to=to, if_exists="rename")
        await self.scene.hook("sick", in_turn(copy=copy, tell=self.scene.sink.post()))

    async def confirm_recovery(self):
        await super().confirm_recovery()
        self.copies |= {f"{each}.mov" for each in self.jobs}
        served = {each.name: each.read_text() for each in self.share.served.iterdir() if each.is_file()}
        assert served == dict.fromkeys(self.copies, "footage")


class HungShare(SickStorage):
    """Its server is frozen. No storage is declared on it."""

    volume = Sshfs

    def __init__(self, scene):
        super().__init__(scene)
        self.share = scene.bring_up(self.volume())
        self.name = str(self.share.path)

    async def begin(self):
        self.freeze()
        self.jobs = await self.scene.post_many("sick", WAITING)

    def freeze(self):
        self.share.server.freeze()
        # A process of its own, since the call may never return. No cache knows a new name.
        self._probe = subprocess.Popen(
            ["mkdir", self.share.path / uuid.uuid4().hex], stderr=subprocess.DEVNULL
        )
        self.scene.stack.callback(self._probe.kill)

    async def confirm(self):
        # Samba's client gives up with an error after 20 s.
        assert self._probe.poll() != 0
        await self.confirm_unfinished()

    async def cure(self):
        self.share.server.thaw()


class HungStorage(HungShare):
    volume = Samba

    async def prepare(self):
        await super().prepare()
        self.name = "'nas'"
        await self.relay.settings(storages=[{"name": "nas", "path": str(self.share.path)}])


class HungWatchFolder(HungShare):
    """The jobs were queued by files on the share, before it hung."""

    async def prepare(self):
        (self.share.served / "in").mkdir()
        watch = action("trigger.watch_folder", path=f"{self.share.path}/in", settle="100ms", poll="200ms")
        copy = action("file.copy", to=f"{self.scene.folder}/taken/", if_exists="rename")
        await self.relay.apply(workflow(in_turn(copy=copy, tell=self.scene.sink.post()), "sick", watch))
        self.clips = set()

    async def begin(self):
        async def queued():
            jobs = await self.relay.jobs(workflow="sick", statuses=["queued"])
            return [job.id for job in jobs] if len(jobs) == WAITING else None

        async with self.scene.every_place_taken():
            for _ in range(WAITING):
                self.clips.add(name := f"{uuid.uuid4().hex}.mov")
                (self.share.path / "in" / name).write_text("footage")
            self.jobs = await self.scene.as_time_passes(queued, lambda: "a job for each clip")
            self.freeze()

    async def confirm_recovery(self):
        await Sickness.confirm_recovery(self)
        assert {each.name for each in (self.scene.folder / "taken").iterdir()} == self.clips
        assert len(await self.relay.jobs(workflow="sick")) == len(self.clips)


class HungScratch(HungShare):
    """The jobs' working folders lie on the share."""

    async def open(self):
        await self.scene.open(RELAY_SCRATCH=f"{self.share.path}/scratch")

    async def prepare(self):
        note = action("file.write", to="${job.scratch}/note.txt", text="${job.id}")
        await self.scene.hook("sick", in_turn(note=note, tell=self.scene.sink.post()))

    async def confirm_recovery(self):
        await Sickness.confirm_recovery(self)


class StorageAway(SickStorage):
    """It is unmounted while its jobs are queued. Half of them began with a file on it."""

    name = "'nas'"

    async def prepare(self):
        self.share = self.scene.bring_up(Sshfs())
        await super().prepare()
        await self.relay.settings(storages=[{"name": "nas", "path": str(self.share.path)}])
        (self.share.served / "source.mov").write_text("footage")
        self.copies.add("source.mov")
        copy = action("file.copy", to=f"{self.share.path}/${{job.id}}.mov", if_exists="rename")
        await self.relay.apply(workflow(in_turn(copy=copy, tell=self.scene.sink.post()), "carrying"))

    async def begin(self):
        async with self.scene.every_place_taken():
            self.jobs = await self.scene.post_many("sick", WAITING // 2)
            source = self.share.path / "source.mov"
            self.jobs += [await self.relay.start("carrying", file=source) for _ in range(WAITING // 2)]
            self.share.unmount()

    async def confirm(self):
        assert list(self.share.path.iterdir()) == []
        await self.confirm_unfinished()

    async def cure(self):
        self.share.mount()
