"""save_to replaces no file unless told to, and never costs a second write."""

import pytest

from tests.connectors.web import call, ending, entries_of, http, log
from tests.harness import NodeProcess, eventually, workflow
from tests.simulators.server import Call, Drop, Hang, LoopbackServer, Reply


def held(folder):
    return {each.name: each.read_text() for each in folder.iterdir()}


@pytest.fixture
def taken(tmp_path, server):
    """A file that exists, and a server that has other content for it."""
    server.fail("*", "*", Reply(200, "served"), times=None)
    (file := tmp_path / "cut.edl").write_text("ours")
    return file


async def test_a_download_leaves_a_file_with_other_content_alone(node, server, taken):
    step = await call(node, f"{server.url}/cut.edl", save_to=f"{taken.parent}/")
    assert (ending(step), held(taken.parent)) == ("conflict", {"cut.edl": "ours"})
    assert str(taken) in step.error.message and "if_exists" in step.error.message


async def test_a_download_of_what_is_there_already_succeeds(node, server, taken):
    taken.write_text("served")
    before = taken.stat()
    step = await call(node, server.url, save_to=str(taken))
    assert (step.outputs["path"], step.outputs["size"], taken.stat().st_ino) == (str(taken), 6, before.st_ino)


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    ("if_exists", "contents", "carried"),
    [
        ("skip", ["ours"], "ours"),
        ("rename", ["ours", "served"], "served"),
        ("overwrite", ["served"], "served"),
    ],
)
async def test_if_exists_chooses(node, server, taken, method, if_exists, contents, carried):
    fetch = http(server.url, method, save_to=str(taken), if_exists=if_exists, next="tell")
    job = await node.run({"call": fetch, "tell": log("${item.name}")})
    files = held(taken.parent)
    assert (sorted(files.values()), files[job.step["tell"].outputs["message"]]) == (contents, carried)
    assert (job.step["call"].outputs["skipped"], len(server.requests)) == (if_exists == "skip", 1)


@pytest.mark.parametrize("promise", [{}, {"idempotency_header": "Idempotency-Key"}])
async def test_a_write_is_not_sent_until_its_answer_has_a_place(node, server, taken, promise):
    job = await node.run({"call": http(server.url, "POST", save_to=str(taken), **promise)})
    assert (job.reason, server.requests, held(taken.parent)) == ("conflict", [], {"cut.edl": "ours"})
    taken.unlink()
    await node.call("ResumeJobs", ids=[job.id])
    await node.until(job.id, lambda job: job.status == "succeeded")
    assert (len(server.requests), held(taken.parent)) == (1, {"cut.edl": "served"})


async def test_a_name_taken_during_a_write_loses_neither_file_and_sends_no_second_write(
    node, server, tmp_path
):
    file = tmp_path / "receipt.json"
    server.fail("POST", "*", Call(lambda request: file.write_text("theirs")))
    job = await node.run({"call": http(server.url, "POST", save_to=str(file))})
    [spare] = set(tmp_path.iterdir()) - {file}
    assert (job.reason, file.read_text(), spare.read_text()) == ("conflict", "theirs", '{"ok":true}')
    assert str(spare) in job.message
    await node.call("ResumeJobs", ids=[job.id])
    await node.until(job.id, lambda job: job.status == "failed" and job.step["call"].logs)
    assert len(server.requests) == 1


@pytest.mark.parametrize(("method", "status"), [("GET", 204), ("HEAD", 200)])
async def test_an_answer_with_no_file_replaces_nothing(node, server, tmp_path, method, status):
    (file := tmp_path / "a.mov").write_text("master")
    server.fail("*", "*", Reply(status))
    step = await call(node, server.url, method, save_to=str(file), if_exists="overwrite")
    assert (ending(step), held(tmp_path)) == ("bad_response", {"a.mov": "master"})


async def test_two_jobs_that_race_for_a_name_do_not_replace_each_other(node, server, tmp_path):
    server.fail("GET", "/slow", hang := Hang())
    server.fail("GET", "/quick", Reply(200, "first"))
    await node.apply(workflow({"call": http(f"{server.url}/slow", save_to=f"{tmp_path}/a")}, id="slow"))
    slow = await node.start("slow")
    await eventually(hang.reached.is_set)
    assert ending(await call(node, f"{server.url}/quick", save_to=f"{tmp_path}/a")) == "succeeded"
    hang.release()
    assert ((await node.finished(slow)).reason, held(tmp_path)) == ("conflict", {"a": "first"})


@pytest.mark.parametrize("saves", [True, False])
async def test_no_step_goes_on_with_an_answer_that_was_lost(node, server, tmp_path, saves):
    server.fail("POST", "*", Drop(after=True))
    settings = {"save_to": f"{tmp_path}/answer"} if saves else {}
    steps = {"call": http(server.url, "POST", next="use", **settings), "use": log("${steps.call.body}")}
    job = await node.run(steps)
    [entry] = await entries_of(node, job.id)
    await node.call("ResolveOutcome", id=entry.id, applied=True)
    job = await node.until(job.id, lambda job: job.ended_at and job.reason != "outcome_unknown")
    assert (job.reason, len(server.requests)) == ("bad_response" if saves else "missing_value", 1)


async def test_a_download_that_a_kill_breaks_off_ends_whole_and_leaves_nothing_else(tmp_path):
    asked = []

    async def stalls_once(scope, receive, send):
        asked.append(scope["path"])
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"whole", "more_body": len(asked) == 1})
        while (await receive())["type"] != "http.disconnect":
            pass

    (folder := tmp_path / "in").mkdir()
    with LoopbackServer(stalls_once) as server:
        async with NodeProcess(tmp_path) as process:
            await process.client.apply(workflow({"call": http(server.url, save_to=f"{folder}/a.mov")}))
            job_id = await process.client.start()
            await eventually(lambda: list(folder.iterdir()))
            await process.restart()
            job = await process.client.finished(job_id)
    assert (job.status, held(folder), len(asked)) == ("succeeded", {"a.mov": "whole"}, 2)
