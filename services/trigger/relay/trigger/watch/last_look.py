"""What Relay makes sure of, once a delivery's files have been still for long enough."""

import os
from dataclasses import replace

from relay.shared import system
from relay.shared.files.private import PrivateFiles
from relay.shared.steps.types.sources import CHECKPOINT_ENDINGS
from relay.trigger.watch.arrivals import Arrivals, Group
from relay.trigger.watch.rules import Rules
from relay.trigger.watch.units import Hold


def private_hold(subject: str, what: str) -> Hold:
    return Hold("private", f"{subject} leads to {what}, which no workflow may read")


class LastLook:
    """Make one for each batch of deliveries."""

    def __init__(self, rules: Rules, arrivals: Arrivals, private: PrivateFiles | None) -> None:
        self._rules = rules
        self._arrivals = arrivals
        self._private = private and replace(private)
        self._private_folders: dict[str, str] = {}
        self._errors: dict[str, OSError] = {}

    def finds_change(self, group: Group) -> bool:
        """Looks past a share's caches, in which a growing file can seem still for longer than `settle`."""
        for path in group.paths:
            if self._arrivals.layout.mount(path).kind != "local":
                try:
                    system.refresh_status(self._rules.absolute(path))
                except OSError as error:
                    self._errors[self._rules.absolute(path)] = error
        return self._arrivals.look(list(group.paths))

    def obstacle(self, group: Group) -> Hold | None:
        def subject(path: str) -> str:
            return "it" if path == group.key else f"'{path}'"

        for path in group.paths:
            if hold := self._obstacle_at(self._rules.absolute(path), subject(path)):
                return hold
        if open_file := self._arrivals.open_for_writing(group):
            return Hold("open_for_writing", f"a program still has {subject(open_file)} open for writing")
        return None

    def _obstacle_at(self, path: str, subject: str) -> Hold | None:
        try:
            if path in self._errors:
                raise self._errors[path]
            status = os.lstat(path)
        except OSError as error:
            # With its server away, a file is not known to be still.
            return Hold("unreadable", f"{subject} cannot be read ({error.strerror})")
        if what := self._private_at(path, status):
            return private_hold(subject, what)
        # A whole folder is held by any unfinished transfer that is listed in it.
        if self._rules.unit != "folder":
            # Firefox reserves the final name with an empty file.
            for ending in (*CHECKPOINT_ENDINGS, *(() if status.st_size else (".part",))):
                if os.path.lexists(path + ending):
                    reason = f"'{os.path.basename(path)}{ending}' shows that its transfer is unfinished"
                    return Hold("unfinished_transfer", reason, incomplete=True)
        return None

    def _private_at(self, path: str, status: os.stat_result) -> str:
        if self._private is None:
            return ""
        folder = os.path.dirname(path)
        if folder not in self._private_folders:
            self._private_folders[folder] = self._private.reached_by(folder)
        return self._private_folders[folder] or self._private.named_by(path, status)
