"""A valid workflow, made ready to run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from relay.shared.expressions import Mode, Template, compile_value
from relay.shared.steps.catalog import catalog
from relay.shared.steps.declare import Role, StepType
from relay.shared.workflow.compiled import CompiledSettings, compile_settings
from relay.shared.workflow.model import Step, Workflow


@dataclass
class PlannedStep:
    slug: str
    step: Step
    type: StepType[Any]
    # How many loops and parallel controls are around it.
    depth: int

    @property
    def label(self) -> str:
        return self.step.label or self.slug

    @cached_property
    def settings(self) -> CompiledSettings:
        return compile_settings(self.type, self.step.with_)

    @cached_property
    def poll_until(self) -> Template:
        assert self.step.poll
        return compile_value(self.step.poll.until, Mode.CONDITION)

    @cached_property
    def uses_scratch(self) -> bool:
        references = (each for template in self.settings.templates.values() for each in template.references)
        return any(reference.path[:2] == ("job", "scratch") for reference in references)


class Plan:
    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.steps = {
            slug: PlannedStep(slug, step, catalog()[step.type], len(around))
            for slug, step, around in workflow.walk()
        }
        self.triggers = [step for step in self.steps.values() if step.type.role is Role.TRIGGER]
        self.blocks = {str(each.step.with_["block"]) for each in self._of_type("flow.block")}
        self.pools = {each.step.pool for each in self.steps.values() if each.step.pool}
        self.encodes = any(each.type.encodes and not each.step.pool for each in self.steps.values())
        self.watches_folders = bool(self._of_type("trigger.watch_folder"))

    def trigger_of_type(self, name: str) -> PlannedStep | None:
        return next(iter(self._of_type(name)), None)

    def _of_type(self, name: str) -> list[PlannedStep]:
        return [step for step in self.steps.values() if step.type.name == name]
