"""A step type is declared once. The checks, the JSON Schema, the editor's form and the manual follow."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property
from typing import Annotated, Any, Generic, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from relay.shared.durations import parse_duration
from relay.shared.expressions import Mode
from relay.shared.expressions.truth import is_true

# For json_schema_extra: the editor folds the setting away.
ADVANCED: dict[str, Any] = {"x-advanced": True}


class Settings(BaseModel):
    """A step's `with`, once its references are filled in.

    Leave length and pattern limits off users' text: pydantic would refuse a name that is not UTF-8.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, serialize_by_alias=True)


class Outputs(BaseModel):
    """What a step publishes. A rehearsal publishes each field's first example."""

    model_config = ConfigDict(defer_build=True, validate_by_name=True, serialize_by_alias=True)


class OpenOutputs(Outputs):
    """Outputs whose names are known only when the step has run."""

    model_config = ConfigDict(extra="allow")


def widget(name: str, **more: Any) -> Any:
    """For Annotated: which of the editor's widgets shows the setting."""
    return Field(json_schema_extra={"x-widget": name, **more})


def shown_when(setting: str, *values: Any) -> Any:
    """For Annotated: the editor shows the setting only while another has one of these values."""
    return Field(json_schema_extra={"x-shown-when": {setting: list(values)}})


@dataclass(frozen=True)
class CredentialOf:
    """For Annotated: the setting is the id of a credential of one of these kinds."""

    kinds: tuple[str, ...]

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {"x-widget": "credential", "x-credential-kinds": list(self.kinds)}


class Removed:
    """For Annotated: the step removes what this path names, so a blank value may leave no part of it out."""


def _window(seconds: float) -> float:
    if not 1 <= seconds <= 3600:
        raise ValueError("should be between 1s and 1h")
    return seconds


# A Mode in a setting's annotation says how its references are filled in. Without one, a setting that
# takes only text is Mode.TEXT and any other is Mode.VALUE.
Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": ["string", "number"], "x-widget": "duration"}),
]
PathText = Annotated[str, Mode.PATH, widget("path")]
Url = Annotated[str, Mode.URL]
Condition = Annotated[
    bool, Mode.CONDITION, WithJsonSchema({"type": ["string", "boolean"]}), widget("condition")
]
JsonValue = Annotated[Any, Mode.JSON, widget("json")]
LongText = Annotated[str, widget("textarea")]
# For every step that recovers by itself.
RetryWindow = Annotated[
    Duration,
    AfterValidator(_window),
    Field(
        description="How long Relay may go on sending again, from the first send: 1s to 1h.",
        json_schema_extra=ADVANCED,
    ),
]
# For every step that makes a file, as its setting `carry`.
Carry = Annotated[
    bool, Field(description="Later steps work on the new file. If false, the job keeps the file that it had.")
]
# For Annotated: a lone text stands for a list of one.
ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Role(StrEnum):
    TRIGGER = "trigger"
    ACTION = "action"
    CONTROL = "control"


class Effect(StrEnum):
    """A rehearsal runs what reads, and only shows what writes: files, commands and requests alike."""

    READ = "read"
    WRITE = "write"


S = TypeVar("S", bound=Settings)


@dataclass(frozen=True, eq=False)
class StepType(Generic[S]):
    name: str
    title: str
    description: str
    settings: type[S]
    # For a trigger: its values under `trigger`, beside those that every trigger gives.
    outputs: type[Outputs] = Outputs
    role: Role = Role.ACTION
    # The section of the palette and of the reference.
    group: str = "Basics"
    effect: Effect | Callable[[S], Effect] = Effect.WRITE
    outcomes: tuple[str, ...] = ("success",)
    # It needs a credential or a network, so the connectors service runs it.
    remote: bool = False
    # The key under the workflow's `connections` that it needs.
    system: str | None = None
    # It works on the carried file unless it is given a `source`.
    uses_item: bool = False
    # It opens no file, but passes on the carried one's path unless it is given this setting.
    names_item: str | None = None
    # Its path settings that it writes to.
    destinations: tuple[str, ...] = ()
    # What it writes is a by-product, such as a report. The job never carries that onward, unless the step has
    # a `carry` setting; the check then warns of a later step that would take it for want of a `source`.
    by_product: bool = False
    # It keeps the processor busy, so without a pool it waits for one of its executor's turns to encode.
    encodes: bool = False
    # From this step on, connectors hears when the job rests or ends; or also of each step done.
    follow_up: bool = False
    follow_progress: bool = False
    # It has `steps` and `first` of its own.
    nests: bool = False
    # Where its outputs need more room than other steps' do.
    most_output_bytes: int | None = None

    def effect_of(self, settings: S) -> Effect:
        return self.effect if isinstance(self.effect, Effect) else self.effect(settings)

    @cached_property
    def removes(self) -> frozenset[str]:
        """Its settings that are marked as `Removed`."""
        model: type[Settings] = self.settings
        return frozenset(name for name, marks in setting_marks(model).items() if Removed in map(type, marks))

    def carries(self, settings: Mapping[str, Any]) -> bool:
        """Whether a file that it makes becomes the job's `item`, given its filled-in `with`."""
        if (carry := self.settings.model_fields.get("carry")) is None:
            return not self.by_product
        return is_true(settings.get("carry", carry.default))


@cache
def setting_marks(model: type[Settings]) -> dict[str, list[object]]:
    """For each setting, by the name that files use: the types and marks anywhere in its annotation."""
    return {
        field.alias or name: [*field.metadata, *_leaves(field.annotation)]
        for name, field in model.model_fields.items()
    }


@cache
def setting_modes(model: type[Settings]) -> dict[str, Mode]:
    return {name: _mode(marks) for name, marks in setting_marks(model).items()}


def _mode(marks: list[object]) -> Mode:
    if any(isinstance(mark, CredentialOf) for mark in marks):
        return Mode.RAW
    declared = next((mark for mark in marks if isinstance(mark, Mode)), None)
    types = {mark for mark in marks if isinstance(mark, type)} - {type(None)}
    return declared or (Mode.TEXT if types == {str} else Mode.VALUE)


def _leaves(annotation: object) -> Iterator[object]:
    origin = getattr(annotation, "__origin__", None)
    if origin in (list, dict):
        yield origin
    if not (arguments := get_args(annotation)):
        yield annotation
    for argument in arguments:
        yield from _leaves(argument)
