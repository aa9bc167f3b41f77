from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from relay.shared.expressions import Mode
from relay.shared.steps.declare import (
    ADVANCED,
    CredentialOf,
    OpenOutputs,
    Outputs,
    PathText,
    Settings,
    StepType,
    widget,
)


class ChildProcess(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    env: dict[str, str] = Field({}, title="Environment", description="Variables for the program.")
    secrets: dict[str, Annotated[str, CredentialOf(("secret",))]] = Field(
        {}, description="Variables that hold secrets: each name, and the id of its credential."
    )
    cwd: PathText | None = Field(
        None, title="Working folder", description="Where it runs. By default, the job's scratch folder."
    )
    repeatable: bool = Field(
        False, description="Running it twice does no harm, so it is run again after a crash."
    )

    @field_validator("env", "secrets")
    @classmethod
    def _names_are_usable(cls, variables: dict[str, str]) -> dict[str, str]:
        for name in variables:
            if not name or "=" in name or "\0" in name:
                raise ValueError(f"{name!r} cannot be the name of a variable")
        return variables


class Command(Settings):
    command: list[str] | None = Field(
        None, min_length=1, description="The program and its arguments, one to an item. No shell is used."
    )
    script: Annotated[str, Mode.RAW, widget("code", **{"x-language": "shell"})] | None = Field(
        None, description='Shell code. It is never expanded: pass values in `env` and write "$NAME".'
    )
    shell: Annotated[str, Mode.RAW] = Field(
        "/bin/sh", description="The shell that runs `script`.", json_schema_extra=ADVANCED
    )


class RunCommand(ChildProcess, Command):
    model_config = ConfigDict(json_schema_extra={"x-one-of": [["command", "script"]]})

    @model_validator(mode="after")
    def _one_thing_to_run(self) -> Self:
        if (self.command is None) == (self.script is None):
            raise ValueError("give either command or script")
        return self


class CommandResult(Outputs):
    exit_code: int = Field(description="0, since any other code fails the step.")
    stdout: str = Field(description="What it printed. Missing if that was more than 1 MiB.")
    stdout_excerpt: str = Field("", description="Only then: the start and the end of what it printed.")
    stderr: str = Field(description="What it printed as errors. Past 1 MiB, the start and the end.")
    parsed: Any = Field(None, alias="json", description="stdout as data if it is JSON, or else null.")


SHELL_RUN = StepType(
    "shell.run",
    "Run a command",
    "Runs a program or a shell script. An exit code other than 0 is `command_failed`.",
    RunCommand,
    CommandResult,
)


class PythonCode(Settings):
    code: Annotated[str, Mode.RAW, widget("code", **{"x-language": "python"})] = Field(
        description="Defines main(context). `context` is a dict of trigger, item, steps, vars and the rest.",
        examples=['def main(context):\n    return {"name": context["item"]["name"]}\n'],
    )


class RunPython(ChildProcess, PythonCode):
    pass


SCRIPT_PYTHON = StepType(
    "script.python",
    "Run Python",
    "Runs main(context) in a process of its own. The mapping that it returns is the step's outputs.",
    RunPython,
    OpenOutputs,
)
