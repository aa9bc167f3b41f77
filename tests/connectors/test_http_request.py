"""http.request: what goes on the wire, and what the step publishes."""

import email
import gzip
import hashlib
import os
import zlib
from urllib.parse import parse_qs

import pytest

from tests.connectors.web import call, ending, entries_of, http, log
from tests.harness import eventually, workflow
from tests.simulators.server import CutBody, Hang, LoopbackServer, Reply

AWKWARD = 'a "b" & c/d?e#f=ž\n${job.id}'
LONG_ID = 9007199254740993123


async def test_it_publishes_status_headers_body_and_json(node, server):
    server.fail("*", "*", Reply(201, {"id": LONG_ID}, {"X-Trace": "t1"}))
    outputs = (await call(node, server.url)).outputs
    assert (outputs["status"], outputs["headers"]["x-trace"]) == (201, "t1")
    assert (outputs["body"], outputs["json"]) == (f'{{"id": {LONG_ID}}}', {"id": LONG_ID})


ANSWERS = {
    "a +json type with a BOM": (b'\xef\xbb\xbf{"a": 1}', "application/cloudevents+json", "", {"a": 1}),
    "JSON under another label": (b'{"a": 1}', "text/plain", "", {"a": 1}),
    "Latin-1": ('["é"]'.encode("latin-1"), "application/json; charset=ISO-8859-1", "", ["é"]),
    "an unknown charset": (b"[1]", "application/json; charset=nonsense", "", [1]),
    "gzip": (gzip.compress(b"[1]"), "application/json", "gzip", [1]),
    "deflate": (zlib.compress(b"[1]"), "application/json", "deflate", [1]),
    "bare deflate": (zlib.compress(b"[1]", wbits=-15), "application/json", "deflate", [1]),
    "broken JSON": (b'{"a": ', "application/json", "", None),
    "an error in its own words": (b'{"ok": false}', "application/json", "", {"ok": False}),
    "bytes": (b"\x00\xff\xfe", "application/octet-stream", "", None),
    "nothing": (b"", "application/json", "", None),
}


async def test_a_2xx_is_a_success_whatever_its_body_is(node, server):
    await node.apply(workflow({"call": http(server.url, "POST")}))
    for name, (body, label, packing, parsed) in ANSWERS.items():
        server.fail("*", "*", Reply(200, body, {"content-type": label, "content-encoding": packing}))
        job = await node.finished(await node.start())
        assert (job.status, job.step["call"].outputs["json"]) == ("succeeded", parsed), name


async def test_accept_statuses_are_successes(node, server):
    server.fail("*", "*", Reply(503, {"why": "works"}))
    outputs = (await call(node, server.url, "POST", accept_statuses=[503])).outputs
    assert (outputs["status"], outputs["json"], len(server.requests)) == (503, {"why": "works"}, 1)


async def test_head_and_options_are_reads(node, server, waits):
    for method in ("HEAD", "options"):
        server.fail(method.upper(), "*", Reply(502))
        assert ending(await call(node, server.url, method)) == "succeeded"
    assert [each.method for each in server.requests] == ["HEAD", "HEAD", "OPTIONS", "OPTIONS"]


async def test_an_error_path_can_quote_the_status_and_body_even_when_there_was_no_answer(node, server, waits):
    server.stop()
    steps = {
        "call": http(server.url, next={"error": "tell"}),
        "tell": log("${error.http.status}:${error.http.body}"),
    }
    assert (await node.run(steps)).step["tell"].outputs == {"message": "0:"}


async def test_values_in_the_path_and_query_are_percent_encoded(node, server):
    url = server.url + "/files/${trigger.payload}/x?name=${trigger.payload}"
    query = {"also": "${trigger.payload}", "tag": [1, True], "left_out": None}
    await call(node, url, query=query, payload=AWKWARD)
    [request] = server.requests
    assert request.path == f"/files/{AWKWARD}/x"
    assert parse_qs(request.query) == {"name": [AWKWARD], "also": [AWKWARD], "tag": ["1", "true"]}


async def test_a_value_cannot_climb_out_of_its_place_in_the_path(node, server):
    await call(node, server.url + "/files/${trigger.payload}/x", payload="..")
    assert "/x" not in [each.path for each in server.requests]


async def test_only_a_reference_at_the_very_start_supplies_the_host(node, server):
    assert ending(await call(node, "${trigger.payload}/a", payload=f"{server.url}/base")) == "succeeded"
    with pytest.raises(AssertionError, match="host"):
        await call(node, "http://${trigger.payload}/a", payload=f"127.0.0.1:{server.port}")
    assert [each.path for each in server.requests] == ["/base/a"]


@pytest.mark.parametrize("url", ["", "files/a", "ftp://127.0.0.1/", "http://127.0.0.1:99999/", "http://"])
async def test_an_unusable_url_is_a_configuration_error(node, url):
    assert ending(await call(node, "${trigger.payload.url}", payload={"url": url})) == "configuration"


async def test_headers_are_sent_and_a_line_break_in_one_is_an_error(node, server):
    headers = {"X-Title": "${trigger.payload}", "Accept": "text/csv"}
    await call(node, server.url, headers=headers, payload="Žluť")
    step = await call(node, server.url, headers=headers, payload="a\r\nX-Other: b")
    [request] = server.requests
    assert request.headers["x-title"].encode("latin-1").decode() == "Žluť"
    assert request.headers.getlist("accept") == ["text/csv"]
    assert (ending(step), "line break" in step.error.message) == ("configuration", True)


async def test_json_form_and_text_bodies_carry_any_value_unchanged(node, server):
    fields = {"text": "${trigger.payload.text}", "id": "${trigger.payload.id}"}
    steps = {
        "as_json": http(server.url, "POST", json=fields, next="as_form"),
        "as_form": http(server.url, "POST", form=fields, next="as_text"),
        "as_text": http(server.url, "POST", text="${trigger.payload.text}"),
    }
    await node.run(steps, {"text": AWKWARD, "id": LONG_ID})
    as_json, as_form, as_text = server.requests
    assert as_json.json() == {"text": AWKWARD, "id": LONG_ID}
    assert parse_qs(as_form.body.decode()) == {"text": [AWKWARD], "id": [str(LONG_ID)]}
    assert as_text.body.decode() == AWKWARD
    assert [each.headers["content-type"] for each in server.requests] == [
        "application/json",
        "application/x-www-form-urlencoded",
        "text/plain; charset=utf-8",
    ]


async def test_two_bodies_are_refused(node, server):
    with pytest.raises(AssertionError, match="one body"):
        await call(node, server.url, "POST", json={}, text="a")


async def test_a_file_is_streamed_and_sent_whole_on_each_attempt(node, server, waits, tmp_path):
    (file := tmp_path / "clip.mp4").write_bytes(content := os.urandom(3 << 20))
    server.fail("*", "*", Reply(503, after=True))
    assert ending(await call(node, server.url, "PUT", file=str(file), repeatable=True)) == "succeeded"
    assert [each.notes["sha256"] for each in server.requests] == [hashlib.sha256(content).hexdigest()] * 2
    assert server.requests[0].headers["content-type"] == "video/mp4"


async def test_a_missing_or_empty_file_is_not_sent(node, server, tmp_path):
    file = tmp_path / "clip.mov"
    assert ending(await call(node, server.url, "PUT", file=str(file))) == "not_found"
    file.touch()
    assert ending(await call(node, server.url, "PUT", file=str(file))) == "empty_source"
    assert not server.requests
    assert ending(await call(node, server.url, "PUT", file=str(file), allow_empty=True)) == "succeeded"


async def test_a_multipart_form_has_its_fields_and_files(node, server, tmp_path):
    (file := tmp_path / 'it\'s "x".mov').write_bytes(b"\x00movie\r\n")
    await call(node, server.url, "POST", multipart={"title": "Žluť"}, multipart_files={"media": str(file)})
    [request] = server.requests
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    title, media = email.message_from_bytes(head + request.body).get_payload()
    assert title.get_payload(decode=True).decode() == "Žluť"
    assert (media.get_filename(), media.get_payload(decode=True)) == ("it's %22x%22.mov", b"\x00movie\r\n")


async def test_an_answer_over_16_mib_once_unpacked_needs_save_to(node, server, tmp_path):
    size = (16 << 20) + 1
    server.fail("*", "*", Reply(200, gzip.compress(bytes(size), 1), {"content-encoding": "gzip"}), times=None)
    step = await call(node, server.url)
    assert (ending(step), "save_to" in step.error.message, len(server.requests)) == ("bad_response", True, 1)
    step = await call(node, server.url, save_to=str(tmp_path / "big"))
    assert step.outputs["size"] == (tmp_path / "big").stat().st_size == size


async def test_a_cookie_that_a_server_sets_is_not_shown_and_can_be_sent_back(node, server):
    server.fail("GET", "/in", Reply(200, headers={"Set-Cookie": "session=s3ss10n"}))
    back = http(server.url, headers={"Cookie": "${steps.call.headers['set-cookie']}"})
    job = await node.run({"call": http(f"{server.url}/in", next="back"), "back": back})
    assert server.requests[1].headers["cookie"] == "session=s3ss10n" and "s3ss10n" not in str(job)


async def test_an_answer_just_under_16_mib_is_published(node, server):
    server.fail("*", "*", Reply(200, {"text": "a" * (15 << 20)}))
    steps = {"call": http(server.url, next="tell"), "tell": log("${steps.call.json.text | length}")}
    assert (await node.run(steps)).step["tell"].outputs == {"message": str(15 << 20)}


async def test_a_download_that_is_cut_short_is_fetched_again_and_carried_on(node, server, waits, tmp_path):
    server.fail("*", "*", CutBody())
    steps = {"call": http(f"{server.url}/a%20b.json", save_to=f"{tmp_path}/new/", next="tell")}
    job = await node.run(steps | {"tell": log("${item.name}")})
    assert (job.step["tell"].outputs, len(server.requests)) == ({"message": "a b.json"}, 2)
    assert {each.name: each.read_text() for each in (tmp_path / "new").iterdir()} == {
        "a b.json": '{"ok":true}'
    }


async def test_a_failed_or_cancelled_download_leaves_the_old_file_and_nothing_else(node, server, tmp_path):
    (file := tmp_path / "a.mov").write_text("old")
    server.fail("*", "*", Reply(404, "No such file"))
    assert ending(await call(node, server.url, save_to=str(file))) == "not_found"
    server.fail("*", "*", hang := Hang())
    job_id = await node.start()
    await eventually(hang.reached.is_set)
    await node.call("CancelJobs", ids=[job_id])
    assert (await node.finished(job_id)).status == "cancelled"
    await eventually(lambda: list(tmp_path.iterdir()) == [file])
    assert (file.read_text(), await entries_of(node, job_id)) == ("old", [])


async def test_a_destination_that_cannot_be_written_costs_no_send(node, server, tmp_path):
    (tmp_path / "file").touch()
    step = await call(node, server.url, "POST", save_to=f"{tmp_path}/file/answer")
    assert (ending(step), server.requests) == ("conflict", [])


async def test_an_answer_is_not_saved_through_a_symbolic_link(node, server, tmp_path):
    (real := tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(real)
    step = await call(node, server.url, "POST", save_to=f"{tmp_path}/link/answer")
    assert (ending(step), server.requests, list(real.iterdir())) == ("permission", [], [])


async def test_an_unfinished_download_is_not_copied_with_its_folder(node, tmp_path):
    (card := tmp_path / "card").mkdir()
    (card / "a.mov").write_text("whole")

    async def stalls(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"half", "more_body": True})
        while (await receive())["type"] != "http.disconnect":
            pass

    with LoopbackServer(stalls) as server:
        await node.apply(workflow({"call": http(server.url, save_to=f"{card}/b.mov")}, id="fetching"))
        job_id = await node.start("fetching")
        await eventually(lambda: len(list(card.iterdir())) == 2)
        await node.run(
            {"copy": {"type": "file.copy", "with": {"source": str(card), "to": f"{tmp_path}/copy"}}}
        )
        await node.call("CancelJobs", ids=[job_id])
        await eventually(lambda: len(list(card.iterdir())) == 1)
    assert [each.name for each in (tmp_path / "copy").iterdir()] == ["a.mov"]


REDIRECTED_WRITES = {
    303: ("succeeded", ["POST", "GET"]),
    302: ("bad_response", ["POST"]),
    307: ("succeeded", ["POST", "POST"]),
    301: ("bad_response", ["POST"]),
}


@pytest.mark.parametrize("status", REDIRECTED_WRITES)
async def test_a_write_follows_a_redirect_only_as_the_status_allows(node, server, status):
    server.fail("POST", "/old", Reply(status, headers={"location": "/new"}))
    step = await call(node, f"{server.url}/old", "POST", json=1)
    assert (ending(step), [each.method for each in server.requests]) == REDIRECTED_WRITES[status]


async def test_a_write_is_not_repeated_to_another_origin(node, server, other_server):
    server.fail("*", "*", Reply(307, headers={"location": other_server.url}))
    assert (ending(await call(node, server.url, "POST", json=1)), other_server.requests) == (
        "bad_response",
        [],
    )


async def test_a_circle_of_redirects_ends(node, server):
    server.fail("*", "*", Reply(302, headers={"location": "/"}), times=None)
    assert (ending(await call(node, server.url)), len(server.requests)) == ("bad_response", 11)


async def test_no_cookie_is_kept(node, server):
    server.fail("*", "*", Reply(200, headers={"set-cookie": "who=first"}))
    for _ in range(2):
        await call(node, server.url)
    assert "cookie" not in server.requests[1].headers


async def test_a_rehearsal_makes_reads_and_no_writes(node, server, tmp_path):
    steps = {
        "read": http(f"{server.url}/read", next="write"),
        "write": http(f"{server.url}/write", "POST", next="save"),
        "save": http(f"{server.url}/save", save_to=str(tmp_path / "a"), next="tell"),
        "tell": log("${item.name}"),
    }
    assert (await node.rehearse(workflow(steps))).status == "succeeded"
    assert ([each.path for each in server.requests], list(tmp_path.iterdir())) == (["/read"], [])
