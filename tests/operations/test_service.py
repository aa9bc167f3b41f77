"""`relay service`, always in a folder of the test's own, and with stand-ins for the service managers."""

import os
import plistlib
import resource
import shutil
import subprocess
import sys

import pytest

from relay.cli.operating.service_managers import Launchd, Systemd

URL = 'postgresql://relay:pa$$"w`or\\d%41@db.example/relay'
AWKWARD = 'Relay\'s "data" 100% $HOME'


@pytest.fixture(autouse=True)
def system(tmp_path, monkeypatch):
    """The folder that stands for the system's. What the managers are told goes to its `told`."""
    folder, programs = tmp_path / "system", tmp_path / "bin"
    programs.mkdir()
    for manager in (Systemd, Launchd):
        monkeypatch.setattr(manager, "folder", folder)
        (programs / manager.program).write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/told\n')
        (programs / manager.program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    monkeypatch.delenv("SUDO_USER", raising=False)
    monkeypatch.chdir(tmp_path)
    return folder


async def test_the_systemd_unit_starts_at_boot_restarts_on_failure_and_holds_no_secret(
    command, tmp_path, monkeypatch
):
    monkeypatch.setenv("RELAY_DATABASE_URL", URL)
    monkeypatch.setenv("SUDO_USER", "nobody")
    options = ("--data", AWKWARD, "--hooks", "0.0.0.0:8080", "--manager", "systemd")
    assert (await command("service", "install", *options, "--write-to", "out")).status == 0
    unit, variables = tmp_path / "out/relay.service", tmp_path / "out/relay.env"
    assert {"Restart=on-failure", "WantedBy=multi-user.target", "User=nobody"} <= {
        *unit.read_text().splitlines()
    }
    assert "db.example" not in unit.read_text() and variables.stat().st_mode & 0o077 == 0
    # systemd reads double quotes in this file as the shell does.
    show = f'. {variables}; printf "%s\\n" "$RELAY_DATABASE_URL" "$RELAY_DATA" "$RELAY_HOOKS"'
    shown = subprocess.run(["sh", "-c", show], capture_output=True, text=True).stdout
    assert shown.splitlines() == [URL, str(tmp_path / AWKWARD), "0.0.0.0:8080"]
    assert not (tmp_path / "told").exists() and not (tmp_path / AWKWARD).exists()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
async def test_systemd_finds_nothing_wrong_with_the_unit(command, tmp_path):
    (tmp_path / AWKWARD).mkdir()
    await command("service", "install", "--workflows", AWKWARD, "--manager", "systemd", "--write-to", "out")
    verify = ["systemd-analyze", "verify", "--man=no", "out/relay.service"]
    verdict = subprocess.run(verify, capture_output=True, text=True)
    assert (verdict.returncode, "relay.service" in verdict.stderr) == (0, False), verdict.stderr


async def test_the_launchd_daemons_command_and_variables_run_a_node(command, data, tmp_path):
    options = ("--data", data, "--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0", "--manager", "launchd")
    await command("service", "install", *options, "--write-to", "out")
    daemon = plistlib.loads((tmp_path / "out/local.relay.plist").read_bytes())
    assert (daemon["RunAtLoad"], daemon["KeepAlive"]) == (True, {"SuccessfulExit": False})
    with subprocess.Popen(
        ["sh", "-c", 'ulimit -Sn 256 && exec "$@"', "launchd", *daemon["ProgramArguments"]],
        env=daemon["EnvironmentVariables"],
        cwd="/",
        stdout=subprocess.PIPE,
        text=True,
    ) as node:
        line = node.stdout.readline()
        open_files = (
            resource.prlimit(node.pid, resource.RLIMIT_NOFILE)[0] if sys.platform == "linux" else None
        )
        node.terminate()
        node.communicate()
    assert (line.startswith("Relay is ready"), str(data) in line, node.returncode) == (True, True, 0)
    assert open_files != 256


@pytest.mark.parametrize(
    ("manager", "start", "stop"),
    [
        ("systemd", ["daemon-reload", "enable --now relay.service"], ["disable --now relay.service"]),
        ("launchd", ["bootstrap system SYSTEM/local.relay.plist"], ["bootout system/local.relay"]),
    ],
)
async def test_installing_starts_it_installing_again_restarts_it_and_uninstalling_leaves_nothing(
    command, system, tmp_path, manager, start, stop
):
    for verb, status in (("install", 0), ("install", 0), ("uninstall", 0), ("uninstall", 1)):
        assert (await command("service", verb, "--manager", manager)).status == status
    told = (tmp_path / "told").read_text().replace(str(system), "SYSTEM").splitlines()
    assert (told, list(system.iterdir())) == ([*start, *stop, *start, *stop], [])


async def test_what_cannot_be_installed_is_one_sentence(command, system, tmp_path, monkeypatch):
    install = ("service", "install", "--manager", "systemd")
    for options, cause in [
        (("--user", "no such person"), "no user 'no such person'"),
        (("--http", "8787"), "HOST:PORT"),
        (("--data", "a\nUser=root"), "RELAY_DATA holds a character"),
    ]:
        refused = await command(*install, *options)
        assert (refused.status, cause in refused.err, system.exists()) == (2, True, False)
    (tmp_path / "bin/systemctl").write_text("#!/bin/sh\necho Access denied >&2; exit 1")
    assert (await command(*install)).err == "systemctl daemon-reload failed: Access denied.\n"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "has no systemctl" in (await command(*install)).err
