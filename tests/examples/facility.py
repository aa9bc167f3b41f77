"""A node with stand-ins for the outside world, and the event that sets each example off."""

import itertools
import json
import shutil
from functools import cache
from pathlib import Path

from relay.shared.workflow.load import load
from tests.files import footage
from tests.files.bench import action, card, contents, put
from tests.files.footage import movie, stereo, tone
from tests.harness import eventually, workflow

EXAMPLES = Path(__file__).parents[2] / "examples"
BUCKET = "facility-archive"
VIEW = "5e1f0a9c-0000-11f0-8000-000000000002"
CLICK_SECRET = "click-secret-for-tests-only"
SIDECAR = """\ufeff<spot>\r
<clock>ABC/SOAP007/030</clock><title>Soap &amp; water</title><contact>ads@agency.example</contact>\r
</spot>"""
_numbers = itertools.count(9001)


class Facility:
    media: Path

    def __init__(self, relay, stock, *, catdv, iconik, aws, smtp, sftp, chat):
        self.relay, self._stock = relay, stock
        self.catdv, self.iconik, self.aws = catdv, iconik, aws
        self.smtp, self.sftp, self.chat = smtp, sftp, chat
        self._movie = cache(self._movie)

    async def connect(self):
        self.aws.add_bucket(BUCKET)
        self.iconik.add_view("Archive", ["ArchiveKey"], id=VIEW)
        await self.relay.credential("catdv", "catdv", **self.catdv.credential())
        await self.relay.credential("iconik", "iconik", **self.iconik.credential)
        await self.relay.credential("aws", "aws", **self.aws.credential)
        await self.relay.credential("mail", "smtp", **self.smtp.credential)
        await self.relay.credential("client", "sftp", **self.sftp.credential)
        await self.relay.credential("team-chat", "chat", url=f"{self.chat.url}/hook", service="slack")

    async def move_to(self, media):
        """Each test has a folder of its own for /media, which CatDV's users know as /Volumes/Media."""
        self.media = media
        for folder in ("cards", "ingest", "commercials/in", "supplier", "masters", "renders"):
            (media / folder).mkdir(parents=True)
        self.catdv.library.clips.clear()
        storage = {"name": "media", "path": str(media), "aliases": {"mac": "/Volumes/Media"}}
        await self.relay.settings(storages=[storage], confine_to_storages=True)

    def source(self, example):
        """The file as it is shipped, but for its folders and its waiting times."""
        text = (EXAMPLES / f"{example}.yaml").read_text(encoding="utf-8")
        file = load(text.replace("/media/", f"{self.media}/")).data
        quicker = {
            "trigger.watch_folder": {"settle": 0.3},
            "trigger.catdv_query": {"every": 1},
            "trigger.event": {"group_for": 0},
        }
        for step in file["steps"].values():
            if step["type"] in quicker:
                step["with"] |= quicker[step["type"]]
        return file

    async def enable(self, example):
        await self.relay.apply(self.source(example) | {"enabled": True})

    async def run(self, example, **options):
        """Returns the id of the job that the example's event starts."""
        await self.enable(example)
        before = {job.id for job in await self.relay.jobs(workflow=example)}
        await self.happen(example, **options)

        async def started():
            return {job.id for job in await self.relay.jobs(workflow=example)} - before

        (job_id,) = await eventually(started)
        return job_id

    async def finished(self, example, **options):
        job = await self.relay.finished(await self.run(example, **options))
        assert job.status == "succeeded", job.message
        return job

    async def rehearse(self, example):
        """Returns the rehearsal's job, and the world as it was before the job."""
        relay, source = self.relay, json.dumps(self.source(example))
        await relay.call("Apply", source=source)
        test = (await relay.call("StartTest", source=source, rehearse=True)).test

        async def listening():
            states = (await relay.call("ListTriggerStates", workflow=example)).triggers
            return any(each.state == "armed" for each in states)

        async def started():
            return (await relay.call("GetTest", id=test.id)).test.job_id

        await eventually(listening)
        await self.happen(example)
        return await relay.finished(await eventually(started)), self.before

    def world(self):
        """All that an example could change."""
        return {
            "files": contents(self.media),
            "folders": sorted(each for each in self.media.rglob("*") if each.is_dir()),
            "catdv": len(self.catdv.writes),
            "iconik": len(self.iconik.applied()),
            "s3": [each.method for each in self.aws.requests if each.method not in ("GET", "HEAD")],
            "mail": len(self.smtp.messages),
            "sftp": self.sftp.names(),
            "chat": len(self.chat.requests),
        }

    async def happen(self, example, **options):
        # Each event lays out its files without yielding, so the node has done nothing about them yet.
        last_act = getattr(self, f"_{example.replace('-', '_')}")(**options)
        self.before = self.world()
        if last_act:
            await last_act

    def _movie(self, *tracks):
        return movie(self._stock / f"{next(_numbers)}.mov", *tracks, timecode="10:00:00:00")

    def _arrive(self, path, *tracks):
        put(self.media / path, self._movie(*tracks or [stereo()]).read_bytes())

    def _clip(self, status):
        self._arrive("library/harbour.mov")
        clip = {
            "name": "Harbour",
            "status": status,
            "media": {"filePath": "/Volumes/Media/library/harbour.mov"},
        }
        self.clip_id = self.catdv.library.add_clip(clip, clip_id=next(_numbers))["ID"]

    def _offload_card(self):
        card(self.media / "made/A001").rename(self.media / "cards/A001")

    def _ingest(self):
        self._arrive("ingest/day 1/A001C001.mov")

    def _publish_approved(self):
        self._clip("Approved")

    def _archive_to_s3(self):
        self._clip("Archive")

    def _restore_from_s3(self):
        self.aws.client("s3").put_object(Bucket=BUCKET, Key="clips/1/gull.mov", Body=b"archived footage")
        self.asset = self.iconik.add_asset("Gull", metadata={"ArchiveKey": "clips/1/gull.mov"})
        return self._click(self.iconik.click_body(str(self.asset["id"]), asset_ids=[self.asset["id"]]))

    async def _click(self, body):
        job = {"job_type": "restore", "name": "Restore", "contexts": ["ASSET"], "workflow": "restore-from-s3"}
        await self.relay.call("SaveIconikJob", job=job | {"enabled": True}, secret=CLICK_SECRET)
        answer = await self.relay.http.post(
            "/iconik/restore", json=body, headers={"X-Relay-Secret": CLICK_SECRET}
        )
        assert answer.is_success, answer.text

    def _take_in_commercial(self, level=-23):
        self._arrive("commercials/in/soap.mov", stereo(level))
        put(self.media / "commercials/in/soap.xml", SIDECAR)

    def _conform_audio(self):
        self._arrive("supplier/show.mov", *(tone((1000, level)) for level in (-30, -36, -12, -12)))

    def _deliver_master(self):
        self._arrive("masters/promo.mov")

    def _sequence_to_movie(self):
        if not (self._stock / "frames").exists():
            footage.frames(self._stock / "frames/shot_010.%04d.dpx", 1001, 12)
        shutil.copytree(self._stock / "frames", self.media / "made")
        (self.media / "made").rename(self.media / "renders/reel 1")

    def _alert_the_team(self):
        return self._fail()

    async def _fail(self):
        steps = {"copy": action("file.copy", source=self.media / "gone.mov", to=f"{self.media}/out/")}
        await self.relay.apply(workflow(steps, id="doomed"))
        await self.relay.start("doomed")
