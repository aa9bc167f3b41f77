"""All declared step types, by name."""

import importlib
import pkgutil
from functools import cache
from typing import Any

from relay.shared.steps import types
from relay.shared.steps.declare import StepType


@cache
def catalog() -> dict[str, StepType[Any]]:
    modules = (
        importlib.import_module(f"{types.__name__}.{module.name}")
        for module in pkgutil.iter_modules(types.__path__)
    )
    return {
        value.name: value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, StepType)
    }
