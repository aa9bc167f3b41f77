"""Putting Relay's service into systemd or launchd, and taking it out again."""

import shlex
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from relay.cli.operating.service_files import (
    LAUNCHD_LABEL,
    Plan,
    launchd_plist,
    systemd_unit,
    systemd_variables,
)
from relay.shared.data_folder import LAUNCHD_PLIST, SYSTEMD_VARIABLES
from relay.shared.encryption import write_private
from relay.shared.errors import NotFound, NotNow
from relay.shared.files.removal import remove_own


class ServiceManager(ABC):
    program: str
    folder: Path
    file_names: tuple[str, ...]

    def write(self, plan: Plan, folder: Path) -> list[Path]:
        with _changing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            self._write(plan, *(files := [folder / name for name in self.file_names]))
        return files

    def install(self, plan: Plan) -> list[Path]:
        """Installing again replaces the service, and restarts it."""
        if not shutil.which(self.program):
            raise NotNow(
                f"This machine has no {self.program}. Have its service manager run: relay up --supervised"
            )
        replacing = (self.folder / self.file_names[0]).exists()
        files = self.write(plan, self.folder)
        if replacing:
            self._stop()
        for arguments in self._start_commands():
            self._run(*arguments)
        return files

    def uninstall(self) -> list[Path]:
        files = [self.folder / name for name in self.file_names]
        if not files[0].exists():
            raise NotFound(f"Relay is not installed as a service: there is no {files[0]}.")
        self._stop()
        with _changing(self.folder):
            for file in files:
                remove_own(file)
        return files

    def start_by_hand(self) -> str:
        return " && ".join(shlex.join([self.program, *each]) for each in self._start_commands())

    @abstractmethod
    def log(self, plan: Plan) -> str: ...

    @abstractmethod
    def _write(self, plan: Plan, *files: Path) -> None: ...

    @abstractmethod
    def _start_commands(self) -> list[list[str]]: ...

    @abstractmethod
    def _stop(self) -> None: ...

    def _run(self, *arguments: str) -> None:
        command = [self.program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise NotNow(f"{shlex.join(command)} failed: {' '.join(done.stderr.split()).rstrip('.')}.")


class Systemd(ServiceManager):
    program = "systemctl"
    folder = SYSTEMD_VARIABLES.parent
    file_names = ("relay.service", SYSTEMD_VARIABLES.name)

    def log(self, plan: Plan) -> str:
        return "journalctl -u relay"

    def _write(self, plan: Plan, *files: Path) -> None:
        unit, variables = files
        write_private(variables, systemd_variables(plan))
        write_private(unit, systemd_unit(plan, self.folder / variables.name))
        unit.chmod(0o644)

    def _start_commands(self) -> list[list[str]]:
        return [["daemon-reload"], ["enable", "--now", "relay.service"]]

    def _stop(self) -> None:
        self._run("disable", "--now", "relay.service")


class Launchd(ServiceManager):
    program = "launchctl"
    folder = LAUNCHD_PLIST.parent
    file_names = (LAUNCHD_PLIST.name,)

    def log(self, plan: Plan) -> str:
        return str(plan.launchd_log)

    def _write(self, plan: Plan, *files: Path) -> None:
        write_private(files[0], launchd_plist(plan))

    def _start_commands(self) -> list[list[str]]:
        return [["bootstrap", "system", str(self.folder / self.file_names[0])]]

    def _stop(self) -> None:
        # It fails for a daemon that is not loaded, which is as good as stopped.
        with suppress(NotNow):
            self._run("bootout", f"system/{LAUNCHD_LABEL}")


def find_manager(name: str | None) -> ServiceManager:
    return Launchd() if name == "launchd" or (name is None and sys.platform == "darwin") else Systemd()


@contextmanager
def _changing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = " Run this with sudo." if isinstance(error, PermissionError) else ""
        raise NotNow(f"Relay cannot change {folder}: {error.strerror}.{advice}") from None
