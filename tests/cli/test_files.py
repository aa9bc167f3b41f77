"""Commands that need no node, and mistakes that are caught before one is asked."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.cli.steps import log
from tests.harness.processes import RELAY

BROKEN = """\
format: 1
id: broken
steps:
  start: {type: trigger.manual, next: copy}
  copy: {type: file.copy, with: {to: /out/}, next: tel}
  tell: {type: log, with: {mesage: hello}}
"""


def test_help_loads_none_of_the_heavy_libraries():
    code = "import sys; from relay.cli.main import run; run(['--help']); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert "typer" in loaded.split()
    assert not {"grpc", "pydantic", "sqlalchemy", "rich", "jinja2", "asyncio", "httpx"} & set(loaded.split())


def test_every_command_has_help_and_a_place_in_the_manual(offline):
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    names = re.findall(r"(?m)^  ([a-z][a-z-]+)  ", offline.ok("--help"))
    assert {"up", "check", "jobs", "credentials"} <= set(names)
    for name in names:
        assert offline.ok(name, "--help").startswith(f"Usage: relay {name}")
        assert f"`relay {name}" in manual


def test_version_names_the_release(offline):
    assert offline.ok("--version") == f"Relay {version('relay-workflows')}"


def test_check_lists_every_problem_with_its_line_and_exits_with_2(offline):
    Path("broken.yaml").write_text(BROKEN)
    Path("table.yaml").write_text("format: 1\ncollection: table\nfields: {code: txt}\n")
    offline.write({"say": log()}, "sound")
    status, out, _ = offline("check", ".")
    assert status == 2
    assert "broken.yaml:5: error: step copy, next.success: There is no step tel. Did you mean tell?" in out
    assert "broken.yaml:6: error: step tell, mesage: " in out
    assert "table.yaml:3: error: " in out
    assert "sound.json: valid" in out


def test_check_passes_warnings_and_lists_what_needs_a_node(offline):
    hook = {"type": "trigger.webhook", "with": {"credential": "key"}}
    (result,) = offline.json("check", offline.write({"say": log(), "stray": log()}, trigger=hook))
    assert [(each["blocking"], each["step"]) for each in result["problems"]] == [(False, "stray")]
    assert "that the credential 'key' exists" in result["skipped"]


def test_a_message_survives_a_terminal_that_takes_only_ascii(offline):
    file = offline.write({"say": log(next="café")})
    ran = subprocess.run(
        [RELAY, "check", file], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert (ran.returncode, ran.stderr) == (2, b"")
    assert rb"There is no step caf\xe9." in ran.stdout


def test_schema_and_steps_come_from_the_declarations(offline):
    assert json.loads(offline.ok("schema"))["title"] == "Relay workflow"
    assert "file.copy" in offline.ok("steps")
    assert re.search(r"level +debug, info, warning, error +info", offline.ok("steps", "log"))
    assert offline.json("steps", "flow.if")["outcomes"] == ["then", "else"]


def test_schedule_prints_five_instants_or_why_it_cannot_arm(offline):
    def file(cron):
        trigger = {"type": "trigger.schedule", "with": {"cron": cron, "timezone": "Europe/Paris"}}
        return offline.write({"unfinished": {"type": "log"}}, trigger=trigger)

    runs = offline.ok("schedule", file("30 7 * * 4"), "--from", "2027-03-12T00:00Z").split("\n")
    assert runs[1:3] == ["2027-03-25T07:30:00+01:00", "2027-04-01T07:30:00+02:00"]
    assert len(runs) == 5
    refused = offline("schedule", file("61 * * * *"))
    assert (refused.status, "minute" in refused.err) == (2, True)


def test_rename_rewrites_the_file_and_keeps_its_permissions(offline):
    file = Path("broken.yaml")
    file.write_text(BROKEN)
    file.chmod(0o640)
    offline.ok("rename", file, "copy", "keep")
    assert file.read_text() == BROKEN.replace(" copy", " keep")
    assert (file.stat().st_mode & 0o777, os.listdir()) == (0o640, ["broken.yaml"])


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ("jbos", 2, "Did you mean jobs?"),
        ("jobs --limt 3", 2, "--limit"),
        ("jobs --limit 0", 2, "--limit"),
        ("jobs --limit many", 2, "'--limit': should be a valid integer"),
        ("--data here jobs", 2, "Options go after the command"),
        ("jobs --status done", 2, "'done' is not a status"),
        ("jobs --since yesterday", 2, "should be a duration"),
        ("jobs", 1, "No Relay is running on"),
        ("steps file.cpy", 2, "Did you mean file.copy?"),
        ("run", 2, "FILE"),
        ("run gone.yaml", 2, "No such file"),
        ("run .", 2, "Is a directory"),
        ("run huge", 2, "larger than 2 MiB"),
        ("run table.yaml", 2, "declares a collection"),
        ("run flow.json --file gone.mov", 2, "no file gone.mov"),
        ("run flow.json --data gone", 2, "no data folder"),
        ("run flow.json --force say=timeout", 2, "go with --rehearse"),
        ("run flow.json --rehearse --force say", 2, "NAME=VALUE"),
        ("run flow.json --payload {'a':1}", 2, "line 1, column 2"),
        ("run flow.json --payload NaN", 2, "NaN is not a number"),
        ("run flow.json --payload @gone.json", 2, "No such file"),
        ("run flow.json --payload @huge", 2, "larger than 1 MiB"),
        ("run flow.json --payload @deep", 2, "deeper than 100"),
        ("run flow.json --payload @empty", 2, "is empty"),
        ("up --http 8787", 2, "should be HOST:PORT"),
        ("up --workflows gone", 2, "no folder gone"),
    ],
)
def test_a_mistake_gets_one_plain_sentence(offline, command, status, words):
    offline.write({"say": log()})
    Path("table.yaml").write_text("{format: 1, collection: table, fields: {code: text}}")
    Path("deep").write_text("[" * 101 + "]" * 101)
    Path("empty").touch()
    with Path("huge").open("w") as huge:
        huge.truncate(2**32)
    ran = offline(*command.split())
    assert (ran.status, ran.out, ran.err.count("\n")) == (status, "", 1)
    assert words in ran.err
