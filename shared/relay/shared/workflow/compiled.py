"""A step's `with`, compiled once by its declaration and filled in for each job."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from relay.shared import heavy
from relay.shared.expressions import ExpressionError, Key, Mode, Template, compile_value, spell_path
from relay.shared.expressions.conversion import as_text
from relay.shared.expressions.errors import Unusable
from relay.shared.steps.declare import Role, Settings, StepType, setting_modes
from relay.shared.workflow.shapes import ANYTHING, Shape, shape_of

_Refusal = Callable[[tuple[Key, ...], Unusable], ExpressionError]
_MOST_ITEMS_ON_LOOP = 5000


@dataclass(frozen=True, slots=True)
class CompiledSettings:
    templates: dict[str, Template]

    def render(self, scope: Mapping[str, Any]) -> dict[str, Any]:
        """Raises ExpressionError."""
        return {name: template.render(scope) for name, template in self.templates.items()}


def compile_settings(step_type: StepType[Any], written: Mapping[str, Any]) -> CompiledSettings:
    return CompiledSettings(
        {name: compile_setting(step_type, name, value) for name, value in written.items()}
    )


def setting_mode(step_type: StepType[Any], name: str) -> Mode:
    model: type[Settings] = step_type.settings
    # A trigger is armed before there is any job to take values from.
    return Mode.RAW if step_type.role is Role.TRIGGER else setting_modes(model).get(name, Mode.VALUE)


def compile_setting(step_type: StepType[Any], name: str, written: Any) -> Template:
    """Raises ExpressionError, whose location starts below the setting."""
    mode = setting_mode(step_type, name)
    template = compile_value(written, mode)
    shape = shape_of(step_type.settings).child(name) or ANYTHING
    if mode not in (Mode.VALUE, Mode.JSON, Mode.PATH) or "any" in shape.types:
        return template
    if template.constant:
        # What does not fit is left for the declaration to refuse, in its own words.
        return compile_value(_with_text(template.render({}), shape, (), None), Mode.RAW)

    def refuse(location: tuple[Key, ...], error: Unusable) -> ExpressionError:
        sources = [
            str(each) for each in template.references if location[: len(each.location)] == each.location
        ]
        if not sources:
            return ExpressionError("configuration", f"{spell_path((name, *location))} should be text.")
        message = f"${{{sources[0]}}} cannot be used for {spell_path((name, *location))}: {error}."
        return ExpressionError("invalid_request", message, error.fix)

    return Template(
        lambda scope: _with_text(template.render(scope), shape, (), refuse), template.references, False
    )


def _with_text(value: Any, shape: Shape | None, location: tuple[Key, ...], refuse: _Refusal | None) -> Any:
    """Spells out numbers and booleans, at any depth, where the declaration takes only text."""
    if shape is None or isinstance(value, str) or "any" in shape.types:
        return value
    if isinstance(value, dict | list):
        heavy.checkpoint()
        if len(value) > _MOST_ITEMS_ON_LOOP:
            heavy.leave_loop()
    if isinstance(value, dict) and "object" in shape.types:
        return {
            key: _with_text(item, shape.child(key), (*location, key), refuse) for key, item in value.items()
        }
    if isinstance(value, list) and "array" in shape.types:
        return [
            _with_text(item, shape.child(0), (*location, index), refuse) for index, item in enumerate(value)
        ]
    if not shape.takes_only_text or (value is None and "null" in shape.types):
        return value
    try:
        return as_text(value)
    except Unusable as error:
        if refuse:
            raise refuse(location, error) from error
        return value
