"""Short ways to write the files that these tests check."""

import textwrap

from relay.shared.workflow.check import check

MARK = "# here"


def draft(steps, top="", trigger="{type: trigger.manual, next: a}"):
    """A file whose trigger, `start`, leads to the step `a`."""
    body = textwrap.indent(textwrap.dedent(steps).strip("\n"), "  ")
    return f"format: 1\nid: flow\n{top}\nsteps:\n  start: {trigger}\n{body}\n"


def log(message="hello", **more):
    keys = "".join(f", {key}: {value}" for key, value in more.items())
    return f'{{type: log, with: {{message: "{message}"}}{keys}}}'


def only_problem(source, node=None):
    """The file's one problem, which must be on the line that ends in `# here`."""
    problems = check(source, node).problems
    assert len(problems) == 1, problems
    assert source.split("\n")[problems[0].line - 1].endswith(MARK), problems
    return problems[0]


def parsed(source):
    checked = check(source)
    assert checked.valid, checked.problems
    return checked.workflow
