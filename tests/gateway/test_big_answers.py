"""One caller's big answers hold up nobody else."""

import asyncio
import threading
import time

from hypothesis import given
from hypothesis import strategies as st

from relay.gateway import api
from relay.shared.signed_links import ANY_GRANT, NAMED_GRANT, without_grants
from tests.gateway.visitors import over_http, signed_in
from tests.harness import eventually
from tests.hooks.hooked import hooked, job_of

PIECES = [*'\\"/&#%?=:@, ', "sig", "token", "3f", "3d", "u0026", "://", "a1" * 12, "/eyJabcde.b.c", "x" * 300]


@given(st.lists(st.sampled_from(PIECES)).map("".join), st.integers(500, 520))
def test_hiding_in_stretches_finds_what_one_search_finds(text, lead):
    text = "/" * lead + text + "?sig=a" + text

    def hidden(match):
        start, end = match.span(match.lastindex)
        return text[match.start() : start] + "!" + text[end : match.end()]

    for grant in (ANY_GRANT, NAMED_GRANT):
        assert without_grants(text, "!", grant) == grant.sub(hidden, text)


def test_other_threads_run_while_a_long_text_without_links_is_searched():
    searching = threading.Thread(target=without_grants, args=('{"path":"/a/b?c=d"},' * 300_000,))
    searching.start()
    turns = 0
    while searching.is_alive():
        time.sleep(0.001)
        turns += 1
    assert turns > 5


async def test_webhooks_health_sign_in_and_others_answers_go_on_while_a_viewers_answers_queue(
    sqlite_relay, monkeypatch
):
    relay, began, go_on, really = sqlite_relay, [], threading.Event(), api.hide_grants
    await relay.apply(hooked())
    large = {"text": "a" * 100_000}
    job = await job_of(relay, await relay.http.post("/hooks/flow", json=large))
    token = (await relay.call("CreateToken", name="wall", role="ROLE_VIEWER")).secret

    def slowly(method, answer):
        if method.name == "GetJob":
            began.append(method)
            assert go_on.wait(60)
        really(method, answer)

    monkeypatch.setattr(api, "hide_grants", slowly)
    # More than the event loop's pool has threads.
    big = asyncio.gather(*(over_http(relay, "GetJob", token, id=job.id) for _ in range(40)))
    await eventually(lambda: len(relay.node.services["gateway"]._api._under_way) == 40 and began)
    try:
        assert (await job_of(relay, await relay.http.post("/hooks/flow", json=large))).status == "succeeded"
        assert (await relay.http.get("/readyz")).status_code == 200
        async with signed_in(relay, "ana", "ROLE_VIEWER") as browser:
            assert (await browser.call("ListJobs")).status_code == 200
        assert len(began) == 1
    finally:
        go_on.set()
    assert {each.status_code for each in await big} == {200}
