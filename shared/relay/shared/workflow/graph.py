"""A workflow's steps as a graph: where each sits, what it is and where it leads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from relay.shared.errors import ROUTABLE_KINDS
from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Role, StepType
from relay.shared.workflow.load import Location
from relay.shared.workflow.model import Step, Workflow

ERROR_ROUTES = ("error", *map(str, ROUTABLE_KINDS))


@dataclass(frozen=True, eq=False)
class Placed:
    slug: str
    step: Step
    around: tuple[str, ...]
    """The slugs of the controls that hold it, outermost first."""

    @cached_property
    def type(self) -> StepType[Any] | None:
        return catalog().get(self.step.type)

    @property
    def location(self) -> Location:
        return tuple(key for slug in (*self.around, self.slug) for key in ("steps", slug))

    @property
    def is_trigger(self) -> bool:
        # By its name too, so that a misspelt type is one problem and not many.
        return self.type.role is Role.TRIGGER if self.type else self.step.type.startswith("trigger")

    @property
    def is_disabled(self) -> bool:
        return bool(self.step.disabled)

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        """The ways in which it can complete. Where they cannot be known, its routes are believed."""
        routed = tuple(name for name in self.step.next if name not in ERROR_ROUTES)
        if self.type is None:
            return routed or ("success",)
        if self.step.type != "flow.switch":
            return self.type.outcomes
        cases = self.step.with_.get("cases")
        return (*(cases if isinstance(cases, dict) else routed), *self.type.outcomes)

    def text_setting(self, name: str) -> str | None:
        """A setting's text, if it is fixed."""
        value = self.step.with_.get(name)
        return value if isinstance(value, str) and "${" not in value else None


class Graph:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.steps: dict[str, Placed] = {}
        self.repeats: list[Placed] = []
        """Steps whose slug an earlier one has."""
        for slug, step, around in workflow.walk():
            placed = Placed(slug, step, around)
            if self.steps.setdefault(slug, placed) is not placed:
                self.repeats.append(placed)
        self.triggers = [placed for placed in self.steps.values() if placed.is_trigger]

    @property
    def active(self) -> list[Placed]:
        return [placed for placed in self.steps.values() if not placed.is_disabled]

    def of_type(self, name: str) -> list[Placed]:
        return [placed for placed in self.active if placed.step.type == name]

    def routes(self, placed: Placed) -> dict[str, Placed]:
        """The routes that lead to a step."""
        return {name: self.steps[slug] for name, slug in placed.step.next.items() if slug in self.steps}

    def entries(self, placed: Placed) -> list[Placed]:
        """The first steps inside a loop or parallel control."""
        inside = (*placed.around, placed.slug)
        found = (self.steps.get(slug) for slug in placed.step.first)
        return [entry for entry in found if entry and entry.around == inside]

    def in_loop(self, placed: Placed) -> bool:
        return any(self.steps[slug].step.type == "flow.for_each" for slug in placed.around)
