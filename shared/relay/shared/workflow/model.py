"""The workflow file, as data."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from relay.shared.errors import ErrorKind
from relay.shared.steps.declare import Duration

SLUG_PATTERN = r"^[a-z][a-z0-9_]*$"
ID_PATTERN = r"^[A-Za-z0-9_-]{1,100}$"
Slug = Annotated[str, Field(pattern=SLUG_PATTERN)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, serialize_by_alias=True)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _as_routes(value: object) -> object:
    return {"success": value} if isinstance(value, str) else _as_mapping(value)


def _as_mapping(value: object) -> object:
    # A key with nothing after it is null in YAML.
    return {} if value is None else value


class Retry(_Part):
    on: Annotated[list[ErrorKind], BeforeValidator(_as_list, list[ErrorKind] | ErrorKind)] = Field(
        [ErrorKind.UNAVAILABLE, ErrorKind.TRANSPORT, ErrorKind.RATE_LIMITED],
        description="The error kinds to try again on.",
    )
    every: Duration = Field(gt=0, description="The wait between tries.")
    for_: Duration = Field(alias="for", description="How long to keep trying.")


class Poll(_Part):
    until: str = Field(description="A condition, which may read this step's own outputs.")
    every: Duration = Field(gt=0, description="The wait between reads.")
    for_: Duration = Field(alias="for", description="How long to keep reading.")


class Step(_Part):
    type: str
    with_: Annotated[dict[str, Any], BeforeValidator(_as_mapping)] = Field({}, alias="with")
    next: Annotated[dict[str, str], BeforeValidator(_as_routes, dict[str, str] | str | None)] = {}
    label: str | None = None
    note: str | None = None
    position: dict[Literal["x", "y", "width", "height"], float] | tuple[float, float] | None = None
    disabled: bool | str = Field(False, description="True, or the reason.")
    save_as: str | None = Field(None, description="Also keeps the step's outputs under vars.<name>.")
    timeout: Duration | None = Field(None, gt=0)
    pool: str | None = Field(None, description="The pool that caps how many such steps run at once.")
    retry: Retry | None = None
    poll: Poll | None = None
    # For flow.for_each and flow.parallel.
    steps: dict[Slug, "Step"] = {}
    first: Annotated[list[str], BeforeValidator(_as_list, list[str] | str)] = []


class Workflow(_Part):
    format: Literal[1]
    id: str = Field(pattern=ID_PATTERN)
    name: str | None = None
    enabled: bool = False
    connections: Annotated[dict[Literal["catdv", "iconik"], str], BeforeValidator(_as_mapping)] = {}
    concurrent_jobs: int | None = Field(None, ge=1)
    on_error: str | None = None
    continue_after_cancelled_step: bool = False
    steps: dict[Slug, Step]

    def walk(self) -> Iterator[tuple[str, Step, tuple[str, ...]]]:
        """Every step, nested ones included, with the slugs of the controls around it."""
        return _walk(self.steps, ())


def _walk(steps: dict[str, Step], around: tuple[str, ...]) -> Iterator[tuple[str, Step, tuple[str, ...]]]:
    for slug, step in steps.items():
        yield slug, step, around
        yield from _walk(step.steps, (*around, slug))
