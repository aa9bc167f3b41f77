"""The one place where a release's node runs, both when its data folder is made and when that is tested.

Its folder and ports are fixed, because paths and addresses lie encrypted in the database.
"""

import fcntl
import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from starlette.responses import JSONResponse

from tests.simulators.catdv import CatdvSimulator
from tests.simulators.server import LoopbackServer

ROOT = Path("/tmp/relay-release")
MEDIA = ROOT / "media"
CARD = {"a.mov": b"first clip", "b.mov": b"second clip", "c.mov": b"third clip"}
# Below the harness's blocks, and below the system's own range.
_WEB_PORT, _CATDV_PORT = 11_987, 11_988


@contextmanager
def release_site():
    """An empty ROOT and the servers that the jobs call. Other test runs wait their turn."""
    with ExitStack() as stack:
        stack.callback(os.close, lock := os.open(f"{ROOT}.lock", os.O_CREAT | os.O_RDONLY, 0o644))
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(ROOT, ignore_errors=True)
        ROOT.mkdir()
        stack.callback(shutil.rmtree, ROOT)
        web = stack.enter_context(LoopbackServer(JSONResponse({"done": True}), port=_WEB_PORT))
        yield SimpleNamespace(web=web, catdv=stack.enter_context(CatdvSimulator(port=_CATDV_PORT)))
