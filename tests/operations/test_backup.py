import asyncio
import itertools
import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import text

from relay.shared import data_folder
from tests.gateway.visitors import PASSWORD, Browser
from tests.harness import eventually, workflow
from tests.harness.in_process import InProcess
from tests.hooks.hooked import LOG, SECRET, hooked, job_of
from tests.operations.posting import posted, posting
from tests.simulators.server import Hang

WITH_SECRET = {"X-Relay-Secret": SECRET}


@pytest.fixture
async def guarded(sqlite_relay):
    await sqlite_relay.credential("hook", "webhook_secret", secret=SECRET)
    await sqlite_relay.apply(hooked(credential="hook"))
    return sqlite_relay


async def post(relay, key):
    answer = await relay.http.post("/hooks/flow", json={"key": key}, headers=WITH_SECRET)
    return answer.json()["run_id"]


@pytest.mark.parametrize("to_postgres", [False, True], ids=["to sqlite", "to postgres"])
async def test_a_backup_taken_under_load_restores_to_a_working_node_that_starts_paused(
    relay, database_url, to_postgres, request, sink, command, tmp_path, monkeypatch
):
    await relay.credential("hook", "webhook_secret", secret=SECRET)
    await relay.call("SaveUser", name="ana", role="ROLE_ADMIN", password=PASSWORD)
    await relay.apply(posting(sink, credential="hook"))
    await relay.apply(workflow({"ask": {"type": "flow.approval", "with": {"question": "Go?"}}}, "asking"))
    await relay.apply(workflow({"end": {"type": "flow.end", "with": {"status": "failed"}}}, "failing"))
    asking = (await relay.waiting(await relay.start("asking"))).id
    await relay.finished(await relay.start("failing"))
    done_before = (await relay.finished(await post(relay, "first"))).id
    accepted = []

    async def load():
        for key in itertools.count():
            accepted.append(await post(relay, key))
            await asyncio.sleep(0.01)

    loading = asyncio.create_task(load())
    await eventually(lambda: len(accepted) >= 5)
    accepted_before = set(accepted)
    monkeypatch.setenv("RELAY_DATABASE_URL", database_url)
    made = await command("backup", tmp_path, "--data", relay.data)
    assert not loading.done()
    loading.cancel()
    (file,) = tmp_path.iterdir()
    assert (made.status, str(file) in made.out, "holds the encryption key" in made.out) == (0, True, True)
    assert file.stat().st_mode & 0o077 == 0
    await relay.settings(paused=True)
    await relay.restart()

    url = request.getfixturevalue("new_url") if to_postgres else ""
    monkeypatch.setenv("RELAY_DATABASE_URL", url)
    restored = await command("restore", file, "--data", tmp_path / "new")
    assert (restored.status, "start paused" in restored.out) == (0, True), restored.err
    sink.requests.clear()
    async with InProcess(tmp_path / "new", url) as node, Browser(node.url) as browser:
        assert (await browser.sign_in("ana")).status_code == 200
        jobs = {job.id: job for job in await node.jobs()}
        assert accepted_before | {done_before, asking} <= jobs.keys()
        fresh = await post(node, "fresh")
        unwanted = await post(node, "unwanted")
        await node.call("CancelJobs", ids=[unwanted])
        assert (await node.finished(unwanted)).status == "cancelled"
        assert ((await node.job(fresh)).status, posted(sink)) == ("queued", [])

        await node.settings(paused=False)
        (question,) = [each for each in await node.attention() if each.kind == "approval"]
        await node.call("DecideApproval", id=question.id, approved=True)
        await node.call("ResumeJobs", ids=[job.id for job in await node.jobs(held=True)])
        await node.idle()
        assert [(await node.job(each)).status for each in (fresh, asking)] == ["succeeded"] * 2
        # A send that was under way at that moment is not made again: it is a question for a person.
        assert {job.reason for job in await node.jobs(workflow="flow", statuses=["failed"])} <= {
            "outcome_unknown"
        }
        ended = {
            str(job.trigger["payload"]["key"])
            for job in jobs.values()
            if job.workflow == "flow" and job.ended_at
        }
        assert "fresh" in posted(sink) and not ended & set(posted(sink))
        assert len(posted(sink)) == len(set(posted(sink)))
        # Its news is numbered by a sequence, which must go on from the restored rows.
        assert (await node.finished(await node.start("failing"))).reason != "internal"
        news = await node.database.read(
            lambda tx: tx.scalar(text("SELECT count(*) FROM news WHERE workflow = 'failing'"))
        )
        assert news == 2


async def test_a_write_under_way_during_the_backup_is_a_question_and_is_not_sent_again(
    sqlite_relay, sink, command, tmp_path
):
    await sqlite_relay.apply(posting(sink))
    sink.fail("POST", "/once", hang := Hang())
    job_id = await post(sqlite_relay, "once")
    await eventually(hang.reached.is_set)
    await command("backup", tmp_path / "b", "--data", sqlite_relay.data)
    hang.release()
    assert "1 unfinished job" in (await command("restore", tmp_path / "b", "--data", tmp_path / "new")).out
    async with InProcess(tmp_path / "new") as node:
        await node.settings(paused=False)
        await node.call("ResumeJobs", ids=[job_id])
        (entry,) = await eventually(node.attention)
        assert (entry.kind, entry.job_id, posted(sink)) == ("outcome_unknown", job_id, ["once"])


async def test_a_backup_without_the_key_says_so_and_restores_with_that_key(guarded, command, tmp_path):
    file, new, key = tmp_path / "relay.backup", tmp_path / "new", guarded.data / data_folder.KEYS
    made = await command("backup", file, "--without-key", "--data", guarded.data)
    assert f"does not hold the encryption key. Keep a copy of {key}" in made.out
    assert key.read_bytes().strip() not in file.read_bytes()

    assert "key is missing" in (await command("restore", file, "--data", tmp_path / "keyless")).out
    (tmp_path / "wrong.key").write_text("x" * 40)
    wrong = await command("restore", file, "--data", new, "--key", tmp_path / "wrong.key")
    assert (wrong.status, (new / data_folder.DATABASE).exists()) == (2, False)
    (tmp_path / "mailed.key").write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n"))
    assert (await command("restore", file, "--data", new, "--key", tmp_path / "mailed.key")).status == 0
    async with InProcess(new) as node:
        assert (await node.http.post("/hooks/flow", headers=WITH_SECRET)).status_code == 202


async def test_on_a_volume_with_no_permissions_the_key_goes_in_only_when_asked(guarded, command, exfat):
    key = (guarded.data / data_folder.KEYS).read_bytes().strip()
    made = await command("backup", exfat.path / "default", "--data", guarded.data)
    assert "other users can read the files on that volume" in made.out, made
    await command("backup", exfat.path / "asked", "--with-key", "--data", guarded.data)
    holds_key = {file.name: key in file.read_bytes() for file in exfat.path.iterdir()}
    assert holds_key == {"default": False, "asked": True}


async def test_keys_given_in_a_variable_stay_out_of_the_backup(data, command, tmp_path, monkeypatch):
    monkeypatch.setenv("RELAY_SECRET_KEYS", key := "a-key-for-this-test-only-0123456789")
    made = await command("backup", tmp_path / "b", "--data", data)
    assert "Keep a copy of RELAY_SECRET_KEYS" in made.out
    assert key.encode() not in (tmp_path / "b").read_bytes()
    assert (
        "key is in RELAY_SECRET_KEYS"
        in (await command("restore", tmp_path / "b", "--data", tmp_path / "new")).out
    )


async def test_a_restore_never_touches_a_running_node_nor_replaces_a_database_unasked(
    data, command, tmp_path
):
    restore = ("restore", tmp_path / "b", "--data", data)
    async with InProcess(data) as relay:
        await relay.apply(hooked())
        await command("backup", tmp_path / "b", "--data", data)
        await job_of(relay, await relay.http.post("/hooks/flow"))
        assert "already using" in (await command(*restore, "--replace")).err
    assert "--replace" in (await command(*restore)).err
    assert (await command(*restore, "--replace")).status == 0
    assert (data / data_folder.KEYS).read_bytes().strip() not in (data / data_folder.DATABASE).read_bytes()
    async with InProcess(data) as relay:
        assert await relay.jobs() == []


async def test_a_killed_nodes_log_goes_with_its_database_and_never_with_the_backup(data, command, tmp_path):
    await command("backup", tmp_path / "b", "--data", data)
    async with InProcess(data) as relay:
        job = await relay.run(LOG)
        killed = shutil.copytree(data, tmp_path / "killed")
    assert (killed / "relay.db-wal").stat().st_size
    await command("restore", tmp_path / "b", "--data", killed, "--replace")
    (set_aside,) = killed.glob("relay.db.replaced-*[0-9]")
    await command("restore", set_aside, "--data", tmp_path / "again")
    for folder, job_ids in ((killed, []), (tmp_path / "again", [job.id])):
        async with InProcess(folder) as relay:
            assert [each.id for each in await relay.jobs()] == job_ids


async def test_what_is_no_backup_is_refused_in_a_sentence_and_changes_nothing(data, command, tmp_path):
    good = tmp_path / "good"
    await command("backup", good, "--data", data)
    whole, before = good.read_bytes(), (data / data_folder.DATABASE).read_bytes()
    with closing(sqlite3.connect(good)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    for content, cause in [
        (b"", "not a Relay backup"),
        (b"plain text" * 100, "not a Relay backup"),
        (whole[: len(whole) // 2], "damaged"),
        (whole[:-8192] + b"\xff" * 8192, "damaged"),
        (good.read_bytes(), "newer Relay"),
    ]:
        (tmp_path / "bad").write_bytes(content)
        refused = await command("restore", tmp_path / "bad", "--data", data, "--replace")
        assert (bool(refused.status), cause in refused.err, refused.err.count("\n")) == (True, True, 1), (
            refused
        )
    assert (data / data_folder.DATABASE).read_bytes() == before
    assert not list(data.glob(".relay-*"))


async def test_a_backup_overwrites_nothing_and_names_what_is_missing(data, command, tmp_path):
    (tmp_path / "taken").write_text("mine")
    for arguments, cause in [
        ((tmp_path / "taken", "--data", data), "already"),
        ((tmp_path / "absent/b", "--data", data), "No such file or directory"),
        ((tmp_path / "b", "--data", tmp_path), "no database"),
    ]:
        refused = await command("backup", *arguments)
        assert (refused.status, cause in refused.err) == (1, True), refused
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"taken": "mine"}


async def test_postgresql_is_not_mistaken_for_an_old_sqlite_file_nor_restored_over(
    data, postgres_url, command, tmp_path, monkeypatch
):
    await command("backup", tmp_path / "b", "--data", data)
    async with InProcess(data, postgres_url) as relay:
        job = await relay.run(LOG)
        assert "uses PostgreSQL" in (await command("backup", tmp_path, "--data", data)).err
        monkeypatch.setenv("RELAY_DATABASE_URL", postgres_url)
        refused = await command("restore", tmp_path / "b", "--data", tmp_path / "new", "--replace")
        assert "has tables already" in refused.err
        assert (await relay.job(job.id)).status == "succeeded"
