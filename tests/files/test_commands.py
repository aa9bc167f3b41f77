import base64
import os
import socket

import psutil
import pytest

from relay.executor.commands.launcher import launcher
from relay.shared import clock
from tests.files import footage
from tests.files.bench import MIB, action, begin, fails, names, needs, put, succeeds
from tests.harness import NodeProcess, eventually

AWKWARD = [
    "Win $100.mov",
    'it\'s "x".mov',
    "$(touch marker).mov",
    "-y.mov",
    "two\nlines.mov",
    "caf\udce9.mov",
]
# The second child ignores SIGTERM.
TWO_CHILDREN = """
sleep 600 & echo $! >> pids
(trap '' TERM; exec sleep 600) & echo $! >> pids
echo $$ >> pids
wait
"""


async def started_processes(folder):
    file = folder / "pids"
    await eventually(lambda: file.exists() and file.read_text().count("\n") == 3)
    return [psutil.Process(int(pid)) for pid in file.read_text().split()]


async def all_ended(processes):
    def ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await eventually(lambda: all(map(ended, processes)))


async def test_a_command_publishes_its_output_and_that_as_json(node, tmp_path):
    outputs = await succeeds(
        node, "shell.run", script='echo "{\\"at\\": \\"$PWD\\"}"; echo note >&2', cwd=tmp_path
    )
    assert outputs == {
        "exit_code": 0,
        "stdout": f'{{"at": "{tmp_path}"}}\n',
        "stderr": "note\n",
        "json": {"at": str(tmp_path)},
    }
    assert (await succeeds(node, "shell.run", command=["echo", "$HOME", "*", 7]))["stdout"] == "$HOME * 7\n"


async def test_an_error_path_gets_the_exit_code_and_stderr(node):
    job = await node.run(
        {
            "run": action("shell.run", script="echo no tape >&2; exit 3") | {"next": {"error": "note"}},
            "note": action(
                "vars.set",
                values={"seen": ["${error.kind}", "${error.shell.exit_code}", "${error.shell.stderr}"]},
            ),
        }
    )
    assert job.step["note"].outputs == {"seen": ["command_failed", 3, "no tape\n"]}
    error = await fails(node, "command_failed", "shell.run", command=["ls -l"])
    assert error.details["shell"]["exit_code"] == 127 and "item of its own" in error.message


@pytest.mark.parametrize("name", AWKWARD, ids=ascii)
async def test_a_file_name_arrives_as_one_exact_path_and_never_as_code(node, tmp_path, name):
    file = put(tmp_path / name)
    code = "def main(context):\n    return {'stdout': '[%s]' % context['item']['path']}"
    job = await node.run(
        {
            "argument": action("shell.run", command=["printf", "[%s]", "${item.path}"], cwd=tmp_path)
            | {"next": "variable"},
            "variable": action(
                "shell.run", script='printf "[%s]" "$FILE"', env={"FILE": "${item.path}"}, cwd=tmp_path
            )
            | {"next": "python"},
            "python": action("script.python", code=code, cwd=tmp_path),
        },
        file=file,
    )
    assert [step.outputs["stdout"] for step in job.steps[1:]] == [f"[{file}]"] * 3
    assert names(tmp_path) == [name]


async def test_a_script_is_never_expanded_and_the_check_explains_that(node):
    assert (await succeeds(node, "shell.run", script='A=shell; echo "${A}"'))["stdout"] == "shell\n"
    source = "format: 1\nid: x\nsteps:\n  it: {type: shell.run, with: {script: 'cat ${item.path}'}}\n"
    assert "env" in str((await node.call("Apply", source=source)).problems)


async def test_a_child_gets_a_clean_environment_and_its_secrets_are_hidden(node, monkeypatch):
    monkeypatch.setenv("RELAY_SECRET_KEYS", "relays-own-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-machines-key")
    secret = "p@ss/w rd+1"
    await node.credential("tool", "secret", secret=secret)
    script = 'env; printf %s "$TOKEN" | base64; printf %s "$TOKEN" | wc -c'
    printed = (await succeeds(node, "shell.run", script=script, secrets={"TOKEN": "tool"}))["stdout"]
    assert f"PATH={os.environ['PATH']}" in printed and printed.split()[-1] == str(len(secret))
    for hidden in (
        "relays-own-key",
        "the-machines-key",
        secret,
        base64.b64encode(secret.encode()).decode()[:12],
    ):
        assert hidden not in printed


async def test_long_output_is_shown_by_its_head_and_tail_and_never_passed_on_as_the_whole(node, tmp_path):
    listing = action("shell.run", command=["seq", 3_000_000]) | {"next": "use"}
    job = await node.run(
        {"list": listing, "use": action("file.write", to=tmp_path / "a", text="${steps.list.stdout}")}
    )
    assert (job.step["list"].status, job.reason, names(tmp_path)) == ("succeeded", "missing_value", [])
    printed = job.step["list"].outputs["stdout_excerpt"]
    assert printed.startswith("1\n2\n") and printed.endswith("\n3000000\n") and "cut here" in printed
    assert len(printed) < 1.01 * MIB


@pytest.mark.parametrize("how", ["cancel", "timeout"])
async def test_background_children_end_with_their_step(sqlite_relay, tmp_path, how):
    job_id = await begin(
        sqlite_relay, action("shell.run", script=TWO_CHILDREN, cwd=tmp_path) | {"timeout": "1h"}
    )
    processes = await started_processes(tmp_path)
    if how == "cancel":
        await sqlite_relay.call("CancelJobs", ids=[job_id])
    else:
        clock.advance(3601)
    job = await sqlite_relay.finished(job_id)
    assert job.status == "cancelled" if how == "cancel" else job.reason == "timeout", job.message
    await all_ended(processes)
    assert await sqlite_relay.attention() == []


async def test_a_child_left_behind_neither_holds_up_nor_outlives_its_step(node):
    outputs = await succeeds(node, "shell.run", script="sleep 600 & echo $!")
    child = int(outputs["stdout"])
    await all_ended([each for each in psutil.process_iter() if each.pid == child])


async def test_a_killed_executor_takes_its_commands_along_and_repeats_only_the_repeatable(tmp_path):
    script = f"echo run >> runs; [ -e pids ] && exit 0\n{TWO_CHILDREN}"
    async with NodeProcess(tmp_path) as process:
        relay, jobs, processes = process.client, {}, []
        for name in ("once", "repeatable"):
            (tmp_path / name).mkdir()
            step = action("shell.run", script=script, cwd=tmp_path / name, repeatable=name == "repeatable")
            jobs[name] = await begin(relay, step, id=name)
            processes += await started_processes(tmp_path / name)
        await process.kill()
        await all_ended(processes)
        await process.start()
        assert (await relay.finished(jobs["once"])).reason == "outcome_unknown"
        assert (await relay.finished(jobs["repeatable"])).status == "succeeded"
        (entry,) = await relay.attention()
        await relay.call("ResolveOutcome", id=entry.id, applied=True)
        await relay.until(jobs["once"], lambda job: job.status in ("succeeded", "warning"))
    assert [(tmp_path / name / "runs").read_text().count("run") for name in jobs] == [1, 2]


async def test_python_runs_in_a_child_and_its_mapping_is_the_outputs(node):
    code = """
import os
def main(context):
    print("working")
    return {"pid": os.getpid(), "next": context["trigger"]["payload"]["id"] + 1, "text": "${x}"}
"""
    job = await node.run({"it": action("script.python", code=code)}, {"id": 2**70})
    step = job.step["it"]
    assert (step.outputs["next"], step.outputs["text"]) == (2**70 + 1, "${x}")
    assert step.outputs["pid"] != os.getpid() and [line.message for line in step.logs] == ["working"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("raise KeyError('reel')", "KeyError: 'reel'"),
        ("return [1]", "must return a mapping"),
        ("return {'a': {1}}", "not JSON"),
    ],
)
async def test_a_fault_in_python_is_command_failed_and_named(node, body, words):
    error = await fails(node, "command_failed", "script.python", code=f"def main(context):\n    {body}")
    assert words in error.message


async def test_a_rehearsal_executes_nothing(node, tmp_path):
    steps = {
        "start": {"type": "trigger.manual", "next": "shell"},
        "shell": action("shell.run", script="touch ran", cwd=tmp_path) | {"next": "python"},
        "python": action("script.python", code="open('ran', 'w')\ndef main(context): pass", cwd=tmp_path),
    }
    job = await node.rehearse({"format": 1, "id": "draft", "steps": steps})
    assert [step.status for step in job.steps[1:]] == ["rehearsed"] * 2 and names(tmp_path) == []


async def test_a_program_does_not_outlive_a_guardian_that_is_killed(node, tmp_path):
    job_id = await begin(node, action("shell.run", script=TWO_CHILDREN, cwd=tmp_path))
    processes = await started_processes(tmp_path)
    processes[-1].parent().kill()
    assert (await node.finished(job_id)).reason == "command_failed"
    await all_ended(processes)


async def test_a_command_runs_though_the_launcher_is_killed_just_as_it_is_asked(node, monkeypatch):
    await succeeds(node, "shell.run", command=["true"])
    real, doomed = socket.send_fds, [launcher._process]

    def after_a_kill(*arguments):
        if doomed:
            doomed.pop().kill()
        return real(*arguments)

    monkeypatch.setattr(socket, "send_fds", after_a_kill)
    assert (await succeeds(node, "shell.run", command=["echo", "once"]))["stdout"] == "once\n"


@needs("ffmpeg", "ffprobe")
async def test_ffmpeg_runs_once_the_folder_that_relay_was_started_in_has_gone(node, tmp_path, monkeypatch):
    source = footage.movie(tmp_path / "a.mov", footage.stereo())
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    await succeeds(node, "media.transcode", source=source, to=tmp_path / "b.mov", args=["-c:v", "mpeg4"])
