"""Collections: their fields, how values are converted, and the file that declares one."""

import math
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from relay.shared.errors import Invalid
from relay.shared.steps.perform import describe_invalid
from relay.shared.workflow.model import ID_PATTERN

FieldType = Literal["text", "integer", "decimal", "boolean", "datetime"]
_PARSERS: dict[str, TypeAdapter[Any]] = {
    name: TypeAdapter(kind, config=ConfigDict(defer_build=True))
    for name, kind in (("integer", int), ("decimal", Decimal), ("boolean", bool), ("datetime", datetime))
}


def _spelled(name: object) -> object:
    return "datetime" if name in ("date-time", "date_time") else name


class CollectionField(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    type: Annotated[FieldType, BeforeValidator(_spelled)]
    unique: bool = False

    def convert(self, name: str, value: Any) -> Any:
        """The value as records hold it, so that equal values are stored alike. Raises Invalid."""
        try:
            return None if value is None else self._convert(value)
        except (ValueError, OverflowError):
            raise Invalid(
                f"The field {name} takes {self.type} values, and {str(value)[:80]!r} is none."
            ) from None

    def _convert(self, value: Any) -> Any:
        if isinstance(value, list | dict) or (
            isinstance(value, bool) and self.type not in ("boolean", "text")
        ):
            raise ValueError
        if self.type == "text":
            return str(value).lower() if isinstance(value, bool) else str(value)
        parsed = _PARSERS[self.type].validate_python(value.strip() if isinstance(value, str) else value)
        if self.type == "datetime":
            moment = parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)
            return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
        if self.type == "decimal":
            if not math.isfinite(float(parsed)):
                raise ValueError
            return int(parsed) if parsed == parsed.to_integral_value() else float(parsed)
        return parsed


def _as_field(value: object) -> object:
    return {"type": value} if isinstance(value, str) else value


class CollectionFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    format: Literal[1]
    collection: str = Field(pattern=ID_PATTERN)
    fields: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")],
        Annotated[CollectionField, BeforeValidator(_as_field)],
    ] = Field(min_length=1, max_length=200)


def declared_collection(data: object) -> CollectionFile:
    try:
        return CollectionFile.model_validate(data)
    except ValidationError as error:
        raise Invalid(f"The collection is not valid. {describe_invalid(error)}") from None
