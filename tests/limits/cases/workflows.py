import json
import os

from tests.harness.client import workflow
from tests.harness.waiting import eventually
from tests.limits.bench import Refused, fresh, step
from tests.limits.table import MIB, limit

FILE = "A workflow or collection file"
OUTPUTS = "A step's outputs"


def yaml_setting(value, result):
    return (
        f"format: 1\nid: {fresh('w')}\nenabled: true\nsteps:\n  start: {{type: trigger.manual, next: it}}\n"
        f"  end: {{type: flow.end, with: {{outputs: {{it: '${{{result}}}'}}}}}}\n"
        f"  it: {{type: vars.set, next: end, with: {{values: {{x: {value}}}}}}}\n"
    )


@limit(FILE, "2 MiB", 2 * MIB, 16 * MIB)
async def json_file(bench, size):
    flow = json.dumps(bench.flow(step("vars.set", values={"x": "HERE"}), "vars.x | length"))
    length = size - len(flow) + len("HERE")
    assert await bench.start(await bench.apply(flow.replace("HERE", "a" * length))) == length


@limit(FILE, "2 MiB", 2 * MIB, 16 * MIB)
async def yaml_file(bench, size):
    flow = yaml_setting(7, "vars.x")
    assert await bench.start(await bench.apply(flow + "#" * (size - len(flow)))) == 7


@limit(FILE, "2 MiB", 3, 30)
async def aliases_of_aliases(bench, levels):
    """Each level holds ten of the one before, and the first is 1,800 characters."""
    lists = [f"&a{level + 1} [{', '.join([f'*a{level}'] * 10)}]" for level in range(levels)]
    flow = yaml_setting(
        f"[&a0 {'a' * 1800}, {', '.join(lists)}]", "vars.x | last | flatten | flatten | length"
    )
    assert await bench.start(await bench.apply(flow)) == 10**levels


@limit("Steps in a workflow", "1,000", 1000, 20_000)
async def steps(bench, number):
    last = number - 2
    chain = {f"s{n}": step("log", message="a") | {"next": f"s{n + 1}"} for n in range(last)}
    flow = workflow(chain | {f"s{last}": step("flow.end", outputs={"it": 7})}, fresh("w"))
    assert await bench.start(await bench.apply(flow)) == 7


@limit("Problems that a check lists", "500", 499, 50_000, keeps=499)
async def problems(bench, number):
    flow = bench.flow(None, "7") | {f"unknown{n}": 1 for n in range(number)}
    listed = (await bench.call("CheckWorkflow", source=json.dumps(flow))).problems
    return sum("unknown" in each.message for each in listed)


@limit("A duration", "100 years", 36_500, 10**30)
async def duration(bench, days):
    flow = await bench.apply(workflow({"it": step("flow.wait", **{"for": f"{days}d"})}, fresh("w")))
    job = await bench.client.waiting(await bench.client.start(flow))
    assert not (await bench.call("CancelJobs", ids=[job.id])).refused


@limit("A schedule's `every`", "100ms", "100ms", "1ms")
async def schedule_interval(bench, every):
    flow = await bench.apply(bench.flow(None, "7", trigger=step("trigger.schedule", every=every)))
    job, *_ = await eventually(lambda: bench.client.jobs(workflow=flow))
    await bench.call("SetEnabled", id=flow, enabled=False)
    assert await bench.result(job.id) == 7


async def logged(bench, action):
    job_id = await bench.client.start(await bench.apply(bench.flow(action, "7")))
    await bench.result(job_id)
    return [line.message for line in (await bench.client.job(job_id)).step["it"].logs]


@limit("A line of a step's log", "8,000", 8000, MIB, keeps=8000)
async def log_line(bench, length):
    (line,) = await logged(bench, step("log", message=f"${{'q' * {length}}}"))
    return line.count("q")


@limit("What `script.python` prints to the log", "200", 200, 1_000_000, keeps=200)
async def printed_lines(bench, number):
    code = f"def main(context):\n    print(*range({number}), sep='\\n')"
    lines = await logged(bench, step("script.python", code=code))
    assert lines[-1] == str(number - 1)
    return len(lines)


@limit("What `script.python` prints to the log", "2,000", 2000, 500_000, keeps=2000)
async def printed_line(bench, length):
    (line,) = await logged(
        bench, step("script.python", code=f"def main(context):\n    print('q' * {length})")
    )
    return line.count("q")


def loop(items, **settings):
    inner = {"note": step("vars.set", values={"n": "${loop.index}"})}
    return step("flow.for_each", items=items, **settings) | {"first": "note", "steps": inner}


@limit("Items of a loop", "100,000", 100_000, 1_000_000, slow=("under",), seconds=(1800, 15))
@limit("Items of a loop", "100,000", 2000, 100_001)
async def loop_items(bench, number):
    assert await bench.run(loop(f"${{('a' * {number}) | list}}"), "steps.it.results | length") == number


@limit("A loop's `concurrency`", "256", 256, 10**9)
async def loop_concurrency(bench, number):
    action = loop("${('a' * 300) | list}", concurrency=number)
    assert await bench.run(action, "steps.it.results | length") == 300


@limit(
    "Step runs in one job, outside loops",
    "100,000",
    99_999,
    10**9,
    slow=("under", "over"),
    seconds=(1800, 1800),
)
async def step_runs(bench, runs):
    rounds = runs // 3
    circle = {
        "add": step("vars.set", values={"n": "${vars.n | default(0) + 1}"}) | {"next": "more"},
        "more": step("flow.if", condition=f"vars.n < {rounds}") | {"next": {"then": "rest", "else": "end"}},
        "rest": step("flow.wait", **{"for": 0}) | {"next": "add"},
        "end": step("flow.end", outputs={"it": "${vars.n}"}),
    }
    assert await bench.start(await bench.apply(workflow(circle, fresh("w")))) == rounds


@limit("Jobs that start each other in a chain", "20", 20, 10**6)
async def chain_of_jobs(bench, depth):
    name = fresh("w")
    steps = {
        "more": step("flow.if", condition=f"trigger.payload.n < {depth}") | {"next": {"then": "child"}},
        "child": step("workflow.start", workflow=name, wait=True, body={"n": "${trigger.payload.n + 1}"}),
        "called": {"type": "trigger.start", "next": "more"},
    }
    try:
        await bench.start(await bench.apply(workflow(steps, name)), {"n": 1})
    except Refused:
        raise Refused((await bench.client.jobs(workflow=name))[0].message) from None
    assert len(await bench.client.jobs(workflow=name)) == depth


@limit(OUTPUTS, "16 MiB", 16 * MIB - 100, 30 * MIB)
async def outputs(bench, size):
    assert await bench.run(step("vars.set", values={"x": f"${{'a' * {size}}}"}), "vars.x | length") == size


@limit(OUTPUTS, "16 MiB", 16 * MIB - 100, 200 * MIB)
async def outputs_of_a_script(bench, size):
    action = step("script.python", code=f"def main(context):\n    return {{'x': 'a' * {size}}}")
    assert await bench.run(action, "steps.it.x | length") == size


@limit(
    "A step's settings, worked out",
    "64 MiB",
    4,
    1000,
    slow=("under",),
    seconds=(120, 30),
    mebibytes=(1500, 500),
)
async def settings(bench, copies):
    """Each copy is just under 16 MiB."""
    flow = bench.flow(step("vars.set", values={"x": f"${{'a' * {16 * MIB - 1000}}}"}), "steps.write.size")
    write = step("file.write", to=f"{bench.folder}/a.csv", data=[["${vars.x}"]] * copies)
    flow["steps"]["it"]["next"], flow["steps"]["write"] = "write", write | {"next": "end"}
    assert await bench.start(await bench.apply(flow)) == copies * (16 * MIB - 998)
    os.remove(bench.folder / "a.csv")


@limit(
    "The values that a job holds at a time",
    "256 MiB",
    8,
    500,
    slow=("under", "over"),
    seconds=(120, 120),
    mebibytes=(1500, 1500),
)
async def values_of_a_job(bench, number):
    """Each step holds its value twice, as a setting and as an output."""
    big = step("vars.set", values={"x": f"${{'a' * {16 * MIB - 1000}}}"})
    chain = {f"s{n}": big | {"next": f"s{n + 1}"} for n in range(number)}
    end = {f"s{number}": step("flow.end", outputs={"it": "${vars.x | length}"})}
    assert await bench.start(await bench.apply(workflow(chain | end, fresh("w")))) == 16 * MIB - 1000
