import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from relay.shared.steps.declare import CredentialOf, Effect, Outputs, Role, Settings, StepType

_PATH = re.compile(r"(?!\.\.?(/|$))[\w.~-]+(/(?!\.\.?(/|$))[\w.~-]+)*")
_LONGEST_PATH = 200


def _clean_path(path: str) -> str:
    path = path.strip("/")
    if path and (len(path) > _LONGEST_PATH or not _PATH.fullmatch(path)):
        raise ValueError(
            f"give only what follows /hooks/: up to {_LONGEST_PATH} letters, digits, '-', '_', '.' and '/'"
        )
    return path


class Webhook(Settings):
    model_config = ConfigDict(json_schema_extra={"x-one-of": [["credential", "auth"]]})

    path: Annotated[str, AfterValidator(_clean_path)] = Field(
        "", description="What follows /hooks/ in the address. Default: the workflow's id."
    )
    credential: Annotated[str, CredentialOf(("webhook_secret",))] | None = Field(
        None, title="Secret", description="The webhook secret that callers must show."
    )
    auth: Literal["none"] | None = Field(
        None, title="Authentication", description="'none' lets in anyone who can reach the address."
    )

    @model_validator(mode="after")
    def _says_who_may_call(self) -> Self:
        if self.credential and self.auth:
            raise ValueError("give either 'credential' or 'auth: none', not both")
        if not self.credential and not self.auth:
            raise ValueError("name a webhook secret in 'credential', or let anyone in with 'auth: none'")
        return self


class Delivered(Outputs):
    payload: Any = Field(description="The request's body. A field that it lacks is looked for in the query.")
    query: dict[str, Any] = Field(description="The query string. A name given twice holds a list.")


TRIGGER_WEBHOOK = StepType(
    "trigger.webhook",
    "Webhook",
    "Starts a job for each POST to /hooks/<path>.",
    Webhook,
    Delivered,
    role=Role.TRIGGER,
    group="Triggers",
    effect=Effect.READ,
)


class IconikJob(Settings):
    pass


class Click(Outputs):
    job_type: str = Field(description="The key of the Iconik Job that was clicked.", examples=["export"])
    context: str = Field(description="ASSET or BULK.", examples=["ASSET"])
    payload: Any = Field(description="What Iconik sent, with its auth_token masked.")
    user_name: str = Field(description="Who clicked, or their id.", examples=["An Iconik user"])


class Clicked(Outputs):
    iconik: Click = Field(description="The click.")
    payload: Any = Field(description="The same as iconik.payload.")


TRIGGER_ICONIK_JOB = StepType(
    "trigger.iconik_job",
    "Iconik Job",
    "Starts a job when someone clicks a custom action in Iconik.",
    IconikJob,
    Clicked,
    role=Role.TRIGGER,
    group="Triggers",
    effect=Effect.READ,
)
