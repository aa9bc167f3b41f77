"""A job's record is all there is to it: losing the executor's memory after any commit changes nothing."""

import itertools
import random

import pytest

from relay.executor.running.job_run import JobRun
from relay.shared import jsontext
from relay.shared.errors import Superseded
from tests.core.steps import end, failing, for_each, in_stock, log, set_vars, stock, transaction, wait
from tests.harness import workflow


class Graphs:
    """Paths that run side by side never stop each other, so their order is of no account."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name = f"graph{seed}"
        self.numbers = itertools.count()
        self.blocks = []

    def workflow(self, id, depth, trigger):
        steps = self.path(depth, in_loop=False, alone=True)
        first = {"first": set_vars(next(iter(steps)), trail="")}
        handled = self.random.random() < 0.4
        more = {"on_error": "alarm"} if handled else {}
        return workflow(first | steps | ({"alarm": self.count()} if handled else {}), id, trigger, **more)

    def path(self, depth, in_loop, alone, exits=()):
        slugs = [f"s{next(self.numbers)}" for _ in range(self.random.randint(2, 4))]
        return {
            slug: self.step(slug, slugs[n + 1 :], depth, in_loop, alone, exits)
            for n, slug in enumerate(slugs)
        }

    def count(self):
        operation = {"op": "increment", "collection": "stock", "id": "${job.workflow}", "field": "count"}
        return transaction(operation)

    def step(self, slug, later, depth, in_loop, alone, exits):
        pick = self.random.choice
        following, anywhere = later[0] if later else None, pick([*later, *exits, None])
        kinds = [
            "set",
            "set",
            "count",
            "count",
            "if",
            "fail",
            "off",
            "wait",
            *["loop", "loop", "both", "block"] * (depth > 0),
        ]
        routes = {"success": following}
        match pick(kinds + ["end"] * (alone and not later)):
            case "set":
                step = set_vars(trail="${vars.trail}/" + slug + "${loop.index}" * in_loop)
            case "count":
                step, routes = self.count(), {"committed": following}
            case "if":
                condition = "${(vars.trail | length" + " + loop.index" * in_loop + ") % 2 == 0}"
                step, routes = (
                    {"type": "flow.if", "with": {"condition": condition}},
                    {"then": following, "else": anywhere},
                )
            case "fail":
                step, routes = failing(), {pick(["missing_value", "error"]): anywhere or following}
            case "off":
                step = log(disabled=True)
            case "wait":
                step = wait("1ms")
            case "end":
                step = end(
                    status=pick(["succeeded", "warning", "failed"]), outputs={"trail": "${vars.trail}"}
                )
                routes = {}
            case "loop":
                together = self.random.random() < 0.4
                body = self.path(depth - 1, True, alone and not together, () if together else later[:1])
                on_error = "continue" if together else pick(["stop", "continue"])
                items = list(range(pick([0, 2, 3])))
                step = for_each(items, body, concurrency=3 if together else 1, on_item_error=on_error)
            case "both":
                left, right = (self.path(depth - 1, in_loop, False) for _ in range(2))
                step = {
                    "type": "flow.parallel",
                    "first": [next(iter(left)), next(iter(right))],
                    "steps": left | right,
                }
            case "block":
                block = self.workflow(f"{self.name}-{slug}", depth - 1, {"type": "trigger.block"})
                self.blocks.append(block)
                step = {"type": "flow.block", "with": {"block": block["id"]}}
        if step["type"] in ("flow.for_each", "flow.parallel", "flow.block"):
            routes["error"] = pick([following, None])
        return step | {"next": {outcome: target for outcome, target in routes.items() if target}}


def story(job):
    """What each path did, less what depends on the time or on the order of paths that run side by side."""
    paths = {}
    for step in job.steps[1:]:
        outputs = step.outputs
        if step.type == "flow.for_each" and outputs:
            outputs = [(each["value"], each["status"], sorted(each["steps"])) for each in outputs["results"]]
        elif step.type in ("record.transaction", "trigger.block"):
            outputs = None
        paths.setdefault(step.position, []).append((step.slug, step.status, step.outcome, step.next, outputs))
    return job.status, job.outputs, paths


def crash_after_every_commit(monkeypatch):
    """A commit that only repeats the one before a crash is let through, or no job would ever get on."""
    seen, go_on = set(), JobRun._go_on

    async def crash(run, *arguments):
        if (commit := (run.row.id, jsontext.dumps(run._job.state.to_json()))) not in seen:
            seen.add(commit)
            raise Superseded
        await go_on(run, *arguments)

    monkeypatch.setattr(JobRun, "_go_on", crash)
    monkeypatch.setattr("relay.executor.interpreter.interpreter._STEPS_PER_TURN", 1)
    return seen


@pytest.fixture
def seeds(database_url):
    return range(100, 104) if database_url else range(30)


async def test_random_graphs_end_the_same_with_a_crash_after_every_commit(relay, seeds, monkeypatch):
    names = [f"graph{seed}" for seed in seeds]
    await stock(relay, **{name: {"count": 0} for name in names})
    for seed in seeds:
        graphs = Graphs(seed)
        main = graphs.workflow(graphs.name, 2, None)
        for each in (*graphs.blocks, main):
            await relay.apply(each)

    async def run_all():
        job_ids = [await relay.start(name) for name in names]
        await relay.idle(200)
        return [await relay.job(each) for each in job_ids]

    straight = await run_all()
    crashes = crash_after_every_commit(monkeypatch)
    crashed = await run_all()

    records = await in_stock(relay)
    for first, second in zip(straight, crashed, strict=True):
        assert first.reason != "internal"
        assert story(second) == story(first), first.workflow
        changes = sum(step.outcome == "committed" for step in first.steps)
        assert records[first.workflow]["count"] == 2 * changes, first.workflow
    steps = [step for job in straight for step in job.steps]
    assert {"flow.for_each", "flow.parallel", "flow.block"} <= {step.type for step in steps}
    assert {"failed", "skipped"} <= {step.status for step in steps}
    assert len(crashes) > len(steps) / 2
