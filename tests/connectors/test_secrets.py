"""No secret shows, in whatever form a server or a command gives it back."""

import html
import json
from base64 import b64encode, encodebytes, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relay.shared.hiding import HIDDEN, Hider
from relay.shared.signed_links import without_grants
from tests.connectors.web import http, log
from tests.harness import NodeProcess
from tests.harness.ports import free_port
from tests.simulators.server import Drop, Reply

SECRET = "p@ss/w rd+1"
SPELLINGS = {
    "plain": str,
    "in a path": quote,
    "in a query": lambda text: quote(text, safe=""),
    "in a form": quote_plus,
    "encoded twice": lambda text: quote(quote_plus(text), safe=""),
    "in JSON": lambda text: json.dumps(text)[1:-1].replace("/", r"\/"),
    "in HTML": html.escape,
    "Base64": lambda text: b64encode(text.encode()).decode(),
    "URL-safe Base64": lambda text: urlsafe_b64encode(text.encode()).decode().rstrip("="),
    "Base64 in a query": lambda text: quote_plus(b64encode(text.encode())),
}
secrets = st.text(st.characters(codec="utf-8", exclude_categories=["C", "Z"]), min_size=8, max_size=24)


def hiding(secret):
    hider = Hider()
    hider.add(secret)
    return hider.hide


@given(secrets)
def test_any_secret_is_hidden_in_every_spelling(secret):
    hide = hiding(secret)
    for spell in SPELLINGS.values():
        assert hide(f"before {spell(secret)} after") != f"before {spell(secret)} after"
        assert HIDDEN in hide({"nested": [f"before {spell(secret)} after"]})["nested"][0]


@pytest.mark.parametrize("before", range(50, 58))
def test_a_secret_is_hidden_inside_longer_base64_that_is_wrapped(before):
    assert HIDDEN in hiding(SECRET)(encodebytes(b"x" * before + SECRET.encode() + b"more").decode())


@given(secrets)
def test_nothing_shows_of_a_secret_that_was_echoed_into_base64(secret):
    assert hiding(secret)(b64encode(f"{secret}\n".encode()).decode()) == HIDDEN


def test_a_message_keeps_a_presigned_link_whole_unless_the_link_is_the_secret():
    link = f"https://s3.example/proxies/a.mov?X-Amz-Expires=60&X-Amz-Signature={'5e' * 32}"
    hider = Hider()
    hider.add("proxies")
    text = f"{link}, proxies, https://nas.example/proxies {link}"
    assert hider.hide_in_message(text) == f"{link}, {HIDDEN}, https://nas.example/{HIDDEN} {link}"
    hider.add(link)
    assert hider.hide_in_message(f"At {link}.") == f"At {HIDDEN}."


def test_a_short_secret_is_hidden_only_as_a_whole_word():
    assert hiding("pass")("compass, pass, passage") == f"compass, {HIDDEN}, passage"


def test_no_secret_is_too_short_to_hide():
    assert hiding("q7")("password=q7, code q71") == f"password={HIDDEN}, code q71"


@pytest.mark.parametrize("cut", range(45))
def test_a_cut_leaves_no_piece_of_a_secret_or_a_signature_and_changes_nothing_else(cut):
    hider, text = Hider(), "ab QWERTYUIOP cd https://x/?sig=ZXCVBNM ef"
    hider.add("QWERTYUIOP")
    head, tail = hider.head(text, cut), hider.tail(text, cut)
    assert text.startswith(head) and text.endswith(tail) and cut - 12 < min(len(head), len(tail)) <= cut
    assert not any(letter.isupper() for part in (head, tail) for letter in without_grants(hider.hide(part)))


def test_keys_and_numbers_are_hidden_and_other_data_is_left_alone():
    hidden = hiding("81726354")({"81726354": 81726354, "rest": [1, 2.5, None, True]})
    assert hidden == {HIDDEN: HIDDEN, "rest": [1, 2.5, None, True]}


async def test_an_echoed_or_printed_secret_is_nowhere_in_a_nodes_data_log_history_or_metrics(
    tmp_path, server
):
    forms = [spell(SECRET) for spell in SPELLINGS.values()] + [b64encode(f"relay:{SECRET}".encode()).decode()]
    echo = " ".join(forms)
    server.fail("GET", "/echo", Reply(200, {"echo": echo}, {"x-echo": echo}))
    server.fail("GET", "/refuse", Reply(400, echo))
    server.fail(
        "POST", "/move", Reply(307, headers={"location": f"/to/{quote_plus(SECRET)}?p={quote(SECRET)}"})
    )
    server.fail("POST", "/to/*", Drop())
    command = 'printf %s "$KEY" | base64; echo "$KEY" >&2; exit 3'
    steps = {
        "echo": http(f"{server.url}/echo", credential="site", next="refuse"),
        "refuse": http(f"{server.url}/refuse", credential="site", next={"error": "tell"}),
        "tell": log("${error.http.body}") | {"next": "print"},
        "print": {
            "type": "shell.run",
            "with": {"script": command, "secrets": {"KEY": "key"}},
            "next": {"error": "move"},
        },
        "move": http(f"{server.url}/move", "POST", credential="site"),
    }
    metrics = f"127.0.0.1:{free_port()}"
    async with NodeProcess(tmp_path, RELAY_LOG_LEVEL="debug", RELAY_METRICS=metrics) as process:
        relay = process.client
        await relay.credential("site", "http", origin=server.url, username="relay", password=SECRET)
        await relay.credential("key", "secret", secret=SECRET)
        job = await relay.run(steps)
        [entry] = await relay.attention()
        export = await relay.call("GetWorkflow", id="flow")
        figures = (await relay.http.get(f"http://{metrics}/metrics")).raise_for_status().text
    assert job.reason == "outcome_unknown"
    assert all(HIDDEN in str(job.step[slug]) for slug in steps)
    files = [file.read_bytes().decode("latin-1") for file in tmp_path.rglob("*") if file.is_file()]
    everything = "".join([str(job), str(entry), export.source, figures, *files])
    assert [form for form in forms if form in everything] == []
