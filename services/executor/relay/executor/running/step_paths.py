"""Which paths a step would read and write, and which of them a payload chose."""

import os
from dataclasses import dataclass, field
from typing import Any

from relay.executor.interpreter.plan import PlannedStep
from relay.executor.interpreter.state import Json
from relay.shared import heavy
from relay.shared.expressions import Mode
from relay.shared.steps.declare import Settings, setting_marks, setting_modes

_MOST_TEXTS_ON_LOOP = 2000


@dataclass
class StepPaths:
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    from_payload: list[str] = field(default_factory=list)


def step_paths(
    step: PlannedStep, settings: Json, item: Json | None, payload_texts: "PayloadTexts"
) -> StepPaths:
    paths = StepPaths()
    model: type[Settings] = step.type.settings
    for name, mode in setting_modes(model).items():
        if mode is not Mode.PATH or name not in settings:
            continue
        # A mapping of anything is a step's outputs, given as proof. file.delete guards the paths among them.
        if isinstance(settings[name], dict) and Any in setting_marks(model)[name]:
            continue
        found = _texts(settings[name])
        (paths.writes if name in step.type.destinations else paths.reads).extend(found)
        written = _texts(step.step.with_.get(name))
        # One reference may give a whole list.
        written = written if len(written) == len(found) else written[:1] * len(found)
        paths.from_payload += [
            path
            for path, text in zip(found, written, strict=False)
            if _payload_chose(path, text, payload_texts)
        ]
    if step.type.uses_item and item and settings.get("source") is None:
        paths.reads.append(item["path"])
        if payload_texts.lead(item["path"]):
            paths.from_payload.append(item["path"])
    return paths


class PayloadTexts:
    """Tells by its value that a path came from the payload, however many variables and loops it passed."""

    def __init__(self, trigger: Json, carried: Json | None) -> None:
        self._sources = [trigger.get("payload"), trigger.get("query")]
        self._carried = carried and carried["path"]
        self._texts: set[str] | None = None

    def lead(self, path: str) -> bool:
        """Whether the path, or a folder above it, is a text of the payload."""
        if self._texts is None:
            self._texts = {text.rstrip("/") for text in _texts(self._sources)}
        if path == self._carried:
            return False
        while path := path.rstrip("/"):
            if path in self._texts:
                return True
            path = os.path.dirname(path)
        return False


def _payload_chose(path: str, written: str, payload_texts: PayloadTexts) -> bool:
    """A fixed folder at the start makes it the author's choice."""
    if not written.startswith("${"):
        return False
    leading = written.partition("}")[0]
    named = "trigger" in leading and ("payload" in leading or "query" in leading)
    return named or (not leading[2:].lstrip().startswith("job.") and payload_texts.lead(path))


def _texts(value: object) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        heavy.checkpoint()
        if len(value) > _MOST_TEXTS_ON_LOOP:
            heavy.leave_loop()
        return [text for each in value for text in _texts(each)]
    return [value] if isinstance(value, str) else []
