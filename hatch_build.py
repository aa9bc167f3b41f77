"""Builds the editor's bundle so that the wheel can carry it."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

EDITOR = "services/gateway/editor"
BUNDLE = "services/gateway/relay/gateway/bundle"


class EditorBundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        build_data["artifacts"].append(f"/{BUNDLE}")
        npm = shutil.which("npm")
        if npm is None:
            self.app.display_warning("Node.js was not found, so the editor is not built. The rest will work.")
            return
        editor = Path(self.root, EDITOR)
        try:
            subprocess.run([npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=editor, check=True)
            subprocess.run([npm, "run", "build"], cwd=editor, check=True)
        except subprocess.CalledProcessError as failure:
            # An old Node.js or an unreachable registry should not keep a node from being installed.
            shutil.rmtree(Path(self.root, BUNDLE), ignore_errors=True)
            self.app.display_warning(f"The editor is not built ({failure}). It needs Node.js 20.19 or later.")
