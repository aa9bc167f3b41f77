import json
import socket
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from relay.shared import data_folder
from tests.harness import eventually
from tests.harness.in_process import InProcess
from tests.hooks.hooked import SECRET, hooked


@pytest.fixture
def doctor(command, monkeypatch):
    """Gives what is not well, as {subject: text}."""
    for name in ("RELAY_HTTP", "RELAY_GRPC"):
        monkeypatch.setenv(name, "127.0.0.1:0")

    async def doctor(*arguments, level="problem"):
        ran = await command("doctor", "--json", *arguments)
        findings = json.loads(ran.out)
        assert ran.status == any(each["level"] == "problem" for each in findings)
        found = {}
        for each in findings:
            if each["level"] == level:
                found[each["subject"]] = f"{found.get(each['subject'], '')}{each['message']} {each['fix']}\n"
        return found

    return doctor


async def test_a_sound_node_has_no_problem(relay, database_url, doctor, command, monkeypatch):
    monkeypatch.setenv("RELAY_DATABASE_URL", database_url)
    await relay.apply(hooked())
    assert await doctor("--data", relay.data) == {}
    report = (await command("doctor", "--data", relay.data)).out
    assert "1 of 1 armed" in report and "up to date" in report and "no administrator yet" in report


async def test_it_names_each_fault_of_a_running_node_even_to_a_viewer_elsewhere(
    data, doctor, tmp_path, monkeypatch
):
    async with InProcess(data) as relay:
        await relay.credential("hook", "webhook_secret", secret=SECRET)
        await relay.apply(hooked(credential="hook"))
        await relay.apply(hooked(id="open"))
        await relay.call("DeleteCredential", id="hook")
        await relay.settings(
            paused=True, queue_limit=1, storages=[{"name": "nas", "path": str(tmp_path / "nas")}]
        )
        await relay.http.post("/hooks/open")

        async def trigger_listed():
            return any(entry.kind == "trigger" for entry in await relay.attention())

        await eventually(trigger_listed)
        token = (await relay.call("CreateToken", name="monitor", role="ROLE_VIEWER")).secret
        monkeypatch.setenv("RELAY_ADDRESS", relay.grpc_address)
        monkeypatch.setenv("RELAY_TOKEN", token)
        problems, warnings = await doctor(), await doctor(level="warning")
        assert problems.keys() == {"triggers", "storages", "queue"}
        assert "no webhook secret 'hook'" in problems["triggers"] and "nas" in problems["storages"]
        assert "paused=false" in warnings["queue"] and "relay attention" in warnings["attention"]
        monkeypatch.setenv("RELAY_TOKEN", "revoked")
        assert "unknown or has been revoked" in (await doctor())["node"]


async def test_it_finds_credentials_whose_key_is_gone(data, doctor):
    async with InProcess(data) as relay:
        await relay.credential("hook", "webhook_secret", secret=SECRET)
    (data / data_folder.KEYS).unlink()
    assert "secret.key" in (await doctor("--data", data, level="warning"))["key"]
    async with InProcess(data):
        assert "a key that the node does not have" in (await doctor("--data", data))["credentials"]


async def test_it_says_why_a_node_would_not_start_and_changes_nothing(data, doctor, tmp_path, monkeypatch):
    assert await doctor("--data", tmp_path / "new") == {}
    assert not (tmp_path / "new").exists()

    (data / data_folder.DATABASE).write_bytes(b"overwritten" * 1000)
    (data / data_folder.KEYS).write_text("short")
    data.chmod(0o755)
    (data / data_folder.KEYS).chmod(0o644)
    now = datetime.now(UTC)
    issued = trustme.CA().issue_cert("127.0.0.1", not_before=now - timedelta(9), not_after=now - timedelta(1))
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    monkeypatch.setenv("RELAY_TLS_CERTIFICATE", str(tmp_path / "tls.pem"))
    monkeypatch.setenv("RELAY_DATABASE_ULR", "postgresql://")
    monkeypatch.setenv("PATH", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("RELAY_HTTP", f"127.0.0.1:{taken.getsockname()[1]}")
        problems = await doctor("--data", data)
    causes = {
        "database": "not a database",
        "key": "32 random",
        "TLS": "expired",
        "listeners": "port is in use",
    }
    assert problems.keys() == causes.keys()
    assert all(cause in problems[subject] for subject, cause in causes.items()), problems
    warnings = await doctor("--data", data, level="warning")
    assert "Did you mean RELAY_DATABASE_URL?" in warnings["variables"]
    assert "chmod 700" in warnings["data folder"] and "ffprobe" in warnings["ffmpeg"]

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "RELAY_DATABASE_URL", f"postgresql://relay:hunter22@127.0.0.1:{closed.getsockname()[1]}/x"
        )
        problem = (await doctor("--data", data))["database"]
    assert "refused" in problem and "hunter22" not in problem
    monkeypatch.setenv("RELAY_LOG_LEVEL", "loud")
    assert "RELAY_LOG_LEVEL" in (await doctor("--data", data))["variables"]
