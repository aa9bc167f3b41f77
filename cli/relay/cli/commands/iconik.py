"""Commands for Iconik Jobs: the custom actions that start workflows from Iconik."""

from typing import Annotated, Literal

import typer

from relay.cli.client import call, connect
from relay.cli.inputs import ask_secret
from relay.cli.options import AsJson, Data, command_group, listing_group
from relay.cli.output import Columns, count, say, say_json, show_rows

app = command_group()

JobType = Annotated[str, typer.Argument(metavar="KEY", help="The job type key. Clicks go to /iconik/KEY.")]
_CONTEXTS = {"asset": ["ASSET"], "bulk": ["BULK"], "both": ["ASSET", "BULK"]}


def list_jobs(data: Data = None, as_json: AsJson = False) -> None:
    """List the Iconik Jobs."""
    columns: Columns = {
        "key": "job_type",
        **{key: key for key in ("name", "contexts", "enabled", "workflow", "url")},
    }
    rows = call(data, "hooks.ListIconikJobs")["jobs"]
    show_rows(rows, {**columns, "": "problem"}, as_json, "There are no Iconik Jobs.")


group = listing_group(app, "iconik-jobs", "List, set, register and delete Iconik Jobs.", list_jobs)


@group.command("set")
def set_(
    key: JobType,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="What Iconik's menu shows.")] = None,
    workflow: Annotated[
        str | None, typer.Option(metavar="ID", help="The workflow that a click starts.")
    ] = None,
    context: Annotated[Literal["asset", "bulk", "both"] | None, typer.Option(help="Default: both.")] = None,
    secret_credential: Annotated[
        str | None,
        typer.Option(metavar="ID", help="A webhook secret. A new Job without one asks for a secret."),
    ] = None,
    iconik_credential: Annotated[
        str | None, typer.Option(metavar="ID", help="Default: the workflow's.")
    ] = None,
    enabled: Annotated[bool | None, typer.Option("--on/--off", help="A new one is on.")] = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Create or change an Iconik Job."""
    given = {
        "name": name,
        "workflow": workflow,
        "contexts": context and _CONTEXTS[context],
        "secret_credential": secret_credential,
        "iconik_credential": iconik_credential,
        "enabled": enabled,
    }
    with connect(data) as node:
        new = {"job_type": key, "name": key, "contexts": _CONTEXTS["both"], "enabled": True}
        job = next(
            (each for each in node.call("hooks.ListIconikJobs")["jobs"] if each["job_type"] == key), new
        )
        job = job | {field: value for field, value in given.items() if value is not None}
        secret = "" if job.get("secret_credential") else ask_secret("Secret")
        saved = node.call("hooks.SaveIconikJob", job=job, secret=secret)["job"]
    if as_json:
        say_json(saved)
    else:
        say(f"Saved {key}. Its clicks go to {saved['url']}\n{saved['problem']}".strip())


@group.command()
def register(key: JobType, data: Data = None) -> None:
    """Create or update its custom actions in Iconik."""
    ids = call(data, "hooks.RegisterIconikJob", job_type=key)["action_ids"]
    say(f"Registered {count(len(ids), 'custom action')}: {', '.join(ids)}")


@group.command()
def delete(key: JobType, data: Data = None) -> None:
    """Delete an Iconik Job."""
    call(data, "hooks.DeleteIconikJob", job_type=key)
    say(f"Deleted {key}.")
