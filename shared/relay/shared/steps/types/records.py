from typing import Annotated, Any, Literal, Self

from pydantic import AliasChoices, BeforeValidator, ConfigDict, Field, model_validator

from relay.shared.steps.declare import Effect, Outputs, S, Settings, StepType, widget

GROUP = "Records"
CollectionName = Annotated[str, widget("collection"), Field(description="The collection's name.")]
RecordId = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Values = Annotated[dict[str, Any], Field(description="Field names and their values.")]
Where = Annotated[dict[str, Any], Field(description="The values that a record must have.")]


def _step(name: str, title: str, description: str, settings: type[S], **more: Any) -> StepType[S]:
    more.setdefault("outputs", Record)
    return StepType(name, title, description, settings, group=GROUP, **more)


class Record(Outputs):
    id: str = Field(description="The record's id.")
    values: dict[str, Any] = Field(description="All its values. A field with none is null.")


class Create(Settings):
    collection: CollectionName
    id: RecordId | None = Field(None, description="An id of your own. Default: a new one.")
    values: Values = Field({})


class OneRecord(Settings):
    model_config = ConfigDict(json_schema_extra={"x-one-of": [["id", "where"]]})

    collection: CollectionName
    id: RecordId | None = Field(None, description="The record's id.")
    where: dict[str, Any] | None = Field(None, description="In place of `id`: values that only it has.")

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.id is None) == (not self.where):
            raise ValueError("give either `id` or `where`")
        return self


class Find(Settings):
    collection: CollectionName
    where: Where = Field({})
    limit: int | None = Field(
        None, ge=1, le=100_000, description="Cuts the list. Default: all, and more than 10,000 is an error."
    )
    allow_empty: bool = Field(False, description="Gives an empty list if none match, and not `not_found`.")


class Found(Record):
    records: list[Record] = Field(
        description="All that match, oldest first. `id` and `values` are the first's."
    )
    count: int = Field(description="How many are listed.")
    truncated: bool = Field(description="Whether `limit` cut the list.")


class Update(OneRecord):
    values: Values


class UpdateIf(Update):
    expected: Where


class Guarded(Outputs):
    status: str = Field(description="updated, conflict or not_found.", examples=["updated"])
    id: str | None = Field(description="The record's id.", examples=["sample"])
    values: dict[str, Any] = Field(description="Only when updated: all its values.")


class Increment(OneRecord):
    field: str
    by: int | float = 1
    floor: int | float | None = None
    ceiling: int | float | None = None


OperationName = Annotated[
    Literal["create", "get", "find", "update", "update_if", "delete", "increment"],
    BeforeValidator(lambda name: name.removeprefix("record.") if isinstance(name, str) else name),
]
OPERATION_SETTINGS: dict[str, type[Settings]] = {
    "create": Create,
    "get": OneRecord,
    "find": Find,
    "update": Update,
    "update_if": UpdateIf,
    "delete": OneRecord,
    "increment": Increment,
}


class Operation(Settings):
    """One of the record steps, or `increment`, with that step's settings."""

    op: OperationName = Field(validation_alias=AliasChoices("op", "type"))
    collection: CollectionName
    id: RecordId | None = None
    where: dict[str, Any] | None = None
    values: dict[str, Any] | None = None
    expected: dict[str, Any] | None = None
    limit: int | None = None
    allow_empty: bool | None = None
    field: str | None = Field(None, description="For increment: the number to change.")
    by: int | float | None = Field(None, description="For increment: how much to add. Default: 1.")
    floor: int | float | None = Field(None, description="For increment: going below this is a conflict.")
    ceiling: int | float | None = Field(None, description="For increment: going above this is a conflict.")

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        self.settings()
        return self

    def settings(self) -> Settings:
        return OPERATION_SETTINGS[self.op].model_validate(self.model_dump(exclude={"op"}, exclude_unset=True))


class Transaction(Settings):
    operations: list[Operation] = Field(
        min_length=1,
        max_length=1000,
        description="In order, each {op, collection, ...}: create, get, find, update, update_if, delete, or "
        "increment (field, by, floor, ceiling).",
    )


class Committed(Outputs):
    status: str = Field(description="committed or conflict.", examples=["committed"])
    results: list[dict[str, Any]] = Field(description="When committed: each operation's outputs.")
    failed_operation: int | None = Field(description="On a conflict: which operation, from 0.")


RECORD_CREATE = _step("record.create", "Create a record", "A taken id or unique value is `conflict`.", Create)
RECORD_GET = _step("record.get", "Get a record", "Reads one record.", OneRecord, effect=Effect.READ)
RECORD_FIND = _step(
    "record.find",
    "Find records",
    "Lists the records that match. If none do, it fails as `not_found`.",
    Find,
    outputs=Found,
    effect=Effect.READ,
)
RECORD_UPDATE = _step("record.update", "Update a record", "Changes the given values.", Update)
RECORD_DELETE = _step("record.delete", "Delete a record", "Publishes the values that it had.", OneRecord)
RECORD_UPDATE_IF = _step(
    "record.update_if",
    "Update if unchanged",
    "Compares and writes in one atomic operation.",
    UpdateIf,
    outputs=Guarded,
    outcomes=("updated", "conflict", "not_found", "any"),
)
RECORD_TRANSACTION = _step(
    "record.transaction",
    "Transaction",
    "Saves all its operations or none.",
    Transaction,
    outputs=Committed,
    outcomes=("committed", "conflict"),
)

# With no route, these stop the job: a refused change must never look like one that was made.
GUARDED_OUTCOMES = {
    RECORD_UPDATE_IF.name: ("conflict", "not_found"),
    RECORD_TRANSACTION.name: ("conflict",),
}
