"""Runs a released Relay, taken from git history, with the libraries that are installed today."""

import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.harness.processes import clean_environment

REPOSITORY = Path(__file__).parents[2]
MADE = Path(__file__).with_name("made")
# Python runs this at its start, after the editable install has put today's folders on the path.
_SITECUSTOMIZE = """
import sys
from pathlib import Path

here = Path(__file__).parent
today = [each for each in sys.path if Path(each, "relay").is_dir() and "site-packages" not in each]
released = [here / "cli", here / "shared", *(here / "services").iterdir()]
sys.path[:] = [*map(str, released), *(each for each in sys.path if each not in today)]
"""


def releases():
    """What each release left in `made/`, oldest first."""
    described = [json.loads(file.read_text()) for file in MADE.glob("*.json")]
    return sorted(described, key=lambda release: release["made_at"])


def has_commit(commit):
    command = ["git", "cat-file", "-e", f"{commit}^{{commit}}"]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True).returncode == 0


def check_out(commit, folder, at_start=""):
    """Returns the variables with which the `relay` command runs that commit, and `at_start` before it."""
    command = ["git", "archive", commit, "cli", "shared", "services", "examples"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=True).stdout
    unpack(archive, folder)
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE + at_start)
    variables = {"PYTHONPATH": str(folder)}
    where = (
        "import relay; print(*(each for each in relay.__path__ if 'site-packages' not in each), sep='\\n')"
    )
    found = subprocess.check_output([sys.executable, "-c", where], env=clean_environment() | variables)
    folders = found.decode().splitlines()
    assert folders and all(Path(each).is_relative_to(folder) for each in folders), folders
    return variables


def unpack(archive, folder):
    with tarfile.open(fileobj=io.BytesIO(archive)) as opened:
        # Python 3.11.2 has no filters, and later versions warn unless one is chosen.
        opened.extraction_filter = getattr(tarfile, "data_filter", None)
        opened.extractall(folder)
