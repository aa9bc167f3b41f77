import json

import pytest
from starlette.responses import PlainTextResponse

from tests.delivery.steps import error, outputs, step
from tests.simulators.server import Drop, LoopbackServer, Reply

HOOK = "/services/T000/B000/simulated0webhook0secret0path"
HOSTILE = (
    "<!channel> <@U024BE7LH> @here *bold* [a](http://b.example) <at>Jo</at> {{DATE(2026-01-01T00:00:00Z)}} &"
)


async def webhook(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await PlainTextResponse("ok")(scope, receive, send)


@pytest.fixture
def server():
    with LoopbackServer(webhook) as server:
        yield server


@pytest.fixture
def post(node, server):
    async def post(service, payload=None, **settings):
        await node.credential("chat", "chat", url=server.url + HOOK, service=service)
        return await node.run(
            {"it": step("chat.post", credential="chat", retry_window=30, **settings)}, payload
        )

    return post


async def test_a_value_stays_text_in_slack_and_only_the_author_mentions(server, post):
    value = "${trigger.payload.name}"
    outputs(
        await post("slack", {"name": HOSTILE}, title=value, text=value, mention="here", link="${job.url}")
    )
    body = server.requests[0].json()
    *plain, marked_up = (block["text"] for block in body["blocks"])
    assert [each["type"] for each in plain] == ["plain_text"] * 2 and body["mrkdwn"] is False
    assert "<" not in json.dumps([plain, body["text"]]) and "&lt;!channel&gt;" in plain[1]["text"]
    assert marked_up["text"].startswith("<!here> <http") and marked_up["verbatim"]


async def test_a_value_stays_text_in_teams(server, post):
    outputs(
        await post("teams", {"name": HOSTILE}, text="${trigger.payload.name}", mention=["qc@post.example"])
    )
    card = server.requests[0].json()["attachments"][0]["content"]
    (run,) = card["body"][0]["inlines"]
    assert run["type"] == "TextRun" and run["text"].replace("\u2060", "") == HOSTILE
    assert "<at>" not in run["text"] and "{{DATE" not in run["text"]
    assert [each["mentioned"]["id"] for each in card["msteams"]["entities"]] == ["qc@post.example"]


async def test_a_long_message_is_cut_to_fit_and_says_so(server, post):
    assert outputs(await post("slack", text="<é>" * 2000))["truncated"]
    text = server.requests[0].json()["blocks"][0]["text"]["text"]
    assert 2900 < len(text) <= 3000 and text.endswith("…")


@pytest.mark.parametrize(
    "refusal", [Reply(429), Reply(200, "Microsoft Teams endpoint returned HTTP error 429")]
)
async def test_a_post_is_retried_after_a_refusal_and_never_after_an_unclear_answer(server, post, refusal):
    server.fail("POST", "*", refusal)
    server.fail("POST", "*", Drop(after=True))
    assert error(await post("teams", text="Done")).kind == "outcome_unknown"
    assert len(server.requests) == 2


async def test_a_dead_webhook_is_explained_without_its_address(node, server, post):
    server.fail("POST", "*", Reply(410, "channel_is_archived"))
    job = await post("slack", text="Done")
    assert "channel_is_archived" in error(job).message and HOOK not in repr(job)
    for reply, state in [(Reply(400, "no_text"), "verified"), (Reply(404, "no_service"), "failed")]:
        server.fail("POST", "*", reply)
        assert (await node.call("VerifyCredential", id="chat")).credential.state == state
        assert server.requests[-1].json() == {}
