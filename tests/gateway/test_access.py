"""The first start, signing in, users, tokens and the audit log."""

import asyncio
import json
import unicodedata
from collections import Counter

from relay.shared import clock
from tests.gateway.stored import everything_stored
from tests.gateway.visitors import (
    PASSWORD,
    Browser,
    api_path,
    audit_log,
    code_of,
    over_http,
    program,
    signed_in,
)
from tests.harness import workflow

LOG = {"say": {"type": "log", "with": {"message": "hello"}}}


async def setup_link(relay):
    return await relay.node.services["gateway"].setup_link()


async def test_the_first_starts_link_creates_the_administrator_once(relay):
    address, _, code = (await setup_link(relay)).partition("#")
    assert address == f"{relay.url}/setup"
    person = {"name": "Ana", "password": PASSWORD}
    async with Browser(relay.url) as browser:
        assert (await browser.call("GetSession")).json() == {"needsSetup": True}
        for guess in ("", "guessed"):
            assert (
                await code_of(browser.call("CreateAdministrator", code=guess, **person))
                == "permission_denied"
            )
        weak = await browser.call("CreateAdministrator", code=code, name="Ana", password="short")
        assert "8 to" in weak.json()["message"]

        both = [browser.call("CreateAdministrator", code=code, **person | {"name": name}) for name in "AB"]
        assert sorted(await asyncio.gather(*map(code_of, both))) == ["failed_precondition", "ok"]
        session = (await browser.call("GetSession")).json()
        assert (session["user"]["role"], "needsSetup" in session) == ("ROLE_ADMIN", False)
    assert len((await relay.call("ListUsers")).users) == 1
    assert await setup_link(relay) is None


async def test_a_session_lasts_until_signing_out_or_for_two_weeks(relay):
    async with signed_in(relay, "ana", "ROLE_VIEWER") as browser:
        cookie = (await browser.sign_in("ana")).headers["set-cookie"].lower()
        assert "httponly" in cookie and "samesite=strict" in cookie
        kept = dict(browser.cookies)
        await browser.call("SignOut")
        assert not browser.cookies
        browser.cookies.update(kept)
        assert await browser.who() is None

        browser.cookies.clear()
        await browser.sign_in("ana")
        clock.advance(13 * 24 * 3600)
        assert await browser.who() == "ana"
        clock.advance(2 * 24 * 3600)
        assert await code_of(browser.call("ListJobs")) == "unauthenticated"


async def test_names_and_passwords_match_however_the_keyboard_spelled_them(sqlite_relay):
    await sqlite_relay.call("SaveUser", name="Zoë", role="ROLE_VIEWER", password="crème brûlée")
    async with Browser(sqlite_relay.url) as browser:
        await browser.sign_in(*(unicodedata.normalize("NFD", each) for each in (" ZOË ", "crème brûlée")))
        assert await browser.who() == "Zoë"


async def test_a_wrong_name_and_a_wrong_password_get_the_same_answer(sqlite_relay):
    async with signed_in(sqlite_relay, "ana", "ROLE_VIEWER"), Browser(sqlite_relay.url) as stranger:
        answers = [await stranger.sign_in(name, "not the password") for name in ("ana", "nobody", "nul\0")]
        assert {(each.status_code, each.json()["message"]) for each in answers} == {
            (401, "The name or the password is wrong.")
        }
        assert not stranger.cookies


async def test_five_wrong_passwords_close_a_name_for_five_minutes_even_when_sent_at_once(relay):
    async with signed_in(relay, "ana", "ROLE_VIEWER"), Browser(relay.url) as browser:
        guesses = await asyncio.gather(*(browser.sign_in("ana", f"guess {n}") for n in range(9)))
        assert Counter(each.status_code for each in guesses) == {401: 5, 429: 4}
        assert "Try again in 5 minutes" in (await browser.sign_in("ANA")).json()["message"]
        assert await code_of(relay.call("SignIn", name="ana", password=PASSWORD)) == "resource_exhausted"
        clock.advance(301)
        assert (await browser.sign_in("ana")).status_code == 200


async def test_a_new_password_signs_out_every_other_browser(sqlite_relay):
    async with signed_in(sqlite_relay, "ana", "ROLE_VIEWER") as here, Browser(sqlite_relay.url) as there:
        await there.sign_in("ana")
        change = {"newPassword": "a better one"}
        assert await code_of(here.call("ChangePassword", oldPassword="wrong", **change)) == "invalid_argument"
        assert await code_of(here.call("ChangePassword", oldPassword=PASSWORD, **change)) == "ok"
        assert (await here.who(), await there.who()) == ("ana", None)
        assert (await there.sign_in("ana")).status_code == 401
        assert (await there.sign_in("ana", "a better one")).status_code == 200


async def test_a_changed_role_and_a_deleted_user_hold_at_once(relay):
    async with signed_in(relay, "ana", "ROLE_OPERATOR") as browser:
        assert await code_of(browser.call("CancelJobs")) == "ok"
        await relay.call("SaveUser", name="ana", role="ROLE_VIEWER")
        refusal = (await browser.call("CancelJobs")).json()
        assert refusal["message"] == "CancelJobs needs the operator role, and yours is viewer."
        await relay.call("DeleteUser", name="Ana")
        await relay.call("SaveUser", name="ana", role="ROLE_ADMIN", password="another person's")
        assert await browser.who() is None


async def test_the_last_administrator_cannot_be_removed_even_by_two_at_once(relay):
    for name in "ab":
        await relay.call("SaveUser", name=name, role="ROLE_ADMIN", password=PASSWORD)
    removals = [relay.call("DeleteUser", name="a"), relay.call("SaveUser", name="b", role="ROLE_VIEWER")]
    assert sorted(await asyncio.gather(*map(code_of, removals))) == ["failed_precondition", "ok"]


async def test_a_user_needs_a_proper_name_a_role_and_a_password(sqlite_relay):
    good = {"name": "ana", "role": "ROLE_VIEWER", "password": PASSWORD}
    for bad in (
        {"name": " "},
        {"name": "token:admin"},
        {"name": "a\nb"},
        {"role": 1},
        {"role": 9},
        {"password": ""},
    ):
        assert await code_of(sqlite_relay.call("SaveUser", **good | bad)) == "invalid_argument", bad
    assert not (await sqlite_relay.call("ListUsers")).users


async def test_a_revoked_token_stops_working_at_once(relay):
    made = await relay.call("CreateToken", name="dashboard", role="ROLE_VIEWER")
    assert await code_of(relay.call("CreateToken", name="dashboard", role="ROLE_ADMIN")) == "already_exists"
    assert list((await relay.call("ListTokens")).tokens) == [made.token]
    async with program(relay, made.secret) as script:
        assert await code_of(script.call("ListJobs")) == "ok"
        await relay.call("RevokeToken", id=made.token.id)
        assert await code_of(script.call("ListJobs")) == "unauthenticated"
    assert "revoked" in (await over_http(relay, "ListJobs", made.secret)).json()["message"]


async def test_another_sites_page_cannot_use_a_session(sqlite_relay):
    async with signed_in(sqlite_relay, "ana", "ROLE_ADMIN") as browser:
        token = {"name": "planted", "role": "ROLE_ADMIN"}
        for origin in ("https://elsewhere.example", "http://127.0.0.1:1", "null"):
            answer = await browser.post(api_path("CreateToken"), json=token, headers={"Origin": origin})
            assert answer.status_code == 403
            assert "access-control-allow-origin" not in answer.headers
        as_a_form = {"Content-Type": "text/plain"}
        answer = await browser.post(api_path("CreateToken"), content=json.dumps(token), headers=as_a_form)
        assert answer.status_code == 415
    assert not (await sqlite_relay.call("ListTokens")).tokens


async def test_behind_a_proxy_the_public_address_is_an_origin_and_the_cookie_is_secure(sqlite_relay):
    sqlite_relay.node.config.public_url = "https://relay.example/"
    async with signed_in(sqlite_relay, "ana", "ROLE_VIEWER") as browser:
        browser.headers["Origin"] = "https://relay.example"
        assert "secure" in (await browser.sign_in("ana")).headers["set-cookie"].lower()


async def test_the_audit_log_says_who_changed_ran_and_approved_what(relay):
    await relay.apply(workflow({"ask": {"type": "flow.approval", "with": {"question": "Send it?"}}}))
    async with signed_in(relay, "ana", "ROLE_OPERATOR") as ana:
        job_id = (await ana.call("StartJob", workflow="flow")).json()["jobId"]
        await relay.waiting(job_id)
        (entry,) = await relay.attention()
        await ana.call("DecideApproval", id=entry.id, approved=False)
        await ana.call("SetEnabled", id="flow", enabled=False)
        await ana.call("StartJob", workflow="absent")
        await ana.call("ListJobs")
    await relay.call("Apply", source="not a workflow")

    log = [
        (each["who"], each["action"], each.get("subject", ""), each["result"])
        for each in await audit_log(relay)
    ]
    assert log == [
        ("token:admin", "Apply", "id=flow, version=1", "ok"),
        ("token:admin", "SaveUser", "name=ana, role=operator", "ok"),
        ("ana", "SignIn", "address=127.0.0.1", "ok"),
        ("ana", "StartJob", f"workflow=flow, job_id={job_id}", "ok"),
        ("ana", "DecideApproval", f"id={entry.id}, approved=false", "ok"),
        ("ana", "SetEnabled", "", "permission_denied"),
        ("ana", "StartJob", "workflow=absent", "not_found"),
        ("token:admin", "Apply", "", "refused"),
    ]
    pages = [await relay.call("ListAudit", page_size=4)]
    pages.append(await relay.call("ListAudit", page_size=4, page_token=pages[0].next_page_token))
    assert [each.action for page in pages for each in page.entries] == [each[1] for each in reversed(log)]
    assert not pages[1].next_page_token


async def test_no_password_token_or_session_is_stored_and_no_payload_is_audited(relay):
    code = (await setup_link(relay)).partition("#")[2]
    token = (await relay.call("CreateToken", name="script", role="ROLE_VIEWER")).secret
    await relay.credential("hook", "webhook_secret", secret="the-webhook-secret")
    await relay.run(LOG, payload={"name": "a private title"})
    async with signed_in(relay, "ana", "ROLE_VIEWER") as browser:
        await browser.sign_in("typed-in-the-wrong-field")
        secrets = [
            code,
            token,
            PASSWORD,
            "the-webhook-secret",
            "typed-in-the-wrong-field",
            *browser.cookies.values(),
        ]
    stored = await everything_stored(relay)
    assert "$argon2id$" in stored
    assert [each for each in secrets if each in stored] == []
    assert "a private title" not in str(await audit_log(relay))
