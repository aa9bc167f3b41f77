import asyncio
import hashlib
import hmac
import json
from base64 import b64encode

import pytest
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse

from relay.shared import clock
from relay.shared.steps.types.hooks import Webhook
from tests.gateway.stored import everything_stored
from tests.harness import eventually
from tests.hooks.hooked import SECRET, feed, hooked, job_of, states
from tests.simulators.server import LoopbackServer

BOM = b"\xef\xbb\xbf"
MIB = 1 << 20


def signature(body, secret=SECRET):
    return hmac.digest(secret.encode(), body, hashlib.sha256)


async def guard(relay, **values):
    await relay.credential("hook", "webhook_secret", secret=SECRET, **values)
    await relay.apply(hooked(credential="hook"))


async def status(relay, headers=None, content=b"{}", path="/hooks/flow"):
    return (await relay.http.post(path, headers=headers, content=content)).status_code


async def test_a_post_is_accepted_once_its_job_is_on_disk(relay):
    await relay.apply(hooked())
    answer = await relay.http.post(
        "/hooks/flow", json={"title": "Dailies"}, headers={"X-Origin": "edit-bay-4"}
    )
    (job,) = await relay.jobs()
    assert answer.json() == {"accepted": True, "workflow": "flow", "run_id": job.id}
    job = await job_of(relay, answer)
    assert (job.status, job.trigger["payload"]) == ("succeeded", {"title": "Dailies"})
    assert (job.trigger["type"], job.trigger["node_id"]) == ("trigger.webhook", "start")
    assert "edit-bay-4" not in await everything_stored(relay)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"auth": "none", "credential": "x"},
        *({"auth": "none", "path": p} for p in ("a b", "a/../b", "a?b")),
    ],
)
def test_a_webhook_must_say_who_may_call_and_have_a_path_that_fits_an_address(settings):
    with pytest.raises(ValidationError):
        Webhook.model_validate(settings)


async def test_a_path_may_have_several_parts_and_stray_slashes(sqlite_relay):
    await sqlite_relay.apply(hooked(auth="none", path="/ingest/caméra/"))
    for path, expected in (
        ("ingest/caméra", 202),
        ("ingest/cam%C3%A9ra/", 202),
        ("flow", 404),
        ("%00%ff", 404),
    ):
        assert await status(sqlite_relay, path=f"/hooks/{path}") == expected
    assert (await states(sqlite_relay))["flow", "start"].url == f"{sqlite_relay.url}/hooks/ingest/cam%C3%A9ra"


async def test_the_secret_comes_as_a_bearer_token_a_header_or_a_signature(sqlite_relay):
    await guard(sqlite_relay, signature_header="X-Hub-Signature-256")
    digest = signature(b"{}")
    right = [{"Authorization": f"{scheme} {SECRET}"} for scheme in ("Bearer", "bearer")]
    right += [{"X-Relay-Secret": SECRET}, {"X-Relay-Secret": SECRET, "Authorization": "Bearer a-proxys-own"}]
    forms = (digest.hex(), digest.hex().upper(), f"sha256={digest.hex()}", b64encode(digest))
    right += [{"X-Hub-Signature-256": form} for form in forms]
    wrong = [
        {},
        {"Authorization": "Bearer"},
        {"Authorization": f"Bearer {sqlite_relay.token}"},
        {"X-Relay-Secret": SECRET[:-1]},
        {"X-Relay-Secret": b"\xff\xfe"},
        {"X-Relay-Secret": ""},
        {"X-Hub-Signature-256": signature(b"{ }").hex()},
        {"X-Hub-Signature-256": SECRET},
        {"X-Signature": digest.hex()},
    ]
    assert [await status(sqlite_relay, each) for each in right] == [202] * len(right)
    assert [await status(sqlite_relay, each) for each in wrong] == [401] * len(wrong)
    assert len(await sqlite_relay.jobs()) == len(right)


async def test_a_signed_body_with_a_bom_is_parsed_and_signed_over_its_raw_bytes(relay):
    await guard(relay, signature_header="X-Signature")
    body = BOM + b'{"specversion": "1.0"}'
    headers = {"Content-Type": "application/cloudevents+json", "X-Signature": signature(body).hex()}
    job = await job_of(relay, await relay.http.post("/hooks/flow", content=body, headers=headers))
    assert job.trigger["payload"] == {"specversion": "1.0"}
    assert await status(relay, {"X-Signature": signature(body[3:]).hex()}, body) == 401


async def test_rotation_keeps_the_old_secret_for_the_chosen_time(relay):
    await guard(relay, signature_header="X-Signature")
    await relay.call(
        "SetCredential", id="hook", values_json='{"secret": "the-new-secret"}', keep_old_seconds=600
    )
    old = [{"X-Relay-Secret": SECRET}, {"X-Signature": signature(b"{}").hex()}]

    async def takes_the_new():
        return await status(relay, {"X-Relay-Secret": "the-new-secret"}) == 202

    await eventually(takes_the_new)
    assert [await status(relay, each) for each in old] == [202, 202]
    clock.advance(601)
    assert [await status(relay, each) for each in old] == [401, 401]
    assert await takes_the_new()


async def test_the_body_is_any_one_json_value_whatever_its_type_says(sqlite_relay):
    await sqlite_relay.apply(hooked())
    deepest = b"[" * 100 + b"]" * 100
    for body, payload in [
        (b"", {}),
        (BOM + b" \r\n", {}),
        (b"null", None),
        (b'"text"', "text"),
        (b'[1, {"a": "\\u0000\\ud83c"}]', [1, {"a": "\0\ud83c"}]),
        ('{"a": "é"}'.encode("utf-16"), {"a": "é"}),
        (deepest, json.loads(deepest)),
        (b'"' + b"x" * (MIB - 2) + b'"', "x" * (MIB - 2)),
    ]:
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        job = await job_of(
            sqlite_relay, await sqlite_relay.http.post("/hooks/flow", content=body, headers=form)
        )
        assert (job.status, job.trigger["payload"] == payload) == ("succeeded", True), body[:20]


async def test_a_field_is_looked_for_in_the_body_and_then_in_the_query(sqlite_relay):
    values = {name: f"${{trigger.payload.{name}}}" for name in ("a", "b", "tag")} | {
        "all": "${trigger.payload}"
    }
    await sqlite_relay.apply(hooked({"keep": {"type": "vars.set", "with": {"values": values}}}))
    answer = await sqlite_relay.http.post(
        "/hooks/flow?a=query&b=caf%C3%A9+noir&tag=1&tag=2", json={"a": "body"}
    )
    job = await job_of(sqlite_relay, answer)
    assert job.step["keep"].outputs == {
        "a": "body",
        "b": "café noir",
        "tag": ["1", "2"],
        "all": {"a": "body"},
    }


async def test_a_19_digit_id_reaches_an_http_step_unchanged(relay):
    async def take(scope, receive, send):
        await Request(scope, receive).body()
        await JSONResponse({})(scope, receive, send)

    with LoopbackServer(take) as sink:
        post = {"method": "POST", "url": sink.url + "/${trigger.payload.id}", "json": "${trigger.payload}"}
        await relay.apply(hooked({"post": {"type": "http.request", "with": post}}))
        await job_of(relay, await relay.http.post("/hooks/flow", content=b'{"id": 9007199254740993123}'))
        (request,) = sink.received()
        assert (request.path, json.loads(request.body)) == (
            "/9007199254740993123",
            {"id": 9007199254740993123},
        )


async def test_a_repeated_idempotency_key_gets_the_first_job_for_24_hours(relay):
    await relay.apply(hooked())
    await relay.apply(hooked(id="other"))

    async def run_id(key, path="flow"):
        return (await relay.http.post(f"/hooks/{path}", headers={"Idempotency-Key": key})).json()["run_id"]

    (first,) = set(await asyncio.gather(*(run_id("order-17") for _ in range(10))))
    assert first not in (await run_id("order-18"), await run_id("order-17", "other"))
    await relay.restart()
    clock.advance(23 * 3600)
    assert await run_id("order-17") == first
    assert "Idempotency-Key" in (await feed(relay))[0].cause
    assert len(await relay.jobs()) == 3
    clock.advance(2 * 3600)
    assert await run_id("order-17") != first


async def test_refusals_are_json_with_a_cause_start_nothing_and_show_in_the_feed(relay):
    await guard(relay)

    async def in_chunks():
        for _ in range(17):
            yield b" " * (MIB // 16)

    cases = [
        ("POST", b'{"a": 1,\n  oops}', 400, "line 2, column 3"),
        ("POST", b"{} {}", 400, "column 4"),
        ("POST", b'{"a": "\xff"}', 400, "byte 7"),
        ("POST", b'{"a": NaN}', 400, "NaN"),
        ("POST", b"[" * 101 + b"]" * 101, 400, "deeper than 100"),
        ("POST", b"[" * 500_000, 400, "deeper than 100"),
        ("GET", b"", 405, "takes POST"),
        ("POST", b" " * (MIB + 1), 413, "1 MiB"),
        ("POST", in_chunks(), 413, "1 MiB"),
    ]
    for method, body, expected, cause in cases:
        answer = await relay.http.request(
            method, "/hooks/flow", content=body, headers={"X-Relay-Secret": SECRET}
        )
        assert (answer.status_code, answer.json()["accepted"]) == (expected, False)
        assert cause in answer.json()["error"]
        assert answer.headers.get("allow") == ("POST" if expected == 405 else None)
    await relay.call("SetEnabled", id="flow", enabled=False)
    assert await status(relay, {"X-Relay-Secret": SECRET}) == 404
    assert await relay.jobs() == []
    cases.append(("POST", b"", 404, "No enabled workflow"))
    for entry, (method, _, expected, cause) in zip(reversed(await feed(relay)), cases, strict=True):
        assert (entry.method, entry.path, entry.status, entry.job_id) == (method, "/hooks/flow", expected, "")
        assert cause in entry.cause


async def test_an_oversized_body_is_refused_before_any_of_it_is_sent(sqlite_relay):
    await sqlite_relay.apply(hooked())
    reader, writer = await asyncio.open_connection(*sqlite_relay.node.config.http.split(":"))
    writer.write(b"POST /hooks/flow HTTP/1.1\r\nHost: x\r\nContent-Length: 5000000000\r\n\r\n")
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_a_body_that_is_cut_off_starts_nothing(sqlite_relay):
    await sqlite_relay.apply(hooked())
    reader, writer = await asyncio.open_connection(*sqlite_relay.node.config.http.split(":"))
    writer.write(b"POST /hooks/flow HTTP/1.1\r\nHost: x\r\nContent-Length: 6\r\n\r\n123")
    writer.write_eof()
    await reader.read()
    writer.close()
    whole = await job_of(sqlite_relay, await sqlite_relay.http.post("/hooks/flow", content=b"123456"))
    assert [job.id for job in await sqlite_relay.jobs()] == [whole.id]


async def test_a_full_queue_is_429_with_retry_after_and_a_paused_node_still_accepts(relay):
    await relay.apply(hooked())
    await relay.settings(queue_limit=2, paused=True)
    first = await relay.http.post("/hooks/flow", headers={"Idempotency-Key": "first"})

    async def refused():
        answer = await relay.http.post("/hooks/flow")
        return answer if answer.status_code != 202 else None

    answer = await eventually(refused)
    assert (answer.status_code, int(answer.headers["retry-after"]) > 0) == (429, True)
    assert (await relay.http.post("/hooks/flow", headers={"Idempotency-Key": "first"})).json() == first.json()
    await relay.settings(paused=False)
    await relay.idle()
    assert await status(relay) == 202


async def test_the_feed_keeps_the_latest_100_across_a_restart(relay):
    await relay.apply(hooked())
    await asyncio.gather(*(relay.http.put("/hooks/flow") for _ in range(60)))
    assert len(await feed(relay)) == 60
    await asyncio.gather(*(relay.http.get("/hooks/flow") for _ in range(60)))
    job = await job_of(relay, await relay.http.post("/hooks/flow?private=value"))
    await relay.restart()
    newest, *others = await feed(relay)
    assert (newest.status, newest.job_id, newest.path, dict(newest.headers)) == (
        202,
        job.id,
        "/hooks/flow",
        {},
    )
    assert [each.method for each in others] == ["GET"] * 60 + ["PUT"] * 39
    assert (await everything_stored(relay)).count("'PUT'") == 39


async def test_a_test_takes_one_request_and_shows_its_headers_but_none_that_may_be_secret(relay):
    await guard(relay, signature_header="X-Proof")
    draft = hooked({"draft": {"type": "log", "with": {"message": "new"}}}, credential="hook")
    await relay.call("StartTest", source=json.dumps(draft), workflow="flow")
    await eventually(lambda: any(each.test_id for each in relay.node.services["trigger"].core.intake.armed))
    secret_headers = {
        "authorization": "first-value",
        "proxy-authorization": "second-value",
        "cookie": "third=value",
        "x-api-key": "fourth-value",
        "x-relay-secret": SECRET,
        "x-proof": "fifth-value",
        "x-csrf-token": "sixth-value",
        "x-note": f"the secret is {SECRET}",
        "x-forwarded-user": "Basic YW5hOnBhc3N3b3Jk",
        "x-assertion": "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbmEifQ.",
        "x-key-id": "AKIA" + "EXAMPLE0" * 2,
        "referer": "https://ana:hunter22@mam.example/",
    }
    tested = await job_of(
        relay, await relay.http.post("/hooks/flow", headers=secret_headers | {"X-Event": "ready"})
    )
    normal = await job_of(relay, await relay.http.post("/hooks/flow", headers={"X-Relay-Secret": SECRET}))
    assert [(job.mode, job.steps[-1].slug) for job in (tested, normal)] == [
        ("test", "draft"),
        ("production", "say"),
    ]

    after, shown = await feed(relay)
    assert (shown.headers["x-event"], set(shown.omitted_headers)) == ("ready", set(secret_headers))
    assert not after.headers and not after.omitted_headers
    stored = await everything_stored(relay)
    assert [value for value in secret_headers.values() if value in stored] == []


async def test_a_replay_runs_a_requests_body_and_query_again_with_no_new_request(sqlite_relay):
    relay = sqlite_relay
    await relay.apply(hooked())
    first = await job_of(relay, await relay.http.post("/hooks/flow?reel=7", json={"title": "Dailies"}))
    line = {"message": "${trigger.payload.title} ${trigger.payload.reel}"}
    draft = hooked({"say": {"type": "log", "with": line}})
    replay = await relay.call("StartTest", source=json.dumps(draft), replay_job_id=first.id)
    job = await relay.finished(replay.test.job_id)
    assert (job.mode, job.step["say"].outputs) == ("test", {"message": "Dailies 7"})
    assert [each.job_id for each in await feed(relay)] == [first.id]


async def test_a_path_follows_an_edit_and_two_webhooks_of_one_workflow_keep_their_own_feeds(sqlite_relay):
    relay = sqlite_relay
    await relay.apply(hooked())
    edited = hooked(auth="none", path="new")
    edited["steps"]["other"] = {
        "type": "trigger.webhook",
        "with": {"auth": "none", "path": "b"},
        "next": "say",
    }
    await relay.apply(edited)
    assert [await status(relay, path=f"/hooks/{path}") for path in ("flow", "new")] == [404, 202]
    job = await job_of(relay, await relay.http.post("/hooks/b"))
    assert job.trigger["node_id"] == "other"
    assert [each.path for each in await feed(relay)] == ["/hooks/new"]


async def test_a_draft_that_was_never_saved_listens_only_until_its_test_has_its_request(sqlite_relay):
    relay = sqlite_relay

    async def listening():
        return (await relay.call("GetWebhookAddress", workflow="flow")).listening

    assert not await listening()
    await relay.call("StartTest", source=json.dumps(hooked() | {"enabled": False}))
    assert await listening()
    answers = await asyncio.gather(*(status(relay) for _ in range(5)))
    assert sorted(answers) == [202, 404, 404, 404, 404]
    assert not await listening()


async def test_a_draft_with_another_secret_leaves_the_saved_webhooks_callers_alone(sqlite_relay):
    relay = sqlite_relay
    await relay.credential("next", "webhook_secret", secret="the-drafts-secret")
    await guard(relay)
    await relay.call("StartTest", source=json.dumps(hooked(credential="next")), workflow="flow")
    await states(relay)
    for secret, mode in ((SECRET, "production"), ("the-drafts-secret", "test")):
        job = await job_of(relay, await relay.http.post("/hooks/flow", headers={"X-Relay-Secret": secret}))
        assert job.mode == mode


async def test_a_deleted_secret_lets_nobody_in_and_is_a_problem_until_it_is_back(relay):
    await guard(relay)
    await relay.call("DeleteCredential", id="hook")
    (entry,) = await eventually(relay.attention)
    assert (entry.kind, entry.workflow, "'hook'" in entry.message) == ("trigger", "flow", True)
    assert (await states(relay))["flow", "start"].state == "problem"
    assert [await status(relay, {"X-Relay-Secret": each}) for each in (SECRET, "")] == [401, 401]

    await relay.credential("hook", "webhook_secret", secret=SECRET)

    async def healed():
        return not await relay.attention()

    await eventually(healed)
    assert await status(relay, {"X-Relay-Secret": SECRET}) == 202
