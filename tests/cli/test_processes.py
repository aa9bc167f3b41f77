"""`relay run` and `relay up`, as the processes that people start."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from relay.shared.data_folder import DATABASE
from tests.cli.nodes import FREE_PORTS, soon, up
from tests.cli.steps import end, log, shell
from tests.cli.test_files import BROKEN
from tests.harness.processes import RELAY


def relay(*arguments, **options):
    return subprocess.run(
        [RELAY, *map(str, arguments)], capture_output=True, text=True, timeout=200, **options
    )


def test_run_needs_no_node_and_finds_blocks_children_and_collections_beside_the_file(offline, tmp_path):
    Path("table.yaml").write_text("{format: 1, collection: table, fields: {id_there: integer}}")
    block = {"type": "trigger.block", "with": {"inputs": {"number": "integer"}}}
    offline.write({"done": end(outputs={"same": "${trigger.number}"})}, "echo", trigger=block)
    slow = {
        "pause": {"type": "flow.wait", "with": {"for": 1}, "next": "mark"},
        "mark": shell(f"touch {tmp_path}/ran"),
    }
    offline.write(slow, "child", trigger={"type": "trigger.start"})
    steps = {
        "call": {
            "type": "flow.block",
            "with": {"block": "echo", "inputs": {"number": "${trigger.payload.id}"}},
        },
        "keep": {"type": "record.create", "with": {"collection": "table", "values": {"id_there": 1}}},
        "send": {"type": "workflow.start", "with": {"workflow": "child"}, "next": "done"},
        "done": end(outputs={"id": "${steps.call.same}", "file": "${item.name}"}),
    }
    steps["call"]["next"], steps["keep"]["next"] = "keep", "send"
    file = offline.write(steps, trigger={"type": "trigger.webhook", "with": {"credential": "absent"}})
    odd = Path(os.fsdecode(b"caf\xe9.mov"))
    odd.touch()
    (temporary := tmp_path / "temporary").mkdir()

    ran = relay(
        *("run", file, "--payload", "@-", "--file", odd, "--json"),
        input='\ufeff{"id": 9007199254740993123}\r\n',
        env=os.environ | {"TMPDIR": str(temporary)},
    )

    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["outputs"] == {"id": 9007199254740993123, "file": odd.name}
    assert ran.stderr.index("call[echo]/done") < ran.stderr.index("call  (flow.block")
    assert (tmp_path / "ran").exists()
    assert not [*temporary.iterdir(), *tmp_path.glob("no node")]


def test_run_refuses_a_broken_workflow_with_its_problems(offline):
    Path("broken.yaml").write_text(BROKEN)
    status, out, err = offline("run", "broken.yaml")
    assert (status, out, err.count(": error: ")) == (2, "", 3)


def test_ctrl_c_cancels_a_run_and_ends_its_command(offline, tmp_path):
    pid_file = tmp_path / "pid"
    file = offline.write(
        {"slow": shell(f"echo $$ > {pid_file}.new; mv {pid_file}.new {pid_file}; sleep 600")}
    )
    with subprocess.Popen(
        [RELAY, "run", file],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # As at a terminal. Tests that were started in the background would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        try:
            soon(pid_file.exists)
            script = psutil.Process(int(pid_file.read_text()))
            run.send_signal(signal.SIGINT)
            out, err = run.communicate(timeout=120)
        finally:
            run.kill()
    assert (run.returncode, err) == (1, "")
    assert "(test): cancelled" in out
    assert not script.is_running()


def test_up_applies_a_folder_and_run_borrows_the_stopped_nodes_data_but_not_its_jobs(offline, tmp_path, data):
    Path("broken.yaml").write_text(BROKEN)
    offline.write({"done": end(outputs={"from": "the node"})}, "kept", trigger={"type": "trigger.block"})
    with up(data, "--workflows", tmp_path) as node:
        assert [each["id"] for each in offline.json("workflows", "--data", node.data)] == ["kept"]
        assert "broken.yaml: refused" in node.output()
        busy = offline.write({"slow": shell(f"touch {tmp_path}/begun; sleep 200")}, "busy")
        offline.ok("apply", busy, "--data", data)
        offline.ok("start", "busy", "--data", data)
        soon((tmp_path / "begun").exists)
    # It was killed, so the address that it published is still there.
    assert "No Relay answers" in offline("jobs", "--data", node.data).err
    Path("kept.json").unlink()
    steps = {"call": {"type": "flow.block", "with": {"block": "kept"}, "next": "say"}}
    ran = relay("run", offline.write(steps | {"say": log("${steps.call.from}")}), "--data", node.data)
    assert (ran.returncode, "info: the node" in ran.stdout) == (0, True), ran
    with closing(sqlite3.connect(data / DATABASE)) as database:
        assert database.execute("SELECT status FROM jobs WHERE workflow = 'busy'").fetchall() == [
            ("running",)
        ]


def refusal_of_up(*arguments):
    ran = relay("up", *arguments)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (1, "", 1), ran
    return ran.stderr


def test_a_second_up_on_one_data_folder_is_refused_and_leaves_the_first_alone(cli, node):
    assert "already using" in refusal_of_up(*FREE_PORTS)
    cli.ok("workflows")


@pytest.mark.parametrize("option", ["--http", "--grpc"])
def test_up_names_a_port_that_is_in_use(data, option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert address in refusal_of_up("--data", data, *FREE_PORTS, option, address)


def test_up_names_a_data_folder_that_it_cannot_write(tmp_path):
    (tmp_path / "file").touch()
    assert "cannot write to its data folder" in refusal_of_up("--data", tmp_path / "file/data", *FREE_PORTS)
