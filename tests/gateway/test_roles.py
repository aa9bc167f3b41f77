"""Every RPC, for every role, over both doors."""

from contextlib import AsyncExitStack
from types import SimpleNamespace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from relay.api.v1 import roles_pb2
from relay.api.v1.roles_pb2 import ROLE_ADMIN, ROLE_ANYONE, ROLE_OPERATOR, ROLE_VIEWER
from relay.gateway.methods import public_methods
from relay.shared import rpc
from tests.gateway.visitors import code_of, over_http, program, signed_in
from tests.harness.client import methods

ROLES = {name: method.GetOptions().Extensions[roles_pb2.role] for name, method in methods().items()}
GUARDED = [name for name, role in ROLES.items() if role > ROLE_ANYONE]
INTERNAL = [name for name, role in ROLES.items() if not role]
# What a service may say to an empty request that has reached it.
ANSWERED = {"ok", "invalid_argument", "not_found", "failed_precondition"}


def having(role):
    return {name for name in ROLES if ROLES[name] == role}


def path_of(name):
    return f"/{methods()[name].containing_service.full_name}/{name}"


async def raw_call(address, token, name):
    channel = rpc.Channel(address, token, tls=None)
    try:
        await channel.unary_unary(path_of(name))(b"")
    finally:
        await channel.close()


def test_only_signing_in_needs_no_role():
    assert having(ROLE_ANYONE) == {"CreateAdministrator", "SignIn", "GetSession"}


def test_a_viewer_changes_nothing_but_their_own_password_and_session():
    changes = {each.name for each in public_methods().values() if not each.only_reads}
    assert having(ROLE_VIEWER) & changes == {"ChangePassword", "SignOut"}


def test_operators_run_cancel_resume_and_approve_and_only_administrators_edit():
    assert having(ROLE_OPERATOR) >= {
        "StartJob",
        "CancelJobs",
        "ResumeJobs",
        "DecideApproval",
        "ResolveOutcome",
    }
    # A test runs a draft, and so any command.
    editing = {"SaveWorkflow", "Apply", "StartTest", "SetEnabled", "SetCredential", "UpdateSettings"}
    assert having(ROLE_ADMIN) >= editing | {"SaveUser", "CreateToken", "ListAudit", "SaveIconikJob"}


def test_calls_that_return_secrets_or_run_actions_are_internal():
    assert {
        "WatchSecrets",
        "RunActions",
        "StartJobs",
        "KeepStartingJobs",
        "Deliver",
        "KeepDelivering",
    } <= set(INTERNAL)


def test_public_calls_are_unary_since_the_gateway_forwards_no_streams():
    streams = {name for name, each in methods().items() if each.client_streaming or each.server_streaming}
    assert streams <= set(INTERNAL)


@pytest.mark.parametrize("role", ["ROLE_VIEWER", "ROLE_OPERATOR", "ROLE_ADMIN"])
async def test_a_role_gets_what_it_should_and_no_more_by_token_and_by_session(sqlite_relay, role):
    relay = sqlite_relay
    token = (await relay.call("CreateToken", name="script", role=role)).secret
    async with AsyncExitStack() as stack:
        script = await stack.enter_async_context(program(relay, token))
        browser = await stack.enter_async_context(signed_in(relay, "ana", role))
        wrong = {}
        for name in sorted(GUARDED, key=lambda name: name == "SignOut"):
            codes = {
                await code_of(script.call(name)),
                await code_of(over_http(relay, name, token)),
                await code_of(browser.call(name)),
            }
            allowed = roles_pb2.Role.Value(role) >= ROLES[name]
            if not codes <= (ANSWERED if allowed else {"permission_denied"}):
                wrong[name] = codes
    assert wrong == {}


async def test_no_token_a_wrong_one_and_the_service_token_get_nothing(sqlite_relay):
    relay = sqlite_relay
    for token in ("", "relay_guessed", relay.node.config.service_token):
        async with program(relay, token) as stranger:
            for name in GUARDED:
                assert await code_of(stranger.call(name)) == "unauthenticated", name
                assert await code_of(over_http(relay, name, token)) == "unauthenticated", name


async def test_internal_calls_cannot_be_reached_through_the_gateway(sqlite_relay):
    relay = sqlite_relay
    for token in (relay.token, relay.node.config.service_token):
        for name in INTERNAL:
            assert await code_of(raw_call(relay.grpc_address, token, name)) == "unimplemented", name
            assert (await over_http(relay, name, token)).status_code == 404, name


async def test_the_services_behind_the_gateway_accept_only_the_service_token(sqlite_relay):
    config = sqlite_relay.node.config
    for address, name in (
        (config.executor_address, "ListJobs"),
        (config.trigger_address, "ListTriggerStates"),
        (config.connectors_address, "ListCredentials"),
    ):
        assert await code_of(raw_call(address, sqlite_relay.token, name)) == "unauthenticated"
        assert await code_of(raw_call(address, config.service_token, name)) == "ok"


async def test_health_is_open_but_reflection_needs_a_token_and_lists_the_public_services(sqlite_relay):
    async def listed(client):
        request = reflection_pb2.ServerReflectionRequest(list_services="")
        answers = reflection_pb2_grpc.ServerReflectionStub(client.channel).ServerReflectionInfo(
            iter([request])
        )
        return {each.name for each in (await answers.read()).list_services_response.service}

    async with program(sqlite_relay, "") as stranger:
        health = await health_pb2_grpc.HealthStub(stranger.channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        assert (await stranger.http.get("/healthz")).json() == {"status": "ok"}
        with pytest.raises(grpc.aio.AioRpcError, match="UNAUTHENTICATED"):
            await listed(stranger)
    services = await listed(sqlite_relay)
    assert {"relay.api.v1.JobService", "relay.api.v1.AccessService"} <= services
    assert not {"relay.api.v1.IntakeService", "relay.api.v1.ActionService"} & services

    config = sqlite_relay.node.config
    for address in (config.trigger_address, config.executor_address, config.connectors_address):
        channel = rpc.Channel(address, config.service_token, tls=None)
        services |= await listed(SimpleNamespace(channel=channel))
        await channel.close()
    assert services >= {method.containing_service.full_name for method in methods().values()}
