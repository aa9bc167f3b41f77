import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = [
    *("shared", "cli"),
    *(f"services/{name}" for name in ("gateway", "trigger", "executor", "connectors")),
]
# The editor's own tests run the real build, which takes a minute.
NPM = """#!/bin/sh
[ "$1" = run ] || exit 0
/bin/mkdir -p ../relay/gateway/bundle && echo built > ../relay/gateway/bundle/index.html
exit {status}
"""


@pytest.mark.parametrize("npm_status", [0, 1, None], ids=["npm works", "npm fails", "no npm"])
def test_a_wheel_has_all_code_migrations_and_examples_and_the_editor_if_it_builds(tmp_path, npm_status):
    checkout, programs = tmp_path / "a checkout", tmp_path / "programs"
    untracked = shutil.ignore_patterns("node_modules", "bundle", "__pycache__")
    for folder in [*SOURCES, "examples"]:
        shutil.copytree(ROOT / folder, checkout / folder, ignore=untracked)
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, checkout)
    programs.mkdir()
    if npm_status is not None:
        (programs / "npm").write_text(NPM.format(status=npm_status))
        (programs / "npm").chmod(0o755)
    expected = {
        *(
            file.relative_to(checkout / folder).as_posix()
            for folder in SOURCES
            for file in (checkout / folder).glob("relay/**/*.py")
        ),
        *(f"relay/executor/examples/{file.name}" for file in checkout.glob("examples/*.yaml")),
        "relay/executor/examples/archive.yaml",
        "relay/shared/database/migrations/env.py",
    }

    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(build, cwd=checkout, env=os.environ | {"PATH": str(programs)}, check=True)

    (wheel,) = checkout.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert expected - names == set()
    assert ("relay/gateway/bundle/index.html" in names) == (npm_status == 0)
