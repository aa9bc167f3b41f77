"""What a service manager is told: the command, its account and its variables."""

import os
import plistlib
import pwd
import sys
from dataclasses import dataclass
from pathlib import Path

from relay.shared.config import Config
from relay.shared.errors import Invalid

LAUNCHD_LABEL = "local.relay"
_RESTART_SECONDS = 5


@dataclass(frozen=True)
class Plan:
    command: list[str]
    user: str
    home: Path
    variables: dict[str, str]
    stop_seconds: int

    @property
    def launchd_log(self) -> Path:
        return self.home / "Library/Logs/relay.log"


def plan_service(config: Config, workflows: Path | None, user: str | None) -> Plan:
    name = user or os.environ.get("SUDO_USER")
    try:
        account = pwd.getpwnam(name) if name else pwd.getpwuid(os.getuid())
    except KeyError:
        raise Invalid(f"This machine has no user '{name or os.getuid()}'. Name one with --user.") from None
    # Not the `relay` on PATH, which may be another installation's, or missing under sudo.
    command = [sys.executable, "-P", "-m", "relay.cli", "up", "--supervised"]
    if workflows:
        command += ["--workflows", str(workflows.absolute())]
    # Service managers give a bare PATH, on which steps would not find ffmpeg.
    variables = {name: os.environ[name] for name in ("PATH", "XDG_DATA_HOME") if name in os.environ}
    for setting, value in config.model_dump(exclude_unset=True, exclude_none=True).items():
        variables[f"RELAY_{setting.upper()}"] = str(value.absolute() if isinstance(value, Path) else value)
    if unfit := next((each for each in (*command, *variables.values()) if not each.isprintable()), None):
        culprit = next((name for name, value in variables.items() if value == unfit), ascii(unfit))
        raise Invalid(f"{culprit} holds a character that a service's files cannot, such as a line break.")
    # Each of the four services may take the grace period in turn.
    return Plan(command, account.pw_name, Path(account.pw_dir), variables, int(config.grace_seconds * 4) + 30)


def systemd_unit(plan: Plan, variables_file: Path) -> str:
    words = [_quoted(word, '\\"').replace("%", "%%") for word in plan.command]
    return f"""\
[Unit]
Description=Relay workflow automation
Wants=network-online.target
After=network-online.target remote-fs.target time-sync.target postgresql.service
StartLimitIntervalSec=0

[Service]
# The colon keeps a $ in a path from being read as a variable.
ExecStart=:{" ".join(words)}
User={plan.user}
EnvironmentFile={str(variables_file).replace("%", "%%")}
SyslogIdentifier=relay
Restart=on-failure
RestartSec={_RESTART_SECONDS}
# Only Relay is told to stop, so that the commands it is running get their grace period.
KillMode=mixed
TimeoutStopSec={plan.stop_seconds}
# A transcode that runs out of memory fails its step, not the node.
OOMPolicy=continue
# Lets watch folders see that another user still has a file open.
AmbientCapabilities=CAP_LEASE

[Install]
WantedBy=multi-user.target
"""


def systemd_variables(plan: Plan) -> str:
    """Apart from the unit, which any user may read: the database's URL holds a password."""
    special = '\\"`$'
    return "".join(f"{name}={_quoted(value, special)}\n" for name, value in plan.variables.items())


def launchd_plist(plan: Plan) -> str:
    daemon = {
        "Label": LAUNCHD_LABEL,
        "ProgramArguments": plan.command,
        "UserName": plan.user,
        "EnvironmentVariables": {"HOME": str(plan.home), **plan.variables},
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": _RESTART_SECONDS,
        "ExitTimeOut": plan.stop_seconds,
        # Any other type has its disk and processor use throttled.
        "ProcessType": "Interactive",
        "StandardOutPath": str(plan.launchd_log),
        "StandardErrorPath": str(plan.launchd_log),
    }
    return plistlib.dumps(daemon).decode()


def _quoted(text: str, special: str) -> str:
    return '"' + "".join(f"\\{letter}" if letter in special else letter for letter in text) + '"'
