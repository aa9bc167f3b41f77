"""What the doctor asks a running node. A viewer's token will do."""

from collections.abc import Callable, Iterator

from relay.cli.client import Client
from relay.cli.operating.findings import Finding
from relay.cli.output import count

_NEARLY_FULL = 0.8


def queue(node: Client) -> Iterator[Finding]:
    settings = node.call("node.GetSettings")["settings"]
    queued = sum(each["queued"] for each in node.call("node.GetStats")["loads"])
    message = f"{count(queued, 'job')} queued, of at most {settings['queue_limit']:,}."
    if queued >= settings["queue_limit"] * _NEARLY_FULL:
        fix = "Raise the setting job_cap or queue_limit: a full queue refuses new work."
        yield Finding("problem" if queued >= settings["queue_limit"] else "warning", "queue", message, fix)
    else:
        yield Finding("ok", "queue", message)
    if settings["paused"]:
        yield Finding("warning", "queue", "The node is paused.", "Run: relay settings set paused=false")


def access(node: Client) -> Iterator[Finding]:
    if node.call("access.GetSession")["needs_setup"]:
        fix = "Run: relay users set NAME --role admin"
        yield Finding("warning", "access", "There is no administrator yet.", fix)


def triggers(node: Client) -> Iterator[Finding]:
    states = node.call("triggers.ListTriggerStates")["triggers"]
    down = [each for each in states if each["state"] == "problem"]
    for each in down:
        yield Finding(
            "problem", "triggers", f"'{each['slug']}' of '{each['workflow']}' is down.", each["message"]
        )
    if not down:
        armed = sum(each["state"] == "armed" for each in states)
        yield Finding("ok", "triggers", f"{armed} of {len(states)} armed.")


def credentials(node: Client) -> Iterator[Finding]:
    listed = node.call("credentials.ListCredentials")["credentials"]
    failed = [each for each in listed if each["state"] == "failed"]
    for each in failed:
        yield Finding("problem", "credentials", f"'{each['id']}' does not work.", each["state_message"])
    if not failed:
        verified = sum(each["state"] == "verified" for each in listed)
        yield Finding("ok", "credentials", f"{len(listed)} stored, {verified} verified, none failed.")


def storages(node: Client) -> Iterator[Finding]:
    for each in node.call("files.ListStorageStates")["storages"]:
        if each["problem"]:
            yield Finding("problem", "storages", each["problem"])
        else:
            yield Finding("ok", "storages", f"'{each['name']}' has {each['free_gb']:,.1f} GB free.")


def attention(node: Client) -> Iterator[Finding]:
    if total := node.call("attention.ListAttention")["total"]:
        yield Finding("warning", "attention", f"{count(total, 'thing')} to see to.", "Run: relay attention")
    else:
        yield Finding("ok", "attention", "Nothing needs a person.")


CHECKS: dict[str, Callable[[Client], Iterator[Finding]]] = {
    check.__name__: check for check in (queue, access, triggers, credentials, storages, attention)
}
