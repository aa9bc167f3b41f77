import io
import json
import shutil
import sys
from typing import NamedTuple

import pytest

from relay.cli.main import run
from tests.cli.nodes import up
from tests.harness import workflow


class Ran(NamedTuple):
    status: int
    out: str
    err: str


class Terminal:
    """Runs `relay` commands in this process, which spares each the start of an interpreter."""

    def __init__(self, capsys, monkeypatch, folder):
        self._capsys, self._monkeypatch, self.folder = capsys, monkeypatch, folder

    def __call__(self, *arguments, stdin=""):
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        self._capsys.readouterr()
        return Ran(run(list(map(str, arguments))), *self._capsys.readouterr())

    def ok(self, *arguments, stdin=""):
        ran = self(*arguments, stdin=stdin)
        assert ran.status == 0, ran
        return ran.out.strip()

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json"))

    def write(self, steps, id="flow", **more):
        file = self.folder / f"{id}.json"
        file.write_text(json.dumps(workflow(steps, id, **more), indent=2))
        return file

    def apply(self, steps, id, **more):
        self.ok("apply", self.write(steps, id, **more))


@pytest.fixture
def offline(capsys, monkeypatch, tmp_path):
    """A terminal in an empty folder, with no node."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RELAY_DATA", str(tmp_path / "no node"))
    return Terminal(capsys, monkeypatch, tmp_path)


@pytest.fixture(scope="package")
def node(tmp_path_factory, migrated_sqlite):
    """One `relay up` for all these tests, so each uses ids of its own."""
    data = tmp_path_factory.mktemp("node")
    shutil.copy(migrated_sqlite, data)
    with up(data) as running:
        yield running


@pytest.fixture
def cli(offline, node, monkeypatch):
    monkeypatch.setenv("RELAY_DATA", str(node.data))
    return offline
