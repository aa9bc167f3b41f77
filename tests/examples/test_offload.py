"""The card offload example on a real exFAT card, a Samba share and sshfs, with servers killed under it.

`OUTAGES=200 pytest --timeout=0 tests/examples/test_offload.py` tries that many moments for each server.
"""

import os
import random

import pytest

from relay.executor.files.delete import Deleter
from relay.shared import clock
from relay.shared.workflow.load import load
from tests.examples.facility import EXAMPLES
from tests.files.bench import Gate, contents, names, put
from tests.files.test_hash_lists import ascmhl, assert_verified
from tests.harness import eventually
from tests.harness.volumes import Exfat, OpenSsh, Samba, Smbd, Sshfs, Tripwire

OUTAGES = int(os.environ.get("OUTAGES", "6"))
SHOT = {
    "CLIP/C0001.MXF": random.Random(1).randbytes(300_000),
    "CLIP/C0001M01.XML": b"<clip/>",
    "Zoë's notes.txt": b"take 2 is the one",
}


class Offload:
    """The example as it is shipped, but for its folders and its settling time."""

    def __init__(self, relay, shares):
        self.relay, self.shares = relay, shares

    async def declare(self, *kinds):
        """Makes storages of these shares, and of no others."""
        await self.relay.settings(
            storages=[{"name": kind, "path": str(self.shares[kind].path)} for kind in kinds]
        )

    async def start(self, card):
        text = (EXAMPLES / "offload-card.yaml").read_text(encoding="utf-8")
        folders = {"cards": card.path.parent, "nas": self.shares["samba"].path}
        for name, path in (folders | {"offsite": self.shares["sshfs"].path}).items():
            text = text.replace(f"/media/{name}", str(path))
        file = load(text).data | {"id": card.label.lower(), "enabled": True}
        file["steps"]["card"]["with"] |= {"settle": 0.1, "poll": 0.1}
        await self.relay.apply(file)
        (job,) = await eventually(lambda: self.relay.jobs(workflow=file["id"]))
        await self.relay.call("SetEnabled", id=file["id"], enabled=False)
        return job.id

    async def halted(self, job_id):
        def has_halted(job):
            return job.status not in ("queued", "running")

        return await self.relay.until(job_id, has_halted)

    async def finish(self, job_id):
        """Resumes it if it has failed. Just after a restart, a mount may need a call to find that out."""
        for share in self.shares.values():
            await eventually(lambda share=share: _answers(share))
        if (await self.relay.job(job_id)).status == "failed":
            assert not (await self.relay.call("ResumeJobs", ids=[job_id])).refused
        clock.advance(10)
        job = await self.relay.finished(job_id)
        hidden = [path for share in self.shares.values() for path in share.served.glob("**/.*")]
        assert job.status == "succeeded", f"{job.message} Left: {hidden}"

    def assert_both_hold(self, card):
        """On the servers' own disks."""
        for share in self.shares.values():
            copy = share.served / card.label
            assert {name: data for name, data in contents(copy).items() if "ascmhl/" not in name} == SHOT
            assert_verified(copy)

    def assert_done(self, card):
        self.assert_both_hold(card)
        assert names(card.path) == []
        for share in self.shares.values():
            assert [name for name in names(share.served) if card.label in name or name[0] == "."] == [
                card.label
            ]


def _answers(share):
    try:
        os.mkdir(probe := share.path / "probe")
        os.rmdir(probe)
    except OSError:
        return False
    return True


def shoot(card):
    for name, data in SHOT.items():
        put(card.path / name, data)
    return card


@pytest.fixture
async def offload(bring_up, sqlite_relay):
    shares = {
        kind.kind: bring_up(kind(bring_up(Tripwire(bring_up(server())))))
        for kind, server in ((Samba, Smbd), (Sshfs, OpenSsh))
    }
    offload = Offload(sqlite_relay, shares)
    await offload.declare(*shares)
    return offload


@pytest.mark.parametrize("history", [False, True], ids=["new card", "card with a hash list"])
async def test_a_card_is_cleared_once_both_shares_hold_verified_copies(offload, exfat, history):
    shoot(exfat)
    if history:
        assert ascmhl("create", "-h", "xxh64", exfat.path)[0] == 0
    job = await offload.relay.finished(await offload.start(exfat))
    assert job.status == "succeeded", job.message
    ran = [step.slug for step in job.steps if step.slug in ("verify", "clear")]
    assert ran == ["verify", "verify", "clear"]
    exfat.remount()
    offload.assert_done(exfat)


@pytest.mark.parametrize("kind", ["samba", "sshfs"])
async def test_a_card_is_kept_if_a_server_spoils_its_copy(offload, exfat, monkeypatch, kind):
    gate = Gate(monkeypatch, Deleter, "run")
    job_id = await offload.start(shoot(exfat))
    await gate.reached()
    clip = offload.shares[kind].served / exfat.label / "CLIP/C0001.MXF"
    before = clip.stat()
    with clip.open("r+b") as file:
        file.write(b"rot")
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    gate.open()
    assert (await offload.relay.finished(job_id)).reason == "verification_failed"
    assert contents(exfat.path) == SHOT


@pytest.mark.parametrize("kind", ["samba", "sshfs"])
async def test_a_server_that_is_killed_at_any_moment_loses_nothing(offload, exfat, kind):
    server = offload.shares[kind].server
    server.arm(None)
    await offload.finish(await offload.start(shoot(exfat)))
    # One moment from each of so many equal stretches of a whole job.
    chance, stretch = random.Random(7), server.moments / OUTAGES
    moments = sorted({1 + int((number + chance.random()) * stretch) for number in range(OUTAGES)})
    halts = []
    for turn, moment in enumerate(moments):
        # A job waits for a storage, and fails on any other share that is down.
        await offload.declare(*[kind] if turn % 2 else [])
        with Exfat(size=8, label=f"M{moment:05}") as card:
            shoot(card)
            server.arm(moment)
            job_id = await offload.start(card)
            job = await offload.halted(job_id)
            print(f"{kind} at {moment}: killed {server.tripped}, {job.status}, {job.reason}, {job.message}")
            halts.append(job.status)
            if contents(card.path) != SHOT:
                offload.assert_both_hold(card)
            server.arm(None)
            server.start()
            await offload.finish(job_id)
            offload.assert_done(card)
    assert {"waiting", "failed"} <= set(halts)
