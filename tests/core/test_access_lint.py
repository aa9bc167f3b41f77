import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_access.py"
HELPERS = """
import os

def size_of(path):
    return _status(path).st_size

def _status(path):
    return os.lstat(path)

class Shelf:
    def __init__(self, root):
        self.root = root

    def holdings(self):
        return self._names()

    def _names(self):
        return os.listdir(self.root)

class Opened:
    def __init__(self, path):
        self.file = open(path)
"""
IMPORTS = (
    "import asyncio, os.path, shutil as sh, subprocess; from relay.helpers import Opened, Shelf, size_of"
)


def lint(folder, body, kind="async def", name="relay/planted.py"):
    for path, code in {
        "relay/helpers.py": HELPERS,
        name: f"{IMPORTS}\n{kind} f(path):\n    {body}\n",
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(code)
    return subprocess.run([sys.executable, SCRIPT, folder], capture_output=True, text=True)


@pytest.mark.parametrize(
    "body",
    [
        "os.path.exists(path)",
        "open(path)",
        "path.read_text()",
        "path.open('rb')",
        "path.chmod(mode)",
        "os.write(descriptor, data)",
        "import tempfile; tempfile.mkdtemp(dir=path)",
        "sh.disk_usage(path)",
        "subprocess.run(['ls'], cwd=path)",
        "await asyncio.create_subprocess_exec('ls', cwd=path)",
        "return [size_of(each) for each in path]",
        "Shelf(path).holdings()",
        "parts.shelf.holdings()",
        "Opened(path)",
        "await asyncio.to_thread(size_of, path)",
        "await asyncio.to_thread(path.is_dir)",
        "await loop.run_in_executor(None, shelf.holdings)",
        "await start_thread(lambda: size_of(path))",
        "await database.read(lambda tx: size_of(path))",
        "await touch([path], size_of(path))",
        "await database.read(inner)\n    def inner(tx): size_of(path)",
    ],
)
def test_the_lint_fails_on_a_coroutine_that_touches_files_by_another_way(tmp_path, body):
    planted = lint(tmp_path, body)
    assert planted.returncode == 1 and "planted.py:3: " in planted.stdout, planted.stdout + planted.stderr


@pytest.mark.parametrize(
    "body", ["start_thread(partial(size_of, path))", "Thread(target=lambda: open(path))"]
)
def test_the_lint_fails_on_a_plain_function_that_hands_files_to_a_thread(tmp_path, body):
    assert "planted.py:3: " in lint(tmp_path, body, "def").stdout


def test_the_lint_lets_the_one_way_be_and_work_on_names_alone(tmp_path):
    body = """await touch([path], lambda: size_of(path))
    await in_thread(step, partial(size_of, path), [path])
    await start_thread(lambda: os.path.join(os.path.dirname(path), Shelf(path).root))
    def write(work: Work): size_of(path)
    await make(step, write)"""
    assert lint(tmp_path, body).returncode == 0


def test_the_lint_lets_the_stated_modules_touch_relays_own_files(tmp_path):
    assert lint(tmp_path, "open(path)", name="relay/gateway/web/editor.py").returncode == 0
    assert lint(tmp_path, "open(path)", name="relay/gateway/web/editors.py").returncode == 1
