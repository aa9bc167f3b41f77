"""A person's tokens go when the person does."""

import asyncio

from tests.gateway.visitors import audit_log, code_of, over_http, signed_in

ADMIN = "ROLE_ADMIN"


async def made_by(maker, name, role=ADMIN):
    """`maker` calls as a person or as a token."""
    return (await maker("CreateToken", name=name, role=role)).raise_for_status().json()


def as_token(relay, made):
    return lambda rpc_name, **fields: over_http(relay, rpc_name, made["secret"], **fields)


async def working(relay, *tokens):
    return [
        made["token"]["name"] for made in tokens if await code_of(as_token(relay, made)("ListJobs")) == "ok"
    ]


async def test_removing_a_person_revokes_their_tokens_and_those_that_their_tokens_made(relay):
    async with signed_in(relay, "Ana", ADMIN) as ana, signed_in(relay, "ben", ADMIN) as ben:
        own, bridge = await made_by(ana.call, "own", "ROLE_VIEWER"), await made_by(ana.call, "bridge")
        middle = await made_by(as_token(relay, bridge), "middle, role=admin")
        last = await made_by(as_token(relay, middle), "last")
        # A link of the chain is gone, and its name is now someone else's.
        await relay.call("RevokeToken", id=middle["token"]["id"])
        namesake = await made_by(ben.call, "middle, role=admin")
        bens = await made_by(as_token(relay, namesake), "bens")
        nodes = await made_by(as_token(relay, {"secret": relay.token}), "nodes")
        owners = [token.owner for token in (await relay.call("ListTokens")).tokens]
        assert owners == ["Ana", "Ana", "Ana", "ben", "ben", ""]
        revoked = (await ben.call("DeleteUser", name="ana")).json()["revokedTokens"]
    assert [token["name"] for token in revoked] == ["own", "bridge", "last"]
    assert await working(relay, own, bridge, last, namesake, bens, nodes) == [
        "middle, role=admin",
        "bens",
        "nodes",
    ]
    entries = [(each["who"], each["action"], each["subject"]) for each in (await audit_log(relay))[-4:]]
    assert entries[:2] == [
        ("ben", "DeleteUser", "name=ana"),
        ("ben", "RevokeToken", f"id={own['token']['id']}, name=own, role=viewer, owner=Ana"),
    ]


async def test_kept_tokens_go_on_working_and_do_not_pass_to_a_namesake(sqlite_relay):
    relay = sqlite_relay
    async with signed_in(relay, "ben", ADMIN), signed_in(relay, "ana", ADMIN) as ana:
        kept = await made_by(ana.call, "kept")
    assert not (await relay.call("DeleteUser", name="ana", keep_tokens=True)).revoked_tokens
    assert (await audit_log(relay))[-1]["subject"] == "name=ana, keep_tokens=true"
    async with signed_in(relay, "ana", ADMIN) as another:
        offspring, hers = (
            await made_by(as_token(relay, kept), "offspring"),
            await made_by(another.call, "hers"),
        )
    await relay.call("DeleteUser", name="ana")
    assert await working(relay, kept, offspring, hers) == ["kept", "offspring"]


async def test_lowering_a_role_revokes_the_tokens_above_it_unless_they_are_kept(sqlite_relay):
    relay = sqlite_relay
    async with signed_in(relay, "ben", ADMIN) as ben, signed_in(relay, "ana", ADMIN) as ana:
        hers = [
            await made_by(ana.call, role[:4], f"ROLE_{role.upper()}")
            for role in ("viewer", "operator", "admin")
        ]
        await relay.call("SaveUser", name="ana", role="ROLE_OPERATOR")
        assert await working(relay, *hers) == ["view", "oper"]
        await relay.call("SaveUser", name="ana", role="ROLE_VIEWER", keep_tokens=True)
        await relay.call("SaveUser", name="ana", role="ROLE_VIEWER", password="another password")
        assert await working(relay, *hers) == ["view", "oper"]

        his = await made_by(ben.call, "his")
        assert await code_of(relay.call("DeleteUser", name="ben")) == "failed_precondition"
        assert await working(relay, his) == ["his"]


async def test_no_token_slips_through_while_its_maker_is_being_removed(relay):
    async with signed_in(relay, "ben", ADMIN), signed_in(relay, "ana", ADMIN) as ana:
        bridge = as_token(relay, await made_by(ana.call, "bridge"))
        calls = [
            maker("CreateToken", name=f"t{n}", role=ADMIN) for n, maker in enumerate([ana.call, bridge] * 10)
        ]
        await asyncio.gather(*calls[:6], over_http(relay, "DeleteUser", name="ana"), *calls[6:])
    assert list((await relay.call("ListTokens")).tokens) == []
