"""What a check is told about a node, and what it answers."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from relay.shared.workflow.model import Workflow

if TYPE_CHECKING:
    from relay.shared.node_settings import NodeSettings


@dataclass(frozen=True)
class CredentialFacts:
    kind: str
    state: str = "unverified"
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class NodeFacts:
    credentials: Mapping[str, CredentialFacts] | None = field(default_factory=dict)
    """None while connectors cannot be asked: the checks that need them are then skipped."""
    workflows: Mapping[str, Workflow] = field(default_factory=dict)
    """The newest valid version of each, blocks among them."""
    enabled: Set[str] = frozenset()
    collections: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The type of each field."""
    settings: "NodeSettings | None" = None
    missing_programs: Set[str] = frozenset()
    holders: Mapping[str, Sequence[str]] | None = None
    """The enabled workflows that hold each webhook path and queue. With None, each check works it out."""


@dataclass(frozen=True)
class Problem:
    blocking: bool
    message: str
    step: str = ""
    setting: str = ""
    line: int = 0
    fix: str = ""

    def __str__(self) -> str:
        parts = (f"line {self.line}" if self.line else "", self.step and f"step {self.step}", self.setting)
        place = filter(None, parts)
        return f"{', '.join(place)}: {self.message} {self.fix}".strip(": ")


@dataclass(frozen=True)
class Checked:
    workflow: Workflow | None
    """None only if the file cannot be read as one."""
    id: str | None
    problems: list[Problem]
    skipped: list[str]
    """What the file uses that only a node can check."""
    document: Any
    """The plain data, with spellings such as 007 restored where a setting takes text."""

    @property
    def valid(self) -> bool:
        return not any(problem.blocking for problem in self.problems)
