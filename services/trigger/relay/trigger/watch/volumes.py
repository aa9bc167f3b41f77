"""The volumes that a watched folder spans, and whether each is watched as a local disk or as a share."""

import os
from dataclasses import dataclass, field

from relay.shared.durations import describe_duration
from relay.shared.mounts import Mount, MountTable, resolved
from relay.trigger.watch.rules import Rules, is_within

_LOCAL_SETTLE, _SHARE_SETTLE = 2.0, 30.0
_KINDS = {"local": "a local disk", "network": "a network share", "unknown": "not known to be local"}


@dataclass(frozen=True)
class Layout:
    """What was mounted at one moment. It reads nothing, and takes paths below the watched folder."""

    rules: Rules
    # By the folder where each begins. The blank one holds the watched folder itself.
    mounts: dict[str, Mount] = field(default_factory=lambda: {"": Mount("/", "unknown")})

    @classmethod
    def read(cls, rules: Rules) -> "Layout":
        """Blocks if the folder's share hangs."""
        root = resolved(rules.root)
        table = MountTable.read()
        below = {os.path.relpath(mount.point, root): mount for mount in table.below(root)}
        reached = {folder: mount for folder, mount in below.items() if rules.reaches(folder)}
        return cls(rules, {"": table.holding(root)} | reached)

    def mount(self, path: str) -> Mount:
        while path not in self.mounts:
            path = path.rpartition("/")[0]
        return self.mounts[path]

    def is_share(self, path: str = "") -> bool:
        """Whether other machines may write to the file, or anywhere in the folder, with no sign here."""
        if self.rules.mode != "auto":
            return self.rules.mode == "network"
        inside = (mount for folder, mount in self.mounts.items() if is_within(folder, path))
        return any(mount.kind != "local" for mount in (self.mount(path), *inside))

    def settle(self, path: str) -> float:
        return self._settle(self.is_share(path))

    @property
    def is_all_local(self) -> bool:
        """By type, whatever the trigger's `mode` says."""
        return all(mount.kind == "local" for mount in self.mounts.values())

    def describe(self) -> str:
        """Sentences for the trigger's state, which say what was chosen and why."""
        rules, top = self.rules, self.mounts[""]
        is_share = top.kind != "local" if rules.mode == "auto" else rules.mode == "network"
        cause = f" (auto: {top.type} is {_KINDS[top.kind]})" if rules.mode == "auto" else ""
        sentences = [f"Watching {rules.root} {self._manner(is_share, cause)}"]
        if rules.mode == "auto":
            for folder, mount in sorted(self.mounts.items()):
                if (mount.kind != "local") != is_share:
                    cause = f" ({mount.type} is {_KINDS[mount.kind]})"
                    sentences.append(f"Its folder '{folder}' is {self._manner(not is_share, cause)}")
        elif rules.mode == "local" and not self.is_all_local:
            sentences.append("Not all of it is known to be on a local disk, so remove 'mode: local'.")
        return " ".join(sentences)

    def _manner(self, is_share: bool, cause: str) -> str:
        still = describe_duration(self._settle(is_share))
        return f"in {'network' if is_share else 'local'} mode{cause}; files start once still for {still}."

    def _settle(self, is_share: bool) -> float:
        if self.rules.settle is not None:
            return self.rules.settle
        return _SHARE_SETTLE if is_share else _LOCAL_SETTLE
