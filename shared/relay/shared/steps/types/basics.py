from typing import Annotated, Any, Literal

from pydantic import Field

from relay.shared.steps.declare import (
    Effect,
    JsonValue,
    LongText,
    OpenOutputs,
    Outputs,
    Role,
    Settings,
    StepType,
    widget,
)


class SetVariables(Settings):
    values: dict[str, Any] = Field(description="Names and their values.")


VARS_SET = StepType(
    "vars.set",
    "Set variables",
    "Publishes values under `vars`, and as its outputs.",
    SetVariables,
    OpenOutputs,
    effect=Effect.READ,
)


class Log(Settings):
    message: LongText = Field(description="The line to write.")
    level: Literal["debug", "info", "warning", "error"] = Field("info", description="How it is marked.")


class Logged(Outputs):
    message: str = Field(description="The line that was written.")


LOG = StepType("log", "Log", "Writes a line in the job's history.", Log, Logged, effect=Effect.READ)


class StartWorkflow(Settings):
    workflow: Annotated[str, widget("workflow")] = Field(
        description="The id of an enabled workflow that has a trigger.start."
    )
    body: JsonValue = Field(None, description="Any JSON. The child reads it as trigger.start.payload.")
    wait: bool = Field(False, description="Waits for the child to end. A failed one is `child_failed`.")


class Started(OpenOutputs):
    run_id: str = Field(description="The child's job id.")
    status: str = Field(description="The child's status.", examples=["succeeded"])
    outputs: dict[str, Any] = Field(description="With `wait`, its outputs. Each is also published by name.")


WORKFLOW_START = StepType(
    "workflow.start", "Start a workflow", "Starts exactly one child job.", StartWorkflow, Started
)


class ManualValues(Outputs):
    invoked_at: str = Field(description="When, in UTC.")
    invoked_by: str = Field(description="Who asked.")
    payload: Any = Field(None, description="The JSON given with the request, if any.")


TRIGGER_MANUAL = StepType(
    "trigger.manual",
    "Run now",
    "Starts a job when someone asks, with a payload and a file if they give them.",
    Settings,
    ManualValues,
    role=Role.TRIGGER,
    group="Triggers",
)


class StartedBy(Outputs):
    payload: Any = Field(description="The parent's `body`.")
    body: str = Field(description="The same, as JSON text.")
    parent_workflow_id: str = Field(description="The parent's workflow.")
    parent_run_id: str = Field(description="The parent's job id.")


class StartValues(Outputs):
    start: StartedBy
    payload: Any = Field(None, description="The same as start.payload.")


TRIGGER_START = StepType(
    "trigger.start",
    "Started by a workflow",
    "Starts a job when another workflow's workflow.start asks. It carries the parent's file.",
    Settings,
    StartValues,
    role=Role.TRIGGER,
    group="Triggers",
)
