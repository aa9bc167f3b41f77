from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field, model_validator

from relay.shared.expressions import Mode
from relay.shared.steps.declare import (
    Condition,
    Duration,
    Effect,
    LongText,
    OpenOutputs,
    Outputs,
    Role,
    S,
    Settings,
    StepType,
    widget,
)

MOST_LOOP_ITEMS = 100_000


def _control(name: str, title: str, description: str, settings: type[S], **more: Any) -> StepType[S]:
    return StepType(
        name, title, description, settings, role=Role.CONTROL, group="Flow", effect=Effect.READ, **more
    )


class If(Settings):
    condition: Condition = Field(description="Such as ${item.size > 1000000}.")


FLOW_IF = _control("flow.if", "If", "Takes one of two routes.", If, outcomes=("then", "else"))


class Switch(Settings):
    value: Annotated[Any, widget("text")] = Field(description="What to compare.")
    cases: dict[str, Any] = Field(
        description="Each outcome's value, or list of values. The first match wins."
    )


FLOW_SWITCH = _control(
    "flow.switch",
    "Switch",
    "Takes the route of the case that a value matches.",
    Switch,
    outcomes=("default",),
)


class ForEach(Settings):
    items: Annotated[list[Any], widget("text")] = Field(
        max_length=MOST_LOOP_ITEMS, description="A list. Files, as paths or from file.list, become `item`."
    )
    concurrency: int = Field(1, ge=1, le=256, description="How many items run at once.")
    on_item_error: Literal["stop", "continue"] = Field("stop", description="What a failed item does.")


class LoopResults(Outputs):
    results: list[dict[str, Any]] = Field(description="In item order, each {value, status, steps, error}.")
    failed_count: int = Field(description="How many items failed.")


FLOW_FOR_EACH = _control(
    "flow.for_each", "For each", "Runs its own steps for each item.", ForEach, outputs=LoopResults, nests=True
)
FLOW_PARALLEL = _control(
    "flow.parallel",
    "Parallel",
    "Runs a branch from each of its first steps, and goes on when all have ended.",
    Settings,
    nests=True,
)


class CallBlock(Settings):
    block: Annotated[str, Mode.RAW, widget("workflow")] = Field(
        description="The id of a workflow that has a trigger.block."
    )
    inputs: dict[str, Any] = Field({}, description="A value for each input that the block declares.")


FLOW_BLOCK = _control(
    "flow.block",
    "Block",
    "Runs a reusable block inside this job, and publishes the outputs of its flow.end.",
    CallBlock,
    outputs=OpenOutputs,
)

InputType = Literal["text", "integer", "decimal", "number", "boolean", "list", "object", "any"]


class BlockInput(Settings):
    type: InputType = "any"
    default: Any = None
    description: str = ""


class BlockTrigger(Settings):
    inputs: Annotated[dict[str, InputType | BlockInput], Mode.RAW] = Field(
        {}, description="Each input's type, or {type, default}. One with no default is required."
    )

    def declared(self) -> dict[str, BlockInput]:
        return {
            name: BlockInput(type=each) if isinstance(each, str) else each
            for name, each in self.inputs.items()
        }


class BlockValues(Outputs):
    inputs: dict[str, Any] = Field(description="What the caller gave.")
    payload: dict[str, Any] = Field(description="The same as `inputs`.")


TRIGGER_BLOCK = StepType(
    "trigger.block",
    "Block inputs",
    "Makes this workflow a block that others call with flow.block.",
    BlockTrigger,
    BlockValues,
    role=Role.TRIGGER,
    group="Triggers",
)


class Wait(Settings):
    model_config = ConfigDict(json_schema_extra={"x-one-of": [["for", "until"]]})

    for_: Duration | None = Field(None, alias="for", title="For", description="How long to wait.")
    until: AwareDatetime | None = Field(None, description="An instant with its offset: 2027-03-01T06:00Z.")

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.for_ is None) == (self.until is None):
            raise ValueError("give either `for` or `until`")
        return self


FLOW_WAIT = _control("flow.wait", "Wait", "Waits, at no cost and across restarts.", Wait)


class Approval(Settings):
    question: LongText = Field(description="What the attention list shows.")
    expires: Duration | None = Field(None, description="How long to wait. Default: for ever.")


class Decision(Outputs):
    by: str | None = Field(description="Who decided.", examples=["admin"])
    comment: str = Field(description="What they wrote.")
    decided_at: str = Field(description="When, in UTC.", examples=["2027-01-05T09:30:00.000Z"])


FLOW_APPROVAL = _control(
    "flow.approval",
    "Approval",
    "Waits for a person to approve or reject.",
    Approval,
    outputs=Decision,
    outcomes=("approved", "rejected", "expired"),
)


class End(Settings):
    status: Literal["succeeded", "warning", "cancelled", "failed"] = Field(
        "succeeded", description="`failed` runs the workflow's on_error step."
    )
    message: str = Field("", description="Why.")
    outputs: dict[str, Any] = Field({}, description="The job's outputs, or the block's.")


FLOW_END = _control("flow.end", "End", "Ends the job, or else the block call.", End, outcomes=())
