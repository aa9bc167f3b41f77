"""The simulator keeps the real server's traps, so that a client which falls into one fails its tests."""

import json

import httpx
import pytest

from tests.simulators.catdv import API, CatdvSimulator, seed
from tests.simulators.catdv.library import timecode
from tests.simulators.catdv.sessions import base36

CLIP = f"/clips/{seed.HARBOUR}"


@pytest.fixture
def catdv():
    with CatdvSimulator() as catdv:
        yield catdv


def connect(catdv, api=API):
    return httpx.Client(base_url=catdv.url + api, verify=False, trust_env=False, timeout=30)


def sign_in(catdv, client):
    body = json.dumps({"username": catdv.username, "password": catdv.password})
    return client.post("/session", content=body).json()


@pytest.fixture
def client(catdv):
    with connect(catdv) as client:
        sign_in(catdv, client)
        yield client


def test_a_seat_is_taken_by_signing_in_and_freed_by_signing_out_or_idling(catdv):
    with connect(catdv) as first, connect(catdv) as second, connect(catdv) as third:
        first.get("/session/key")
        assert (first.get(CLIP).json()["status"], catdv.seats_in_use) == ("AUTH", 0)
        assert [sign_in(catdv, c)["status"] for c in (first, first, second, third)] == ["OK"] * 3 + ["BUSY"]
        first.delete("/session")
        first.delete("/session")
        assert (catdv.seats_in_use, catdv.sessions.sign_outs, catdv.sessions.peak) == (1, 1, 2)
        catdv.clock.advance(30 * 60)
        assert (second.get(CLIP).json()["status"], catdv.seats_in_use) == ("AUTH", 0)
    assert not any(request.body for request in catdv.requests)


def test_an_encrypted_password_signs_in(catdv):
    with connect(catdv) as client:
        modulus, exponent = (
            int(part, 36) for part in client.get("/session/key").json()["data"]["key"].split(":")
        )
        cipher = pow(int.from_bytes(catdv.password.encode(), "big"), exponent, modulus)
        body = {"username": catdv.username, "encryptedPassword": base36(cipher)}
        assert client.post("/session", json=body).json()["status"] == "OK"


def test_a_body_without_a_charset_is_stored_garbled(client):
    assert client.put(CLIP, content='{"name": "é"}'.encode()).json() == {"status": "OK", "data": {"ID": 4102}}
    assert client.get(CLIP).json()["data"]["name"] == "Ã©"


def test_a_put_merges_fields_and_replaces_markers(client):
    marker = {"name": "Black", "in": {"fmt": 25, "secs": 3604.0}}
    client.put(CLIP, json={"fields": {seed.STATE: "", seed.KEYWORDS: "a\nb"}, "markers": [marker]})
    clip = client.get(CLIP).json()["data"]
    assert seed.STATE not in clip["fields"]
    assert (clip["fields"][seed.KEYWORDS], clip["fields"]["acme.cleared"]) == (["a", "b"], "false")
    assert [(marker["name"], marker["in"]["txt"]) for marker in clip["markers"]] == [("Black", "1:00:04:00")]


def test_a_long_marker_name_is_a_server_exception_and_changes_nothing(catdv, client):
    reply = client.put(CLIP, json={"name": "New", "markers": [{"name": "x" * 256}]})
    assert (reply.status_code, reply.json()["status"], catdv.writes) == (500, 500, [])


def test_drop_frame_timecodes_skip_labels():
    assert timecode(2997, 60.06)["txt"] == "0:01:00;02"
    assert timecode(2997, 3599.9964)["txt"] == "1:00:00;00"


@pytest.mark.parametrize(
    ("params", "found"),
    [
        ({"query": "((clip.name)eq(Take ~282~29 ~7E final))"}, [seed.BRACKETS]),
        ({"query": f"((catalog.id)EQ(17))and((clip[{seed.STATE}])!isBlank())"}, [4102, 4103]),
        (
            {"query": "(((clip.name)has(fish))or((clip.name)startsWith(Rough)))and((catalog.ID)eq(17))"},
            [4104],
        ),
        ({"query": "((clip.name)eq(nothing))", "catalogID": 19}, [seed.LOCKED]),
        ({"skip": 4, "take": 1}, [seed.BRACKETS]),
    ],
)
def test_a_search_finds(client, params, found):
    items = client.get("/clips", params=params).json()["data"]["items"]
    assert [item["ID"] for item in items] == found
    assert not any("fields" in item for item in items)


def test_a_bad_query_is_an_error_with_http_200(client):
    reply = client.get("/clips", params={"query": "((clip.name)eq(Take (2)))"})
    assert (reply.status_code, reply.json()["status"]) == (200, "ERROR")


def test_version_7_calls_custom_values_user_fields(catdv):
    with connect(catdv, "/catdv/api/7") as client:
        sign_in(catdv, client)
        assert client.get(CLIP).json()["data"]["userFields"][seed.STATE] == "Ready"
