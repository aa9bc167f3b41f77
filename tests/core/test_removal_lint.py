import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_removals.py"


def lint(folder, name, code):
    (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text(code)
    return subprocess.run([sys.executable, SCRIPT, folder], capture_output=True, text=True)


@pytest.mark.parametrize(
    "code",
    [
        "import os\nos.unlink(path)",
        "from pathlib import Path\nPath(path).unlink(missing_ok=True)",
        "import os.path\nos.replace(new, old)",
        "import os as system\nlist(map(system.remove, paths))",
        "import shutil\nto_thread(shutil.rmtree, folder)",
        "import shutil\nshutil.move(old, new)",
        "pass\nfrom os import rename as call",
        "pass\ndraft.replace(file)",
        "async def tidy():\n    await server.remove(path)",
    ],
)
def test_the_lint_fails_on_a_removal_outside_the_one_module(tmp_path, code):
    assert lint(tmp_path, "relay/shared/files/removal.py", code).returncode == 0
    planted = lint(tmp_path, "relay/executor/files/removal.py", code)
    assert planted.returncode == 1 and "executor/files/removal.py:2: " in planted.stdout


def test_the_lint_lets_other_meanings_of_those_words_be(tmp_path):
    code = 'text.replace("a", "b"); date.replace(year=1); names.remove(name); replace(settings, to=to)'
    assert lint(tmp_path, "relay/words.py", code).returncode == 0
