"""Commands for running a node unattended."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from relay.cli.commands.serving import Grpc, Hooks, Http, Metrics, Workflows
from relay.cli.options import AsJson, Data, command_group
from relay.cli.output import byte_size, count, say, say_json
from relay.shared.errors import Invalid

app = command_group()
service = command_group("Have the system start Relay at boot, and again after a failure.")
app.add_typer(service, name="service")

Manager = Annotated[
    Literal["systemd", "launchd"] | None, typer.Option(help="Default: launchd on macOS, else systemd.")
]


@service.command()
def install(
    data: Data = None,
    http: Http = None,
    grpc: Grpc = None,
    hooks: Hooks = None,
    metrics: Metrics = None,
    workflows: Workflows = None,
    user: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The account to run as. Default: yours, even under sudo."),
    ] = None,
    manager: Manager = None,
    write_to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only write the files there, and start nothing.")
    ] = None,
) -> None:
    """Install and start a systemd unit or launchd daemon, with these options and your RELAY_* variables."""
    from relay.cli.configuring import read_config
    from relay.cli.operating.service_files import plan_service
    from relay.cli.operating.service_managers import find_manager

    if workflows and not workflows.exists():
        raise Invalid(f"There is no folder {workflows}.")
    config = read_config(data=data, http=http, grpc=grpc, hooks=hooks, metrics=metrics)
    plan, system = plan_service(config, workflows, user), find_manager(manager)
    files = system.write(plan, write_to) if write_to else system.install(plan)
    say(f"Wrote {' and '.join(map(str, files))}, to run Relay as {plan.user}.")
    if write_to:
        say(f"To install by hand, copy as root to {system.folder} and run: {system.start_by_hand()}")
    else:
        say("Relay has been started, and will start at every boot.")
    say(f"Its log: {system.log(plan)}")
    say("If it has no administrator yet, run this as its user: relay users set NAME --role admin")


@service.command()
def uninstall(manager: Manager = None) -> None:
    """Stop the service and remove it. The data folder stays."""
    from relay.cli.operating.service_managers import find_manager

    removed = find_manager(manager).uninstall()
    say(f"Stopped Relay and removed {' and '.join(map(str, removed))}. Its data is untouched.")


@app.command()
def doctor(data: Data = None, as_json: AsJson = False) -> None:
    """Check this machine and its node, and say how to put each problem right."""
    from relay.cli.operating.doctor import examine

    findings = examine(data)
    if as_json:
        say_json([asdict(each) for each in findings])
    else:
        for each in findings:
            say(f"{each.level:8} {each.subject:12} {each.message} {each.fix}".rstrip())
    if any(each.level == "problem" for each in findings):
        raise typer.Exit(1)


@app.command()
def backup(
    file: Annotated[
        Path, typer.Argument(metavar="[FILE|DIR]", help="In a folder, the file is named after the time.")
    ] = Path(),
    with_key: Annotated[
        bool | None,
        typer.Option(
            "--with-key/--without-key",
            help="Whether the encryption key goes in too. Default: if the volume keeps files private.",
        ),
    ] = None,
    data: Data = None,
) -> None:
    """Copy the whole database to one file, even while the node runs."""
    from relay.cli.configuring import read_config
    from relay.cli.operating.backup import back_up

    made = back_up(read_config(data=data), file, with_key)
    say(f"Backed up to {made.file} ({byte_size(made.file.stat().st_size)}).\n{made.about_the_key}")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What relay backup wrote.")],
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The secret.key of a backup made without it.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Set the data folder's present database aside.")
    ] = False,
    data: Data = None,
) -> None:
    """Make a stopped or new node from a backup. It starts paused, with its unfinished jobs held."""
    from relay.cli.configuring import read_config
    from relay.cli.operating.restore import restore_backup

    done = restore_backup(read_config(data=data), file, key, replace)
    say(f"Restored {file} to {done.where}.")
    if done.set_aside:
        say(f"The database that was there is now {done.set_aside}.")
    say(done.about_the_key)
    if done.still_removed:
        say(f"Removed after the backup was made, and not brought back: {', '.join(done.still_removed)}.")
    say(
        f"The node will start paused, with {count(done.unfinished, 'unfinished job')} held. Make sure that "
        "the old node is stopped, then run: relay settings set paused=false\n"
        "What its triggers then find from before the restore is held too. List held jobs with relay jobs "
        "--held, cancel those whose work is done, and resume the others."
    )
